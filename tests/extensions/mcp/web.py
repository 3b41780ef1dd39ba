"""The mock server over streamable HTTP on loopback, with an OAuth server of its own."""

import base64
import hashlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlencode, urlsplit

from tests.extensions.mcp.mock import Mock


class Web(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.origin = f"http://127.0.0.1:{self.server_port}"
        self.url = f"{self.origin}/mcp"
        self.headers = []  # of each request to /mcp
        self.status = None  # if set, the answer to everything
        self.session = "first"
        self.tokens = None  # if a set, the only access tokens that it takes
        self.grants, self.revoked = [], []
        self.consents = True
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def _send(self, status, body=None, **headers):
        data = b"" if body is None else json.dumps(body).encode()
        self.send_response(status)
        for name, value in {"Content_Type": "application/json", **headers}.items():
            self.send_header(name.replace("_", "-"), value)
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    def do_DELETE(self):
        self._send(200)

    def do_GET(self):
        web, url = self.server, urlsplit(self.path)
        if url.path.startswith("/.well-known/oauth-protected-resource"):
            self._send(200, {"resource": web.url, "authorization_servers": [web.origin]})
        elif url.path == "/.well-known/oauth-authorization-server":
            kinds = ("authorization", "token", "registration", "revocation")
            about = {f"{kind}_endpoint": f"{web.origin}/{kind}" for kind in kinds}
            about |= {"issuer": web.origin, "response_types_supported": ["code"]}
            self._send(200, about | {"code_challenge_methods_supported": ["S256"]})
        elif url.path == "/authorization":
            asked = dict(parse_qsl(url.query))
            answer = (
                {"code": asked["code_challenge"]} if web.consents else {"error": "access_denied"}
            )
            query = urlencode({"state": asked["state"], **answer})
            self._send(302, Location=f"{asked['redirect_uri']}?{query}")
        else:
            self._send(405)

    def do_POST(self):
        body = self.rfile.read(int(self.headers["content-length"])).decode()
        if self.path == "/registration":
            self._send(201, json.loads(body) | {"client_id": "registered"})
        elif self.path == "/token":
            self._token(dict(parse_qsl(body)))
        elif self.path == "/revocation":
            self.server.revoked.append(dict(parse_qsl(body))["token"])
            self._send(200)
        else:
            self._mcp(json.loads(body))

    def _token(self, form):
        web = self.server
        digest = hashlib.sha256(form.get("code_verifier", "").encode()).digest()
        if "code" in form and form["code"] != base64.urlsafe_b64encode(digest).decode().strip("="):
            return self._send(400, {"error": "invalid_grant"})
        web.grants.append(form["grant_type"])
        web.tokens.add(token := f"access-token-{len(web.grants)}")
        issued = {"access_token": token, "token_type": "Bearer", "refresh_token": "refresh-token"}
        return self._send(200, issued)

    def _mcp(self, message):
        web = self.server
        web.headers.append({name.lower(): value for name, value in self.headers.items()})
        token = self.headers.get("authorization", "").removeprefix("Bearer ")
        if web.status:
            return self._send(web.status)
        if web.tokens is not None and token not in web.tokens:
            where = f"{web.origin}/.well-known/oauth-protected-resource/mcp"
            return self._send(401, WWW_Authenticate=f'Bearer resource_metadata="{where}"')
        if self.headers.get("mcp-session-id", web.session) != web.session:
            return self._send(404)
        said = []
        Mock({}, said.append).hear(message)
        return self._send(200, said[-1], Mcp_Session_Id=web.session) if said else self._send(202)
