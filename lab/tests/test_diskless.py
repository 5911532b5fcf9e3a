"""A server with no disk boots Debian's stock kernel and initrd, with a view as its root."""

import pytest
from outside import tiny
from outside.disks import RawDisk
from outside.server import Server
from outside.site import small

from falsework_lab import images, programs

pytestmark = pytest.mark.long


def root_tree(folder):
    """`tiny`'s files, with the kernel, the initrd and the two links of a Debian system."""
    folder.mkdir()
    RawDisk(images.image("tiny")).extract(tiny.ROOT, folder)
    wanted = ("./boot", "./vmlinuz", "./initrd.img")
    programs.run("tar", "-xf", images.debian.packages(), "-C", folder, *wanted)
    return folder


def test_a_view_is_the_root_at_every_boot_and_keeps_what_is_written(site, tmp_path):
    falsework = site.lab.falsework
    falsework("branch", "create", "diskless")
    falsework("branch", "import", "diskless", root_tree(tmp_path / "root"))
    attachments = ("--attach=diskless:/ / read-write", "--attach=none /mnt non-persistent")
    falsework("view", "create", "diskless", *attachments)
    node = site.add_node(small(memory_mib=1024, disks=()))
    falsework("port", "set", node.name, node.mac(1), "--role", "data")

    falsework("instance", "create", "diskless", "--view", "diskless", "--node", node.name)

    server = Server(site.lab, node, "diskless", None)
    record = server.wait_until("running")
    mount = falsework("mount", "show", record["mount_id"])
    assert mount["clients"] == [f"{record['addresses'][0]['address']}/32"]
    assert f"{mount['source']} / nfs rw," in server.sh("cat /proc/mounts")
    assert server.sh("ls /sys/block") == ""
    written = tiny.write_file(server, "/root/kept")
    server.sh("touch /mnt/lost")
    boot_id = server.boot_id()

    server.reboot()
    assert server.boot_id() != boot_id
    assert tiny.read_files(server, written) == written
    assert server.sh("ls /mnt") == ""
    assert mount["source"].partition(":/")[2] not in server.console

    server.power_off()
    falsework("instance", "delete", server.name, "--wait")
    assert mount["id"] not in [left["id"] for left in falsework("mount", "list")]
    falsework("branch", "export", "diskless:/root", tmp_path / "root.tar")
    programs.run("tar", "-xf", tmp_path / "root.tar", "-C", tmp_path)
    assert programs.run("sha256sum", tmp_path / "kept").split()[0] == written["/root/kept"]
