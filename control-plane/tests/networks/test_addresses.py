from concurrent.futures import ThreadPoolExecutor
from uuid import uuid4

import pytest
from django.db import connection

from falsework_control.frame.problems import Conflict, Invalid, NotFound
from falsework_control.networks import attachments
from falsework_control.networks.models import Address, Attachment

pytestmark = pytest.mark.usefixtures("lan")


def join(project, networks=(), addresses=()):
    attachments.attach(instance_id := uuid4(), project, networks, addresses)
    return instance_id


def held(instance_id):
    return [each.address for each in attachments.addresses_of([instance_id])[instance_id]]


def reserve(api, expect=201, **wish):
    return api.post("/addresses", wish, expect=expect).json()


def test_an_instance_gets_an_address_of_each_version_and_gives_them_back(project):
    first, second = join(project), join(project)
    attachments.attach(first, project)

    assert held(first) == ["192.0.2.100", "2001:db8::1"]
    assert held(second) == ["192.0.2.101", "2001:db8::2"]

    attachments.detach(first)
    assert held(join(project)) == ["192.0.2.100", "2001:db8::1"]


def test_a_reserved_address_outlives_its_instances(member, project):
    reserve(member, name="web", address="192.0.2.200")
    first = join(project, addresses=["web"])
    assert held(first) == ["192.0.2.200", "2001:db8::1"]
    with pytest.raises(Conflict, match="attached to an instance"):
        join(project, addresses=["web"])
    member.delete("/addresses/web", expect=409)

    attachments.detach(first)

    assert held(join(project, addresses=["192.0.2.200"]))[0] == "192.0.2.200"


def test_an_instances_own_address_can_be_kept(member, project):
    instance_id = join(project)
    member.delete("/addresses/192.0.2.100", expect=409)

    member.patch("/addresses/2001:DB8:0::1", {"kind": "reserved"}, expect=200)
    attachments.detach(instance_id)

    left = [(each["address"], each["actions"]) for each in member.items("/addresses")]
    assert left == [("2001:db8::1", ["attach", "delete"])]


def test_an_address_moves_between_instances_and_leaves_neither_without_one(member, project):
    reserve(member, name="web", address="192.0.2.200")
    first, second = join(project, addresses=["web"]), join(project)

    member.post("/addresses/web/detach", expect=200)
    member.post("/addresses/web/attach", {"instance_id": str(second)}, expect=200)

    assert held(first) == ["192.0.2.101", "2001:db8::1"]
    assert held(second) == ["192.0.2.100", "192.0.2.200", "2001:db8::2"]


def test_a_virtual_ip_is_given_to_no_instance(member, project):
    assert reserve(member, name="vip", virtual=True)["address"] == "192.0.2.100"

    instance_id = join(project)

    assert held(instance_id)[0] == "192.0.2.101"
    member.post("/addresses/vip/attach", {"instance_id": str(instance_id)}, expect=409)
    member.delete("/addresses/vip", expect=204)


def test_projects_on_one_network_cannot_touch_each_others_addresses(
    member, outsider, project, other_project
):
    ours = reserve(member, name="web")
    reserve(outsider, name="web")

    outsider.get(f"/addresses/{ours['address']}", expect=404)
    assert reserve(outsider, address=ours["address"], expect=409)["code"] == "address-taken"
    outsider.post("/addresses/web/attach", {"instance_id": str(join(project))}, expect=404)
    with pytest.raises(NotFound):
        join(other_project, addresses=[ours["id"]])


def test_only_the_networks_owner_picks_from_a_reserved_range(member, operator):
    reserve(member, address="192.0.2.50", expect=403)
    reserve(operator, address="192.0.2.50")
    reserve(operator, address="192.0.2.1", expect=409)
    for address in ("192.0.2.255", "203.0.113.1", "::ffff:192.0.2.200", "192.0.2.0200"):
        assert reserve(operator, address=address, expect=422)["errors"][0]["field"] == "address"


def test_the_quota_counts_only_addresses_that_outlive_instances(member, project):
    project.update(quota_limits={"addresses": 1})
    join(project)

    reserve(member, version=6)

    reserve(member, virtual=True, expect=409)
    member.patch("/addresses/192.0.2.100", {"kind": "reserved"}, expect=409)


def test_a_full_network_refuses_an_instance_whole(operator, project):
    subnets = [{"cidr": "203.0.113.7/32"}, {"cidr": "203.0.113.9/32"}]
    operator.post("/networks", {"name": "small", "subnets": subnets}, expect=201)
    assert [held(join(project, ["small"])) for _ in subnets] == [["203.0.113.7"], ["203.0.113.9"]]

    with pytest.raises(Conflict, match="small has no free IPv4 address"):
        join(project, ["lan", "small"])

    assert (Attachment.objects.count(), Address.objects.count()) == (2, 2)


def test_an_instance_cannot_join_networks_that_overlap(operator, project):
    operator.post("/networks", {"name": "twin", "subnets": [{"cidr": "192.0.2.0/25"}]}, expect=201)

    with pytest.raises(Invalid, match="overlap"):
        join(project, ["lan", "twin"])


def test_racing_instances_never_share_an_address(transactional_db, operator, project):
    wish = {"name": "small", "subnets": [{"cidr": "203.0.113.0/28"}]}
    operator.post("/networks", wish, expect=201)

    def race(number):
        try:
            return held(join(project, ["lan", "small"][:: 1 if number % 2 else -1]))
        except Conflict:
            return []
        finally:
            connection.close()

    with ThreadPoolExecutor(8) as pool:
        given = [address for some in pool.map(race, range(24)) for address in some]

    assert len(given) == len(set(given)) == 14 * 3
