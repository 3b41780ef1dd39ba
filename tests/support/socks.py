"""A SOCKS 5 server (RFC 1928 and 1929) that leads every connection to one port on loopback."""

import select
import socket
import socketserver
import struct
import threading


class SocksServer(socketserver.ThreadingTCPServer):
    daemon_threads = True
    block_on_close = False

    def __init__(self, port, login=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.port, self.login = port, login
        self.place = f"127.0.0.1:{self.server_address[1]}"
        self.asked = []
        """The host and port that each client wanted."""

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Handler(socketserver.BaseRequestHandler):
    def read(self, count):
        return self.request.recv(count, socket.MSG_WAITALL)

    def counted(self):
        return self.read(self.read(1)[0])

    def handle(self):
        client, login = self.request, self.server.login
        assert self.read(1) == b"\x05"
        method = 2 if login else 0
        if method not in self.counted():
            return client.sendall(b"\x05\xff")
        client.sendall(bytes([5, method]))
        if login:
            self.read(1)
            known = (self.counted().decode(), self.counted().decode()) == login
            client.sendall(bytes([1, not known]))
            if not known:
                return None
        kind = self.read(4)[3]
        host = socket.inet_ntoa(self.read(4)) if kind == 1 else self.counted().decode()
        self.server.asked.append((host, *struct.unpack(">H", self.read(2))))
        with socket.create_connection(("127.0.0.1", self.server.port)) as target:
            client.sendall(b"\x05\x00\x00\x01" + bytes(6))
            other = {client: target, target: client}
            while data := (end := select.select(other, [], [])[0][0]).recv(65536):
                other[end].sendall(data)
        return None
