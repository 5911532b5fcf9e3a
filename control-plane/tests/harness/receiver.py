"""A web server on loopback that notes what it is sent."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace
from urllib.parse import unquote


class _Handler(BaseHTTPRequestHandler):
    def answer(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        redirect = unquote(self.path.partition("?to=")[2])
        statuses = self.server.statuses
        status = 302 if redirect else statuses.pop(0) if statuses else 200
        self.server.requests.append(
            SimpleNamespace(
                path=self.path,
                headers=self.headers,
                body=body,
                json=json.loads(body or "null"),
                status=status,
            )
        )
        self.send_response(status)
        self.send_header("Content-Length", "0")
        if redirect:
            self.send_header("Location", redirect)
        self.end_headers()

    do_GET = do_POST = answer

    def log_message(self, *_):
        pass


@contextmanager
def receiving(address="127.0.0.1", tls=None):
    """It answers with `statuses` in turn, then with 200; and redirects `?to=URL`."""
    with ThreadingHTTPServer((address, 0), _Handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        server.requests, server.statuses = [], []
        server.url = f"http://{address}:{server.server_port}/"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
