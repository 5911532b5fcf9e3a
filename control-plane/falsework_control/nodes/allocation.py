"""Hands a node to one instance, and takes it back. Call these inside a transaction."""

from typing import Any
from uuid import UUID

from django.db import transaction

from falsework_control.frame.problems import Conflict
from falsework_control.frame.records import only_row
from falsework_control.nodes import lifecycle
from falsework_control.nodes.models import Node
from falsework_control.nodes.states import MACHINE, NodeState


@transaction.atomic(savepoint=False)
def claim(node_id: UUID, holder: UUID) -> Node | None:
    """The node, now the holder's; or None if it is no longer free."""
    node = only_row(Node.objects.schedulable().select_for_update(no_key=True).filter(id=node_id))
    if node:
        state = MACHINE.after(node.state, "claim")
        lifecycle.begin(node, state, message=f"Instance {holder} has the node.", holder=holder)
    return node


def lend(node: Node, holder: UUID) -> None:
    """Gives a locked node to an instance as it is, with the OS that it runs."""
    state, message = MACHINE.after(node.state, "lend"), f"Instance {holder} has the node, as it is."
    if node.needs_erase:
        refusal = f"Node {node} may hold a tenant's data, so it must be erased."
        raise Conflict(refusal, code="needs-erase")
    lifecycle.begin(node, state, message=message, holder=holder, runs_own_os=True)
    expose(node)


@transaction.atomic
def disown(node_id: UUID, holder: UUID) -> None:
    """Undoes `lend`. The node's power and disks are not touched."""
    node = Node.objects.select_for_update(no_key=True).get(id=node_id, holder=holder)
    columns: dict[str, Any] = {
        "holder": None,
        "runs_own_os": False,
        "needs_erase": False,
        "exposed_disks": [],
    }
    message = "The node runs an OS of its own, and is left alone."
    lifecycle.begin(node, MACHINE.after(node.state, "disown"), message=message, **columns)


@transaction.atomic
def release(node_id: UUID, holder: UUID, fault: str = "") -> None:
    """Ends the holder's use. The reconciler then powers the node off and erases it."""
    node = Node.objects.select_for_update(no_key=True).filter(id=node_id, holder=holder).first()
    if node is None:
        return
    if node.is_in_doubt:
        states = (NodeState.VERIFYING, NodeState.ENROLLED)
        message = "The server may be another tenant's, so it is left as it is."
        lifecycle.begin(node, *states, message=message, holder=None, runs_own_os=False)
        return
    work = MACHINE.after(node.state, "release") if node.needs_erase else NodeState.RELEASING
    end = [NodeState.FAILED] if fault else node.plan or [NodeState.AVAILABLE]
    lifecycle.begin(node, work, *end, holder=None, runs_own_os=False, failure=fault)


@transaction.atomic(savepoint=False)
def take_zeroed(node: Node) -> bool:
    """Whether the root disk reads as zeros. True at most once after each erase."""
    rows = Node.objects.select_for_update(no_key=True)
    root_disk, zeroed = rows.values_list("root_disk_identity", "zeroed_disks").get(id=node.id)
    if zeroed or node.zeroed_disks:
        node.update(zeroed_disks=[])
    return root_disk in zeroed


def expose(node: Node) -> None:
    """Notes, before it can happen, that a tenant's software may write to any disk."""
    known = [disk["serial"] or disk["path"] for disk in (node.inventory or {}).get("disks", [])]
    node.update(needs_erase=True, exposed_disks=list(dict.fromkeys(node.exposed_disks + known)))
