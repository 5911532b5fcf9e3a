"""Moves a VM, its disk or both to other hosts.

A disk goes by way of the store. It is sealed while it is still in use, and then closed and sealed
again, so that the guest waits only for what it wrote in between. The old volume is given up only
once that last seal has landed.
"""

from falsework_control.frame.capacity import take_turn
from falsework_control.frame.problems import Conflict
from falsework_control.hosts import placement, volumes
from falsework_control.hosts.models import Host, Machine, new_key
from falsework_control.instances import moves
from falsework_control.instances.failures import Failure
from falsework_control.instances.models import Instance
from falsework_control.instances.vms import equipment, errands, placing, power
from falsework_control.views import flushing
from falsework_control.views.models import MountProtocol

POLL_SECONDS = 0.3
CONVOY_POLL_SECONDS = 2


def request(instance: Instance, host: Host | None, disk_host: Host | None, *, force: bool) -> None:
    """With no host at all, the scheduler chooses another. With `disk_host` alone, the VM stays."""
    moves.require(instance, "move")
    take_turn()
    machine = instance.vm
    if host or not disk_host:
        host = _next_host(instance, host, with_disk=not disk_host)
    host = host or machine.host
    disk_host = disk_host or host
    if disk_host != machine.disk.host:
        load = placement.load_of(machine, compute=False)
        placement.choose(placement.Wish(load, [placement.only(disk_host)], without=machine.id))
    begin(instance, host, disk_host, force=force)


def begin(instance: Instance, host: Host, disk_host: Host, *, force: bool) -> None:
    """For hosts that are known to have the room."""
    machine = instance.vm
    ways = {"it": (machine.host, host), "its disk": (machine.disk.host, disk_host)}
    ways = {what: way for what, way in ways.items() if way[0] != way[1]}
    if not ways:
        raise Conflict(f"{instance} and its disk are there already.", code="already-there")
    if silent := next((old for old, _ in ways.values() if not old.reachable), None):
        raise Conflict(
            f"Host {silent} is silent, and may hold the newest writes.", code="host-silent"
        )
    machine.update(next_host=host, next_disk_host=disk_host)
    told = " and ".join(f"{what} from host {old} to {new}" for what, (old, new) in ways.items())
    instance.update(force=force)
    errands.begin(instance, "move", f"Moving {told}.")


def _next_host(instance: Instance, host: Host | None, *, with_disk: bool) -> Host:
    machine = instance.vm
    if host == machine.host:
        return machine.host
    if link := machine.links.first():
        message = (
            f"{instance} uses the service {link.service}, and moves only with that, in a drain."
        )
        raise Conflict(message, code="uses-service")
    other = placement.Rule("other", "other than its own", lambda it: it != machine.host)
    load = placement.load_of(machine, disk=with_disk)
    return placement.choose(placing.wish(instance, load, [placement.only(host) if host else other]))


def move(seen: Instance) -> float | None:
    targets = filter(None, (seen.vm.next_host, seen.vm.next_disk_host))
    if silent := next((host for host in targets if not host.reachable), None):
        with moves.unchanged(seen) as instance:
            errands.give_up(
                instance, Failure("host-silent", f"Nothing was moved: host {silent} is silent.")
            )
        return None
    if seen.errand.get("is_ready"):
        return CONVOY_POLL_SECONDS
    if seen.errand.get("is_off") and not _views_have_landed(seen.vm):
        return POLL_SECONDS
    with moves.unchanged(seen) as instance:
        machine, errand = instance.vm, instance.errand
        volume, leaves = machine.disk, machine.next_host != machine.host
        disk_leaves = machine.next_disk_host != volume.host
        if disk_leaves and "seal" not in errand:
            errands.note(instance, seal=volumes.seal(volume))
        elif disk_leaves and volume.landed < errand["seal"]:
            pass
        elif leaves and not errand.get("is_off"):
            if power.shut_down(instance, errands.moment(instance, "shutdown_began_at")):
                errands.note(instance, is_off=True)
        elif disk_leaves and not volume.closed:
            errands.note(instance, seal=volumes.seal(volume, closed=True))
        elif leaves and machine.links.exists():
            errands.note(instance, is_ready=True)
        else:
            arrive(instance)
            return None
    return POLL_SECONDS


def _views_have_landed(machine: Machine) -> bool:
    if machine.host.file_host and machine.views.exists():
        try:
            flushing.flush_host(machine.host.file_host)
        except Conflict:
            return False
    return True


def arrive(instance: Instance) -> None:
    machine = instance.vm
    host, disk_host, volume = machine.next_host, machine.next_disk_host, machine.disk
    assert host
    assert disk_host
    if disk_host != volume.host:
        volumes.replace(machine, disk_host, volume.root, volume.size_bytes)
    if host != machine.host:
        volumes.leave(machine.host_id, machine.id)
        machine.update(host=host, key=new_key())
        machine.disk.update(key=new_key())
        direct = machine.views.filter(mount__protocol=MountProtocol.VIRTIO_FS)
        for view in direct.select_related("mount"):
            view.mount.update(host=equipment.file_host_of(host), served=False, socket="")
    machine.update(next_host=None, next_disk_host=None)
    errands.end(instance, f"It is on host {host}, and its disk on {disk_host}.")
