"""Daemons that a check starts or reaches. Docker's is a stand-in that lists what is mounted."""

import json
import socketserver
import sys
import tempfile
import threading
from http.server import BaseHTTPRequestHandler

import pytest

from omk.api.services.copies import CopyUnavailable
from omk.system.groups import process_table
from tests.extensions.copies.conftest import write

CLIENT = """
import http.client, json, os, socket, sys
connection = http.client.HTTPConnection("localhost")
connection.sock = socket.socket(socket.AF_UNIX)
connection.sock.connect(os.environ["DOCKER_HOST"].removeprefix("unix://"))
for config in ({"Image": "db"}, eval(sys.argv[1])):
    connection.request("POST", "/v1.45/containers/create", json.dumps(config))
    reply = connection.getresponse()
    print(reply.read().decode())
    assert reply.status == 201
"""


@pytest.fixture
def daemon(monkeypatch):
    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def do_POST(self):
            body = self.rfile.read(length := int(self.headers["Content-Length"]))
            if len(body) == length:
                received.append(json.loads(body))
                self.wfile.write(b"HTTP/1.1 201 Created\r\nContent-Length: 2\r\n\r\n{}")

    received = []
    with tempfile.TemporaryDirectory() as folder:
        monkeypatch.setenv("DOCKER_HOST", f"unix://{folder}/d.sock")
        with socketserver.ThreadingUnixStreamServer(f"{folder}/d.sock", Handler) as server:
            server.daemon_threads = True
            threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
            yield received
            server.shutdown()


@pytest.mark.parametrize("way", ["overlays"], indirect=True)
async def test_test_code_cannot_hand_the_users_folder_to_a_container(
    open_copies, project, way, daemon
):
    write(project, {"client.py": CLIENT})
    desk = await open_copies()
    async with desk.copies.prepare(await desk.snapshots.current(), desk.ctx) as copy:

        async def create(config):
            daemon.clear()
            return await copy.run(f"{sys.executable} client.py '{config}'", desk.ctx, timeout=60)

        assert (await create('{"Labels": {"at": os.getcwd()}}')).exit_code == 0
        assert daemon == [{"Image": "db"}, {"Labels": {"at": str(project)}}]
        assert (await create('{"Binds": [os.getcwd() + "/src:/src:ro"]}')).exit_code == 0
        assert [x["Binds"] for x in daemon if "Binds" in x] == [[f"{copy.path}/src:/src:ro"]]
        with pytest.raises(CopyUnavailable, match="your own files"):
            await create(f'{{"Mounts": [{{"Source": "{project}"}}]}}')
        assert not any("Mounts" in x for x in daemon)


async def test_a_daemon_that_a_check_starts_ends_with_its_copy(open_copies, project, way):
    start = "import subprocess as s; print(s.Popen(['sleep', '60'], start_new_session=True).pid)"
    write(project, {"start.py": start})
    desk = await open_copies()
    pid = await desk.check(await desk.snapshots.current(), f"{sys.executable} start.py")
    assert int(pid) not in process_table()
