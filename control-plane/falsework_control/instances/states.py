"""The states of an instance, the moves between them, and how long each may last."""

from datetime import timedelta
from typing import Literal

from django.db.models import TextChoices

from falsework_control.frame.machines import Machine, Move


class InstanceState(TextChoices):
    SCHEDULING = "scheduling"
    DEPLOYING = "deploying"
    RUNNING = "running"
    STOPPING = "stopping"
    STOPPED = "stopped"
    STARTING = "starting"
    REBOOTING = "rebooting"
    REINSTALLING = "reinstalling"
    RESCUING = "rescuing"
    RESCUED = "rescued"
    UNRESCUING = "unrescuing"
    CAPTURING = "capturing"
    SNAPSHOTTING = "snapshotting"
    ROLLING_BACK = "rolling-back"
    MOVING = "moving"
    FAILED = "failed"
    DELETING = "deleting"


class InstancePhase(TextChoices):
    """How far the disk has come, whatever the instance's state."""

    INITIALIZING = "initializing"
    STREAMING = "streaming"
    DEVIRTUALIZING = "devirtualizing"
    BARE_METAL = "bare-metal"
    ENCRYPTING = "encrypting"
    ENCRYPTED = "encrypted"
    DECRYPTING = "decrypting"
    VIRTUAL = "virtual"


Action = Literal[
    "stop",
    "start",
    "reboot",
    "reinstall",
    "rescue",
    "unrescue",
    "capture",
    "encrypt",
    "decrypt",
    "rekey",
    "snapshot",
    "roll-back",
    "resize",
    "equip",
    "move",
    "delete",
]

S = InstanceState
ERRANDS = {S.SNAPSHOTTING, S.ROLLING_BACK, S.MOVING}
"""Each leaves a VM running or stopped, as it was, even if it fails."""

MACHINE = Machine(
    "instance",
    {
        "stop": Move({S.RUNNING, S.STARTING, S.STOPPING, S.REBOOTING, S.FAILED}, S.STOPPING),
        "start": Move({S.STOPPED, S.RUNNING}, S.STARTING),
        "reboot": Move({S.RUNNING, S.STARTING, S.REBOOTING, S.FAILED}, S.REBOOTING),
        "reinstall": Move({S.DEPLOYING, S.RUNNING, S.STOPPED, S.FAILED}, S.REINSTALLING),
        "rescue": Move({S.RUNNING, S.STOPPED, S.FAILED}, S.RESCUING),
        "unrescue": Move({S.RESCUING, S.RESCUED, S.FAILED}, S.UNRESCUING),
        "capture": Move({S.STOPPED, S.RESCUED}, S.CAPTURING),
        **{name: Move({S.RUNNING}, S.REBOOTING) for name in ("encrypt", "decrypt", "rekey")},
        "snapshot": Move({S.RUNNING, S.STOPPED}, S.SNAPSHOTTING),
        "roll-back": Move({S.STOPPED}, S.ROLLING_BACK),
        **{name: Move({S.STOPPED}, S.STOPPED) for name in ("resize", "equip")},
        "move": Move({S.RUNNING, S.STOPPED}, S.MOVING),
        "delete": Move(set(S), S.DELETING),
        "schedule": Move({S.DEPLOYING, S.REINSTALLING}, S.SCHEDULING, internal=True),
        "deploy": Move({S.SCHEDULING, S.DEPLOYING, S.REINSTALLING}, S.DEPLOYING, internal=True),
        "run": Move(
            {S.DEPLOYING, S.STARTING, S.UNRESCUING, S.FAILED, *ERRANDS}, S.RUNNING, internal=True
        ),
        "halt": Move({S.STOPPING, S.CAPTURING, S.RUNNING, *ERRANDS}, S.STOPPED, internal=True),
        "restart": Move({S.REBOOTING, S.MOVING}, S.STARTING, internal=True),
        "enter-rescue": Move({S.RESCUING, S.CAPTURING}, S.RESCUED, internal=True),
        "fail": Move(set(S) - {S.STOPPED, S.RESCUED, S.DELETING}, S.FAILED, internal=True),
    },
)

TIME_ALLOWED: dict[str, timedelta] = {
    S.SCHEDULING: timedelta(hours=4),
    S.DEPLOYING: timedelta(hours=2),
    S.STOPPING: timedelta(minutes=15),
    S.STARTING: timedelta(minutes=30),
    S.REBOOTING: timedelta(minutes=15),
    S.REINSTALLING: timedelta(minutes=15),
    S.RESCUING: timedelta(hours=1),
    S.UNRESCUING: timedelta(minutes=30),
    S.CAPTURING: timedelta(hours=36),
    S.SNAPSHOTTING: timedelta(hours=4),
    S.ROLLING_BACK: timedelta(minutes=15),
    S.MOVING: timedelta(hours=4),
    S.DELETING: timedelta(minutes=30),
}
"""The states that a reconciler works in. In the others an instance is at rest."""
