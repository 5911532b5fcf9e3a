"""fio in a `tiny` guest, writing to the partition of noise while a test goes on."""

import json
import struct

from outside import tiny


def start(server, command):
    """Returns once it is writing."""
    device = tiny.partition(server, tiny.NOISE)
    logs = "--write_iolog=/tmp/iolog --output-format=json --output=/tmp/result"
    tiny.start(server, "fio", f"{command} --filename={device} {logs}")
    written = f"awk '{{ print $5 }}' /sys/class/block/{device.removeprefix('/dev/')}/stat"
    server.sh(f"until [ $({written}) -gt 99 ]; do sleep 1; done")


def stop(server, block_bytes):
    """Returns what it has written, by offset. It must have read some of that back."""
    tiny.stop(server, "fio")
    result = server.sh("cat /tmp/result")
    (job,) = json.loads(result[result.index("{") :])["jobs"]
    assert job["error"] == 0
    assert job["read"]["total_ios"] > 0
    offsets = server.sh("awk '/ write / { print $(NF - 1) }' /tmp/iolog").split()
    assert offsets
    return {offset: stamp(offset, block_bytes) for offset in map(int, offsets)}


def stamp(offset, block_bytes):
    """A block that has been written with `--verify_pattern=%o`."""
    return struct.pack("<Q", offset) * (block_bytes // 8)
