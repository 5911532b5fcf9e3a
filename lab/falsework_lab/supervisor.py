"""The lab's first process. It lives in namespaces of its own, and all else ends when it does."""

import asyncio
import contextlib
import os
import signal
import socket
import subprocess
import sys
import threading
from pathlib import Path

from falsework_lab import control, programs, relay, scale
from falsework_lab.data_centre import DataCentre
from falsework_lab.plan import Plan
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


if __name__ == "__main__":
    _plan = Plan.load(Path(sys.argv[1]))
    _listener = socket.socket(fileno=int(sys.argv[2]))
    _centre = DataCentre(_plan)
    _relaying = relay.serve(_listener, scale.api_ports(_plan))
    threading.Thread(target=asyncio.run, args=(_relaying,), daemon=True).start()
    control.serve(_plan, _centre)
