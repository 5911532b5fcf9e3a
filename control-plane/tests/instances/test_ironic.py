"""Instances on the real Ironic, judged by what their BMCs are told. The tests play the VMM."""

import shutil
from datetime import timedelta

import pytest
from django.utils import timezone

from falsework_control.frame import reconcilers
from falsework_control.frame.models import Wakeup
from falsework_control.images import store
from falsework_control.instances import finishing, pools
from falsework_control.instances.models import Deployment
from falsework_control.nodes import health
from falsework_control.nodes.ironic import gateway
from falsework_control.nodes.models import Attempt, Export, Node
from harness.fleet import add_image, add_network, read_image
from harness.ironic import DEADLINE_SECONDS, erased
from harness.servers import wait_for
from harness.workflows import settle


class Tenant:
    def __init__(self, rack, api):
        self.rack, self.api = rack, api

    def create(self):
        self.api.post("/instances", {"name": "web", "image": "debian"}, expect=201)

    def act(self, action):
        self.api.post(f"/instances/web/{action}", expect=202)

    def reach(self, goal):
        def reached():
            shown = self.api.get("/instances/web").json()
            assert shown["state"] != "failed", shown["error"]
            return goal in (shown["state"], shown["phase"]) and shown

        return self.rack.until(reached)


@pytest.fixture
def tenant(rack, member, monkeypatch):
    monkeypatch.setattr(store, "read", read_image)
    add_image(), add_network()
    return Tenant(rack, member)


def report(server, phase):
    server.send("reports", {"kind": "progress", "phase": phase})


def boot(server):
    orders = server.send("orders", server.inventory())
    report(server, "streaming")
    return orders


def test_an_instance_is_streamed_restarted_reinstalled_and_released(rack, tenant):
    server = rack.add().make_available()
    tenant.create()
    first = boot(server)
    tenant.reach("running")

    tenant.act("reboot")
    rack.until(lambda: len(server.bmc.boots) == 2)
    assert boot(server) == first | {"fresh": False}
    tenant.reach("running")

    report(server, "bare-metal")
    tenant.reach("bare-metal")
    assert server.bmc.override["BootSourceOverrideTarget"] == "Hdd"
    assert (server.bmc.power, server.bmc.boots) == ("On", ["Pxe", "Pxe"])

    tenant.act("stop")
    assert (tenant.reach("stopped")["power"], server.bmc.power) == ("off", "Off")
    tenant.act("start")
    tenant.reach("running")
    assert server.bmc.boots[2:] == ["Hdd"]

    tenant.act("reinstall")
    second = boot(server)
    assert (second["fresh"], second["deployment"] != first["deployment"]) == (True, True)
    tenant.reach("running")

    tenant.api.delete("/instances/web", expect=202)
    rack.until(lambda: tenant.api.get("/instances/web").status_code == 404)
    assert server.send("orders", server.inventory())["verb"] == "erase"
    server.send("reports", erased("D0"))
    assert (server.rest()["state"], server.bmc.power) == ("available", "Off")
    assert server.bmc.boots[3:] == ["Pxe", "Pxe"]


def ironic_rests(server, state):
    def is_so():
        view = gateway.view(server.record["id"])
        return (view.provision_state, view.reservation) == (state, None)

    wait_for(is_so, DEADLINE_SECONDS)


def test_a_deployment_takes_two_steps_and_four_calls_of_ironic(rack, tenant, monkeypatch):
    server = rack.add().make_available()
    ironic_rests(server, "available")

    def calls_of_a_step():
        calls, call = [], gateway.call

        def noted(method, *arguments, **query):
            calls.append(method)
            return call(method, *arguments, **query)

        with monkeypatch.context() as patch:
            patch.setattr(gateway, "call", noted)
            settle(rounds=1)
        return calls

    tenant.create()
    assert calls_of_a_step() == ["GET", "PATCH", "PUT"]
    ironic_rests(server, "wait call-back")
    boot(server)
    assert calls_of_a_step() == ["POST"]

    assert Deployment.objects.get().boot_confirmed
    assert gateway.view(server.record["id"]).provision_state == "active"
    assert "sealed" not in str(gateway.deployed())


def test_a_boot_is_confirmed_in_the_background_if_that_needs_the_bmc(rack, tenant):
    server = rack.add().make_available()
    tenant.create()
    rack.until(Attempt.objects.filter(request="active").exists)
    ironic_rests(server, "wait call-back")
    with rack.ironic.database() as database:
        database.execute("UPDATE nodes SET console_enabled = 1, console_interface = 'no-console'")

    path = f"nodes/{server.record['id']}/vendor_passthru/confirm_boot"
    assert gateway.call("POST", path, {}) is None

    ironic_rests(server, "active")


