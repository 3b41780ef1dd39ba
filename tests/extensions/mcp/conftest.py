import itertools
import socket
import sys

import pytest

from tests.extensions.mcp.rig import Rig, Stdio
from tests.extensions.mcp.web import Web


@pytest.fixture(autouse=True)
def only_loopback(monkeypatch):
    resolve = socket.getaddrinfo

    def checked(host, *args, **options):
        assert host in ("127.0.0.1", "::1", "localhost", b"127.0.0.1", b"localhost"), host
        return resolve(host, *args, **options)

    monkeypatch.setattr(socket, "getaddrinfo", checked)


@pytest.fixture
def rig(home, configured, make_session):
    return Rig(home, configured, make_session)


@pytest.fixture
def stdio(tmp_path):
    """`stdio(**plan)` prepares a mock for omk to start."""
    numbers = itertools.count(1)
    return lambda **plan: Stdio(tmp_path / f"mock-{next(numbers)}", **plan)


@pytest.fixture
def web():
    with Web() as running:
        yield running


@pytest.fixture
def browser(home, tmp_path, monkeypatch):
    """A browser that only follows redirects. It notes each address in the file returned."""
    script, visits = tmp_path / "browser", tmp_path / "visits"
    script.write_text(
        f"#!{sys.executable} -IS\nimport sys, urllib.request\n"
        f"print(sys.argv[1], file=open({str(visits)!r}, 'a'), flush=True)\n"
        "urllib.request.urlopen(sys.argv[1])\n"
    )
    script.chmod(0o755)
    monkeypatch.setenv("BROWSER", str(script))
    return visits
