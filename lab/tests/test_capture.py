"""A server's disk becomes an image's next version, by way of the rescue system."""

import pytest
from outside import tiny
from outside.disks import MIB, RawDisk
from outside.server import Server
from outside.site import small

USER_DATA = b"what only the config drive may hold"

pytestmark = pytest.mark.long


def test_a_grown_disk_is_captured_and_boots_on_another_of_its_size(site, tmp_path):
    (tmp_path / "user-data").write_bytes(USER_DATA)
    node = site.add_node(small(disk_mib=192, memory_mib=1536))
    server = site.deploy(node, "--user-data", tmp_path / "user-data")
    server.wait_until("running")
    tiny.grow_root(server)
    written = tiny.write_file(server, "/root/kept")
    server.wait_until("bare-metal")
    server.power_off()
    before = server.disk.digest()

    record = server.falsework("capture", "--image", "captured")

    assert (record["state"], record["power"]) == ("stopped", "off")
    assert server.disk.digest() == before
    # The room that the root grew into holds the lab's stale data, which is new to the image too.
    grown_bytes = len(server.disk.partition(tiny.ROOT)) - len(server.image.partition(tiny.ROOT))
    assert 2 * MIB <= record["capture"]["new_bytes"] < grown_bytes + 8 * MIB
    site.lab.falsework("image", "export", "captured", tmp_path / "captured")
    captured = RawDisk(tmp_path / "captured")
    captured.check_gpt()
    assert server.disk.holds(USER_DATA)
    assert not captured.holds(USER_DATA, b"FALSEWORK STATE")

    other = site.add_node(small(disk_mib=192))
    site.lab.falsework("instance", "create", "copy", "--image", "captured", "--node", other.name)
    server.falsework("start")
    for each in (Server(site.lab, other, "copy", captured), server):
        each.wait_until("running")
        assert tiny.read_files(each, written) == written
