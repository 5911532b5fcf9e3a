from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from falsework_control.instances.models import Instance
from falsework_control.networks.models import Address
from falsework_control.nodes.models import Node
from harness.fleet import GIB, MIB, add_image


def left_after(refusal):
    assert refusal["code"] == "no-capacity"
    return {step["filter"]: step["nodes"] for step in refusal["filters"]}


def test_a_refusal_counts_the_nodes_filter_by_filter(cloud, operator):
    operator.post("/flavors", {"name": "big", "cpu_count": 8}, expect=201)
    big = {"hardware_has": {"cpus": 8}}
    cloud.fleet.add(zone="a", tags=["gpu"])
    cloud.fleet.add(zone="b", tags=["gpu"], **big)
    cloud.fleet.add(zone="a", **big)
    cloud.fleet.add(zone="a", tags=["gpu"], hardware_has={"cpus": 8, "disks": [32 * MIB]})
    cloud.fleet.add(zone="a", tags=["gpu"], maintenance=True, **big)
    wish = {"flavor": "big", "zone": "a", "node_tags": ["gpu"]}

    refusal = cloud.create(expect=409, **wish)

    expected = {"enrolled": 5, "flavor": 4, "zone": 3, "tags": 2, "disk": 1, "free": 0}
    assert left_after(refusal) == expected
    assert "of flavor big: 4; in zone a: 3; tagged gpu: 2" in refusal["detail"]
    assert (Instance.objects.count(), Address.objects.count()) == (0, 0)

    cloud.fleet.add("right", zone="a", tags=["gpu", "ssd"], **big)
    query = {"flavor": "big", "zone": "a", "node_tag": "gpu", "image": "debian"}
    assert cloud.api.get("/capacity", expect=200, **query).json()["free_nodes"] == 1
    assert cloud.create(**wish)["node"] == "right"
    assert cloud.api.get("/capacity", **query).json()["free_nodes"] == 0


@pytest.mark.parametrize(
    "columns",
    [
        {"maintenance": True},
        {"bmc_error": "It does not answer."},
        {"state": "failed", "needs_erase": True},
        {"state": "enrolled"},
        {"state": "erasing", "plan": ["retired"]},
    ],
    ids=str,
)
def test_a_node_that_is_not_fit_for_use_is_never_chosen(cloud, operator, columns):
    cloud.fleet.add(**columns)
    assert left_after(cloud.create(expect=409))["free"] == 0
    operator.post("/instances", {"name": "web", "image": "debian", "node": "node-1"}, expect=409)


def test_the_smallest_node_of_the_default_flavor_is_taken(cloud, operator):
    for name, memory in (("huge", 512 * GIB), ("as-sold", 63 * GIB), ("small", 32 * GIB)):
        cloud.fleet.add(name, hardware_has={"memory": memory})
    operator.post("/flavors", {"name": "old", "default": True}, expect=201)
    operator.post("/flavors", {"name": "m", "memory_bytes": 64 * GIB, "default": True}, expect=201)

    created = cloud.create()

    assert (created["node"], created["flavor"]) == ("as-sold", "m")
    assert operator.delete("/flavors/m", expect=409).json()["code"] == "in-use"
    operator.delete("/flavors/old", expect=204)


def test_only_an_operator_chooses_the_node(cloud, operator):
    cloud.fleet.add("first"), cloud.fleet.add("second")
    assert cloud.create(node="second", expect=403)["errors"][0]["field"] == "node"
    body = {"name": "web", "image": "debian", "node": "second"}
    assert operator.post("/instances", body, expect=201).json()["node"] == "second"


@pytest.mark.parametrize(("policy", "fits"), [("strict", 2), ("balanced", 4)])
def test_a_group_is_spread_over_racks(cloud, policy, fits):
    for rack in "aaaabb":
        cloud.fleet.add(rack=rack)
    spread = {"group": "db", "policy": policy}

    racks = Counter(cloud.create(f"db-{n}", spread=spread)["rack"] for n in range(fits))

    assert racks == {"a": fits / 2, "b": fits / 2}
    if policy == "strict":
        assert left_after(cloud.create(spread=spread, expect=409))["spread"] == 0
    assert "must say the same" in cloud.create(spread=spread | {"by": "zone"}, expect=409)["detail"]


