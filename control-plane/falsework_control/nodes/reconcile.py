"""The work of each state."""

from collections.abc import Callable
from contextlib import suppress
from datetime import timedelta
from typing import Any
from uuid import UUID

from django.conf import settings
from django.db.models import Q, QuerySet
from django.utils import timezone

from falsework_control.events import timeline
from falsework_control.frame.reconcilers import reconciler
from falsework_control.nodes import documents, exports, hardware, health, lifecycle, standby, steps
from falsework_control.nodes.ironic import gateway, plans, registration
from falsework_control.nodes.ironic.driver import NodeFault, drive
from falsework_control.nodes.lifecycle import locked
from falsework_control.nodes.models import Export, Node, Power, Standby, Verb
from falsework_control.nodes.states import WORKING, NodeState

POLL_SECONDS = 1.0
TROUBLE_POLL_SECONDS = 5.0
ERASE_POLL_SECONDS = 30.0
"""The end of an erase nudges the node."""


def _pending() -> QuerySet[Node]:
    return Node.objects.filter(
        Q(state__in=WORKING) | Q(bmc_check__isnull=False) | Q(standby=Standby.STARTING)
    )


@reconciler(Node, pending=_pending)
def step(node: Node) -> float | None:
    work = _WORK.get(node.state) or (_check_in_place if node.bmc_check else None)
    if work is None and node.standby == Standby.STARTING:
        work = standby.start
    if work is None:
        return None
    with suppress(lifecycle.Superseded):
        try:
            work(node)
        except NodeFault as fault:
            with locked(node) as fresh:
                lifecycle.fail(fresh, str(fault))
    if node.error:
        return TROUBLE_POLL_SECONDS
    if node.erase_progress:
        return ERASE_POLL_SECONDS
    return steps.rest_while_booting(node) or POLL_SECONDS


def _advance(node: Node) -> None:
    with locked(node) as fresh:
        lifecycle.advance(fresh)


def _check_bmc(node: Node, check: UUID | None) -> bool:
    def plan(view: gateway.View, _: object) -> plans.Decision:
        if view.extra.get("falsework_access") != registration.access_digest(node):
            return plans.WAIT
        return plans.check_bmc(view, str(check))

    return drive(node, f"check {check}", plan)


def _check_in_place(node: Node) -> None:
    try:
        if not _check_bmc(node, node.bmc_check):
            return
        cause = ""
    except NodeFault as fault:
        cause = str(fault)
    with locked(node) as fresh:
        if fresh.bmc_check == node.bmc_check:
            fresh.update(
                bmc_check=None, error=fresh.error if fresh.state == NodeState.FAILED else ""
            )
            health.set_bmc_error(fresh, cause)


def _verify(node: Node) -> None:
    if not _check_bmc(node, node.job):
        return
    with locked(node) as fresh:
        fresh.update(bmc_check=None, bmc_error="")
        commissioning = fresh.plan[0] != NodeState.ENROLLED
        if commissioning and fresh.power != Power.OFF and not fresh.may_power_off:
            error = "The node is powered on, so commissioning it needs confirmation."
            lifecycle.begin(fresh, NodeState.ENROLLED, message=error, error=error)
        else:
            lifecycle.advance(fresh, may_power_off=False)


def _prepare(node: Node) -> None:
    if drive(node, "prepare", lambda view, _: plans.reach(view, "available")):
        _advance(node)


def _put_away(node: Node) -> bool:
    return drive(node, "put away", lambda view, _: plans.put_away(view))


def _release(node: Node) -> None:
    if _put_away(node):
        _advance(node)


def _configure(node: Node) -> None:
    wanted = [{"name": name, "value": value} for name, value in node.bios_settings.items()]
    apply = [{"interface": "bios", "step": "apply_configuration", "args": {"settings": wanted}}]
    if drive(node, "bios", lambda view, _: plans.clean(view, str(node.job), apply, ramdisk=False)):
        _advance(node)


def _run_preboot(node: Node, verb: Verb) -> Export | None:
    """The export, once the pre-boot stage has answered. If it never does, the agent takes over."""
    with locked(node) as fresh:
        export = exports.open_preboot(fresh, verb)
    try:
        return export if steps.boot_vmm(node, export) and export.contacted_at else None
    except steps.NoAnswer as silence:
        with locked(node) as fresh:
            fresh.update(agent_reason=str(silence))
            timeline.record(fresh, "agent-needed", f"{silence} Ironic's agent is tried next.")
            exports.close(export.id)
        return None


def _run_agent(node: Node, plan: Callable[[gateway.View], plans.Decision]) -> bool:
    try:
        return drive(node, "agent", lambda view, _: plan(view))
    except NodeFault as fault:
        raise NodeFault(f"{node.agent_reason} {fault}") from None


