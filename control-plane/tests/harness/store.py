"""The real `falsework-store`, and small disks to put in it."""

import os
import random
import struct
import subprocess
from pathlib import Path

from harness.servers import wait_for
from harness.workflows import settle

PROGRAM = Path(__file__).parents[3] / "build/bin/falsework-store"
MIB = 1 << 20
EFI_SYSTEM, LINUX = 0xEF, 0x83
ENDED = ("done", "failed", "cancelled")


class Store:
    secret = "the secret of the tests' store"

    def __init__(self, folder):
        self.folder, self.url = folder, "http://127.0.0.1:0"

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()

    def start(self, **settings):
        """Starts it on the port that it had before, if it had one."""
        listen = self.url.removeprefix("http://")
        settings = {"DIR": self.folder, "SECRET": self.secret, "LISTEN": listen, **settings}
        env = {f"FALSEWORK_STORE_{name}": str(value) for name, value in settings.items()}
        self._process = subprocess.Popen(
            [PROGRAM, "serve"], env=os.environ | env, stdout=subprocess.PIPE, text=True
        )
        self.url = self._process.stdout.readline().split()[-1]

    def kill(self):
        self._process.kill()
        self._process.wait()
        self._process.stdout.close()

    def bytes_on_disk(self):
        return sum(path.stat().st_size for path in self.folder.rglob("*") if path.is_file())

    def uploads(self):
        return list(self.folder.glob("uploads/*"))


def disk(seed=0, size=4 * MIB, partition_type=EFI_SYSTEM):
    """An MBR disk with one partition, which has noise at each end and a hole between."""
    noise = random.Random(seed).randbytes
    entry = struct.pack("<B3xB3xII", 0, partition_type, MIB // 512, (size - MIB) // 512)
    table = bytes(446) + entry + bytes(48) + b"\x55\xaa"
    return table.ljust(MIB, b"\0") + noise(MIB // 4).ljust(size - MIB - 4096, b"\0") + noise(4096)


def upload(api, name, content, **wish):
    """Sends a file in one piece, and returns its import."""
    wish = {"name": name, "file_bytes": len(content), **wish}
    job = api.post("/image-imports", wish, expect=201).json()
    path = f"/image-imports/{job['id']}/content"
    return api.put(path, content=content, offset=0, expect=200).json()


def outcome(api, job):
    """Takes steps until the import has ended and been cleared up after."""

    def ended():
        settle(rounds=1)
        now = api.get(f"/image-imports/{job['id']}", expect=200).json()
        return now if now["state"] in ENDED else None

    result = wait_for(ended)
    settle(rounds=1)
    return result


def add_image(api, name, content=None):
    job = outcome(api, upload(api, name, content or disk()))
    assert job["state"] == "done", job["error"]
    return api.get(f"/images/{job['image_id']}", expect=200).json()


def exported(api, image, number=1):
    response = api.get(f"/images/{image}/versions/{number}/content")
    assert response.status_code == 200, response.content
    return response.getvalue()
