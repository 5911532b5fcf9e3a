"""`falsework-aoe serve` under Linux's own `aoe` driver."""

import hashlib
import random

import pytest
from outside import processes
from outside.disks import MIB
from outside.site import small

from falsework_lab import network, programs

pytestmark = pytest.mark.long

DEVICE = "/dev/etherd/e7.3"
DISK_BYTES = 24 * MIB
# fio keeps off the first 4 MiB, which must stay as they were.
FIO = (
    f"fio --name=aoe --filename={DEVICE} --offset=4m --direct=1 --ioengine=libaio --iodepth=32"
    " --rw=randwrite --bsrange=512-128k --verify=crc32c --verify_fatal=1 --verify_state_save=0"
)


def test_fio_verifies_over_the_linux_driver(site, tmp_path):
    file, content = tmp_path / "disk.raw", random.Random(1).randbytes(DISK_BYTES)
    file.write_bytes(content)
    guest = site.boot_plainly(small())
    command = site.lab.inside(
        *(programs.find("falsework-aoe"), "serve", "--interface", network.PROVISIONING),
        *("--shelf", "7", "--slot", "3", str(file)),
    )
    with processes.running(command):
        # Jumbo frames; then standard ones, of which the network loses some.
        for seed, (mtu, loss) in enumerate([(9000, 0), (1500, 0.5)]):
            attach(guest, mtu)
            assert int(guest.sh(f"blockdev --getsize64 {DEVICE}")) == DISK_BYTES
            site.lab.centre.lose_frames(loss)
            assert "err= 0" in guest.sh(f"{FIO} --randseed={seed}")
            site.lab.centre.lose_frames(0)

            before, content = content, file.read_bytes()
            assert content[: 4 * MIB] == before[: 4 * MIB]
            assert content[4 * MIB :] != before[4 * MIB :]
            digest = guest.sh(f"sha256sum {DEVICE}").split()[0]
            assert digest == hashlib.sha256(content).hexdigest()
            guest.sh("rmmod aoe")


def attach(guest, mtu):
    guest.sh(
        f"ip link set eth0 mtu {mtu} up && modprobe aoe aoe_iflist=eth0"
        f" && until [ -b {DEVICE} ]; do echo >/dev/etherd/discover; sleep 1; done"
    )
