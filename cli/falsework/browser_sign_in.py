"""Signs in through the identity provider, as RFC 8252 has programs do it."""

import base64
import hashlib
import secrets
import time
import webbrowser
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qsl, urlencode, urlsplit

from falsework.client import Client
from falsework.errors import FalseworkError

PATIENCE_SECONDS = 600


def sign_in(api: Client, say: Callable[[str], None]) -> None:
    """Leaves the session among the client's cookies."""
    if not api.get("auth", "methods")["oidc"]:
        raise FalseworkError(f"{api.url} has no identity provider.")
    verifier = secrets.token_urlsafe()
    challenge = base64.urlsafe_b64encode(hashlib.sha256(verifier.encode()).digest()).rstrip(b"=")
    answer: dict[str, str] = {}

    class Landing(BaseHTTPRequestHandler):
        # Browsers open spare connections and say nothing on them.
        timeout = 2

        def do_GET(self) -> None:
            answer.update(parse_qsl(urlsplit(self.path).query))
            self.send_response(200)
            self.send_header("Content-Type", "text/plain")
            self.end_headers()
            self.wfile.write(b"Close this page, and return to the terminal.\n")

        def log_message(self, format: str, *args: object) -> None:
            pass

    with HTTPServer(("127.0.0.1", 0), Landing) as server:
        query = urlencode({"port": server.server_port, "challenge": challenge})
        url = f"{api.url}/api/v1/auth/oidc/login?{query}"
        say(f"Sign in with a browser on this machine:\n{url}")
        webbrowser.open(url)
        server.timeout, deadline = 1, time.monotonic() + PATIENCE_SECONDS
        while not answer and time.monotonic() < deadline:
            server.handle_request()
    if "code" not in answer:
        raise FalseworkError(answer.get("error", "The browser did not come back in time."))
    api.post("auth", "oidc", "handoff", json={"code": answer["code"], "verifier": verifier})
