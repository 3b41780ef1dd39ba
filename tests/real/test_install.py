"""omk installs from a wheel and from a git URL, and runs outside the checkout."""

import os
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from omk.config.paths import cache_dir
from tests.real.programs import need
from tests.support.process import run
from tests.support.server import Call
from tests.support.setup import OUTER_ENVIRONMENT, ROOT
from tests.support.terminal import Terminal


def outside(*command):
    done = run(command, env=OUTER_ENVIRONMENT, timeout=110)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.fixture
def source(tmp_path):
    """A repository of the files as they are now, committed or not."""
    listed = run([need("git"), "ls-files", "-z", "-co", "--exclude-standard"], cwd=ROOT).stdout
    for name in filter(None, listed.split("\0")):
        if (ROOT / name).is_file() and not name.startswith(("tests/", "docs/")):
            (copy := tmp_path / "source" / name).parent.mkdir(parents=True, exist_ok=True)
            copy.write_bytes((ROOT / name).read_bytes())
    script = "git init -q && git add . && git commit -qm Copy"
    subprocess.run(script, shell=True, check=True, cwd=tmp_path / "source")
    return tmp_path / "source"


@pytest.mark.parametrize("way", ["wheel", "git"])
def test_an_installed_omk_works(configured, project, source, tmp_path, way):
    outside(sys.executable, "-m", "venv", "--without-pip", venv := tmp_path / "venv")
    pip, target = [sys.executable, "-m", "pip"], f"git+file://{source}"
    if way == "wheel":
        outside(*pip, "wheel", "-q", "--no-deps", "-w", tmp_path, source)
        (target,) = tmp_path.glob("omk-*.whl")
    outside(*pip, "--python", venv, "install", "-q", "--no-deps", "--no-compile", target)
    # The libraries are borrowed, which spares a download of some hundred megabytes.
    (packages,) = venv.glob("lib/*/site-packages")
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    omk = venv / "bin" / "omk"
    where = run([venv / "bin" / "python", "-c", "import omk; print(omk.__file__)"], cwd=project)
    assert Path(where.stdout.strip()).with_name("py.typed").is_relative_to(venv)
    assert (packages / "omk" / "py.typed").exists()

    configured.script(Call("write", path="new.txt", content="x"), "Made.")
    read_only = [need("bwrap"), "--dev-bind", "/", "/", "--ro-bind", venv, venv]
    assert run([*read_only, omk, "-p", "make it"], cwd=project).stdout == "Made.\n"
    assert list(cache_dir().glob("bytecode/**/omk/runtime/session.*.pyc"))
    assert run([omk, "doctor"], cwd=project).returncode == 0
    with Terminal([omk, "-c"], env=dict(os.environ), cwd=project) as app:
        app.wait_for("Made.")
        app.submit("/undo")
        app.wait_until(lambda *_: not (project / "new.txt").exists())
