import pytest

from falsework_control.nodes.models import Node

MACS = [f"52:54:00:0a:00:0{n}" for n in range(4)]


@pytest.fixture
def lan(operator):
    """The shared default network, with one subnet of each IP version."""
    subnets = [
        {
            "cidr": "192.0.2.0/24",
            "gateway": "192.0.2.1",
            "dns_servers": ["192.0.2.53"],
            "reserved_ranges": [{"first": "192.0.2.2", "last": "192.0.2.99"}],
        },
        {"cidr": "2001:db8::/64", "gateway": "fe80::1"},
    ]
    wish = {"name": "lan", "shared": True, "default": True, "subnets": subnets}
    return operator.post("/networks", wish, expect=201).json()


@pytest.fixture
def storage(operator):
    """A tagged network of the default project's."""
    subnet = {
        "cidr": "198.51.100.0/24",
        "gateway": "198.51.100.1",
        "routes": [{"destination": "203.0.113.0/24", "gateway": "198.51.100.2"}],
    }
    wish = {"name": "storage", "vlan": 20, "mtu": 9000, "subnets": [subnet]}
    return operator.post("/networks", wish, expect=201).json()


@pytest.fixture
def node(db):
    """An inspected node with four NICs, which boots by the first."""
    inventory = {"nics": [{"mac": mac} for mac in MACS]}
    return Node.objects.create(name="node", mac=MACS[0], macs=MACS, inventory=inventory, rack="r1")
