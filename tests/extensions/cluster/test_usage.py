"""What is refused before Dask is loaded."""

import stat

import pytest

from extensions.cluster.addresses import parse_cluster
from omk.api import UsageError
from tests.real.programs import need_modules


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("localhost", "tcp://127.0.0.1:8786"),
        ("[::1]:9000", "tcp://[::1]:9000"),
        (" tls://127.0.0.1:1/ ", "tls://127.0.0.1:1"),
        ("10.0.0.5:8786", "tls://10.0.0.5:8786"),
        ("127.0.0.1.example.test", "tls://127.0.0.1.example.test:8786"),
        ("Local:3", "3"),
    ],
)
def test_addresses_as_people_type_them(typed, meant):
    assert str(parse_cluster(typed)) == meant


@pytest.mark.parametrize(
    ("typed", "advice"),
    [
        ("tcp://10.0.0.5:8786", "needs mutual TLS"),
        ("tcp://build.example.test", "needs mutual TLS"),
        ("tls://0.0.0.0", "Name the address"),
        ("http://127.0.0.1:8787", "is not an address"),
        ("host:port", "is not an address"),
        ("", "is not an address"),
        ("local", "from 1 to 64"),
        ("local:0", "from 1 to 64"),
        ("local:500", "from 1 to 64"),
    ],
)
def test_addresses_that_are_refused(typed, advice):
    with pytest.raises(UsageError, match=advice):
        parse_cluster(typed)


@pytest.fixture
def without_dask(tmp_path):
    code = "import sys\nsys.modules.update(dask=None, distributed=None)\n"
    (tmp_path / "sitecustomize.py").write_text(code)
    return {"PYTHONPATH": tmp_path}


def test_without_the_extra_only_the_cluster_is_missing(run_omk, configured, project, without_dask):
    (project / "one.py").write_text("async def main(wf, args):\n    return await wf.agent('go')\n")
    configured.script("done")
    assert run_omk("workflow", "run", "one.py", env=without_dask).stdout == '"done"\n'

    for words in (("workflow", "run", "one.py", "--cluster", "local:2"), ("cluster", "certs")):
        done = run_omk(*words, env=without_dask)
        assert done.returncode == 2
        assert "pipx install --force '.[cluster]'" in done.stderr
    assert len(configured.requests) == 1


def test_certificates_are_private_needed_and_never_replaced(run_omk, agent_dir):
    need_modules("distributed")
    missing = run_omk("-p", "--cluster", "tls://127.0.0.1:1", "go")
    assert missing.returncode == 2
    assert "omk cluster certs" in missing.stderr

    assert run_omk("cluster", "certs").returncode == 0
    member = agent_dir / "cluster" / "member.pem"
    first = member.read_text()
    assert stat.S_IMODE(member.stat().st_mode) == 0o600

    assert "has certificates already" in run_omk("cluster", "certs").stderr
    assert member.read_text() == first
