"""fio runs from early in the fill until after the VMM has gone."""

import pytest
from outside import fio, tiny
from outside.disks import SECTOR
from outside.site import HELD, small
from outside.tiny import NOISE

SPIN = "sh -c 'renice -n 10 $$; while :; do :; done'"
# Each write is one sector that holds its own offset, at most one in every 8 KiB.
FIO = (
    "fio --name=sectors --size=24M --direct=1 --ioengine=libaio --iodepth=8 --rw=randwrite"
    " --bs=512 --blockalign=8k --offset=1536 --norandommap"
    " --rate_iops=,50 --verify=pattern --verify_pattern=%o --verify_backlog=32 --verify_fatal=1"
    " --verify_state_save=0 --time_based --runtime=2h"
)


@pytest.fixture(scope="module")
def noisy_image(tmp_path_factory):
    return tiny.with_noise(tmp_path_factory.mktemp("fio") / "noisy.raw")


@pytest.mark.parametrize(
    "hardware",
    [
        pytest.param(small(cpus=2, iommu="amd"), id="two-cpus-iommu"),
        pytest.param(small(), id="one-cpu", marks=pytest.mark.long),
    ],
)
def test_small_writes_win_over_the_fill_and_busy_cpus_leave_svm(site, noisy_image, hardware):
    server = site.deploy(site.add_node(hardware), *HELD, image=noisy_image)
    noise = server.image.partition(NOISE)
    server.wait_until("running")
    boot_id = server.boot_id()
    assert server.svm() == [True] * hardware.cpus
    assert server.sh("ls /sys/class/iommu") == ""
    progress = server.record["progress"]
    assert progress["filled_bytes"] < progress["total_bytes"] / 2
    assert server.disk.unfilled_share(server.image) > 0.5

    fio.start(server, FIO)
    for cpu in range(hardware.cpus):
        tiny.start(server, f"spin{cpu}", f"taskset {1 << cpu} {SPIN}")
    server.release_fill()
    server.wait_until("bare-metal")
    server.wait_for_svm_off()

    assert server.boot_id() == boot_id
    for cpu in range(hardware.cpus):
        tiny.stop(server, f"spin{cpu}")
    written = fio.stop(server, SECTOR)
    tiny.check_disk(server, {})
    assert server.disk.differences(server.image, noise) == {
        noise.start + offset: data for offset, data in written.items()
    }
