"""Instances whose root is a view, on the real store. The tests play the node's iPXE."""

import pytest
from django.conf import settings

from falsework_control.networks.models import Network
from harness import branches, views
from harness.clients import Api

DEBIAN = {
    f"/boot/{name}-6.1.0-{n}-amd64": f"{name} {n}"
    for name in ("vmlinuz", "initrd.img")
    for n in (9, 10)
}


@pytest.fixture
def host(cloud, store):
    branches.create(cloud.api, "os")
    for path, content in DEBIAN.items():
        branches.put(cloud.api, "os", path, content.encode())
    views.view(cloud.api, "root", "os:/ / read-write")
    host = views.Host()
    host.sync()
    return host


@pytest.fixture
def server(cloud):
    return cloud.fleet.add(hardware_has={"disks": []})


def create(cloud, **body):
    return cloud.create(**{"image": None, "view": "root", **body})


def fetch(server, part, expect=200):
    agent = Api(settings.AGENT_TOKEN, prefix="/agent/v1")
    return agent.get(f"/view-boots/{server.node.mac}/{part}", expect=expect).getvalue().decode()


def power_on(cloud, host, server):
    host.sync()
    host.sync()
    cloud.settle(until=lambda: server.on)
    # It would be waited for before each script.
    views.silence(host)


def link(cloud, path, target):
    branches.edit(cloud.api, "os", {"op": "symlink", "path": path, "target": target})


def test_from_the_command_to_its_deletion(falsework, cloud, host, server):
    falsework("instance", "create", "Web_1", "--view", "root", "--kernel-arguments", "init=/bin/sh")
    power_on(cloud, host, server)
    (mount,) = host.mounts.values()

    assert mount["clients"] == ["192.0.2.1/32"]
    assert fetch(server, "script").splitlines()[1].split(" quiet ")[1] == (
        f"rw root=/dev/nfs nfsroot=192.0.2.5:/{mount['key']},vers=3,tcp,port=2049"
        " ip=192.0.2.1:::255.255.255.0:web-1::off BOOTIF=01-52-54-00-00-01-01 init=/bin/sh"
    )
    assert (fetch(server, "kernel"), fetch(server, "initrd")) == ("vmlinuz 10", "initrd.img 10")
    shown = cloud.reach("running", "Web_1")
    assert (shown["view"], shown["method"], shown["phase"]) == ("root", "view", "bare-metal")
    assert shown["actions"] == ["stop", "reboot", "delete"]
    assert mount["key"] not in str([shown, cloud.timeline("Web_1")])
    cloud.api.delete(f"/mounts/{mount['id']}", expect=409)

    cloud.act("reboot", "Web_1")
    cloud.reach("running", "Web_1")
    assert (server.boots, server.fills) == ("view", [])

    cloud.api.delete("/instances/Web_1", expect=202)
    cloud.settle()
    assert cloud.api.items("/mounts") == []
    fetch(server, "script", expect=404)


def test_links_lead_across_attachments_and_each_boot_follows_them_anew(cloud, host, server):
    branches.create(cloud.api, "kernels")
    branches.put(cloud.api, "kernels", "/rt/bzImage", b"real time")
    views.view(cloud.api, "mixed", "os:/ / read-only", "kernels:/rt /opt/k non-persistent")
    link(cloud, "/vmlinuz", "boot/vmlinuz-6.1.0-9-amd64")
    create(cloud, view="mixed")
    power_on(cloud, host, server)
    assert (fetch(server, "kernel"), fetch(server, "initrd")) == ("vmlinuz 9", "initrd.img 9")
    cloud.reach("running")

    branches.edit(cloud.api, "os", {"op": "remove", "path": "/vmlinuz"})
    link(cloud, "/boot/k", "/opt/k")
    link(cloud, "/vmlinuz", "../../boot/k/bzImage")
    fetch(server, "script", expect=409)
    assert "has no initrd" in cloud.show()["warning"]["message"]

    link(cloud, "/initrd.img", "/boot/initrd.img-6.1.0-10-amd64")
    assert (fetch(server, "kernel"), fetch(server, "initrd")) == ("real time", "initrd.img 10")
    assert cloud.show()["warning"] is None


def test_a_kernel_that_goes_before_the_first_boot_fails_the_instance_and_not_the_node(
    cloud, host, server
):
    create(cloud, kernel="/boot/vmlinuz-6.1.0-9-amd64")
    power_on(cloud, host, server)
    branches.edit(cloud.api, "os", {"op": "remove", "path": "/boot/vmlinuz-6.1.0-9-amd64"})
    fetch(server, "script", expect=409)

    assert cloud.reach("failed")["error"]["code"] == "view-cannot-boot"
    cloud.api.delete("/instances/web", expect=202)
    cloud.settle()
    assert server.node.failure == ""


def test_what_cannot_boot_is_refused_and_leaves_no_mount(cloud, host, server):
    link(cloud, "/loop", "/loop")
    Network.objects.create(name="vlan", vlan=7, tagged=True).subnets.create(cidr="10.7.0.0/24")
    for body, cause in (
        ({"image": "debian"}, "either an image or a view"),
        ({"view": None}, "either an image or a view"),
        ({"image": "debian", "view": None, "kernel": "/vmlinuz"}, "does not go with an image"),
        ({"user_data": "#cloud-config"}, "no disk or config drive"),
        ({"encrypt": True}, "no disk or config drive"),
        ({"kernel": "/loop"}, "no kernel that its mount may read at /loop"),
        ({"initrd": "/boot"}, "no initrd"),
        ({"kernel_arguments": "a\nshell"}, "kernel_arguments"),
        ({"kernel_arguments": "a || shell"}, "kernel_arguments"),
        ({"networks": ["vlan"]}, "untagged network"),
    ):
        assert cause in str(create(cloud, expect=422, **body)), body

    server.node.update(boot_method="virtual-media")
    assert "that boot by iPXE: 0" in create(cloud, expect=409)["detail"]
    assert cloud.api.items("/mounts") == []
