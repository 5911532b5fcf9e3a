"""Follows each reinstall or conversion that has begun, until it is healthy or has failed."""

from collections.abc import Mapping
from datetime import timedelta
from uuid import UUID

from django.utils import timezone

from falsework_control.instances.models import Instance
from falsework_control.instances.states import InstanceState
from falsework_control.rollouts import gates, moves
from falsework_control.rollouts.models import Rollout, Target
from falsework_control.rollouts.states import IN_FLIGHT, RolloutAction, TargetState


def watch(seen: Rollout) -> None:
    """Probes first, and takes the lock only to write down what it found."""
    checking = seen.targets.filter(state=TargetState.CHECKING).values_list("instance_id", flat=True)
    probed = gates.probe(seen.gate, list(checking)) if seen.gate.probes and checking else {}
    with moves.locked(seen) as rollout:
        targets = list(rollout.targets.filter(state__in=IN_FLIGHT)) if rollout else []
        instances = Instance.objects.in_bulk([target.instance_id for target in targets])
        for target in targets:
            _follow(target, instances.get(target.instance_id), probed)


def _follow(target: Target, instance: Instance | None, probed: Mapping[UUID, str | None]) -> None:
    if instance is None or instance.state == InstanceState.DELETING:
        moves.mark(target, TargetState.SKIPPED, "It was deleted.")
    elif target.rollout.action != RolloutAction.REINSTALL:
        _follow_conversion(target, instance, probed)
    elif instance.requested_at != target.began_at:
        # Whatever answers the gate now is not this rollout's work.
        moves.mark(target, TargetState.FAILED, "Another request reinstalled it meanwhile.")
    elif instance.state == InstanceState.FAILED:
        moves.mark(target, TargetState.FAILED, instance.error["message"])
    elif target.state == TargetState.CHECKING:
        _check(target, _shortfall(target.rollout.gate, instance, probed))
    elif (deployment := instance.current) and not deployment.fresh:
        message = "Its new OS has been started."
        moves.mark(target, TargetState.CHECKING, message, checking_since=timezone.now())


def _follow_conversion(
    target: Target, instance: Instance, probed: Mapping[UUID, str | None]
) -> None:
    deployment = instance.current
    if deployment is None or deployment.conversion_asked_at != target.began_at:
        moves.mark(target, TargetState.FAILED, "Another request changed its disk meanwhile.")
    elif error := deployment.conversion_error or instance.error:
        moves.mark(target, TargetState.FAILED, error["message"])
    elif target.state == TargetState.CHECKING:
        _check(target, _shortfall(target.rollout.gate, instance, probed))
    elif target.state == TargetState.RESTARTING and instance.state == InstanceState.RUNNING:
        message = "Its OS has been started under the VMM."
        moves.mark(target, TargetState.CHECKING, message, checking_since=timezone.now())
    elif target.state == TargetState.RESTARTING and instance.state == InstanceState.STOPPED:
        moves.mark(target, TargetState.FAILED, "Another request stopped it meanwhile.")
    elif target.state == TargetState.CONVERTING and not deployment.converting:
        moves.mark(target, TargetState.HEALTHY, "It passed the gate, and its disk is converted.")


def _shortfall(
    gate: gates.HealthGate, instance: Instance, probed: Mapping[UUID, str | None]
) -> str | None:
    if instance.state != InstanceState.RUNNING:
        return f"It is {instance.state}."
    if gate.kind == "call" and instance.deployment.ready_at is None:
        return "Its OS has not called the ready URL."
    return probed[instance.id] if gate.probes else None


def _check(target: Target, shortfall: str | None) -> None:
    """The gate comes before its deadline, so time without a worker fails no healthy instance."""
    assert target.checking_since
    gate, now = target.rollout.gate, timezone.now()
    if shortfall is None:
        since = target.passing_since or now
        if now >= since + timedelta(seconds=gate.stable_seconds):
            is_done = target.rollout.action == RolloutAction.REINSTALL
            state = TargetState.HEALTHY if is_done else TargetState.CONVERTING
            moves.mark(target, state, "It passed the gate.")
        elif target.passing_since is None:
            message = f"It passes, and must go on passing for {gate.stable_seconds} s."
            target.update(passing_since=now, message=message)
    elif now >= target.checking_since + timedelta(seconds=gate.timeout_seconds):
        message = f"It did not pass the gate in {gate.timeout_seconds} s. {shortfall}"
        moves.mark(target, TargetState.FAILED, message)
    elif target.message != shortfall:
        target.update(passing_since=None, message=shortfall)
