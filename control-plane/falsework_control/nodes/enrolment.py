"""Records a node, and changes what is recorded. Neither touches the server."""

from typing import Any

from falsework_control.events import timeline
from falsework_control.frame.problems import Conflict, Invalid
from falsework_control.nodes import hardware, lifecycle
from falsework_control.nodes.models import BootMethod, Node, Power
from falsework_control.nodes.states import IDLE, NodeState

Columns = dict[str, Any]

_TRUST = {"bmc_ca": "", "bmc_certificate_sha256": "", "bmc_insecure": False}
_KNOWN_TO_IRONIC = {
    *("bmc_address", "bmc_username", "bmc_password", "console_address", "mac", "boot_method"),
    "conductor_group",
    *_TRUST,
}
_REWIRABLE = IDLE | {NodeState.VERIFYING, NodeState.ADOPTED}
_IPMI_PASSWORD_BYTES = 20


def draft(columns: Columns) -> Node:
    """A new node, checked but not saved."""
    node = Node(**columns, macs=[columns["mac"]], plan=[NodeState.ENROLLED])
    _check(node, columns)
    return node


def differences(node: Node, columns: Columns) -> Columns:
    """The columns that would change. Raises if the change is not allowed."""
    if any(columns.get(name) for name in _TRUST):
        # One way to trust a BMC replaces another.
        columns = _TRUST | columns
    changes = {name: value for name, value in columns.items() if getattr(node, name) != value}
    _check(node, changes)
    rewired = sorted(changes.keys() & {"mac", "boot_method"})
    if _is_ipmi(changes.get("bmc_address", node.bmc_address)) != _is_ipmi(node.bmc_address):
        rewired.append("bmc_address")
    if rewired and node.state not in _REWIRABLE:
        message = f"The node is {node.state}, so the way that it boots cannot change now."
        raise Conflict(message, code="wrong-state", field=rewired[0])
    if "bmc_address" in changes and node.state not in _REWIRABLE:
        # No commissioning stands between this change and the next power-off or erase.
        refuse_shared_bmc(node, changes["bmc_address"], field="bmc_address")
    if "root_disk_hint" in changes and (inventory := hardware.inventory_of(node)):
        try:
            hardware.choose_root_disk(inventory.disks, changes["root_disk_hint"])
        except hardware.RootDiskError as error:
            raise Invalid(str(error), field="root_disk") from None
    return changes


def refuse_shared_bmc(node: Node, address: str, field: str | None = None) -> None:
    if twin := Node.objects.filter(bmc_address=address).exclude(id=node.id).first():
        message = f"Node {twin} has the same BMC address, so one of the two is wrong."
        raise Conflict(message, code="shared-bmc", field=field)


def change(node: Node, changes: Columns, *, check_after: float = 0) -> None:
    """Applies `differences`. The caller holds the node's lock."""
    if not changes:
        return
    node.update(**changes)
    hardware.derive(node)
    timeline.record(node, "updated", f"Changed: {', '.join(sorted(changes))}.")
    if not changes.keys() & _KNOWN_TO_IRONIC:
        return
    # One that failed later than its first check keeps that error until an operator has seen it.
    is_bmc_failure = node.state == NodeState.FAILED and node.error == node.bmc_error
    if "bmc_address" in changes and node.state == NodeState.AVAILABLE:
        # The address may be another server's, which nobody has agreed to overwrite.
        message = "The BMC's address changed, so the node must be commissioned again."
        states = (NodeState.VERIFYING, NodeState.ENROLLED)
        lifecycle.begin(node, *states, message=message, power=Power.UNKNOWN, zeroed_disks=[])
    elif is_bmc_failure or node.state == NodeState.VERIFYING:
        same_server = "bmc_address" not in changes
        plan = node.plan if node.plan and same_server else [NodeState.ENROLLED]
        lifecycle.begin(node, NodeState.VERIFYING, *plan, after=check_after)
    else:
        lifecycle.check_bmc(node, after=check_after)


def _check(node: Node, changes: Columns) -> None:
    def value(name: str) -> Any:
        return changes.get(name, getattr(node, name))

    if len(chosen := [name for name in _TRUST if value(name)]) > 1:
        raise Invalid(f"Give only one of {' and '.join(chosen)}.", field=chosen[-1])
    if chosen and chosen[0] != "bmc_insecure" and not value("bmc_address").startswith("https:"):
        raise Invalid("Only an https:// address has a certificate to check.", field=chosen[0])
    if _is_ipmi(value("bmc_address")):
        if value("boot_method") != BootMethod.IPXE:
            raise Invalid("Over IPMI, a node can boot only by ipxe.", field="boot_method")
        if len(value("bmc_password").encode()) > _IPMI_PASSWORD_BYTES:
            message = f"An IPMI password has at most {_IPMI_PASSWORD_BYTES} bytes."
            raise Invalid(message, field="bmc_password")


def _is_ipmi(address: str) -> bool:
    return address.startswith("ipmi:")
