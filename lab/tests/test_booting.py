"""Real boots by each boot method, and with each kind of DHCP."""

import pytest
from outside import neighbours
from outside.server import DEADLINE
from outside.site import HELD, small

from falsework_lab import network
from falsework_lab.node.firmware import Override
from falsework_lab.waiting import wait_for

pytestmark = pytest.mark.long

WAYS = {
    "iPXE in the card's ROM": ("ipxe", True),
    "iPXE by TFTP": ("ipxe", False),
    "UEFI HTTP boot": ("http", True),
    "virtual media": ("virtual-media", True),
}
NETWORK_WAYS = [way for way in WAYS if way != "virtual media"]


def add_node(site, way):
    method, ipxe_rom = WAYS[way]
    # Firmware has a driver of its own only for virtio.
    node = site.lab.rack(small(ipxe_rom=ipxe_rom, nic="e1000e" if ipxe_rom else "virtio"))
    site.lab.enrol(node, boot_method=method)
    return node


def inspect(site, node):
    found = site.lab.falsework("node", "inspect", node.name, "--wait", "--timeout", str(DEADLINE))
    assert found["inventory"]["vmm_version"]
    assert node.mac(0) in found["macs"]


def dhcp_log(site, node, log="boot"):
    lines = site.lab.plan.log(log).read_text().splitlines()
    return "\n".join(line for line in lines if node.mac(0) in line)


@pytest.mark.parametrize("way", ["UEFI HTTP boot", "virtual media"])
def test_an_instance_streams_resumes_and_then_boots_from_its_disk(site, way):
    server = site.deploy(add_node(site, way), *HELD)
    server.wait_until("running")
    server.sh("echo kept >/kept; sync")

    server.reboot()
    assert server.sh("cat /kept") == "kept"
    assert server.svm() == [True]

    server.release_fill()
    server.wait_until("bare-metal")
    site.stop("boot")
    site.stop("aoe")
    server.reboot()
    assert server.sh("cat /kept") == "kept"
    assert server.svm() == [False]


def test_firmware_without_ipxe_is_given_it(site):
    node = add_node(site, "iPXE by TFTP")

    inspect(site, node)

    assert "DHCPACK" in dhcp_log(site, node)


def test_dhcp_ignores_a_server_that_is_not_enrolled(site):
    node = site.lab.rack(small())
    site.lab.centre.set_override(node.name, Override(target="Pxe", enabled="Once"))

    site.lab.centre.power(node.name, "on")

    wait_for("DHCP to see it twice", lambda: dhcp_log(site, node).count("ignored") > 1, DEADLINE)
    assert "DHCPOFFER" not in dhcp_log(site, node)


def test_nodes_boot_beside_the_sites_own_dhcp_server(own_site):
    site = own_site(settings={"FALSEWORK_BOOT_DHCP": "10.70.0.0/24 proxy"})

    with neighbours.site_dhcp_server(site.lab):
        for node in (add_node(site, way) for way in NETWORK_WAYS):
            inspect(site, node)

            assert "DHCPACK" in dhcp_log(site, node, "neighbour")
            assert "DHCPOFFER" not in dhcp_log(site, node)


def test_nodes_boot_by_the_sites_own_dhcp_server_alone(own_site):
    site = own_site(settings={"FALSEWORK_BOOT_DHCP": "10.70.0.0/24 external"})
    script = (
        site.lab.centre.environment()["FALSEWORK_BOOT_URL"] + "/pxelinux.cfg/${netX/mac:hexhyp}"
    )
    options = (
        "--dhcp-match=set:ipxe,175",
        f"--dhcp-boot=tag:!ipxe,snponly.efi,,{network.PROVISIONING_ADDRESS}",
        f"--dhcp-boot=tag:ipxe,{script}",
    )

    with neighbours.site_dhcp_server(site.lab, *options):
        for way in ("iPXE in the card's ROM", "iPXE by TFTP"):
            inspect(site, node := add_node(site, way))

            assert "DHCPACK" in dhcp_log(site, node, "neighbour")
            assert not any(word in dhcp_log(site, node) for word in ("DHCPOFFER", "proxy"))


def test_nodes_boot_through_a_relay(own_site):
    far = f"{neighbours.FAR_SUBNET} range=10.72.0.10-10.72.0.99 router={neighbours.FAR_ROUTER}"
    site = own_site(settings={"FALSEWORK_BOOT_DHCP": f"{network.PROVISIONING_DHCP}, {far}"})
    nodes = [add_node(site, way) for way in NETWORK_WAYS]

    with neighbours.far_network(site.lab, *nodes):
        for node in nodes:
            inspect(site, node)

            assert f"DHCPACK({network.PROVISIONING}) 10.72.0." in dhcp_log(site, node)
