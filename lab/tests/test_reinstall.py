"""A reinstall, of a disk that is half filled and of one that is whole."""

from dataclasses import replace

import pytest
from outside import seeded, tiny
from outside.disks import MIB, RawDisk
from outside.server import DEADLINE
from outside.site import HELD, imported, small

from falsework_lab.node.hardware import Disk

pytestmark = pytest.mark.long


def test_a_reinstall_replaces_the_os_and_keeps_the_address_and_the_other_disk(site, tmp_path):
    def user_data(word):
        (tmp_path / "user-data").write_text(f"echo {word} >/run/seed\n")
        return "--user-data", tmp_path / "user-data"

    def reinstall(image, word):
        words = ("--image", imported(site.lab, image), *user_data(word), "--wait")
        site.lab.falsework("instance", "reinstall", server.name, *words, "--timeout", str(DEADLINE))
        return replace(server, image=RawDisk(image))

    first, second = (seeded.edition(tmp_path, name) for name in ("first", "second"))
    node = site.add_node(small(disks=(Disk(size_bytes=512 * MIB), Disk(size_bytes=64 * MIB))))
    server = site.deploy(node, *HELD, *user_data("one"), image=first)
    before = server.wait_until("running")
    assert server.sh("cat /etc/edition /run/seed") == "firstone"
    tiny.write_file(server, "/root/old")
    server.sh(f"head -c 1048576 /dev/urandom | dd of={tiny.DATA_DISK} conv=fsync")
    data_disk = RawDisk(node.disk_file(1))
    data = data_disk.digest()

    server = reinstall(second, "two")
    assert server.sh("cat /etc/edition /run/seed; ls /root") == "secondtwo"
    server.release_fill()
    server.wait_until("bare-metal")
    tiny.write_file(server, "/root/old")

    server = reinstall(first, "three")
    assert server.sh("cat /etc/edition /run/seed; ls /root") == "firstthree"
    after = server.wait_until("bare-metal")

    assert all(after[key] == before[key] for key in ("id", "node", "addresses"))
    assert after["addresses"][0]["address"] in server.sh(
        "cat /mnt/openstack/latest/network_data.json"
    )
    assert data_disk.digest() == data
    tiny.check_disk(server, {})
