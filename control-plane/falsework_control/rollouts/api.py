from typing import Any

from django.db.models import Count, Q, QuerySet

from falsework_control.accounts.callers import Request
from falsework_control.accounts.routing import Router, policy
from falsework_control.events import timeline
from falsework_control.frame.locks import lock_until_commit
from falsework_control.frame.pages import matching
from falsework_control.frame.problems import Conflict
from falsework_control.frame.reconcilers import nudge
from falsework_control.instances.inputs import MAX_BODY_BYTES
from falsework_control.rollouts import moves, planning
from falsework_control.rollouts.models import Rollout, Target
from falsework_control.rollouts.schemas import (
    ResumeIn,
    RolloutIn,
    RolloutOut,
    RolloutPreviewOut,
    RolloutTargetOut,
)
from falsework_control.rollouts.states import MACHINE, PauseCause, RolloutState, TargetState

router = Router(tags=["rollouts"])


def _shown() -> QuerySet[Rollout]:
    counts = {each: Count("targets", filter=Q(targets__state=each)) for each in TargetState.values}
    return Rollout.objects.defer("user_data").annotate(**counts).prefetch_related("project")


@router.get("/rollouts", response=list[RolloutOut])
def list_rollouts(request: Request, state: RolloutState | None = None) -> QuerySet[Rollout]:
    """Newest first."""
    return matching(request.caller.visible(_shown()), state=state).order_by("-created_at")


@router.post("/rollout-previews", response=RolloutPreviewOut)
@policy(max_body_bytes=MAX_BODY_BYTES, audited=False)
def preview_rollout(request: Request, body: RolloutIn) -> dict[str, Any]:
    """What creating this rollout now would do to each instance. Changes nothing."""
    plan = planning.plan(request.caller.project(), body)
    return {
        "image": None,
        "image_version": None,
        **plan.image,
        "waves": plan.waves,
        "targets": plan.targets,
    }


@router.post("/rollouts", response={201: RolloutOut})
@policy(max_body_bytes=MAX_BODY_BYTES)
def create_rollout(request: Request, body: RolloutIn) -> Rollout:
    """Fixes the selection, the image's version and the waves, and begins."""
    project = request.caller.project()
    lock_until_commit(f"rollouts {project.id}")
    plan = planning.plan(project, body)
    if not plan.waves:
        first = plan.targets[0]
        message = f"Every instance selected would be skipped. {first.name}: {first.message}"
        raise Conflict(message, code="nothing-to-do", field="selection")
    rollout = Rollout.objects.create(
        project=project,
        version=plan.version,
        **plan.image,
        user_data=body.user_data_bytes(),
        waves=plan.waves,
        has_canary=body.canary > 0,
        gate_settings=body.gate.model_dump(),
        **body.model_dump(include={"name", "action", "force", "failure_budget", "pause_after"}),
    )
    for target in plan.targets:
        target.rollout = rollout
    Target.objects.bulk_create(plan.targets, batch_size=1000)
    timeline.record(rollout, "created", f"Rolling out {plan.version or body.action}.")
    nudge(rollout)
    return _shown().get(id=rollout.id)


@router.get("/rollouts/{rollout}", response=RolloutOut)
def show_rollout(request: Request, rollout: str) -> Rollout:
    return request.caller.find(_shown(), rollout)


@router.get("/rollouts/{rollout}/targets", response=list[RolloutTargetOut])
def list_rollout_targets(
    request: Request, rollout: str, wave: int | None = None, state: TargetState | None = None
) -> QuerySet[Target]:
    """Wave by wave, and then those that were left out."""
    return matching(request.caller.find(Rollout, rollout).targets.all(), wave=wave, state=state)


@router.post("/rollouts/{rollout}/pause", response=RolloutOut)
def pause_rollout(request: Request, rollout: str) -> Rollout:
    """No instance is begun after this returns. Those that have begun go on, and are checked."""
    found = request.caller.find(Rollout, rollout)
    moves.pause(found, PauseCause.REQUESTED, "Paused on request.")
    return _shown().get(id=found.id)


@router.post("/rollouts/{rollout}/resume", response=RolloutOut)
def resume_rollout(request: Request, rollout: str, body: ResumeIn | None = None) -> Rollout:
    """Accepts the failures so far, a canary's too, unless asked to retry them."""
    found = request.caller.find(Rollout, rollout)
    moves.resume(found, retry=bool(body and body.retry))
    return _shown().get(id=found.id)


@router.post("/rollouts/{rollout}/cancel", response=RolloutOut)
def cancel_rollout(request: Request, rollout: str) -> Rollout:
    """Lets go of every instance at once. Nothing is undone."""
    found = request.caller.find(Rollout, rollout)
    moves.cancel(found)
    return _shown().get(id=found.id)


@router.delete("/rollouts/{rollout}", response={204: None})
def delete_rollout(request: Request, rollout: str) -> None:
    """Removes the record of a rollout that has ended."""
    found = request.caller.find(Rollout, rollout)
    MACHINE.after(found.state, "delete")
    timeline.record(found, "deleted", "Deleted.")
    found.delete()
