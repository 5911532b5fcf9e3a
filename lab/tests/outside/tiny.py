"""What tests do in a `tiny` guest. Files are described by their path and SHA-256."""

import base64
import gzip
import hashlib
import random
import shlex
import shutil
from pathlib import Path

from falsework_lab import images, programs
from outside.disks import MIB, RawDisk

ESP, ROOT, NOISE = 1, 2, 3
NOISE_MIB = 96
TOOL = Path(__file__).with_name("guest_tool.c")
# Linux names two SATA disks in the order in which they answer.
DATA_DISK = '$(ls /dev/sd? | grep -v "$(findfs LABEL=root | tr -d 0-9)")'


def with_noise(path):
    """Makes `tiny` with a third partition of random bytes that no boot reads."""
    shutil.copyfile(images.image("tiny"), path)
    start_mib = path.stat().st_size // MIB
    with path.open("ab") as file:
        file.write(random.Random(0).randbytes(NOISE_MIB * MIB) + bytes(MIB))
    programs.run("sgdisk", "--move-second-header", path)
    programs.run("sgdisk", f"--new={NOISE}:{start_mib}M:+{NOISE_MIB}M", path)
    return path


def with_large_sectors(noisy, path):
    """Lays the same partitions out for 4,096-byte sectors."""
    spans = [RawDisk(noisy).partition(number) for number in (ESP, ROOT, NOISE)]
    shutil.copyfile(noisy, path)
    programs.run("sgdisk", "--zap-all", path)
    new = "".join(f"n\n\n{span.start // 4096}\n{span.stop // 4096 - 1}\n" for span in spans)
    fdisk = ("fdisk", "--sector-size=4096", "--wipe-partitions=never", path)
    programs.run(*fdisk, stdin=f"g\n{new}t\n{ESP}\nuefi\nw\n")

    esp, files, fat = spans[0], path.with_suffix(".files"), path.with_suffix(".fat")
    files.mkdir()
    programs.run("mcopy", "-s", "-i", f"{noisy}@@{esp.start}", "::*", files)
    programs.run("mkfs.fat", "-C", "-S", 4096, "-s", 1, fat, len(esp) // 1024)
    programs.run("mcopy", "-s", "-i", fat, *files.iterdir(), "::")
    programs.run(
        "dd", f"if={fat}", f"of={path}", "bs=1M", f"seek={esp.start // MIB}", "conv=notrunc"
    )
    return path


def partition(server, number):
    """The device of one of the root disk's partitions."""
    return server.sh("findfs LABEL=root").removesuffix(str(ROOT)) + str(number)


def device(server):
    """The root disk's device."""
    return partition(server, "").removesuffix("p")


def install_tool(server, scratch):
    programs.run("cc", "-s", TOOL, "-o", scratch / "guest-tool")
    packed = base64.b64encode(gzip.compress((scratch / "guest-tool").read_bytes())).decode()
    server.sh(f"echo {packed} | base64 -d | gunzip >/tmp/guest-tool && chmod +x /tmp/guest-tool")


def start(server, name, command):
    """Runs a command in the background, until `stop`."""
    script = f"{command} & echo $! >/run/{name}.pid; wait; rm /run/{name}.pid"
    server.sh(f"setsid sh -c {shlex.quote(script)} </dev/null >/run/{name}.log 2>&1 &")


def stop(server, name):
    """The command must still be running."""
    server.sh(
        f"kill $(cat /run/{name}.pid) || {{ cat /run/{name}.log; exit 1; }}\n"
        f"while [ -e /run/{name}.pid ]; do sleep 1; done"
    )


def grow_root(server):
    """As cloud-init would."""
    whole = device(server)
    server.sh(
        f"echo ,+ | sfdisk --no-reread --no-tell-kernel -N {ROOT} {whole}"
        f" && partx --update --nr {ROOT} {whole} && resize2fs {partition(server, ROOT)} && sync"
    )


def write_file(server, path):
    """Writes 2 MiB durably. The sum is taken before the data reaches the disk."""
    sums = server.sh(f"head -c 2097152 /dev/urandom | tee {path} | sha256sum && sync")
    return {path: sums.split()[0]}


def patch_file(server, path):
    """Durably overwrites single sectors of a file of the image's, without reading it."""
    content, stride = bytearray(server.image.file(ROOT, path)), 200
    sectors = range(1, len(content) // 512, stride)
    for sector in sectors:
        content[sector * 512 : (sector + 1) * 512] = b"y\n" * 256
    server.sh(
        f"set -e; for sector in {' '.join(map(str, sectors))}; do yes | head -c 512 |"
        f" dd of={path} bs=512 seek=$sector oflag=direct conv=notrunc,fsync; done"
    )
    return {path: hashlib.sha256(content).hexdigest()}


def read_files(server, paths):
    return parse_sums(server.sh(f"sha256sum {' '.join(paths)}"))


def parse_sums(text):
    return {path: digest for digest, path in map(str.split, text.splitlines())}


def check_disk(server, written):
    """The raw disk must be the image plus the files that the guest has written."""
    disk, image = server.disk, server.image
    server.sh("mount -o remount,ro / && sync")
    disk.check_gpt()
    assert disk.stale(range(image.size)) == []
    assert disk.partition(ESP) == image.partition(ESP)
    assert list(disk.differences(image, image.partition(ESP))) == []
    disk.check_ext4(ROOT)
    assert disk.files(ROOT) == image.files(ROOT) | written
