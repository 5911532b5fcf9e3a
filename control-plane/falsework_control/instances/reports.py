"""What a VMM's reports do to its instance, whose lock the caller holds."""

from typing import Any

from django.utils import timezone

from falsework_control.events import timeline
from falsework_control.frame.problems import Conflict
from falsework_control.frame.reconcilers import nudge
from falsework_control.instances import finishing, moves, profiles, samples
from falsework_control.instances.encryption import conversions
from falsework_control.instances.failures import Failure
from falsework_control.instances.models import Deployment, Instance
from falsework_control.instances.states import InstancePhase, InstanceState
from falsework_control.nodes import documents

_PHASES = list(InstancePhase)


def take(instance: Instance, report: documents.StreamReport) -> None:
    deployment = instance.deployment
    match report:
        case documents.Failed():
            _failed(instance, deployment, Failure.from_vmm(report.code, report.message))
        case documents.ConversionProgress():
            _converted(instance, deployment, report)
        # Progress before any orders is no VMM's, and must not stand in for a fill.
        case documents.Progress() if deployment.asked_at and not deployment.converting:
            _progressed(instance, deployment, report)
        case documents.Profile() if not deployment.fresh:
            profiles.keep(instance, report.runs)
        case documents.Encrypted() if _is_steady(deployment):
            deployment.update(aes_ni=report.aes_ni)
            _heard(instance, deployment)


def _is_steady(deployment: Deployment) -> bool:
    """Once a conversion is asked for, only its own reports show that the server has restarted."""
    return bool(deployment.key_id and deployment.filled_at and not deployment.converting)


def _converted(
    instance: Instance, deployment: Deployment, report: documents.ConversionProgress
) -> None:
    conversion = deployment.converting
    if conversion is None or conversion.id.hex != report.id:
        # The last report may come twice. An answer to any other would start a lost conversion.
        if report.stage == "settled":
            return
        raise Conflict("This conversion has ended.", code="conversion-ended")
    conversions.progressed(instance, report)
    if report.stage == "settled":
        finishing.withdraw_warning(deployment, finishing.DISK_ERROR)
    _heard(instance, deployment)


def _heard(instance: Instance, deployment: Deployment) -> None:
    """The VMM is at work beneath a disk that is whole."""
    if deployment.asked_at is None:
        return
    deployment.update(reported_at=timezone.now())
    finishing.withdraw_warning(deployment, finishing.SILENT)
    if instance.state == InstanceState.FAILED and _booted_again(instance, deployment):
        moves.move(instance, "run", "The OS has been started under the VMM.", error=None)
    elif instance.state == InstanceState.STARTING:
        nudge(instance)


def _failed(instance: Instance, deployment: Deployment, failure: Failure) -> None:
    is_repeat = deployment.failure == failure.to_json() and instance.state != InstanceState.STARTING
    if is_repeat or deployment.bare_metal_at:
        return
    if failure.code == "state-missing" and deployment.converting:
        deployment.converting.update(may_have_begun=True)
    if conversions.can_give_up(deployment) and instance.state == InstanceState.STARTING:
        return conversions.give_up(instance, failure)
    if failure.code == finishing.DISK_ERROR and _guest_runs(deployment):
        # The VMM keeps trying, so the work may yet end well.
        if deployment.filled_at is None or deployment.converting:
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
    if deployment.key_id and phase == InstancePhase.BARE_METAL:
        return  # The VMM is this disk's cipher, and never leaves it.
    changes: dict[str, Any] = {"reported_at": now}
    is_late = deployment.vmm_left_at or (deployment.filled_at and phase == InstancePhase.STREAMING)
    if not is_late and not deployment.conversion_asked_at:
        changes["progress"] = report.model_dump(mode="json", exclude={"kind", "phase"})
        if samples.keep(deployment, report, now):
            changes["sampled_at"] = now
    reached = _PHASES[: _PHASES.index(phase) + 1]
    marks = {
        "started_at": InstancePhase.STREAMING,
        "filled_at": InstancePhase.DEVIRTUALIZING,
        "vmm_left_at": InstancePhase.BARE_METAL,
    }
    new = [mark for mark in marks if marks[mark] in reached and not getattr(deployment, mark)]
    if "started_at" in new:
        # Whatever was feared before, the answer to this report starts the guest.
        changes["failure"] = None
        instance.update(has_run=True)
    deployment.update(**changes, **dict.fromkeys(new, now))

    finishing.withdraw_warning(deployment, finishing.SILENT)
    has_booted = "started_at" in new or _booted_again(instance, deployment)
    if has_booted and instance.state in (InstanceState.DEPLOYING, InstanceState.FAILED):
        took = deployment.milestone(now) if "started_at" in new else {}
        moves.move(instance, "run", "The OS has been started under the VMM.", took, error=None)
    elif new or instance.state == InstanceState.STARTING:
        nudge(instance)
    if "filled_at" in new:
        finishing.withdraw_warning(deployment, finishing.DISK_ERROR)
        if deployment.key_id:
            # The overlay is no longer needed, though the export stays.
            deployment.update(orders=None)
            timeline.record(instance, "encrypted", "The disk is whole, and all of it is encrypted.")
        else:
            timeline.record(instance, "filled", "The disk is whole, and the VMM is leaving.")


def _booted_again(instance: Instance, deployment: Deployment) -> bool:
    """An error ends only with a boot that began after it, never with a report from before."""
    assert deployment.asked_at
    return deployment.asked_at > instance.state_changed_at and not deployment.failure
