"""A web server on loopback that serves files, with the faults that real ones have."""

import hashlib
import re
import threading
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Reply:
    content: bytes = b""
    status: int = 200
    headers: dict = field(default_factory=dict)
    """These replace the usual ones. None leaves one out."""
    cut_after: int | None = None
    """Hangs up after this many bytes of the body."""
    ranges: bool = True
    """If it serves them, it does so whatever If-Range says, as careless servers do."""


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self)
        replies = self.server.replies.get(self.path.partition("?")[0], [Reply(status=404)])
        reply = replies.pop(0) if len(replies) > 1 else replies[0]
        status, body = reply.status, reply.content
        headers = {"ETag": f'"{hashlib.sha256(body).hexdigest()}"'}
        asked = re.fullmatch(r"bytes=(\d+)-", self.headers.get("Range", ""))
        if asked and reply.ranges and status == 200:
            headers["Content-Range"] = f"bytes {asked[1]}-{len(body) - 1}/{len(body)}"
            status, body = 206, body[int(asked[1]) :]
        self.send_response(status)
        for name, value in {**headers, "Content-Length": len(body), **reply.headers}.items():
            if value is not None:
                self.send_header(name, value)
        with suppress(ConnectionError):
            self.end_headers()
            self.wfile.write(body[: reply.cut_after])

    def log_message(self, *_):
        pass


class Mirror(ThreadingHTTPServer):
    def __init__(self, address):
        super().__init__((address, 0), _Handler)
        self.requests, self.replies = [], {}
        self.url = f"http://{address}:{self.server_port}"

    def serve(self, path, *replies):
        """Gives these replies in turn, and the last for ever. Returns the URL."""
        self.replies[path] = [Reply(each) if isinstance(each, bytes) else each for each in replies]
        return self.url + path


@contextmanager
def mirroring(address="127.0.0.1"):
    with Mirror(address) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
