"""A client of QEMU's machine protocol."""

import json
import socket
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Self

from falsework_lab.errors import LabError


class Monitor:
    """One connection. QEMU serves one client on each socket at a time."""

    def __init__(self, path: Path, timeout: float | None = 60) -> None:
        self._socket = socket.socket(socket.AF_UNIX)
        self._lines = self._socket.makefile("rb")
        try:
            self._socket.settimeout(timeout)
            self._socket.connect(str(path))
            self._lines.readline()
            self.call("qmp_capabilities")
        except BaseException:
            self.__exit__()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._lines.close()
        self._socket.close()

    def send(self, command: str, arguments: dict[str, Any] | None = None) -> None:
        request = {"execute": command, "arguments": arguments or {}}
        self._socket.sendall(json.dumps(request).encode())

    def messages(self) -> Iterator[dict[str, Any]]:
        """Replies and events, until QEMU exits."""
        return map(json.loads, self._lines)

    def call(self, command: str, arguments: dict[str, Any] | None = None) -> Any:
        self.send(command, arguments)
        for message in self.messages():
            if "error" in message:
                raise LabError(f"QEMU refused {command}: {message['error']['desc']}")
            if "return" in message:
                return message["return"]
        raise ConnectionResetError("QEMU exited")

    def human(self, command: str) -> str:
        """Runs a command of the human monitor, such as `info registers -a`."""
        return str(self.call("human-monitor-command", {"command-line": command}))