def test_a_batch_is_created_whole_or_not_at_all(cloud):
    cloud.fleet.add(), cloud.fleet.add()
    body = {"name": "web", "image": "debian"}

    refusal = cloud.api.post("/instance-batches", body | {"count": 3}, expect=409).json()
    assert "only 2 of 3" in refusal["detail"]
    assert Node.objects.schedulable().count() == 2
    shared = body | {"count": 2, "addresses": ["front"]}
    refusal = cloud.api.post("/instance-batches", shared, expect=422).json()
    assert "only one instance" in refusal["detail"]

    batch = cloud.api.post("/instance-batches", body | {"count": 2}, expect=201).json()
    placed = {each["name"]: each["node"] for each in batch["instances"]}
    assert placed == {"web-1": "node-1", "web-2": "node-2"}


def test_a_node_that_is_being_erased_is_promised_to_one_instance(cloud):
    server = cloud.fleet.add()
    cloud.streaming("old")
    cloud.api.delete("/instances/old", expect=202)
    cloud.settle()
    assert server.node.state == "erasing"

    waiting = cloud.create()
    assert (waiting["state"], waiting["node"]) == ("scheduling", None)
    cloud.create("second", expect=409)

    cloud.fleet.finish_erase(server)
    cloud.create("second", expect=409)
    assert cloud.reach("running")["node"] == "node-1"


def test_the_wait_for_a_node_ends_if_its_erase_fails(cloud):
    server = cloud.fleet.add(state="erasing", plan=["available"])
    cloud.create()
    server.node.update(state="failed", plan=[])

    assert cloud.reach("failed")["error"]["code"] == "no-capacity"

    cloud.fleet.add("spare")
    cloud.act("reinstall")
    assert cloud.reach("running")["node"] == "spare"


def test_each_instance_gets_the_method_that_works_and_says_why(cloud):
    cloud.fleet.add("amd")
    cloud.fleet.add("old", hardware_has={"unsupported": "the CPU has no SVM"})
    cloud.fleet.add("older", hardware_has={"unsupported": "the CPU has no SVM"})
    add_image("bios", streamable=False, warnings=["It has no EFI partition."])

    bios, first = cloud.create("bios", image="bios"), cloud.create("first")
    assert (bios["node"], bios["method"]) == ("old", "direct")
    assert "no EFI partition" in bios["method_reason"]
    assert (first["node"], first["method"]) == ("amd", "stream")

    assert left_after(cloud.create(method="stream", expect=409))["free"] == 0
    assert "no SVM" in cloud.create()["method_reason"]
    phases = [phase["phase"] for phase in cloud.reach("running")["phases"]]
    assert phases == ["initializing", "bare-metal"]


def test_a_disk_with_other_sectors_is_passed_over(cloud):
    cloud.fleet.add()
    add_image("large-sectors", sector_size=4096)
    assert "4096-byte sectors" in cloud.create(image="large-sectors", expect=409)["detail"]


def race(url, token, requests):
    headers = {"Authorization": f"Bearer {token}"}
    limits = httpx.Limits(max_connections=requests)
    with httpx.Client(headers=headers, limits=limits, timeout=600, trust_env=False) as client:

        def create(number):
            body = {"name": f"web-{number}", "image": "debian"}
            return client.post(f"{url}/api/v1/instances", json=body)

        with ThreadPoolExecutor(requests) as pool:
            replies = list(pool.map(create, range(requests)))
    created = [reply.json() for reply in replies if reply.status_code == 201]
    return created, [reply.json() for reply in replies if reply.status_code != 201]


def test_200_racing_requests_for_50_nodes(live_url, cloud):
    for _ in range(50):
        cloud.fleet.add()

    created, refusals = race(live_url, cloud.api.token, 200)

    assert Counter((each["status"], each["code"]) for each in refusals) == {
        (409, "no-capacity"): 150
    }
    assert all(left_after(each) == {"enrolled": 50, "disk": 50, "free": 0} for each in refusals)
    holders = dict(Node.objects.values_list("name", "holder"))
    assert {each["node"]: each["id"] for each in created} == {n: str(h) for n, h in holders.items()}
    assert len({each["addresses"][0]["address"] for each in created}) == 50
    assert (Instance.objects.count(), Address.objects.count()) == (50, 50)


def test_the_quota_holds_under_racing_requests(live_url, cloud, project):
    project.update(quota_limits={"instances": 3})
    for _ in range(10):
        cloud.fleet.add()

    created, refusals = race(live_url, cloud.api.token, 10)

    assert (len(created), {each["code"] for each in refusals}) == (3, {"quota-exceeded"})
