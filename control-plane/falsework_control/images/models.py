from collections.abc import Collection
from uuid import UUID

from django.db import models
from django.db.models import Q

from falsework_control.accounts.models import Project, ProjectRecord, ProjectResource
from falsework_control.frame.encryption import EncryptedTextField
from falsework_control.frame.records import Record
from falsework_control.frame.schemas import NAME_LENGTH
from falsework_control.images.states import MACHINE, ImportState


class Visibility(models.TextChoices):
    PRIVATE = "private"
    SHARED = "shared"
    PUBLIC = "public"


class Image(ProjectResource):
    """A name for a line of versions. It exists only while it has one, so it is always usable."""

    description = models.TextField(default="")
    visibility = models.CharField(max_length=16, choices=Visibility, default=Visibility.PRIVATE)
    shared_with = models.ManyToManyField(Project, related_name="+")
    versions_made = models.PositiveIntegerField(default=0)
    """Numbers are never used again, so `NAME@N` cannot come to mean other bytes."""
    newest = models.ForeignKey("ImageVersion", models.SET_NULL, null=True, related_name="+")
    """Null only within the transactions that add and delete versions."""

    @classmethod
    def visible_to(cls, projects: Collection[UUID]) -> Q:
        shares = cls.shared_with.through.objects.filter(project__in=projects)
        return (
            Q(project__in=projects)
            | Q(visibility=Visibility.PUBLIC)
            | Q(visibility=Visibility.SHARED, id__in=shares.values("image"))
        )


class ImageVersion(Record):
    """A disk in the store. It never changes."""

    image = models.ForeignKey(Image, models.CASCADE, related_name="versions")
    number = models.PositiveIntegerField()
    root = models.CharField(max_length=64)
    size_bytes = models.BigIntegerField()
    export_bytes = models.BigIntegerField()
    data_bytes = models.BigIntegerField()
    format = models.CharField(max_length=16)
    compression = models.CharField(max_length=16)
    partition_table = models.CharField(max_length=8)
    sector_size = models.PositiveIntegerField()
    streamable = models.BooleanField()
    warnings = models.JSONField(default=list)
    checksum = models.TextField(default="")

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["image", "number"], name="images_version_number")
        ]

    def __str__(self) -> str:
        return f"{self.image.name}@{self.number}"

    @property
    def is_private(self) -> bool:
        return self.image.visibility != Visibility.PUBLIC

    @property
    def unstreamable_reason(self) -> str:
        return "" if self.streamable else str(self.warnings[0])


class ImageImport(ProjectRecord):
    """A file on its way to becoming a version. Its id is that of its upload in the store."""

    name = models.CharField(max_length=NAME_LENGTH)
    """The image's name, which an import does not hold: it may be another's too."""
    state = models.CharField(max_length=16, choices=ImportState, db_index=True)
    expires_at = models.DateTimeField()
    in_store = models.BooleanField(default=True)
    """The store may still hold the upload."""

    source = models.TextField()
    """The file's name, or its URL without credentials and query."""
    url = EncryptedTextField(null=True)
    checksum_url = EncryptedTextField(null=True)
    checksum = models.TextField(default="")
    resume_key = models.CharField(max_length=128, default="")
    validator = models.TextField(default="")
    furthest_bytes = models.BigIntegerField(default=0)
    failed_attempts = models.PositiveIntegerField(default=0)
    """Downloads in a row that got no further than `furthest_bytes`."""

    file_bytes = models.BigIntegerField(null=True)
    received_bytes = models.BigIntegerField(default=0)
    stage = models.CharField(max_length=32, default="")
    stage_done_bytes = models.BigIntegerField(default=0)
    stage_total_bytes = models.BigIntegerField(null=True)

    warnings = models.JSONField(default=list)
    error_code = models.CharField(max_length=64, default="")
    error_message = models.TextField(default="")
    version = models.ForeignKey(ImageVersion, models.SET_NULL, null=True, related_name="+")

    @property
    def actions(self) -> list[str]:
        return MACHINE.actions(self.state)
