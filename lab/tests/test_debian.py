"""Stock Debian, with shim, GRUB, systemd and cloud-init."""

import hashlib
import subprocess

import pytest
from outside.site import HELD

from falsework_lab import ssh
from falsework_lab.node.hardware import Hardware

pytestmark = pytest.mark.long

ROOT = 2
USER_DATA = "#!/bin/sh\r\n# Not UTF-8: \xff\n".encode("latin-1")


def test_debian_is_streamed_grows_its_root_and_reboots_from_its_own_disk(site, tmp_path):
    (tmp_path / "user-data").write_bytes(USER_DATA)
    seed = ("--ssh-key", f"{ssh.key_file(site.lab)}.pub", "--user-data", tmp_path / "user-data")
    server = site.deploy(site.add_node(Hardware(cpus=2)), *HELD, *seed, image="debian")
    disk, image = server.disk, server.image
    server.wait_until("running")
    boot_id = server.boot_id()

    ssh.wait(site.lab, server.name)
    log_in = ssh.command(site.lab, server.name)
    assert subprocess.check_output([*log_in, "hostname"], text=True).strip() == server.name
    assert server.svm() == [True, True]
    assert disk.unfilled_share(image) > 0.1
    assert int(server.sh("df --output=size -B1 / | tail -1")) > 0.9 * disk.size
    assert not disk.has_partition_table()
    given = server.sh(
        "mount -r /dev/disk/by-label/config-2 /mnt"
        " && sha256sum </mnt/openstack/latest/user_data && umount /mnt"
    )
    assert given.split()[0] == hashlib.sha256(USER_DATA).hexdigest()
    written = server.sh("head -c 20M /dev/urandom | tee /root/early | sha256sum").split()[0]

    server.release_fill()
    server.wait_until("bare-metal")
    server.wait_for_svm_off()
    assert server.boot_id() == boot_id

    site.stop("aoe")
    server.reboot()
    assert server.boot_id() != boot_id
    assert server.svm() == [False, False]

    server.power_off()
    disk.check_gpt()
    disk.check_ext4(ROOT)
    assert len(disk.partition(ROOT)) > 0.95 * disk.size
    assert disk.stale(range(image.size)) == []
    files = disk.files(ROOT)
    assert files["/root/early"] == written
    changed = {path for path, _ in image.files(ROOT).items() - files.items()}
    assert {path for path in changed if not path.startswith(("/etc/", "/var/"))} == set()
