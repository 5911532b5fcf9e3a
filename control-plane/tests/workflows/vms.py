from itertools import cycle

from falsework_control.hosts.models import Machine, Remnant, Volume
from falsework_control.instances.models import Instance
from harness.interruptions import workflow
from harness.vms import Vms, roots
from workflows.images import mortal_store


@workflow(Instance, Volume)
def snapshot_move_roll_back_and_delete(settle, operator, member, store):
    image, monday, *later = roots(member, 4)
    vms, writes, last = Vms(operator, member, settle), cycle(later), None
    vms.add_host()
    far = vms.add_host()

    def has_arrived():
        """The guest writes whenever its disk lets it."""
        nonlocal last
        assert last in (None, vms.content())
        if vms.write(root := next(writes)):
            last = root
        return vms.show()["state"] == "running"

    with mortal_store():
        vm = vms.running()
        assert vms.content() == image
        vms.write(monday)
        member.post("/snapshots", {"name": "monday", "instance": "web"}, expect=202)
        vms.reach("running")
        for wish in ({"disk_host": "host-2"}, {"host": "host-2", "disk_host": "host-1"}):
            vms.act("move", **wish)
            vms.until(has_arrived)
            assert wish.items() <= vms.show()["vm"].items()
        order = far.order("machines", vm)
        firmware = far.api.get(f"/host/seeds/{order['seed']}").json()["firmware"]
        assert (order["start"], firmware["variables"]) == (2, "host-1 1")

        vms.act("stop")
        vms.reach("stopped")
        vms.act("roll-back", snapshot="monday")
        vms.reach("stopped")
        assert vms.content() == monday
        member.delete("/instances/web", expect=202)
        vms.reach(None)
    assert [model.objects.count() for model in (Machine, Volume, Remnant)] == [0, 0, 0]
