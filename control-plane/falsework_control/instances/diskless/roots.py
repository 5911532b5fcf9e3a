"""The mount that is an instance's root, and the address from which the instance uses it."""

from ipaddress import IPv4Address

from falsework_control.accounts.callers import Caller
from falsework_control.frame.problems import Conflict, Invalid
from falsework_control.instances.diskless.files import BootFiles
from falsework_control.instances.models import Instance
from falsework_control.networks import attachments, wiring
from falsework_control.networks.models import Address
from falsework_control.nodes.models import Node
from falsework_control.views import mounts
from falsework_control.views.models import Mount
from falsework_control.views.schemas import MountIn


def mount(caller: Caller, instance: Instance, view: str) -> Mount:
    """For an instance that is about to be saved. Call `confine` in the same transaction."""
    wish = MountIn(name=f"root-{instance.id}", view=view, host=None, hoard=False)
    made = mounts.create(caller, wish)
    if not made.host.reachable:
        raise Conflict(f"The file host {made.host} is silent.", code="host-silent")
    server_address(made)
    BootFiles(made).find(instance.kernel_path, instance.initrd_path)
    return made


def confine(instance: Instance) -> None:
    """Lets only the instance's own address use its mount."""
    assert instance.mount
    clients = [f"{address(instance).address}/32"]
    if instance.mount.clients != clients:
        instance.mount.update(clients=clients)


def server_address(mount: Mount) -> IPv4Address:
    try:
        return IPv4Address(mount.host.address)
    except ValueError:
        message = f"The file host {mount.host} has no IPv4 address, and an initrd takes no other."
        raise Conflict(message, code="host-unfit") from None


def address(instance: Instance) -> Address:
    """An initrd can set up one IPv4 address, and no VLAN."""
    for held in attachments.held_by([instance.id]):
        if ":" not in str(held.address) and not held.subnet.network.segment.tagged:
            return held
    message = "An instance whose root is a view needs an IPv4 address on an untagged network."
    raise Invalid(message, code="no-root-address", field="networks")


def unfit_reason(instance: Instance, node: Node) -> str | None:
    try:
        nic(instance, node)
    except wiring.WiringError as error:
        return str(error) if node.inventory else "it was never inspected, so has no known data port"
    return None


def nic(instance: Instance, node: Node) -> str:
    """The MAC that has that address. Raises WiringError. The boot NIC stays the boot server's."""
    network_id = address(instance).subnet.network_id
    for link in wiring.plan(node, instance.id, uses_vmm=True):
        if not link.bond and any(segment.id == network_id for segment in link.segments):
            return link.macs[0]
    raise wiring.WiringError("An initrd cannot mount its root over a bond.")
