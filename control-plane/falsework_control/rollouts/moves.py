"""Changes a rollout's state, and its targets'. Every function needs the rollout's lock."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from django.db import transaction
from django.utils import timezone

from falsework_control.events import timeline
from falsework_control.frame.reconcilers import nudge
from falsework_control.rollouts.models import Rollout, Target
from falsework_control.rollouts.states import (
    IN_FLIGHT,
    MACHINE,
    UNFINISHED,
    PauseCause,
    TargetState,
)


@contextmanager
def locked(seen: Rollout) -> Iterator[Rollout | None]:
    """A transaction with the rollout locked and read afresh. It is locked before any instance."""
    with transaction.atomic():
        yield Rollout.objects.select_for_update(no_key=True).filter(id=seen.id).first()


def pause(rollout: Rollout, cause: PauseCause, message: str) -> None:
    """No more instances are begun. Those that have begun are still watched."""
    _move(rollout, "pause", message, pause_cause=cause)


def resume(rollout: Rollout, *, retry: bool) -> None:
    """Each new failure is either tried again or accepted, so the budget is whole again.

    Going on from a planned pause accepts nothing, or pausing after each wave would undo the budget.
    """
    MACHINE.after(rollout.state, "resume")
    failed = rollout.targets.filter(state=TargetState.FAILED, accepted=False)
    if retry:
        times = dict.fromkeys(("began_at", "checking_since", "passing_since", "ended_at"))
        count = failed.update(state=TargetState.WAITING, message="", **times)
    elif rollout.pause_cause == PauseCause.PLANNED:
        count = 0
    else:
        count = failed.update(accepted=True)
    fate = f" Failed instances {'to be tried again' if retry else 'accepted'}: {count}."
    _move(rollout, "resume", "Resumed." + (fate if count else ""))
    nudge(rollout)


def cancel(rollout: Rollout) -> None:
    MACHINE.after(rollout.state, "cancel")
    ended = {"state": TargetState.CANCELLED, "ended_at": timezone.now()}
    message = "Its turn had begun, and was left to go on unchecked."
    rollout.targets.filter(state__in=IN_FLIGHT).update(message=message, **ended)
    rollout.targets.filter(state=TargetState.WAITING).update(message="It was not touched.", **ended)
    _end(rollout, "cancel", "Cancelled.")


def finish(rollout: Rollout) -> None:
    outcomes = (TargetState.HEALTHY, TargetState.FAILED, TargetState.SKIPPED)
    counts = (f"{rollout.targets.filter(state=state).count()} {state}" for state in outcomes)
    _end(rollout, "finish", f"Finished: {', '.join(counts)}.")


def mark(target: Target, state: TargetState, message: str, **columns: Any) -> None:
    ended_at = None if state in UNFINISHED else timezone.now()
    target.update(state=state, message=message, ended_at=ended_at, **columns)
    about = {"instance_id": target.instance_id, "wave": target.wave}
    timeline.record(target.rollout, f"target-{state}", f"{target.name}: {message}", **about)


def _end(rollout: Rollout, move: str, message: str) -> None:
    rollout.targets.update(held=False)
    _move(rollout, move, message, ended_at=timezone.now(), version=None, user_data=None)


def _move(rollout: Rollout, move: str, message: str, pause_cause: str = "", **columns: Any) -> None:
    state = MACHINE.after(rollout.state, move)
    rollout.update(state=state, message=message, pause_cause=pause_cause, **columns)
    timeline.record(rollout, state, message, **{"cause": pause_cause} if pause_cause else {})
