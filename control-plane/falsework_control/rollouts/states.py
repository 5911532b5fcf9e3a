"""The states of a rollout and of each instance in it."""

from typing import Literal

from django.db.models import TextChoices

from falsework_control.frame.machines import Machine, Move


class RolloutState(TextChoices):
    RUNNING = "running"
    PAUSED = "paused"
    FINISHED = "finished"
    CANCELLED = "cancelled"


class RolloutAction(TextChoices):
    REINSTALL = "reinstall"
    ENCRYPT = "encrypt"
    DECRYPT = "decrypt"
    REKEY = "rekey"


class PauseCause(TextChoices):
    REQUESTED = "requested"
    PLANNED = "planned"
    CANARY = "canary"
    BUDGET = "budget"


class TargetState(TextChoices):
    WAITING = "waiting"
    REINSTALLING = "reinstalling"
    RESTARTING = "restarting"
    CHECKING = "checking"
    CONVERTING = "converting"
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

OUT_OF_SERVICE = (TargetState.REINSTALLING, TargetState.RESTARTING, TargetState.CHECKING)
IN_FLIGHT = (*OUT_OF_SERVICE, TargetState.CONVERTING)
UNFINISHED = (TargetState.WAITING, *IN_FLIGHT)
