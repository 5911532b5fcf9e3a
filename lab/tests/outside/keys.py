"""Looks for a volume key wherever it should not be."""

import base64
import json
import subprocess
import sys
from contextlib import contextmanager

from outside import processes
from outside.disks import RawDisk

# Every frame on every link of the lab's own namespace, loopback included. Loopback shows each
# frame twice, as sent and as received.
CAPTURE = """
import socket, sys
link = socket.socket(socket.AF_PACKET, socket.SOCK_RAW, socket.htons(3))
link.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 26)
with open(sys.argv[1], "wb", buffering=0) as file:
    print(flush=True)
    while True:
        frame, (name, _, kind, *_) = link.recvfrom(1 << 17)
        if (name, kind) != ("lo", socket.PACKET_OUTGOING):
            file.write(frame)
"""


def halves(kit):
    key = bytes.fromhex(json.loads((kit / "kit.json").read_text())["key"])
    return key[:32], key[32:]


def spellings(half):
    """In bytes, in hex, and in base64 at each of its three alignments."""
    shifted = (base64.b64encode(half[skip : skip + 30]) for skip in range(3))
    return half, half.hex().encode(), half.hex().upper().encode(), *shifted


@contextmanager
def capturing(lab, file):
    command = lab.inside(sys.executable, "-c", CAPTURE, str(file))
    with processes.running(command, stdout=subprocess.PIPE) as process:
        assert process.stdout.readline()
        yield


def dump_database(lab, file):
    url = lab.centre.environment()["FALSEWORK_DATABASE_URL"]
    lab.run("pg_dump", "--file", file, url)
    return RawDisk(file)
