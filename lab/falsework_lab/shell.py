"""The host's half of `falsework-lab run`; images/lab-shell is the guest's.

The host asks and the guest answers, one line each, over a serial port:

    TAG ping  -   -        -   .      re:TAG .
    TAG start JOB =COMMAND -   .      re:TAG .
    TAG poll  JOB OUT      ERR .      re:TAG running|unknown|STATUS =STDOUT =STDERR .
    TAG drop  JOB -        -   .      re:TAG .

Data is in base64, and OUT and ERR count the bytes that the host already has. Every request can be
repeated. A client has the port for one exchange only, so several commands can run at once.
"""

import base64
import contextlib
import fcntl
import io
import secrets
import socket
import time
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from falsework_lab.cache import locked
from falsework_lab.errors import LabError
from falsework_lab.waiting import wait_for

LONGEST_COMMAND = 32 * 1024
PIECE = 48 * 1024
SILENCE = 5


class GuestGone(LabError):
    """The guest restarted or lost power in the middle of a command."""


@dataclass(frozen=True)
class Result:
    status: int
    stdout: bytes
    stderr: bytes


class Shell:
    """A root shell in whichever guest is behind a socket."""

    def __init__(self, port: Path) -> None:
        self._port = port
        # One file for each job in the guest, locked for as long as its client lives.
        self._jobs = port.with_suffix(".jobs")

    def wait(self, timeout: float) -> int:
        """Waits for a guest to answer. Returns what tells this boot from the next."""

        def ping() -> int | None:
            boot = self._boot()
            with contextlib.suppress(OSError):
                if self._exchange("ping - - -") is not None:
                    return boot
            return None

        return wait_for("the guest's shell", ping, timeout)

    def capture(self, command: str, timeout: float) -> Result:
        stdout, stderr = io.BytesIO(), io.BytesIO()
        status = self.run(command, stdout, stderr, timeout, time.monotonic() + timeout)
        return Result(status, stdout.getvalue(), stderr.getvalue())

    def run(
        self,
        command: str,
        stdout: BinaryIO,
        stderr: BinaryIO,
        boot_timeout: float,
        deadline: float = float("inf"),
    ) -> int:
        """Passes on the command's output as it comes, and returns its status."""
        script = command.encode(errors="surrogateescape")
        if len(script) > LONGEST_COMMAND:
            raise LabError(f"A command may have {LONGEST_COMMAND} bytes, not {len(script)}.")
        boot = self.wait(boot_timeout)
        job = secrets.token_hex(6)
        try:
            with locked(self._jobs / job):
                self._ask(f"start {job} ={base64.b64encode(script).decode()} -", boot, deadline)
                return self._follow(job, (stdout, stderr), boot, deadline)
        finally:
            self._drop_abandoned_jobs()

    def _follow(self, job: str, outputs: tuple[BinaryIO, ...], boot: int, deadline: float) -> int:
        received, pause = [0, 0], 0.02
        while True:
            status, *texts = self._ask(f"poll {job} {received[0]} {received[1]}", boot, deadline)
            if status == "unknown":
                raise GuestGone("The guest restarted before the command ended.")
            pieces = [base64.b64decode(text[1:]) for text in texts]
            for stream, piece in enumerate(pieces):
                outputs[stream].write(piece)
                outputs[stream].flush()
                received[stream] += len(piece)
            if all(len(piece) < PIECE for piece in pieces):
                if status != "running":
                    return int(status)
                time.sleep(pause)
                pause = min(pause * 1.5, 1)

    def _drop_abandoned_jobs(self) -> None:
        """Ends this client's job, and any whose client was killed."""
        for marker in self._jobs.iterdir():
            with contextlib.suppress(OSError), marker.open() as file:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                if self._exchange(f"drop {marker.name} - -") is not None:
                    marker.unlink()

    def _ask(self, request: str, boot: int, deadline: float) -> list[str]:
        while time.monotonic() < deadline:
            try:
                if self._boot() != boot:
                    raise ConnectionResetError
                if (reply := self._exchange(request)) is not None:
                    return reply
            except OSError:
                raise GuestGone("The guest went down before the command ended.") from None
        raise LabError("The command did not end in time.")

    def _boot(self) -> int | None:
        """Each boot is a new QEMU, which makes the socket anew."""
        try:
            return self._port.stat().st_mtime_ns
        except FileNotFoundError:
            return None

    def _exchange(self, request: str) -> list[str] | None:
        """The words of the reply, or None if the guest stays silent."""
        tag = secrets.token_hex(4)
        with locked(self._port.with_suffix(".lock")), socket.socket(socket.AF_UNIX) as port:
            port.connect(str(self._port))
            port.settimeout(SILENCE)
            with contextlib.suppress(TimeoutError), port.makefile("rb") as lines:
                port.sendall(f"\n{tag} {request} .\n".encode())
                for line in lines:
                    words = line.decode(errors="replace").split()
                    if words[:1] == [f"re:{tag}"] and words[-1] == ".":
                        return words[1:-1]
                raise ConnectionResetError
        return None
