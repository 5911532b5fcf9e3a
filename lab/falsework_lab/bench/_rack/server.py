"""The real AoE server and store on a capped link, with a control plane that only says yes."""

import hashlib
import json
import os
import subprocess
import threading
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

import httpx

from falsework_lab import network, programs
from falsework_lab.waiting import wait_for

SECRET = "a secret that only this benchmark uses"
STORE, CONTROL_PLANE = ("127.0.0.1", 8020), ("127.0.0.1", 8000)
SERVER_PORT = "server"


@dataclass(frozen=True)
class Server:
    public_key: str
    root: str

    def sent_bytes(self) -> int:
        (port,) = json.loads(programs.run("ip", "-json", "-stats", "link", "show", SERVER_PORT))
        return int(port["stats64"]["tx"]["bytes"])


def interface(number: int) -> str:
    return f"node{number}"


def token(number: int) -> bytes:
    return number.to_bytes(32)


def _mac(number: int) -> str:
    return f"02:00:00:00:{number // 256:02x}:{number % 256:02x}"


def wire(nodes: int, bits_per_second: int, loss_percent: int) -> None:
    """One switch. Each node loses its own share of the frames, both ways."""
    Path("/proc/sys/net/ipv6/conf/default/disable_ipv6").write_text("1")
    commands = ["link set lo up", "link add switch up type bridge forward_delay 0 mcast_snooping 0"]
    ends = [(interface(n), f"address {_mac(n)}") for n in range(nodes)] + [(SERVER_PORT, "")]
    for name, address in ends:
        commands += [
            f"link add to-{name} mtu {network.MTU} master switch up type veth"
            f" peer name {name} {address} mtu {network.MTU}",
            f"link set {name} up",
        ]
    programs.run("ip", "-batch", "-", stdin="\n".join(commands) + "\n")
    network.limit(SERVER_PORT, bits_per_second)
    rules = (
        "add table bridge loss\n"
        "add chain bridge loss forward { type filter hook forward priority 0; }\n"
        f"add rule bridge loss forward numgen random mod 100 < {loss_percent} drop\n"
    )
    programs.run("nft", "-f", "-", stdin=rules)


@contextmanager
def serving(folder: Path, image: bytes, nodes: int) -> Iterator[Server]:
    settings = {
        "STORE_DIR": str(folder / "store"),
        "STORE_LISTEN": "{}:{}".format(*STORE),
        "STORE_SECRET": SECRET,
        "STORE_URL": "http://{}:{}".format(*STORE),
        "URL": "http://{}:{}".format(*CONTROL_PLANE),
        "AGENT_TOKEN": SECRET,
    }
    env = os.environ | {f"FALSEWORK_{name}": value for name, value in settings.items()}
    with ExitStack() as stack:

        def start(program: str, *words: str | Path) -> None:
            log = stack.enter_context((folder / f"{program}.log").open("a"))
            command = [programs.find(program), *words]
            process = subprocess.Popen(command, env=env, stdout=log, stderr=log)
            stack.enter_context(process)
            stack.callback(process.kill)

        start("falsework-store", "serve")
        root = _import(settings["STORE_URL"], image)
        stack.enter_context(_control_plane(root, nodes))
        public_key = programs.run("falsework-aoe", "keygen", folder / "key").strip()
        start("falsework-aoe", "agent", "--interface", SERVER_PORT, "--key", folder / "key")
        yield Server(public_key, root)


def _import(url: str, image: bytes) -> str:
    upload, headers = f"{url}/v1/uploads/{uuid.uuid4()}", {"Authorization": f"Bearer {SECRET}"}
    with httpx.Client(headers=headers, trust_env=False, timeout=60) as store:

        def send() -> httpx.Response | None:
            with suppress(httpx.ConnectError):
                return store.put(upload, params={"offset": 0, "total": len(image)}, content=image)
            return None

        wait_for("the store", send).raise_for_status()
        store.post(f"{upload}/import", json={"checksum": None}).raise_for_status()
        return str(wait_for("the import", lambda: store.get(upload).json().get("result"))["root"])


@contextmanager
def _control_plane(root: str, nodes: int) -> Iterator[None]:
    exports = [
        {
            "id": str(number),
            "mac": _mac(number),
            "token_sha256": hashlib.sha256(token(number)).hexdigest(),
            "root": root,
            "grant": SECRET,
            "encrypt_chunks": False,
        }
        for number in range(nodes)
    ]

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        wbufsize = 1 << 16

        def handle(self) -> None:
            with suppress(ConnectionError):  # The AoE server is killed at the end of a run.
                super().handle()

        def do_GET(self) -> None:
            self._answer(exports=exports)

        def do_POST(self) -> None:
            self.rfile.read(int(self.headers["Content-Length"]))
            self._answer()

        def _answer(self, **members: Any) -> None:
            body = json.dumps({"version": 1, **members}).encode()
            self.send_response_only(200)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    with ThreadingHTTPServer(CONTROL_PLANE, Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield
        finally:
            server.shutdown()
