import uuid
from collections.abc import Collection
from uuid import UUID

from django.contrib.postgres.fields import ArrayField
from django.db import models
from django.db.models import Q

from falsework_control.accounts.models import ProjectResource, User
from falsework_control.branches import principals
from falsework_control.branches.ancestry import Place
from falsework_control.branches.states import MACHINE, BranchImportState
from falsework_control.frame.locks import lock_until_commit
from falsework_control.frame.records import Record


class BranchKind(models.TextChoices):
    PRIVATE = "private"
    SHARED = "shared"
    UNVERSIONED = "unversioned"
    SNAPSHOT = "snapshot"


class BranchOperation(models.TextChoices):
    CREATE = "create"
    FORK = "fork"
    EDIT = "edit"
    IMPORT = "import"
    MERGE = "merge"
    ROLL_BACK = "roll-back"
    MOUNT = "mount"


class Family(models.Model):
    """A branch and all that were forked from it. It lasts as long as any of them."""

    id = models.UUIDField(primary_key=True, default=uuid.uuid4)


class Branch(ProjectResource):
    """A name for a line of versions."""

    description = models.TextField(default="")
    kind = models.CharField(max_length=16, choices=BranchKind)
    family = models.ForeignKey(Family, models.PROTECT, related_name="+")
    owner = models.ForeignKey(User, models.SET_NULL, null=True, related_name="+")
    acl = models.JSONField(default=dict)
    head = models.ForeignKey("BranchVersion", models.DO_NOTHING, related_name="+")
    source = models.ForeignKey(
        "self", models.DO_NOTHING, null=True, db_constraint=False, related_name="+"
    )
    """It may be gone: deleting a branch must not wait for the writers of its forks."""
    source_version = models.PositiveIntegerField(null=True)
    """The numbers up to this one mean the source's versions."""
    keep_versions = models.PositiveIntegerField(null=True)
    keep_days = models.PositiveIntegerField(null=True)

    class Meta(ProjectResource.Meta):
        verbose_name_plural = "branches"

    @classmethod
    def visible_to(cls, projects: Collection[UUID]) -> Q:
        """The outer bound, which `access.branches` narrows to one caller."""
        named = [principals.EVERYONE, *map(principals.of_project, projects)]
        return Q(project__in=projects) | Q(acl__has_any_keys=named)


class BranchVersion(Record):
    """A tree in the store. It outlives its branch while it is the base of a merge to come."""

    family = models.ForeignKey(Family, models.CASCADE, related_name="+")
    branch_id = models.UUIDField()
    number = models.PositiveIntegerField()
    root = models.CharField(max_length=64)
    operation = models.CharField(max_length=16, choices=BranchOperation)
    author = models.CharField(max_length=255)
    message = models.TextField(default="")
    parents = models.JSONField(default=list)
    replaced_at = models.DateTimeField(null=True)
    files = models.BigIntegerField()
    size_bytes = models.BigIntegerField()
    charged_bytes = models.BigIntegerField()
    """What it adds to the versions before it, as far as that can be told without the store."""
    conflict_count = models.PositiveIntegerField(default=0)
    conflicts = models.JSONField(default=list)

    searched_column = "message"

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["branch_id", "number"], name="branches_version_number")
        ]

    @property
    def place(self) -> Place:
        return Place(self.branch_id, self.number)


class Link(models.Model):
    """A fork or a merge. It outlives both versions, so that ancestry does too."""

    family = models.ForeignKey(Family, models.CASCADE, related_name="+")
    parent_branch_id = models.UUIDField()
    parent_number = models.PositiveIntegerField()
    child_branch_id = models.UUIDField()
    child_number = models.PositiveIntegerField()

    @classmethod
    def add(cls, parent: BranchVersion, child: BranchVersion) -> None:
        cls.objects.create(
            family_id=child.family_id,
            parent_branch_id=parent.branch_id,
            parent_number=parent.number,
            child_branch_id=child.branch_id,
            child_number=child.number,
        )

    @classmethod
    def within(cls, family_id: UUID) -> list[tuple[Place, Place]]:
        columns = ("parent_branch_id", "parent_number", "child_branch_id", "child_number")
        rows = cls.objects.filter(family=family_id).values_list(*columns)
        return [(Place(*row[:2]), Place(*row[2:])) for row in rows]


def lock_family(family_id: UUID, *, shared: bool = False) -> None:
    """Shared to add a link; exclusive to remove versions, which depends on all the links."""
    lock_until_commit(f"family {family_id}", shared=shared)


class VersionAcl(models.Model):
    """Who may read one version of one file, in any branch of the family. No row means everyone."""

    family = models.ForeignKey(Family, models.CASCADE, related_name="+")
    file_version = models.CharField(max_length=32)
    creator = models.CharField(max_length=64)
    readers = ArrayField(models.CharField(max_length=64))
    changers = ArrayField(models.CharField(max_length=64))

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["family", "file_version"], name="branches_version_acl")
        ]


class BranchImport(Record):
    """A file or an archive on its way into a branch. Its id is that of its upload in the store."""

    branch = models.ForeignKey(Branch, models.CASCADE, related_name="imports")
    state = models.CharField(max_length=16, choices=BranchImportState, db_index=True)
    expires_at = models.DateTimeField()
    in_store = models.BooleanField(default=True)
    """The store may still hold the upload."""

    user = models.ForeignKey(User, models.SET_NULL, null=True, related_name="+")
    as_operator = models.BooleanField()
    roles = models.JSONField()
    """The user's roles by project, as far as the request's credential had them."""

    format = models.CharField(max_length=8)
    path = models.TextField()
    replace = models.BooleanField()
    mode = models.PositiveSmallIntegerField(null=True)
    message = models.TextField()
    expected_version = models.PositiveIntegerField(null=True)

    received_bytes = models.BigIntegerField(default=0)
    error_code = models.CharField(max_length=64, default="")
    error_message = models.TextField(default="")
    version = models.JSONField(null=True)
    """As the API showed it then, for the version itself may be gone by the time it is asked for."""

    def __str__(self) -> str:
        return self.branch.name

    @property
    def project_id(self) -> UUID:
        return self.branch.project_id

    @property
    def actions(self) -> list[str]:
        return MACHINE.actions(self.state)
