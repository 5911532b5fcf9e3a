"""The lab's first process. It lives in namespaces of its own, and all else ends when it does."""

import asyncio
import contextlib
import os
import random
import signal
import socket
import subprocess
import sys
import threading
from pathlib import Path

from falsework_lab import control, programs, scale
from falsework_lab.data_centre import DataCentre
from falsework_lab.plan import Plan
from falsework_lab.services import API_PORT
from falsework_lab.waiting import wait_for

NAMESPACES = ("--map-root-user", "--net", "--ipc", "--pid", "--mount-proc", "--kill-child")
# A shell is process 1, because it reaps orphans. /sys must be mounted anew to show the lab's NICs.
INIT = 'mount -t sysfs sysfs /sys; "$@"; exit'


def start(plan: Plan, listener: socket.socket, *, detach: bool) -> subprocess.Popen[bytes]:
    """Starts the supervisor. Unless it is detached, it ends when this process does."""
    program = [sys.executable, "-m", __name__, str(plan.folder), str(listener.fileno())]
    with plan.log("supervisor").open("wb") as log:
        return subprocess.Popen(
            [
                *(() if detach else (programs.find("setpriv"), "--pdeathsig=KILL")),
                *(programs.find("unshare"), *NAMESPACES, "sh", "-c", INIT, "init", *program),
            ],
            env={**os.environ, "PATH": programs.search_path(), "TMPDIR": str(plan.socket_folder)},
            cwd="/",
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            pass_fds=[listener.fileno()],
            start_new_session=True,
        )


def first_process(plan: Plan) -> int | None:
    """The id, as the host sees it, of the lab's process 1."""
    signature = [b"init", b"-m", __name__.encode(), os.fsencode(plan.folder)]
    for entry in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            words = (entry / "cmdline").read_bytes().split(b"\0")
            if words[:2] == [b"sh", b"-c"] and words[3:4] + words[5:8] == signature:
                return int(entry.name)
    return None


def stop(plan: Plan) -> None:
    """Returns when every process of the lab's is gone: the kernel ends process 1 last."""
    if (pid := first_process(plan)) is None:
        return

    def is_gone() -> bool:
        try:
            return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2].startswith("Z")
        except OSError:
            return True

    with contextlib.suppress(ProcessLookupError):
        os.kill(pid, signal.SIGKILL)
    wait_for("the lab's processes to end", is_gone, interval=0.02)


async def _connect(ports: list[int]) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
    *others, last = random.sample(ports, len(ports))
    for port in others:
        with contextlib.suppress(ConnectionRefusedError):
            return await asyncio.open_connection("127.0.0.1", port)
    return await asyncio.open_connection("127.0.0.1", last)


async def _relay(listener: socket.socket, ports: list[int]) -> None:
    """Joins connections to the host's loopback with any API server inside the namespace."""

    async def copy(source: asyncio.StreamReader, target: asyncio.StreamWriter) -> None:
        while data := await source.read(1 << 20):
            target.write(data)
            await target.drain()

    async def join(from_client: asyncio.StreamReader, to_client: asyncio.StreamWriter) -> None:
        with contextlib.suppress(OSError), contextlib.closing(to_client):
            from_api, to_api = await _connect(ports)

            async def send() -> None:
                with contextlib.suppress(OSError):
                    await copy(from_client, to_api)
                with contextlib.suppress(OSError):
                    to_api.write_eof()

            sending = asyncio.create_task(send())
            with contextlib.closing(to_api):
                try:
                    await copy(from_api, to_client)
                finally:
                    sending.cancel()

    server = await asyncio.start_server(join, sock=listener, backlog=1024)
    if API_PORT not in ports:
        await asyncio.start_server(join, "127.0.0.1", API_PORT, backlog=1024)
    await server.serve_forever()


if __name__ == "__main__":
    _plan = Plan.load(Path(sys.argv[1]))
    _listener = socket.socket(fileno=int(sys.argv[2]))
    _centre = DataCentre(_plan)
    _relaying = _relay(_listener, scale.api_ports(_plan))
    threading.Thread(target=asyncio.run, args=(_relaying,), daemon=True).start()
    control.serve(_plan, _centre)