def _inspect(node: Node) -> None:
    if not node.agent_reason:
        if _run_preboot(node, Verb.INSPECT) is None:
            return
        node.refresh_from_db(fields=["agent_reason"])
    if node.agent_reason and not _inspect_by_agent(node):
        return
    with locked(node) as fresh:
        # An operator who inspects a node accepts the disks that it has now.
        fresh.update(exposed_disks=[])
        try:
            if hardware.DISKLESS_TAG not in fresh.tags:
                hardware.root_disk(fresh)
        except hardware.RootDiskError as error:
            lifecycle.fail(fresh, str(error))
        else:
            lifecycle.advance(fresh)


def _ask_agent(node: Node, preboot: documents.Inventory | None) -> documents.Inventory | None:
    """What Ironic's agent finds, once it has inspected the node."""
    if not _run_agent(node, lambda view: plans.inspect(view, str(node.job))):
        return None
    try:
        report = gateway.call("GET", f"nodes/{node.id}/inventory")["inventory"]
        return hardware.from_agent(report, preboot, "the pre-boot stage does not start")
    except gateway.Unavailable:
        return None
    except (KeyError, TypeError, ValueError) as error:
        raise NodeFault(f"Ironic's agent sent a malformed inventory ({error}).") from None


def _inspect_by_agent(node: Node) -> bool:
    answered = Export.objects.filter(id=node.job, contacted_at__isnull=False).exists()
    node.refresh_from_db(fields=["inventory"])
    if (found := _ask_agent(node, hardware.inventory_of(node) if answered else None)) is None:
        return False
    with locked(node) as fresh:
        fresh.inventory = None
        hardware.record_inventory(fresh, found)
    return True


def _erase(node: Node) -> None:
    if node.agent_reason:
        _erase_by_agent(node)
        return
    if (export := _run_preboot(node, Verb.ERASE)) is None:
        return
    if export.failure:
        raise NodeFault(f"The erase failed: {export.failure.rstrip('.')}.")
    if export.erased is None:
        if timezone.now() > export.updated_at + timedelta(seconds=settings.ERASE_TIMEOUT):
            raise NodeFault(f"The erase has reported nothing for {settings.ERASE_TIMEOUT} s.")
        # An erase can outlast Ironic's patience with `wait call-back`.
        steps.confirm_boot(node)
        return
    disks = documents.Erased.model_validate(export.erased).disks
    node.refresh_from_db(fields=["exposed_disks"])
    _refuse_missed(set(node.exposed_disks) - {disk.identity for disk in disks})
    methods = ", ".join(f"{disk.identity} by {disk.method}" for disk in disks)
    zeroed = [disk.identity for disk in disks if disk.zeroed]
    _finish_erase(node, f"Erased {methods}.", zeroed, disks=export.erased["disks"])


def _erase_by_agent(node: Node) -> None:
    """The agent does not say which disks it erased, so it is first asked which it can see."""
    if node.exposed_disks:
        if (found := _ask_agent(node, None)) is None:
            return
        _refuse_missed(hardware.hidden_from_agent(node, found.disks))
        with locked(node) as fresh:
            fresh.update(exposed_disks=[])
    erase = [{"interface": "deploy", "step": s} for s in ("erase_devices", "clean_uefi_nvram")]
    if _run_agent(node, lambda view: plans.clean(view, str(node.job), erase, ramdisk=True)):
        _finish_erase(node, "Ironic's agent erased every disk.", zeroed=[])


def _refuse_missed(missed: set[str]) -> None:
    if missed:
        raise NodeFault(
            f"The erase did not reach {', '.join(sorted(missed))}, which may hold a tenant's data."
            " Mend or remove the disk, then commission the node again."
        )


def _finish_erase(node: Node, message: str, zeroed: list[str], **data: Any) -> None:
    with locked(node) as fresh:
        timeline.record(fresh, "erased", message, **data)
        fresh.update(needs_erase=False, exposed_disks=[], zeroed_disks=zeroed)
        lifecycle.begin(fresh, NodeState.RELEASING, *fresh.plan)


def _forget(node: Node) -> None:
    try:
        registration.forget(node.id)
    except (gateway.Unavailable, gateway.Busy):
        return
    with locked(node) as fresh:
        timeline.record(fresh, "deleted", "The node was forgotten.")
        fresh.delete()


_WORK: dict[str, Callable[[Node], None]] = {
    NodeState.VERIFYING: _verify,
    NodeState.CONFIGURING: _configure,
    NodeState.INSPECTING: _inspect,
    NodeState.ERASING: _erase,
    NodeState.PREPARING: _prepare,
    NodeState.RELEASING: _release,
    NodeState.FORGETTING: _forget,
}
