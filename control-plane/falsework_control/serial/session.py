"""One serial-over-LAN session: `ipmitool sol activate`, behind the TCP port that Ironic opens."""

import asyncio
import re
from typing import Self

GREETING = b"[SOL Session operational.  Use ~? for help]"
CONNECT_SECONDS = 60
MOST_UNSENT_BYTES = 64 << 10
"""Six seconds' worth at 115,200 baud. Keystrokes beyond it are dropped."""


class SessionError(Exception):
    """The session did not start, or has ended."""


class Session:
    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader, self._writer = reader, writer
        self._last_typed = b"\r"

    @classmethod
    async def open(cls, host: str, port: int) -> Self:
        """All that ipmitool says before its greeting is about the BMC, and goes into the error."""
        try:
            reader, writer = await asyncio.open_connection(host, port)
        except OSError as error:
            raise SessionError(f"Ironic's console at {host}:{port} is closed: {error}") from None
        try:
            await asyncio.wait_for(reader.readuntil(GREETING), CONNECT_SECONDS)
        except asyncio.IncompleteReadError as ended:
            cause = " ".join(ended.partial.decode(errors="replace").replace("\0", "").split())
        except (OSError, asyncio.LimitOverrunError) as error:
            cause = str(error) or "it timed out"
        except asyncio.CancelledError:
            writer.close()
            raise
        else:
            return cls(reader, writer)
        writer.close()
        raise SessionError(f"Serial-over-LAN did not start: {cause or 'ipmitool ended'}")

    async def read(self) -> bytes:
        try:
            if data := await self._reader.read(1 << 16):
                return data
        except OSError:
            pass
        raise SessionError("The BMC ended the session.")

    def type(self, keys: bytes) -> None:
        """ipmitool takes a tilde at the start of a line for a command, unless it is doubled."""
        if keys and self._writer.transport.get_write_buffer_size() < MOST_UNSENT_BYTES:
            self._writer.write(re.sub(rb"(?<=[\r\n])~", b"~~", self._last_typed + keys)[1:])
            self._last_typed = keys[-1:]

    def close(self) -> None:
        self._writer.close()
