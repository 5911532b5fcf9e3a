"""An AoE client that shares no code with the server, and does no batching on its behalf."""

import random
import socket
import struct
import time
from typing import Self

from falsework_lab.errors import LabError

SHELF, SLOT = 1, 2
ETHER_TYPE = 0x88A2
# What Linux's driver keeps open by default.
WINDOW = 64
SECTOR_BYTES = 512
PATIENCE_SECONDS = 20

VERSION_1, RESPONSE = 0x10, 0x08
ATA, CONFIG = 0, 1
EXTENDED, READ_SECTORS_EXT = 0x40, 0x24
HEADER = struct.Struct(">6s6sHBBHBBI")
TAG = slice(20, 24)
MAX_SECTORS_OFFSET = 28
DATA_OFFSET = 36


class Client:
    def __init__(self, interface: str, mtu: int) -> None:
        self._socket = socket.socket(socket.AF_PACKET, socket.SOCK_RAW)
        self._socket.bind((interface, ETHER_TYPE))
        self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4 << 20)
        # Not settimeout, which would cost a second system call for each frame.
        patience = struct.pack("ll", PATIENCE_SECONDS, 0)
        self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVTIMEO, patience)
        room = self._socket.getsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF)
        self._window = min(WINDOW, room // (2 * mtu))
        self._frame_bytes = mtu + 14
        self._address: bytes = self._socket.getsockname()[4]
        self._server, self._max_sectors = b"", 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._socket.close()

    def discover(self) -> None:
        """Waits for a starting server to announce itself."""
        try:
            frame = self._socket.recv(self._frame_bytes)
        except BlockingIOError:
            raise LabError("The AoE server did not announce itself.") from None
        _, self._server, _, flags, _, _, _, command, _ = HEADER.unpack_from(frame)
        if not flags & RESPONSE or command != CONFIG:
            raise LabError("The AoE server's first frame was not an announcement.")
        self._max_sectors = frame[MAX_SECTORS_OFFSET]

    def read(self, content: bytes, passes: int, *, shuffle: bool) -> float:
        """Reads the disk, one request for each reply, checks it, and returns the seconds taken."""
        sectors, step = len(content) // SECTOR_BYTES, self._max_sectors
        requests = [self._request(lba, min(step, sectors - lba)) for lba in range(0, sectors, step)]
        if shuffle:
            random.Random(0).shuffle(requests)
        requests *= passes
        send, receive = self._socket.send, self._socket.recv
        received, start = 0, time.monotonic()
        for request in requests[: self._window]:
            send(request)
        for request in [*requests[self._window :], *[b""] * self._window]:
            try:
                reply = receive(self._frame_bytes)
            except BlockingIOError:
                raise LabError("The AoE server left a request unanswered.") from None
            if request:
                send(request)
            offset = int.from_bytes(reply[TAG]) * SECTOR_BYTES
            if not content.startswith(reply[DATA_OFFSET:], offset):
                raise LabError(f"The AoE server sent wrong data for byte {offset}.")
            received += len(reply) - DATA_OFFSET
        if received != len(content) * passes:
            raise LabError("The AoE server sent too little data.")
        return time.monotonic() - start

    def _request(self, lba: int, count: int) -> bytes:
        """Its tag is its sector."""
        ends = (self._server, self._address)
        header = HEADER.pack(*ends, ETHER_TYPE, VERSION_1, 0, SHELF, SLOT, ATA, lba)
        registers = struct.pack("<BBBBQ", EXTENDED, 0, count, READ_SECTORS_EXT, lba)
        return (header + registers).ljust(60, b"\0")
