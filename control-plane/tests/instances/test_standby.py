"""Standby pools. `test_ironic.py` has the same on the real Ironic."""

from datetime import timedelta

import pytest
from django.utils import timezone

from falsework_control.instances import pools
from falsework_control.nodes import lifecycle, polls, standby
from falsework_control.nodes.models import Export, Node, Poll, Poller
from harness.fleet import GIB


class Pools:
    def __init__(self, cloud, operator):
        self.cloud, self.operator = cloud, operator

    def create(self, name, size, **minimums):
        self.operator.post(
            "/flavors", {"name": name, "standby_nodes": size, **minimums}, expect=201
        )

    def resize(self, name, size):
        self.operator.patch(f"/flavors/{name}", {"standby_nodes": size}, expect=200)

    def tend(self):
        """The names of the nodes that stand by, once the pools and their nodes are at rest."""
        for _ in range(10):
            pools.refill()
            for server in self.cloud.fleet.servers.values():
                if (node := server.node).state == "releasing":
                    server.switch(on=False)
                    lifecycle.advance(node)
                elif node.standby == "starting":
                    standby.start(node)
                    if server.is_starting_vmm:
                        assert server.ask()["verb"] == "stand-by"
        return [
            node["name"] for node in self.operator.items("/nodes") if node["standby"] == "ready"
        ]


@pytest.fixture
def pool(cloud, operator):
    for _ in range(3):
        cloud.fleet.add()
    cloud.fleet.add("large", hardware_has={"memory": 64 * GIB})
    return Pools(cloud, operator)


def test_an_instance_takes_over_a_waiting_boot_and_the_pool_refills(cloud, pool):
    pool.create("small", 1)
    assert pool.tend() == ["node-1"]
    assert cloud.api.get("/flavors/small").json()["standby_ready"] == 1
    server = cloud.fleet.servers["node-1"]
    export = Export.objects.get()
    assert (export.root, server.node.state, server.node.needs_erase) == ("", "available", False)

    assert cloud.create(flavor="small")["node"] == "node-1"
    # Its switch ports are not set yet.
    assert server.ask()["verb"] == "stand-by"
    cloud.settle(until=lambda: Export.objects.get().root)
    server.start_guest()

    assert cloud.show()["state"] == "running"
    assert (server.job, Export.objects.get().token) == (export.id, export.token)
    assert (server.orders["fresh"], server.node.needs_erase) == (True, True)
    assert server.calls["set_power"] == 0
    assert pool.tend() == ["node-2"]


def test_a_reinstall_gets_another_token_than_the_one_that_stood_by(cloud, pool):
    pool.create("small", 1)
    pool.tend()
    token = Export.objects.get().token
    cloud.create()
    cloud.settle(until=lambda: Export.objects.get().root)
    cloud.server().start_guest()
    cloud.act("reinstall")
    cloud.reach("running")
    assert Export.objects.get().token != token


def test_a_pool_follows_its_size_its_flavor_and_its_nodes(operator, pool):
    pool.create("small", 2)
    pool.create("big", 5, memory_bytes=32 * GIB)
    assert pool.tend() == ["large", "node-1", "node-2"]

    Node.objects.filter(name="node-1").update(maintenance=True)
    assert pool.tend() == ["large", "node-2", "node-3"]
    pool.resize("small", 1)
    assert pool.tend() == ["large", "node-2"]
    operator.delete("/flavors/big", expect=204)
    assert pool.tend() == ["node-2"]

    operator.post("/nodes/node-2/retire", {}, expect=200)
    assert pool.tend() == ["node-3"]
    powered = [server.name for server in pool.cloud.fleet.servers.values() if server.on]
    assert (powered, Node.objects.get(name="node-2").state) == (["node-3"], "retired")


def test_another_flavors_pool_is_the_last_resort(cloud, pool):
    pool.create("small", 2)
    pool.create("other", 0)
    pool.tend()
    nodes = [cloud.create(name, flavor="other")["node"] for name in "abc"]
    assert nodes == ["node-3", "large", "node-1"]


def test_an_instance_that_does_not_stream_waits_for_the_node_to_be_powered_off(cloud, pool):
    pool.create("small", 4)
    pool.tend()
    assert cloud.create(method="direct")["state"] == "scheduling"
    assert len(pool.tend()) == 3
    assert cloud.reach("running")["method"] == "direct"


def test_a_node_that_cannot_stand_by_stays_available_and_another_is_tried(cloud, pool):
    cloud.fleet.servers["node-1"].faults["boot_vmm"] = "The BMC refuses."
    pool.create("small", 1)
    assert pool.tend() == ["node-2"]
    assert Node.objects.get(name="node-1").state == "available"


def test_a_silent_node_is_replaced_unless_it_asks_again_or_the_aoe_server_was_away(pool):
    pool.create("small", 1)
    pool.tend()
    first = Export.objects.get().id
    long_ago = timezone.now() - timedelta(minutes=6)
    Export.objects.update(updated_at=long_ago)
    polls.note(Poller.AOE)
    Poll.objects.update(outage_ended_at=timezone.now() - timedelta(minutes=1))
    pool.tend()
    assert Export.objects.get().id == first

    Poll.objects.update(outage_ended_at=None)
    pool.cloud.fleet.servers["node-1"].ask()
    pool.tend()
    assert Export.objects.get().id == first

    Export.objects.update(updated_at=long_ago)
    assert pool.tend() == ["node-2"]
    assert not pool.cloud.fleet.servers["node-1"].on


def test_an_outage_of_the_bmcs_fails_no_node(pool):
    pool.create("small", 1)
    pool.tend()
    Node.objects.filter(name="node-1").update(bmc_error="It does not answer.")
    assert pool.tend() == ["node-1", "node-2"]

    pool.resize("small", 0)
    pools.refill()
    for node in Node.objects.filter(state="releasing"):
        lifecycle.fail(node, "It does not answer.")
    assert set(Node.objects.values_list("state", "standby_pool")) == {("available", None)}
