"""What orders bring to shorten a fill: a boot profile, and leave to keep what the disk holds."""

import pytest

from falsework_control.accounts.models import Project
from falsework_control.instances.models import BootProfile
from harness.clients import Api
from harness.fleet import add_image

RUNS = [[40, 2], [7, 1]]


@pytest.fixture(autouse=True)
def _servers(cloud):
    for _ in range(3):
        cloud.fleet.add()


def test_a_first_boots_profile_goes_into_later_orders(cloud):
    first = cloud.streaming("first")
    assert first.orders["profile"] == []
    first.send("reports", kind="profile", runs=RUNS)
    first.send("reports", kind="profile", runs=[[1, 1]])

    assert cloud.streaming("second").orders["profile"] == RUNS
    assert cloud.events("first").count("profiled") == 1


@pytest.mark.parametrize("runs", [[[0, 16385]], [[0, 1]] * 4097, [[-1, 1]], [[1]], "all"])
def test_a_profile_beyond_the_limits_is_refused(cloud, runs):
    cloud.streaming().send("reports", 422, kind="profile", runs=runs)
    assert not BootProfile.objects.exists()


def test_only_the_images_owner_shares_its_profile(cloud):
    owner, stranger = (Project.objects.create(name=name) for name in ("owner", "stranger"))
    version = add_image("public", owner)
    version.image.update(visibility="public")

    def profile_of(name):
        return cloud.streaming(name, image="public").orders["profile"]

    BootProfile.objects.create(image_version=version, project=stranger, runs=[[1, 1]])
    assert profile_of("a") == []
    BootProfile.objects.create(image_version=version, project=owner, runs=[[2, 1]])
    assert profile_of("b") == [[2, 1]]
    cloud.server("b").send("reports", kind="profile", runs=RUNS)
    assert profile_of("c") == RUNS


def test_only_an_instances_own_reinstall_keeps_chunks(cloud):
    server = cloud.on_bare_metal()
    assert not server.orders["reuse"]
    cloud.act("reinstall")
    cloud.reach("running")
    assert server.orders["reuse"]

    cloud.api.delete("/instances/web", expect=202)
    cloud.settle()
    cloud.fleet.finish_erase(server)
    assert not cloud.streaming("next").orders["reuse"]
    assert cloud.server("next") is server


def test_a_private_image_travels_in_clear_only_on_a_trusted_network(cloud, settings):
    cloud.create()
    agent = Api(settings.AGENT_TOKEN, prefix="/agent/v1")
    for is_trusted in (False, True):
        settings.TRUSTED_PROVISIONING_NETWORK = is_trusted
        assert agent.get("/exports").json()["exports"][0]["encrypt_chunks"] is not is_trusted
