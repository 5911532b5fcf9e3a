"""Joins this terminal to an instance's serial console."""

import json
import os
import re
import sys
import termios
import threading
import tty
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from urllib.parse import urlencode

from websockets.exceptions import ConnectionClosedError, WebSocketException
from websockets.sync.client import ClientConnection, connect

from falsework.client import Client, given
from falsework.errors import FalseworkError, Unreachable
from falsework.text import inert

VERSION = 1
ESCAPE = b"\x1d"


def plain(output: str) -> str:
    """A terminal's output without its colours and cursor movements."""
    return re.sub(r"\x1b\[[0-?]*[ -/]*[@-~]|\r", "", output).expandtabs()


def attach(api: Client, instance_id: str) -> None:
    """Returns at Ctrl-]. Input that is not a terminal waits until the port is connected."""
    query = urlencode(given(project=api.project))
    url = f"ws{api.url.removeprefix('http')}/api/v1/instances/{instance_id}/console?{query}"
    headers = {"Authorization": f"Bearer {api.token}"}
    try:
        with connect(url, additional_headers=headers, ssl=api.tls) as socket, _raw_terminal():
            connected = threading.Event()
            threading.Thread(target=_pass_input, args=(socket, connected), daemon=True).start()
            pass_output(socket, connected)
    except ConnectionClosedError as closed:
        reason = closed.rcvd.reason if closed.rcvd else ""
        raise FalseworkError(reason or "The connection to the console was lost.") from None
    except (OSError, WebSocketException) as error:
        raise Unreachable(f"Cannot reach the console at {api.url}: {error}.") from None


@contextmanager
def _raw_terminal() -> Iterator[None]:
    if not sys.stdin.isatty():
        yield
        return
    before = termios.tcgetattr(sys.stdin)
    tty.setraw(sys.stdin)
    try:
        yield
    finally:
        termios.tcsetattr(sys.stdin, termios.TCSADRAIN, before)


def _pass_input(socket: ClientConnection, connected: threading.Event) -> None:
    if not sys.stdin.isatty():
        connected.wait()
    with suppress(WebSocketException):
        while typed := os.read(sys.stdin.fileno(), 1024):
            keys, escaped, _ = typed.partition(ESCAPE)
            socket.send(keys)
            if escaped:
                socket.close()


def pass_output(messages: Iterable[str | bytes], connected: threading.Event) -> None:
    for message in messages:
        if isinstance(message, bytes):
            sys.stdout.buffer.write(message)
            sys.stdout.buffer.flush()
            continue
        status = json.loads(message)
        if status["version"] != VERSION:
            raise FalseworkError(
                f"The console speaks version {status['version']}, and this command only {VERSION}."
            )
        words = filter(None, (status["message"], status["detail"], "Ctrl-] leaves."))
        print(f"\r\n[{inert(' '.join(words))}]", end="\r\n", file=sys.stderr)
        if status["state"] == "connected":
            connected.set()
