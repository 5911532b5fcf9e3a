from falsework_control.events.models import Event
from falsework_control.frame.reconcilers import sweep
from falsework_control.instances import finishing
from falsework_control.instances.models import Instance
from falsework_control.networks.models import Address
from falsework_control.nodes.models import Export
from harness import branches, rescued, views
from harness.ciphers import CipherCloud, keys_in, stored_keys
from harness.cloud import Cloud
from harness.interruptions import workflow
from harness.store import MIB, disk, exported
from workflows.images import mortal_store


def verbs():
    events = Event.objects.filter(resource_type="instance").order_by("created_at")
    return " ".join(event.type.removeprefix("instance.") for event in events)


@workflow(Instance)
def stream_to_bare_metal_and_delete(settle, fleet, member):
    cloud = Cloud(fleet, member, settle)
    server = fleet.add()

    cloud.on_bare_metal()
    assert (cloud.show()["phase"], server.boots, len(server.fills)) == ("bare-metal", "disk", 1)
    cloud.pass_time(seconds=finishing.EXPORT_LINGER.total_seconds())
    settle(jobs=[sweep], until=lambda: not Export.objects.exists())
    member.delete("/instances/web", expect=202)
    settle()

    assert (server.on, server.node.state, Address.objects.count()) == (False, "erasing", 0)
    assert verbs() == "created deploying vmm-started running filled bare-metal deleting deleted"


@workflow(Instance)
def move_to_another_node_and_fall_back(settle, fleet, member):
    cloud = Cloud(fleet, member, settle)
    broken = fleet.add(inspected=False)
    broken.faults["boot_vmm"] = "The BMC cannot be reached."
    server = fleet.add(inspected=False, hardware_has={"unsupported": "the CPU has no SVM"})

    cloud.streaming()

    assert (cloud.show()["method"], len(server.fills)) == ("direct", 1)
    assert (broken.node.holder, broken.node.plan) == (None, ["failed"])
    assert verbs() == "created deploying scheduling deploying deploying running bare-metal"


@workflow(Instance)
def reboot_reinstall_stop_and_rescue(settle, fleet, member):
    cloud = Cloud(fleet, member, settle)
    fleet.add()
    server = cloud.streaming()

    for action, fills in (("reboot", 1), ("reinstall", 2)):
        cloud.act(action)
        cloud.reach("running")
        assert len(server.fills) == fills
    server.report("devirtualizing")
    cloud.act("stop")
    assert (cloud.reach("stopped")["phase"], server.on) == ("bare-metal", False)
    cloud.act("rescue", password="a long password")
    cloud.reach("rescued")
    cloud.act("unrescue")
    cloud.reach("running")

    assert (server.on, server.boots, len(server.fills)) == (True, "disk", 2)


@workflow(Instance)
def capture_a_stopped_disk(settle, fleet, member, store):
    cloud, image = Cloud(fleet, member, settle), disk(size=10 * MIB)
    fleet.add(hardware_has={"disks": [72 * MIB]})
    server = cloud.on_bare_metal()
    cloud.act("stop")
    cloud.reach("stopped")

    with rescued.serving(rescued.installed(image, 72 * MIB)), mortal_store():
        cloud.act("capture", image="debian")
        capture = cloud.reach("stopped")["capture"]

    assert (capture["version"], capture["new_bytes"]) == (2, 6 << 16)
    assert exported(member, "debian", 2) == image
    assert (server.on, server.boots, store.uploads()) == (False, "disk", [])


@workflow(Instance)
def boot_a_view_restart_and_delete(settle, fleet, member, store):
    cloud, host = Cloud(fleet, member, settle), views.Host()
    server = fleet.add()
    branches.create(member, "os")
    for path in ("/vmlinuz", "/initrd.img"):
        branches.put(member, "os", path, b"to boot")
    views.view(member, "root", "os:/ / read-only")
    host.sync()

    cloud.create(image=None, view="root")
    host.sync()
    host.sync()
    settle(until=lambda: server.on)
    host.api.get(f"/view-boots/{server.node.mac}/initrd", expect=200).getvalue()
    cloud.reach("running")
    cloud.act("reboot")
    cloud.reach("running")
    assert (server.on, server.boots, server.fills) == (True, "view", [])
    member.delete("/instances/web", expect=202)
    settle()

    assert (server.on, server.node.holder, member.items("/mounts")) == (False, None, [])


@workflow(Instance)
def encrypt_rekey_and_decrypt_in_place(settle, fleet, member, verdicts):
    site = CipherCloud(fleet, member, settle)
    server = site.plain()

    key = None
    for action in ("encrypt", "rekey", "decrypt"):
        site.converting(action)
        old, new = keys_in(server.orders)
        assert (old, stored_keys()) == (key, {old, new} - {None})
        server.finish_conversion()
        key = new
    server.report("bare-metal")
    settle()

    assert (site.show()["phase"], server.boots, len(server.fills)) == ("bare-metal", "disk", 1)
    assert stored_keys() == set()


@workflow(Instance)
def give_up_then_encrypt_reinstall_and_delete(settle, fleet, member, verdicts):
    site = CipherCloud(fleet, member, settle)
    server = site.plain()

    site.act("encrypt")
    site.booted().ask()
    server.fail("no-room", "the gap is in use")
    assert (site.reach("running")["phase"], server.boots) == ("bare-metal", "disk")
    site.converting("encrypt")
    site.act("reinstall")
    site.reach("running")
    assert stored_keys() == {keys_in(server.orders)[0]}
    member.delete("/instances/web", expect=202)
    settle()

    assert (stored_keys(), server.node.state) == (set(), "erasing")