def test_a_deployment_that_fails_in_ironic_ends_its_instances_rest(rack, tenant):
    server = rack.add().make_available()
    server.bmc.forgets_override = True
    tenant.create()
    rack.until(Attempt.objects.filter(request="active").exists)
    Wakeup.objects.update(due_at=timezone.now() + timedelta(hours=1))
    ironic_rests(server, "deploy failed")

    health.observe()

    assert ("instances.instance", Deployment.objects.get().instance_id) in reconcilers.due(10)

    # Without a boot under way, it rests after a failure.
    Attempt.objects.all().delete()
    Node.objects.update(observed_at=None)
    Wakeup.objects.update(due_at=timezone.now() + timedelta(hours=1))
    health.observe()
    assert reconcilers.due(10) == []


def under_the_vmm(rack, tenant, method):
    server = rack.add().make_available(boot_method=method)
    tenant.create()
    boot(server)
    rack.until(Deployment.objects.filter(boot_confirmed=True).exists)
    return server


def lose_boot_files(rack):
    for folder in ("pxelinux.cfg", "media"):
        shutil.rmtree(rack.ironic.served / folder, ignore_errors=True)


@pytest.mark.parametrize(
    "method",
    ["virtual-media", *(pytest.param(m, marks=pytest.mark.long) for m in ("ipxe", "http"))],
)
def test_a_node_that_needs_the_vmm_boots_after_a_restore_or_a_new_aoe_key(
    rack, tenant, settings, method
):
    server = under_the_vmm(rack, tenant, method)
    export = server.export()
    finishing.notice_lapsed_boots()
    assert Deployment.objects.get().boot_confirmed

    rack.clear(), lose_boot_files(rack)
    tenant.act("reboot")
    rack.until(lambda: len(server.bmc.boots) == 2)
    assert server.export() == export
    boot(server)
    tenant.reach("running")

    def is_mended_while_it_runs():
        finishing.notice_lapsed_boots()
        assert not Deployment.objects.get().boot_confirmed
        rack.until(Deployment.objects.filter(boot_confirmed=True).exists)
        return (server.export(), server.bmc.power, len(server.bmc.boots)) == (export, "On", 2)

    settings.AOE_PUBLIC_KEY = "cd" * 32
    assert is_mended_while_it_runs()
    rack.clear(), lose_boot_files(rack)
    assert is_mended_while_it_runs()


@pytest.mark.long
@pytest.mark.parametrize("method", ["ipxe", "virtual-media"])
def test_a_boot_folder_that_was_lost_is_filled_again(rack, tenant, method):
    server = under_the_vmm(rack, tenant, method)
    export = server.export()

    lose_boot_files(rack)

    assert (rack.until(server.export), len(server.bmc.boots)) == (export, 1)


@pytest.mark.long
def test_a_bmc_that_forgets_its_override_costs_its_node_and_not_the_instance(rack, tenant):
    forgetful, spare = rack.add().make_available(), rack.add().make_available()
    forgetful.bmc.forgets_override = True
    tenant.create()

    boot(spare)

    assert tenant.reach("running")["node"] == spare.name
    record = forgetful.rest()
    assert (record["state"], forgetful.bmc.boots) == ("failed", [])
    assert "forgets its boot override" in record["error"]


@pytest.mark.long
def test_delete_and_reinstall_work_while_ironic_waits_for_the_vmm(rack, tenant):
    server = rack.add().make_available()
    tenant.create()
    first = rack.until(server.export)

    tenant.act("reinstall")
    rack.until(lambda: server.export() not in (None, first))
    tenant.api.delete("/instances/web", expect=202)

    rack.until(Node.objects.schedulable().exists)
    assert (server.bmc.power, tenant.api.items("/instances")) == ("Off", [])


def test_a_node_that_stands_by_is_claimed_with_no_second_boot(rack, tenant):
    server = rack.add().make_available()
    rack.operator.post("/flavors", {"name": "any", "standby_nodes": 1}, expect=201)
    pools.refill()
    assert server.send("orders", server.inventory())["verb"] == "stand-by"
    rack.until(lambda: server.record["standby"] == "ready")
    node = f"nodes/{server.record['id']}"
    assert gateway.call("GET", node)["provision_state"] == "active"

    tenant.create()
    rack.until(lambda: Export.objects.get().root)
    assert boot(server)["fresh"]
    report(server, "bare-metal")
    tenant.reach("bare-metal")
    assert len(server.bmc.boots) == 1
