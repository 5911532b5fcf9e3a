"""What tests do in a `tiny` guest. Files are described by their path and SHA-256."""

import hashlib
import shlex

ESP, ROOT = 1, 2
# Linux names two SATA disks in the order in which they answer.
DATA_DISK = '$(ls /dev/sd? | grep -v "$(findfs LABEL=root | tr -d 0-9)")'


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
    server.sh(
        f"echo ,+ | sfdisk --no-reread --no-tell-kernel -N {ROOT} /dev/sda"
        f" && partx --update --nr {ROOT} /dev/sda && resize2fs /dev/sda{ROOT} && sync"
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
