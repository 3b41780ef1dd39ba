"""A loopback web server with fixed answers, which keeps the requests that it gets."""

import contextlib
import json
import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Seen:
    path: str
    headers: object
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)


class Site(ThreadingHTTPServer):
    def __init__(self, tls=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.answers, self.seen = {}, []
        self.released = threading.Event()
        self.port = self.server_address[1]
        self.place = f"127.0.0.1:{self.port}"

    def add(self, path, body="", status=200, stall=False, **headers):
        """Gives the address. With `stall`, the body is held back until `released` is set."""
        named = {name.replace("_", "-"): text for name, text in headers.items()}
        data = body.encode() if isinstance(body, str) else body
        self.answers[path] = status, {"content-type": "text/html"} | named, data, stall
        return f"http://{self.place}{path}"

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.released.set()
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_GET(self):
        sent = self.rfile.read(int(self.headers.get("content-length", 0)))
        self.server.seen.append(Seen(self.path, self.headers, sent))
        status, headers, body, stall = self.server.answers.get(self.path, (404, {}, b"", False))
        if stall:
            self.server.released.wait(60)
        with contextlib.suppress(OSError):
            self.send_response(status)
            for name, text in headers.items():
                self.send_header(name, text)
            self.end_headers()
            self.wfile.write(body)

    do_POST = do_GET
