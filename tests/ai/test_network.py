"""Proxies and certificates, on every path to a model."""

import ssl
import subprocess
import sys

import pytest

from omk.ai.messages import text_of
from omk.system import network
from tests.ai.talk import failure
from tests.support.server import ScriptedServer
from tests.support.setup import KEY
from tests.support.socks import SocksServer

PATHS = {
    "direct": ("openai-completions", "mock"),
    "litellm-openai": ("litellm", "openai/mock"),
    "litellm-anthropic": ("litellm", "anthropic/mock"),
}


@pytest.fixture(params=PATHS)
def reach(request, declare, connect):
    """`reach(url)` gives an asker for a model at that address."""
    api, id = PATHS[request.param]

    def make(url):
        base = url if "anthropic" in id else f"{url}/v1"
        declare({"far": {"api": api, "baseUrl": base, "apiKey": KEY, "models": [id]}})
        return connect()

    return make


def port_of(server):
    return int(server.url.rpartition(":")[2])


@pytest.mark.parametrize("scheme", ["socks5", "socks5h", "socks"])
async def test_a_socks_proxy_carries_the_request(reach, server, monkeypatch, scheme):
    server.script("through")
    with SocksServer(port_of(server), ("me", "p@ss")) as proxy:
        monkeypatch.setenv("ALL_PROXY", f"{scheme}://me:p%40ss@{proxy.place}")
        assert text_of((await reach("http://model.invalid:81")()).content) == "through"
    assert proxy.asked == [("model.invalid", 81)]


async def test_a_proxy_that_refuses_is_named_without_its_password(reach, server, monkeypatch):
    with SocksServer(port_of(server), ("me", "right")) as proxy:
        monkeypatch.setenv("ALL_PROXY", f"socks5://me:hunter2@{proxy.place}")
        error = await failure(reach("http://model.invalid")())
    assert error.kind == "unreachable" and "hunter2" not in str(error)


async def test_a_proxy_that_is_no_socks_server_is_named(reach, server, monkeypatch):
    with SocksServer(port_of(server)) as proxy:
        proxy.finish_request = lambda client, _: client.recv(99) and client.sendall(b"HTTP/1.1 400")
        monkeypatch.setenv("ALL_PROXY", f"socks5://{proxy.place}")
        assert "alformed" in str(await failure(reach("http://model.invalid")()))


@pytest.mark.parametrize(("skipped", "proxied"), [("127.0.0.0/8", False), ("10.0.0.0/8", True)])
async def test_no_proxy_takes_ranges(reach, server, monkeypatch, skipped, proxied):
    server.script("ok")
    with SocksServer(port_of(server)) as proxy:
        monkeypatch.setenv("ALL_PROXY", f"socks5://{proxy.place}")
        monkeypatch.setenv("NO_PROXY", f"example.invalid, {skipped}")
        await reach(server.url)()
    assert bool(proxy.asked) == proxied


@pytest.mark.parametrize(
    ("entries", "host", "direct"),
    [
        ("192.168.1.7/24", "192.168.1.9", True),
        ("192.168.1.0/24", "192.168.2.9", False),
        ("fd00::/8", "fd00::1", True),
        ("fd00::/8", "10.0.0.1", False),
        ("[::1]", "::1", True),
        ("*.corp.test", "llm.CORP.test", True),
        ("*.corp.test", "evilcorp.test", False),
        ("a.test b.test", "b.test", True),
        ("a.test,*", "b.test", True),
        ("b.test:8080", "b.test", True),
        ("10.0.0.0/99,,/", "10.0.0.1", False),
    ],
)
def test_no_proxy_as_people_write_it(monkeypatch, entries, host, direct):
    monkeypatch.setenv("https_proxy", "proxy.test:3128")
    monkeypatch.setenv("no_proxy", entries)
    assert network.proxy_for("https", host, 8080) == (None if direct else "http://proxy.test:3128")


@pytest.fixture(scope="module")
def certificate(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tls")
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 1"
    command += " -subj /CN=test -addext subjectAltName=IP:127.0.0.1 -keyout key.pem -out cert.pem"
    subprocess.run(command.split(), cwd=folder, check=True, capture_output=True)
    return folder / "cert.pem"


@pytest.fixture
def secure(certificate, monkeypatch):
    """A scripted server behind a certificate that nobody trusts."""
    for name in ("SSL_CERT_FILE", "SSL_CERT_DIR", "NODE_EXTRA_CA_CERTS"):
        monkeypatch.delenv(name, raising=False)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, certificate.with_name("key.pem"))
    with ScriptedServer(tls=context) as scripted:
        scripted.fallback = "ok"
        yield scripted


@pytest.mark.parametrize("variable", ["NODE_EXTRA_CA_CERTS", "SSL_CERT_FILE"])
async def test_a_named_certificate_is_trusted(reach, secure, certificate, monkeypatch, variable):
    monkeypatch.setenv(variable, str(certificate))
    assert text_of((await reach(secure.url)()).content) == "ok"
    others = len(network.tls_context().get_ca_certs()) - 1
    assert sys.platform == "darwin" or bool(others) == (variable == "NODE_EXTRA_CA_CERTS")


async def test_any_other_certificate_is_refused(reach, secure, monkeypatch):
    monkeypatch.setenv("NODE_EXTRA_CA_CERTS", "/gone.pem")
    error = await failure(reach(secure.url)())
    assert "CERTIFICATE_VERIFY_FAILED" in str(error) and "/gone.pem" in str(error)
    assert not secure.requests
