import pytest

from falsework_control.frame.reconcilers import sweep
from harness.races import race
from harness.vms import GIB


def test_a_vm_has_a_flavor_a_quota_an_address_and_only_its_own_actions(vms, operator, disks):
    host = vms.add_host(zone="north")
    operator.post("/flavors", {"name": "two", "cpu_count": 2, "disk_bytes": 10**9}, expect=201)
    operator.patch("/projects/default/quotas", {"limits": {"instances": 1}}, expect=200)
    vm = vms.running(flavor="two")

    assert (vm["phase"], vm["zone"], vm["node"], vm["power"]) == ("virtual", "north", None, "on")
    assert vm["actions"] == ["stop", "reboot", "reinstall", "snapshot", "move", "delete"]
    order = host.order("machines", vm)
    assert (order["cpus"], order["memory_bytes"], vms.content()) == (2, GIB, disks[0])
    assert [(port["vlan"], port["addresses"]) for port in order["ports"]] == [(7, ["192.0.2.2"])]
    assert host.orders["volumes"][0]["size_bytes"] == 954 << 20
    assert vms.create("more", expect=409)["code"] == "quota-exceeded"
    assert vms.act("rescue", password="twelve letters", expect=409)["code"] == "wrong-kind"
    for query in ({"kind": "vm"}, {"host": "host-1"}, {"zone": "north"}, {"phase": "virtual"}):
        assert len(vms.api.items("/instances", **query)) == 1
    assert vms.api.items("/instances", phase="streaming") == []


@pytest.mark.parametrize(
    ("wish", "status", "field"),
    [
        ({"encrypt": True}, 422, "encrypt"),
        ({"kind": "metal", "network_service": "net"}, 422, "network_service"),
        ({"snapshot": "monday", "image": "debian"}, 422, "image"),
        ({"host": "host-1"}, 403, "host"),
        ({"views": [{"view": "none"}]}, 404, "views.0.view"),
        ({"views": [{"view": "www", "tag": "a,b"}]}, 422, "views.0.tag"),
    ],
)
def test_a_refusal_names_its_field(vms, wish, status, field):
    vms.add_host()
    assert [error["field"] for error in vms.create(expect=status, **wish)["errors"]] == [field]


def test_the_scheduler_spreads_and_explains(vms, operator):
    for rack in ("r1", "r1", "r2"):
        vms.add_host(rack=rack)
    spread = {"group": "db"}
    assert {vms.create(name, spread=spread)["rack"] for name in "ab"} == {"r1", "r2"}
    assert vms.create("c", spread=spread, expect=409)["filters"][-1]["filter"] == "spread"
    vms.hosts[1].fall_silent()
    operator.post("/flavors", {"name": "large", "memory_bytes": 8 * GIB}, expect=201)
    assert vms.create("c", flavor="large", expect=409)["detail"] == (
        "No host can take it. Hosts known: 3; ready: 2; with CPUs to spare (1): 2; "
        "with 8,192 MiB of memory to spare: 0."
    )
    assert vms.api.get("/capacity", kind="vm").json()["free_nodes"] == 2


@pytest.mark.django_db(transaction=True)
def test_racing_requests_overfill_no_host_and_share_no_mac(vms):
    host = vms.add_host()
    made = race(12, lambda n: vms.create(f"vm-{n}", api=vms.api.twin(), expect=None))
    assert sorted(one.get("code", "made") for one in made) == ["made"] * 8 + ["no-capacity"] * 4
    assert len({one["ports"][0]["mac"] for one in host.sync()["machines"]}) == 8


def test_cards_tell_their_project_and_may_take_only_its_virtual_ips(vms, operator, outsider):
    host = vms.add_host()
    operator.patch("/images/debian", {"visibility": "public"}, expect=200)
    made = [vms.create("a"), vms.create("b"), vms.create("c", api=outsider)]
    wish = {"network": "lan", "virtual": True}
    floating = vms.api.post("/addresses", wish, expect=201).json()["address"]
    host.sync()
    a, b, c = (host.order("machines", vm)["ports"][0] for vm in made)
    assert a["mac"][:8] == b["mac"][:8] != c["mac"][:8]
    assert [floating in port["addresses"] for port in (a, b, c)] == [True, True, False]


def test_a_guest_that_switches_itself_off_is_stopped_and_can_be_started(vms):
    host = vms.add_host()
    vm = vms.running()
    host.said[vm["id"]] = {"state": "off", "start": 1}
    vms.reach("stopped")
    vms.act("start")
    with pytest.raises(AssertionError, match="never"):
        vms.reach("running")
    host.said.clear()
    assert vms.reach("running")["power"] == "on"


def test_a_vm_that_cannot_start_fails_with_a_cause_for_operators(vms, operator):
    host = vms.add_host()
    vm = vms.create()
    host.said[vm["id"]] = {"state": "failed", "trouble": "cannot allocate memory"}
    assert vms.reach("failed")["error"]["detail"] is None
    assert operator.get("/instances/web").json()["error"]["detail"] == "cannot allocate memory"
    assert host.order("machines", vm)["power"] == "off"
    host.said.clear()
    vms.act("reinstall")
    vms.reach("running")


def test_a_resize_needs_room_and_never_shrinks_the_disk(vms, operator):
    vms.add_host()
    for name, memory, disk in (("huge", 9, 1), ("wide", 8, 1), ("deep", 1, 20)):
        wish = {"name": name, "memory_bytes": memory * GIB, "disk_bytes": disk * GIB}
        operator.post("/flavors", wish, expect=201)
    vms.running()
    vms.act("resize", flavor="wide", expect=409)
    vms.act("stop")
    vms.reach("stopped")
    assert vms.act("resize", flavor="huge", expect=409)["code"] == "no-capacity"
    sizes = [vms.act("resize", flavor=name, expect=200)["vm"] for name in ("wide", "deep")]
    assert [(vm["memory_bytes"] >> 30, vm["disk_bytes"] >> 30) for vm in sizes] == [
        (8, 10),
        (1, 20),
    ]


def test_a_rollout_reinstalls_vms_rack_by_rack(vms, disks):
    for rack in ("r1", "r2"):
        vms.add_host(rack=rack)
    before = [vms.running(name)["addresses"] for name in "ab"]
    wish = {
        "name": "new",
        "image": "other-1",
        "gate": {"kind": "none"},
        "selection": {"rack": "r2"},
    }
    vms.api.post("/rollouts", wish, expect=201)
    vms.jobs.append(sweep)
    vms.until(lambda: vms.api.get("/rollouts/new").json()["state"] != "running")
    assert [vms.content(name) for name in "ab"] == disks[:2]
    assert [vms.show(name)["addresses"] for name in "ab"] == before
