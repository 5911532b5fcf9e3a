"""The states of an import into a branch."""

from django.db import models

from falsework_control.frame.machines import Machine, Move


class BranchImportState(models.TextChoices):
    UPLOADING = "uploading"
    IMPORTING = "importing"
    DONE = "done"
    FAILED = "failed"
    CANCELLED = "cancelled"


_State = BranchImportState

UNFINISHED = (_State.UPLOADING, _State.IMPORTING)

MACHINE: Machine[BranchImportState] = Machine(
    "import",
    {
        "upload": Move({_State.UPLOADING}, _State.UPLOADING),
        "cancel": Move(UNFINISHED, _State.CANCELLED),
        "import": Move({_State.UPLOADING}, _State.IMPORTING, internal=True),
        "finish": Move({_State.IMPORTING}, _State.DONE, internal=True),
        "fail": Move(UNFINISHED, _State.FAILED, internal=True),
    },
)
