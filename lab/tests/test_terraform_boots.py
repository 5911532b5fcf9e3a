"""Servers that Terraform and OpenTofu make, judged from inside their guests."""

import subprocess

import pytest
from outside import belongings, seeded, tiny
from outside.disks import MIB, RawDisk
from outside.server import DEADLINE, Server
from outside.site import imported, small
from outside.terraform import CONFIGURATIONS, EXAMPLES, TOOLS, Terraform

from falsework_lab import images, programs, ssh
from falsework_lab.node.hardware import Disk, Hardware
from falsework_lab.waiting import wait_for

pytestmark = pytest.mark.long


def server_of(lab, name, image):
    return Server(lab, lab.node_of(name), name, RawDisk(image))


def test_the_server_example_takes_a_login_at_the_address_in_its_output(site, tmp_path):
    lab, zone = site.lab, belongings.zone_of(site, 1, Hardware())
    given = {"image": imported(lab, images.image("debian")), "zone": zone}
    given["public_key_file"] = f"{ssh.key_file(lab)}.pub"
    terraform = Terraform("terraform", lab, tmp_path, EXAMPLES / "server", **given)

    terraform.apply()

    log_in = [*ssh.command(lab, "web")[:-1], f"debian@{terraform.output('address')}"]
    ssh.wait(lab, "web")
    assert subprocess.check_output([*log_in, "hostname"], text=True) == "web\n"
    assert terraform.plan() == {}
    terraform.destroy()
    assert list(lab.api.list("instances", zone=zone)) == []


def test_the_cluster_example_moves_its_virtual_ip(site, tmp_path):
    lab, image = site.lab, seeded.edition(tmp_path, "cluster", online=True)
    given = {"image": imported(lab, image), "zone": belongings.zone_of(site, 3)}
    terraform = Terraform("tofu", lab, tmp_path, EXAMPLES / "cluster", **given)

    terraform.apply()

    members = [server_of(lab, name, image) for name in sorted(terraform.output("members"))]
    assert len({member.record["rack"] for member in members}) == 3
    for member in members:
        member.sh(f"echo {member.name} >/etc/member; httpd -h /etc")

    def answers(member):
        url = f"http://{terraform.output('virtual_ip')}/member"
        return members[-1].sh(f"timeout 5 wget -qO- {url} || true") == member.name

    wait_for("the first member to answer", lambda: answers(members[0]), DEADLINE, interval=2)
    assert terraform.plan() == {}
    lab.falsework("instance", "stop", members[0].name, "--force")
    wait_for("the second member to answer", lambda: answers(members[1]), DEADLINE, interval=2)
    assert len(terraform.destroy()) == 7


@pytest.mark.parametrize("tool", TOOLS)
def test_a_new_image_is_installed_in_place_and_the_data_disk_is_kept(site, tmp_path, tool):
    lab, name = site.lab, belongings.unique_name()
    old, new = (seeded.edition(tmp_path, f"{name}-{age}", online=True) for age in ("old", "new"))
    hardware = small(disks=(Disk(size_bytes=512 * MIB), Disk(size_bytes=64 * MIB)))
    given = {"name": name, "zone": belongings.zone_of(site, 1, hardware), "reinstall": True}
    terraform = Terraform(tool, lab, tmp_path, CONFIGURATIONS / "instance", **given)

    terraform.apply(image=imported(lab, old), wait_for="bare-metal")
    server, before = server_of(lab, name, old), terraform.state["instance.it"]
    assert before["phase"] == "bare-metal"
    server.sh(f"echo kept | dd of={tiny.DATA_DISK} conv=fsync")

    news = {"user_data": "httpd -h /etc", "wait_for": "http:80/edition"}
    assert terraform.apply(image=imported(lab, new), **news)["instance.it"] == "update"
    assert server.sh(f"head -c 4 {tiny.DATA_DISK}; cat /etc/edition") == f"kept{name}-new"
    after = terraform.state["instance.it"]
    assert all(after[key] == before[key] for key in ("id", "node", "address"))
    assert terraform.plan() == {}

    terraform.destroy()
    assert list(lab.api.list("instances", search=name)) == []


def test_encrypted_turns_on_and_off_in_place(site, tmp_path):
    def span(disk):
        programs.run("sgdisk", "--move-second-header", disk.path)

    server = site.boot_plainly(small(disk_mib=160, tpm=True), prepare=span)
    site.adopt(server)
    written = tiny.write_file(server, "/root/noise")
    given = {"name": server.name, "image": None, "zone": None}
    terraform = Terraform("terraform", site.lab, tmp_path, CONFIGURATIONS / "instance", **given)
    terraform.plan_imports({"instance.it": server.name})
    terraform.apply()

    assert terraform.apply(encrypted=True, wait_for="encrypted") == {"instance.it": "update"}
    assert terraform.state["instance.it"]["phase"] == "encrypted"
    assert not server.disk.holds(b"EFI PART", bytes(512))
    assert tiny.read_files(server, written) == written
    assert terraform.plan() == {}

    assert terraform.apply(encrypted=False, wait_for="bare-metal") == {"instance.it": "update"}
    assert terraform.state["instance.it"]["phase"] == "bare-metal"
    tiny.check_disk(server, written)
    assert terraform.plan() == {}
