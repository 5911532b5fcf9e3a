"""The states of an import."""

from django.db import models

from falsework_control.frame.machines import Machine, Move


class ImportState(models.TextChoices):
    UPLOADING = "uploading"
    DOWNLOADING = "downloading"
    IMPORTING = "importing"
    DONE = "done"
    FAILED = "failed"
    CANCELLED = "cancelled"


UNFINISHED = (ImportState.UPLOADING, ImportState.DOWNLOADING, ImportState.IMPORTING)

MACHINE: Machine[ImportState] = Machine(
    "import",
    {
        "upload": Move({ImportState.UPLOADING}, ImportState.UPLOADING),
        "cancel": Move(UNFINISHED, ImportState.CANCELLED),
        "download": Move({ImportState.DOWNLOADING}, ImportState.DOWNLOADING, internal=True),
        "import": Move(UNFINISHED, ImportState.IMPORTING, internal=True),
        "upload-again": Move({ImportState.IMPORTING}, ImportState.UPLOADING, internal=True),
        "download-again": Move({ImportState.IMPORTING}, ImportState.DOWNLOADING, internal=True),
        "finish": Move({ImportState.IMPORTING}, ImportState.DONE, internal=True),
        "fail": Move(UNFINISHED, ImportState.FAILED, internal=True),
    },
)
