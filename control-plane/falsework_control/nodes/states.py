"""A node's states, and what may be asked for in each."""

from django.db import models

from falsework_control.frame.machines import Machine, Move


class NodeState(models.TextChoices):
    VERIFYING = "verifying"
    ENROLLED = "enrolled"
    ADOPTED = "adopted"
    CONFIGURING = "configuring"
    INSPECTING = "inspecting"
    ERASING = "erasing"
    PREPARING = "preparing"
    RELEASING = "releasing"
    AVAILABLE = "available"
    IN_USE = "in-use"
    FAILED = "failed"
    RETIRED = "retired"
    FORGETTING = "forgetting"


S = NodeState

WORKING = frozenset(
    {S.VERIFYING, S.CONFIGURING, S.INSPECTING, S.ERASING, S.PREPARING, S.RELEASING, S.FORGETTING}
)
"""The reconciler has work to do. When it is done, the node takes the next state of its `plan`."""

IDLE = frozenset({S.ENROLLED, S.AVAILABLE, S.FAILED, S.RETIRED})
"""Nobody's OS is meant to be running, and no work is under way."""

IN_SERVICE = frozenset({S.ADOPTED, S.AVAILABLE, S.IN_USE})
"""A check of the BMC leaves the node in these states."""

UNTOUCHED = frozenset({S.VERIFYING, S.ENROLLED, S.ADOPTED, S.FAILED, S.RETIRED, S.FORGETTING})
"""The server is not ours to boot."""

MACHINE = Machine[NodeState](
    "node",
    {
        "verify": Move(IDLE | IN_SERVICE, S.VERIFYING),
        "commission": Move({S.VERIFYING, S.ENROLLED, S.ADOPTED, S.FAILED, S.RETIRED}, S.VERIFYING),
        "adopt": Move({S.ENROLLED}, S.ADOPTED),
        "inspect": Move({S.AVAILABLE}, S.INSPECTING),
        "erase": Move({S.AVAILABLE}, S.ERASING),
        "configure": Move({S.AVAILABLE}, S.CONFIGURING),
        "cancel": Move({S.CONFIGURING, S.INSPECTING, S.ERASING}, S.RELEASING),
        "retire": Move({S.ENROLLED, S.AVAILABLE, S.FAILED, S.IN_USE}, S.RETIRED),
        "delete": Move(IDLE | {S.VERIFYING, S.ADOPTED, S.FORGETTING}, S.FORGETTING),
        "claim": Move({S.AVAILABLE}, S.IN_USE, internal=True),
        "lend": Move({S.ENROLLED, S.ADOPTED}, S.IN_USE, internal=True),
        "disown": Move({S.IN_USE}, S.ADOPTED, internal=True),
        "release": Move({S.IN_USE}, S.ERASING, internal=True),
    },
)
