"""The control plane's half of a stream: orders for the VMM, and what it reports.

Each call is one transaction. The VMM is answered after the commit.
"""

from typing import Any

from django.utils import timezone

from falsework_control.events import timeline
from falsework_control.frame.problems import NotFound
from falsework_control.frame.reconcilers import nudge
from falsework_control.instances import disks, finishing, moves, samples
from falsework_control.instances.failures import Failure
from falsework_control.instances.models import Deployment, Instance
from falsework_control.instances.states import InstancePhase, InstanceState
from falsework_control.nodes import documents
from falsework_control.nodes.models import Export, Node

_PHASES = list(InstancePhase)


class Streams:
    def orders(self, export: Export) -> dict[str, Any]:
        instance = moves.lock(deployment__id=export.id)
        if instance is None:
            return _stop("This deployment has ended.")
        deployment = instance.deployment
        if not deployment.fresh:
            # A new boot, which may find that whatever stopped the last one has been put right.
            deployment.update(asked_at=timezone.now(), failure=None)
        elif refusal := _prepare_fill(instance, deployment, export.node):
            return _stop(refusal)
        return {
            "verb": "stream",
            **disks.stored_orders(deployment),
            "fresh": deployment.fresh,
            "filled": deployment.filled_at is not None,
            "moderation": _moderation(instance),
        }

    def report(
        self, export: Export, report: documents.Progress | documents.Failed
    ) -> dict[str, Any]:
        """The answer carries the limit on the fill, so that it can change in mid-stream."""
        instance = moves.lock(deployment__id=export.id)
        if instance is None:
            # An answer would start the guest.
            raise NotFound("This deployment has ended.")
        if isinstance(report, documents.Failed):
            _failed(instance, instance.deployment, Failure.from_vmm(report.code, report.message))
        # Progress before any orders is no VMM's, and must not stand in for a fill.
        elif instance.deployment.asked_at:
            _progressed(instance, instance.deployment, report)
        return {"moderation": _moderation(instance)}

    def incident(self, export: Export, kind: str, mac: str) -> None:
        if instance := Instance.objects.filter(deployment__id=export.id).first():
            message = "Another machine claimed the instance's disk, and was refused."
            timeline.record(instance, "incident", message, kind=kind, mac=mac)


def _moderation(instance: Instance) -> dict[str, Any]:
    return {"max_bytes_per_second": instance.fill_bytes_per_second}


def _stop(reason: str) -> dict[str, Any]:
    return {"verb": "stop", "reason": reason}


def _prepare_fill(instance: Instance, deployment: Deployment, node: Node) -> str | None:
    """Fits the image to the disk, once. Returns the reason if no fill may begin."""
    if deployment.failure:
        return str(deployment.failure["message"])
    if instance.state != InstanceState.DEPLOYING:
        return f"The instance is {instance.state}."
    nudge(instance)
    if deployment.asked_at is None:
        try:
            if node.vmm_unsupported:
                failure = Failure.from_vmm("unsupported-hardware", node.vmm_unsupported)
                raise disks.UnfitError(failure)
            deployment.update(orders=disks.fit(instance, deployment, node))
        except disks.UnfitError as error:
            deployment.update(failure=error.failure.to_json())
            return error.failure.message
        timeline.record(instance, "vmm-started", "The VMM has started, and has its orders.")
    deployment.update(asked_at=timezone.now())
    return None


def _failed(instance: Instance, deployment: Deployment, failure: Failure) -> None:
    is_repeat = deployment.failure == failure.to_json() and instance.state != InstanceState.STARTING
    if is_repeat or deployment.bare_metal_at:
        return
    if failure.code == finishing.DISK_ERROR and _guest_runs(deployment):
        # The VMM keeps trying, so the fill may yet end well.
        if deployment.filled_at is None:
            finishing.warn(instance, failure)
        return
    deployment.update(failure=failure.to_json())
    if deployment.fresh:
        nudge(instance)  # The reconciler may know a remedy.
    elif instance.state in (InstanceState.RUNNING, InstanceState.STARTING, InstanceState.FAILED):
        moves.fail(instance, failure)
    else:
        timeline.record(instance, "vmm-failed", failure.message, code=failure.code)


def _guest_runs(deployment: Deployment) -> bool:
    """This boot has reported progress. A fill's first report comes from the pre-boot stage."""
    if not (deployment.started_at and deployment.asked_at and deployment.reported_at):
        return False
    return deployment.reported_at > max(deployment.started_at, deployment.asked_at)


def _progressed(instance: Instance, deployment: Deployment, report: documents.Progress) -> None:
    """Reports repeat and arrive late, so marks are only ever set, and phases only move forward."""
    now, phase = timezone.now(), InstancePhase(report.phase)
    changes: dict[str, Any] = {"reported_at": now}
    is_late = deployment.vmm_left_at or (deployment.filled_at and phase == InstancePhase.STREAMING)
    if not is_late:
        changes["progress"] = report.model_dump(mode="json", exclude={"kind", "phase"})
        samples.keep(deployment, report, now)
    reached = _PHASES[: _PHASES.index(phase) + 1]
    marks = {
        "started_at": InstancePhase.STREAMING,
        "filled_at": InstancePhase.DEVIRTUALIZING,
        "vmm_left_at": InstancePhase.BARE_METAL,
    }
    new = [mark for mark in marks if marks[mark] in reached and not getattr(deployment, mark)]
    deployment.update(**changes, **dict.fromkeys(new, now))

    finishing.withdraw_warning(deployment, finishing.SILENT)
    if "started_at" in new:
        # Whatever was feared before, the answer to this report starts the guest.
        deployment.update(failure=None)
        instance.update(has_run=True)
    has_booted = "started_at" in new or _booted_again(instance, deployment)
    if has_booted and instance.state in (InstanceState.DEPLOYING, InstanceState.FAILED):
        took = deployment.milestone(now) if "started_at" in new else {}
        moves.move(instance, "run", "The OS has been started under the VMM.", took, error=None)
    if "filled_at" in new:
        finishing.withdraw_warning(deployment, finishing.DISK_ERROR)
        timeline.record(instance, "filled", "The disk is whole, and the VMM is leaving.")
    if new or instance.state == InstanceState.STARTING:
        nudge(instance)


def _booted_again(instance: Instance, deployment: Deployment) -> bool:
    """An error ends only with a boot that began after it, never with a report from before."""
    assert deployment.asked_at
    return deployment.asked_at > instance.state_changed_at and not deployment.failure
