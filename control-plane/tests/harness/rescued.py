"""The rescue system's own `serve-disks` on loopback, with bytes in place of a block device."""

import errno
import hashlib
import json
import runpy
import threading
from contextlib import contextmanager
from http.server import ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace
from unittest import mock
from uuid import UUID

from falsework_control.instances import overlay
from falsework_control.nodes import rescued_disk
from harness.interruptions import point

PROGRAM = Path(__file__).parents[3] / "ramdisk/files/usr/local/sbin/serve-disks"
USER_DATA = b"the tenant's secret user data"


def installed(image, disk_bytes):
    """The disk, as a deployment of the image leaves it."""
    source = overlay.Image(len(image), 512, lambda at, length: image[at : at + length])
    drive = overlay.ConfigDrive(UUID(int=1), "web", user_data=USER_DATA)
    fitted = overlay.build_overlay(source, overlay.Disk(disk_bytes, 512), drive, UUID(int=1))
    disk = bytearray(image.ljust(disk_bytes, b"\0"))
    for patch in fitted.patches:
        disk[patch.offset : patch.offset + len(patch.data)] = patch.data
    return disk


@contextmanager
def serving(content):
    """Yields the disk, whose `is_mounted` and `writes` a test may change."""
    disk = SimpleNamespace(content=content, is_mounted=False, writes=0)

    def disks():
        facts = {"serial": "", "wwn": "", "size_bytes": len(content), "sector_size": 512}
        return json.dumps([{"name": "sda", **facts}]).encode()

    def read(name, offset, length):
        if disk.is_mounted:
            raise OSError(errno.EBUSY, "in use")
        return bytes(content[offset : offset + length]), f'"{disk.writes}"'

    def address(node):
        point()
        return "127.0.0.1"

    handler = runpy.run_path(str(PROGRAM))["Handler"]
    arguments = SimpleNamespace(argv=["", hashlib.sha256(b"token").hexdigest()])
    handler.do_GET.__globals__.update(disks=disks, read=read, sys=arguments)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        ours = {"PORT": server.server_port, "_address": address, "_token": lambda *_: "token"}
        try:
            with mock.patch.multiple(rescued_disk, **ours):
                yield disk
        finally:
            server.shutdown()
