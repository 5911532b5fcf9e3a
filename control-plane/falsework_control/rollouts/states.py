"""The states of a rollout and of each instance in it."""

from typing import Literal

from django.db.models import TextChoices

from falsework_control.frame.machines import Machine, Move


class RolloutState(TextChoices):
    RUNNING = "running"
    PAUSED = "paused"
    FINISHED = "finished"
    CANCELLED = "cancelled"


class PauseCause(TextChoices):
    REQUESTED = "requested"
    PLANNED = "planned"
    CANARY = "canary"
    BUDGET = "budget"


class TargetState(TextChoices):
    WAITING = "waiting"
    REINSTALLING = "reinstalling"
    CHECKING = "checking"
    HEALTHY = "healthy"
    FAILED = "failed"
    SKIPPED = "skipped"
    CANCELLED = "cancelled"


Action = Literal["pause", "resume", "cancel", "delete"]

S = RolloutState

MACHINE = Machine(
    "rollout",
    {
        "pause": Move({S.RUNNING}, S.PAUSED),
        "resume": Move({S.PAUSED}, S.RUNNING),
        "cancel": Move({S.RUNNING, S.PAUSED}, S.CANCELLED),
        "delete": Move({S.FINISHED, S.CANCELLED}, S.CANCELLED),
        "finish": Move({S.RUNNING}, S.FINISHED, internal=True),
    },
)

IN_FLIGHT = (TargetState.REINSTALLING, TargetState.CHECKING)
UNFINISHED = (TargetState.WAITING, *IN_FLIGHT)
