"""Changes of a node's state. Every function needs the node's row lock."""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from django.db import transaction

from falsework_control.events import timeline
from falsework_control.frame.reconcilers import nudge
from falsework_control.nodes.models import Export, Node, Verb
from falsework_control.nodes.states import WORKING, NodeState

CHECK_SPACING = 0.25
"""Seconds between the checks of many BMCs, so that they leave Ironic time for deployments."""


class Superseded(Exception):
    """The node changed state after it was read."""


@contextmanager
def locked(stale: Node) -> Iterator[Node]:
    """A transaction with the node locked and fresh, provided that it is still in that job."""
    with transaction.atomic():
        rows = Node.objects.select_for_update(no_key=True).filter(id=stale.id, job=stale.job)
        if (node := rows.first()) is None:
            raise Superseded
        yield node


def begin(node: Node, *states: str, message: str = "", after: float = 0, **columns: Any) -> None:
    """Puts the node in the first state, and plans the others. Ends whatever it was doing."""
    state, *plan = states
    columns = {"error": "", "erase_progress": None, "standby": "", "standby_pool": None, **columns}
    if state == NodeState.ERASING:
        # Half an erase must never pass for a node that needs none.
        columns |= {"needs_erase": True, "zeroed_disks": []}
    if state == NodeState.FAILED:
        message = columns["error"] = columns.pop("failure", node.failure)
    node.update(state=state, plan=plan, job=uuid.uuid4(), **columns)
    # An instance takes over the boot of a node that stands by.
    kept = [Verb.STANDBY] if state == NodeState.IN_USE else []
    Export.objects.filter(node=node).exclude(verb__in=kept).delete()
    node.attempts.all().delete()
    timeline.record(node, state, message or f"The node is {state}.")
    if state in WORKING:
        nudge(node, after=after)


def advance(node: Node, **columns: Any) -> None:
    begin(node, *node.plan, **columns)


def check_bmc(node: Node, *, after: float = 0) -> None:
    """Has the BMC tried once the node's work is done. Safe under a tenant's OS."""
    node.update(bmc_check=uuid.uuid4())
    nudge(node, after=after)


def fail(node: Node, cause: str) -> None:
    """Ends the work. What may have been booted for it is powered off first."""
    if node.state in (NodeState.CONFIGURING, NodeState.INSPECTING, NodeState.ERASING):
        states = (NodeState.RELEASING, NodeState.FAILED)
        begin(node, *states, message=cause, failure=cause, error=cause)
    elif node.state == NodeState.VERIFYING:
        begin(node, NodeState.FAILED, failure=cause, bmc_error=cause, bmc_check=None)
    elif node.state == NodeState.RELEASING and node.standby_pool:
        # Nobody asked for this work, so a BMC's outage must not leave the node to an operator.
        begin(node, NodeState.AVAILABLE, message=cause, bmc_error=cause)
    elif node.plan == [NodeState.FAILED] and node.failure != cause:
        begin(node, NodeState.FAILED, failure=f"{node.failure} It may still be running: {cause}")
    else:
        begin(node, NodeState.FAILED, failure=cause)
