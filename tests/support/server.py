"""A model server on loopback that follows a script and is as strict as a real provider."""

import base64
import json
import select
import socket
import socketserver
import threading
import time
import traceback
from collections import deque
from contextlib import suppress
from http.server import BaseHTTPRequestHandler

from tests.support import dialects
from tests.support.binding import Bindings
from tests.support.request import ANTHROPIC, APIS, COMPLETIONS, ENDPOINTS, GEMINI, Request
from tests.support.script import Call, Cut, Fail, Gate, Raw, Say, Usage
from tests.support.strict import objection

__all__ = ["APIS", "Call", "Cut", "Fail", "Gate", "Raw", "Say", "ScriptedServer", "Usage"]

_KEY_HEADERS = ("authorization", "x-api-key", "x-goog-api-key", "api-key")


class ScriptedServer:
    """Answers each request with the next step of its script.

    A step is a `Say`, `Fail` or `Raw`, a string (said), a `Call` (made), or a function from the
    `Request` to one of those. Refused requests use up no step.
    """

    def __init__(self, *, strict=True, tls=None):
        self.requests = []
        self.problems = []  # invalid or unscripted requests; the fixture fails the test on any
        self.fallback = None  # the step taken whenever the script is empty
        self.max_bytes = None  # a larger body gets 413
        self.max_tokens = None  # a larger `request.tokens` gets the API's overflow error
        self.key = None  # if set, any other key gets 401
        self.model_ids = ["mock"]  # what GET /v1/models lists
        self.pages = {}  # other endpoints: the end of a path -> a dict, Fail or Raw, or a function
        self.visits = []  # the requests that `pages` answered
        self.strict = strict
        self.bindings = Bindings()
        self._steps = deque()
        self._signed = {}
        self._lock = threading.Lock()
        self._listener = _Listener(("127.0.0.1", 0), _Handler)
        self._listener.owner = self
        self._listener.connections = []
        if tls:
            self._listener.socket = tls.wrap_socket(self._listener.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self._listener.server_address[1]}"

    def __enter__(self):
        threading.Thread(target=self._listener.serve_forever, daemon=True).start()
        return self

    def __exit__(self, *_):
        # Shutting the sockets down wakes the threads that wait on them.
        for sock in [self._listener.socket, *self._listener.connections]:
            with suppress(OSError):
                sock.shutdown(socket.SHUT_RDWR)
        self._listener.shutdown()
        self._listener.server_close()

    def script(self, *steps):
        self._steps.extend(steps)

    @property
    def remaining(self):
        return len(self._steps)

    @property
    def last(self):
        return self.requests[-1]

    def base_url(self, api=COMPLETIONS):
        return self.url + {ANTHROPIC: "", GEMINI: "/v1beta"}.get(api, "/v1")

    def answer(self, request):
        """Record a request and decide on its `Fail`, `Raw` or `dialects.Reply`."""
        with self._lock:
            number = len(self.requests) + 1
            step = self._refusal(request, number) or self._next_step(request, number)
            self.requests.append(request)
        try:
            step = step(request) if callable(step) else step
        except Exception:
            step = self._problem(f"the step for request {number} raised\n{traceback.format_exc()}")
        if isinstance(step, str):
            step = Say(step)
        elif isinstance(step, Call):
            step = Say(calls=[step])
        return self._reply(step, request, number) if isinstance(step, Say) else step

    def _problem(self, text):
        self.problems.append(text)
        return Fail(400, f"scripted server: {text}")

    def _refusal(self, request, number):
        keys = [request.headers.get(name) for name in _KEY_HEADERS]
        if self.key and self.key not in keys and f"Bearer {self.key}" not in keys:
            return Fail(401, "Incorrect API key provided")
        if self.max_bytes and len(request.raw) > self.max_bytes:
            return Fail(413, "Request exceeds the maximum size", code="request_too_large")
        if self.strict and (reason := objection(request, self._signed)):
            return self._problem(f"request {number} is invalid: {reason}")
        if self.strict and (reason := self.bindings.objection(request)):
            return Fail(400, reason)
        if self.max_tokens and request.tokens > self.max_tokens:
            message = dialects.overflow_message(request.api, request.tokens, self.max_tokens)
            code = None if request.api == ANTHROPIC else "context_length_exceeded"
            return Fail(400, message, code=code)
        return None

    def _next_step(self, request, number):
        if self._steps:
            return self._steps.popleft()
        if self.fallback is not None:
            return self.fallback
        return self._problem(f"the script has no step for request {number}: {request}")

    def _reply(self, say, request, number):
        signature = f"signature-{number}" if say.signature is None else say.signature
        if request.api == GEMINI and say.signature is None:
            signature = base64.b64encode(signature.encode()).decode()
        if say.thinking or request.api == GEMINI:
            self._signed[signature] = (request.api, "".join(say.thinking))
        if self.strict:
            for signed in filter(None, (say.thinking and signature, say.redacted)):
                self.bindings.bind(signed, request)
        usage = say.usage
        if usage is True:
            said = "".join([*say.thinking, *say.text, *(call.arguments for call in say.calls)])
            usage = Usage(request.tokens, len(said) // 4 + 1)
        long_cache = b'"1h"' in request.raw
        return dialects.Reply(say, number, request.model, signature, usage or None, long_cache)


class _Listener(socketserver.ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 64


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def handle(self):
        self.server.connections.append(self.connection)
        try:
            super().handle()
        except ConnectionError:
            pass  # clients hang up whenever they abort
        except Exception:
            self.server.owner.problems.append(traceback.format_exc())

    def _page(self, raw):
        owner, path = self.server.owner, self.path.partition("?")[0]
        page = next((page for end, page in owner.pages.items() if path.endswith(end)), None)
        if page is None:
            return False
        headers = {name.lower(): value for name, value in self.headers.items()}
        request = Request(COMPLETIONS, self.path, headers, raw, self.client_address[1], 0)
        owner.visits.append(request)
        step = page(request) if callable(page) else page
        self._send(COMPLETIONS, Fail(200, body=step) if isinstance(step, dict) else step)
        return True

    def do_HEAD(self):
        self.do_GET()

    def do_GET(self):
        if self._page(b""):
            return
        if self.path.partition("?")[0].endswith("/v1/models"):
            models = [{"id": name, "object": "model"} for name in self.server.owner.model_ids]
            self._send_whole(200, {"object": "list", "data": models})
        else:
            self._send_whole(404, "Not found")

    def do_POST(self):
        size = int(self.headers["content-length"])
        raw = self.rfile.read(size)
        if len(raw) < size:
            raise ConnectionAbortedError
        if self._page(raw):
            return
        path = self.path.partition("?")[0]
        api = next((api for end, api in ENDPOINTS.items() if path.endswith(end)), None)
        if api is None:
            self._send_whole(404, "Not found")
            return
        headers = {name.lower(): value for name, value in self.headers.items()}
        request = Request(api, self.path, headers, raw, self.client_address[1], time.monotonic())
        self._send(api, self.server.owner.answer(request))

    def _send(self, api, step):
        if isinstance(step, Fail):
            shaped = dialects.error_body(api, step.status, step.message, step.code)
            self._send_whole(step.status, shaped if step.body is None else step.body, step.headers)
        elif isinstance(step, Raw):
            self._start_stream(step.content_type)
            for piece in filter(None, step.pieces):
                self._send_chunk(dialects.frame(piece) if isinstance(piece, dict) else piece)
            self._send_chunk(b"")
        else:
            self._stream(api, step)

    def _send_whole(self, status, body, headers=None):
        kind = "application/json" if isinstance(body, dict) else "text/plain"
        data = _as_bytes(json.dumps(body) if isinstance(body, dict) else body)
        self.send_response(status)
        for name, value in {"Content-Type": kind, **(headers or {})}.items():
            self.send_header(name, str(value))
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(data)

    def _start_stream(self, content_type="text/event-stream"):
        self.send_response(200)
        self.send_header("Content-Type", content_type)
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()

    def _send_chunk(self, data):
        data = _as_bytes(data)
        self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))

    def _stream(self, api, reply):
        gate, cut = reply.say.gate, reply.say.cut
        if gate and not gate.headers:
            self._hold(gate)
            gate = None
        self._start_stream()
        sent = []
        for event, delta in dialects.STREAMS[api](reply):
            ending = delta is dialects.END
            if gate and (ending or _has_passed(gate.after, sent)):
                self._hold(gate)
                gate = None
            if cut and (ending or _has_passed(cut.after, sent)):
                if cut.error:
                    self._send_chunk(dialects.frame(dialects.error_event(api, cut.error)))
                if cut.abrupt:
                    raise ConnectionAbortedError
                break
            self._send_chunk(dialects.frame(event))
            if isinstance(delta, str):
                sent.append(delta)
                if reply.say.delay:
                    time.sleep(reply.say.delay)
        self._send_chunk(b"")

    def _hold(self, gate):
        gate.reached.set()
        while not gate.released.wait(0.02):
            # A client sends nothing while it waits, so a readable socket is a closed one.
            if select.select([self.connection], [], [], 0)[0]:
                gate.dropped.set()
                raise ConnectionAbortedError


def _has_passed(mark, sent):
    return len(sent) >= mark if isinstance(mark, int) else mark in "".join(sent)


def _as_bytes(data):
    return data.encode() if isinstance(data, str) else data
