"""From a blank disk to bare metal, with `tiny`."""

import pytest
from outside import tiny
from outside.disks import RawDisk
from outside.site import HELD, small


@pytest.mark.parametrize(
    "hardware",
    [
        pytest.param(small(), id="ahci-e1000e"),
        pytest.param(
            small(controller="nvme", nic="virtio"), id="nvme-virtio", marks=pytest.mark.long
        ),
    ],
)
def test_the_guest_runs_at_once_and_ends_on_bare_metal(site, hardware):
    server = site.deploy(site.add_node(hardware), *HELD)
    server.wait_until("running")
    boot_id = server.boot_id()

    assert server.svm() == [True]
    assert server.record["phase"] == "streaming"
    assert server.disk.unfilled_share(server.image) > 0.1
    assert server.sh("ls /sys/class/net").split() == ["eth0", "lo"]
    assert server.sh("cat /sys/class/net/eth0/address") == server.node.mac(1)
    tiny.grow_root(server)
    written = tiny.write_file(server, "/root/early")
    assert not server.disk.has_partition_table()

    server.release_fill()
    progress = server.wait_until("bare-metal")["progress"]
    server.wait_for_svm_off()

    assert server.boot_id() == boot_id
    assert progress["filled_bytes"] == progress["total_bytes"] == server.image.size
    assert progress["demand_reads"] > 0
    assert progress["background_bytes"] > 0
    written |= tiny.write_file(server, "/root/late")
    tiny.check_disk(server, written)
    assert len(server.disk.partition(tiny.ROOT)) > 0.9 * server.disk.size

    site.stop("aoe")
    server.reboot()

    assert server.boot_id() != boot_id
    assert server.svm() == [False]
    assert tiny.read_files(server, written) == written
    assert int(server.sh("df -k / | awk 'END { print $2 }'")) * 1024 > 0.75 * server.disk.size


def test_a_power_cut_resumes_the_fill_and_keeps_the_guests_writes(site):
    server = site.deploy(site.add_node(small()), *HELD)
    server.wait_until("running")
    written = tiny.write_file(server, "/root/early")
    # Far apart, so that some land in chunks that are not filled, and must never be filled over.
    written |= tiny.patch_file(server, "/usr/bin/fio")
    server.sh(r"efibootmgr --create --disk /dev/sda --loader '\EFI\BOOT\BOOTX64.EFI'")
    assert server.disk.unfilled_share(server.image) > 0.1

    server.cut_power()

    assert tiny.read_files(server, written) == written
    assert server.svm() == [True]
    server.release_fill()
    server.wait_until("bare-metal")
    server.wait_for_svm_off()
    tiny.check_disk(server, written)


def test_a_reboot_before_the_boot_device_is_switched_boots_the_finished_disk(site):
    server = site.deploy(site.add_node(small(cpus=2)), *HELD)
    server.wait_until("running")
    boot_id = server.boot_id()
    assert server.svm() == [True, True]
    site.stop("worker")
    server.release_fill()
    server.wait_for_svm_off()
    assert server.boot_id() == boot_id
    # Only the withheld table, replayed, could undo this.
    tiny.grow_root(server)
    written = tiny.write_file(server, "/root/late")
    assert site.lab.centre.override(server.node.name).target == "Pxe"

    server.reboot()

    assert server.boot_id() != boot_id
    assert server.svm() == [False, False]
    tiny.check_disk(server, written)
    assert len(server.disk.partition(tiny.ROOT)) > 0.9 * server.disk.size
    site.start("worker")
    server.wait_until("bare-metal")
    assert site.lab.centre.override(server.node.name).target == "Hdd"


@pytest.mark.parametrize(
    ("hardware", "cause"),
    [
        pytest.param(small(svm=False), "SVM", id="no-svm"),
        pytest.param(small(controller="virtio"), "neither AHCI nor NVMe", id="unknown-controller"),
        pytest.param(small(disk_mib=100), "too small", id="small-disk"),
        pytest.param(
            small(controller="nvme", sector_size=4096),
            "512-byte sectors",
            id="other-sector-size",
            marks=pytest.mark.long,
        ),
    ],
)
def test_where_it_cannot_work_it_says_why_and_writes_nothing(site, hardware, cause):
    node = site.add_node(hardware)
    before = RawDisk(node.disk_file()).digest()

    server = site.deploy(node, "--method", "stream")

    assert cause in server.wait_until("failed")["error"]["message"]
    assert server.disk.digest() == before


@pytest.mark.long
def test_the_guest_waits_for_a_server_that_is_away_and_survives_loss(site):
    server = site.deploy(site.add_node(small()), *HELD)
    server.wait_until("running")
    boot_id = server.boot_id()
    # The shell must not need the disk while the server is away.
    server.sh("cat /bin/busybox >/dev/null")
    site.stop("aoe")

    server.sh("setsid sh -c 'sha256sum /lib/lib* >/tmp/part; mv /tmp/part /tmp/sums' >&- 2>&- &")
    assert server.sh("sleep 10; ls /tmp") == "part"
    site.lab.centre.lose_frames(5)
    site.start("aoe")

    sums = server.sh("until cat /tmp/sums 2>/dev/null; do sleep 1; done")
    assert sums
    assert tiny.parse_sums(sums).items() <= server.image.files(tiny.ROOT).items()
    server.release_fill()
    assert server.wait_until("bare-metal")["progress"]["retransmissions"] > 0
    assert server.boot_id() == boot_id
    tiny.check_disk(server, {})
