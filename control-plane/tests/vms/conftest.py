import pytest

from harness.vms import Vms, offer_service_image, roots


@pytest.fixture
def disks(admin, store):
    return roots(admin, 3)


@pytest.fixture
def vms(operator, admin, disks, settings, tmp_path):
    settings.RATE_LIMIT = 0
    offer_service_image(settings, tmp_path)
    subnet = {"cidr": "192.0.2.0/24", "gateway": "192.0.2.1", "dns_servers": ["192.0.2.53"]}
    lan = {"name": "lan", "shared": True, "default": True, "vlan": 7, "subnets": [subnet]}
    operator.post("/networks", lan, expect=201)
    return Vms(operator, admin)
