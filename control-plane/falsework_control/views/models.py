import uuid
from collections.abc import Collection
from datetime import timedelta
from uuid import UUID

from django.contrib.postgres.fields import ArrayField
from django.db import models
from django.db.models import Q
from django.utils import timezone

from falsework_control.accounts.models import Project, ProjectResource, Token, User
from falsework_control.branches.access import Person
from falsework_control.branches.models import Branch, Family
from falsework_control.frame.encryption import EncryptedTextField
from falsework_control.frame.records import Record
from falsework_control.frame.schemas import NAME_LENGTH

LONGEST_SILENCE = timedelta(seconds=20)


class AttachmentMode(models.TextChoices):
    READ_ONLY = "read-only"
    READ_WRITE = "read-write"
    NON_PERSISTENT = "non-persistent"
    VOLATILE = "volatile"


TRANSIENT = (AttachmentMode.NON_PERSISTENT, AttachmentMode.VOLATILE)
"""The modes that give each mount a tree of its own."""


class MountProtocol(models.TextChoices):
    NFS = "nfs"
    VIRTIO_FS = "virtio-fs"
    LINK = "link"


class MountState(models.TextChoices):
    PENDING = "pending"
    SERVING = "serving"
    UNREACHABLE = "unreachable"


class View(ProjectResource):
    """A name space made of branches. It grants nothing: a mount brings the rights."""

    description = models.TextField(default="")
    is_snapshot = models.BooleanField(default=False)
    made_branch_ids = ArrayField(models.UUIDField(), default=list)
    """The forks or snapshots that were made along with it."""


class Attachment(models.Model):
    view = models.ForeignKey(View, models.CASCADE, related_name="attachments")
    at = models.TextField()
    branch = models.ForeignKey(
        Branch, models.DO_NOTHING, null=True, db_constraint=False, related_name="+"
    )
    """It may be gone: another project's view must not keep a branch from being deleted."""
    path = models.TextField()
    mode = models.CharField(max_length=16, choices=AttachmentMode)
    shared_branch_id = models.UUIDField(null=True)
    """In a snapshot, the shared branch that a fork of the view goes back to."""

    class Meta:
        ordering = ["id"]


class FileHost(Record):
    """A host manager. Its first sync makes it."""

    name = models.CharField(max_length=NAME_LENGTH, unique=True)
    address = models.CharField(max_length=255)
    port = models.PositiveIntegerField()
    trouble = models.TextField(default="")
    token_sha256 = models.CharField(max_length=64, default="")
    """Only one that belongs to a VM host or a file service has this. It serves only their VMs."""
    seen_at = models.DateTimeField(default=timezone.now)
    flush = models.BigIntegerField(default=0)
    """Raised to make it send all its work now."""
    flushed = models.BigIntegerField(default=0)
    """All that it held when it saw this `flush` has landed."""

    @classmethod
    def visible_to(cls, projects: Collection[UUID]) -> Q:
        return Q()

    @property
    def reachable(self) -> bool:
        return timezone.now() < self.seen_at + LONGEST_SILENCE


class Mandate(models.Model):
    """A user, with the roles of one credential. It outlasts their mounts, as their writes may."""

    id = models.UUIDField(primary_key=True)
    user = models.ForeignKey(User, models.CASCADE, related_name="+")
    as_operator = models.BooleanField()
    roles = models.JSONField()

    @classmethod
    def of(cls, person: Person) -> "Mandate":
        roles = person.stored_roles
        terms = [str(person.is_operator), *(f"{one}={roles[one]}" for one in sorted(roles))]
        values = {"user": person.user, "as_operator": person.is_operator, "roles": roles}
        return cls.objects.get_or_create(values, id=uuid.uuid5(person.user.id, " ".join(terms)))[0]

    @property
    def person(self) -> Person | None:
        return Person.recalled(self.user, self.as_operator, self.roles)


class Mount(ProjectResource):
    """A view, as one host serves it to one client."""

    view = models.ForeignKey(View, models.PROTECT, related_name="mounts")
    host = models.ForeignKey(FileHost, models.PROTECT, related_name="mounts")
    mandate = models.ForeignKey(Mandate, models.SET_NULL, null=True, related_name="+")
    token = models.ForeignKey(Token, models.SET_NULL, null=True, related_name="+")
    """The one that asked for it, and whose revocation ends it. An instance's mount has none."""
    key = EncryptedTextField()
    protocol = models.CharField(max_length=16, choices=MountProtocol)
    clients = ArrayField(models.CharField(max_length=64))
    hoard = models.BooleanField()
    empty_root = models.CharField(max_length=64)
    """What its attachments without a branch begin as."""

    served = models.BooleanField(default=False)
    hoarded = models.BooleanField(default=False)
    socket = models.TextField(default="")

    @property
    def state(self) -> MountState:
        if not self.host.reachable:
            return MountState.UNREACHABLE
        return MountState.SERVING if self.served else MountState.PENDING

    def tree_id(self, attachment: Attachment) -> UUID:
        """Of a transient attachment. Changing the attachment begins another tree."""
        parts = (attachment.mode, attachment.at, str(attachment.branch_id), attachment.path)
        return uuid.uuid5(self.id, "\0".join(parts))


class Scratch(models.Model):
    """The files of one non-persistent attachment of one mount."""

    id = models.UUIDField(primary_key=True)
    mount = models.ForeignKey(Mount, models.CASCADE, related_name="scratches")
    root = models.CharField(max_length=64, default="")
    """Empty until work has landed."""
    size_bytes = models.BigIntegerField(default=0)


class Holding(models.Model):
    """A tree that a host has, or has been told of. Collection keeps all its roots."""

    host = models.ForeignKey(FileHost, models.CASCADE, related_name="holdings")
    tree_id = models.UUIDField()
    branch = models.ForeignKey(Branch, models.SET_NULL, null=True, related_name="+")
    writable = models.BooleanField(default=False)
    """The host has been allowed to write to it, so may have work."""
    behind = models.BooleanField(default=False)
    """It has work that should have landed, whatever the host's `flushed` says."""

    base = models.CharField(max_length=64, default="")
    landed = models.CharField(max_length=64, default="")
    told = ArrayField(models.CharField(max_length=64), default=list)
    told_before = ArrayField(models.CharField(max_length=64), default=list)

    # Once the branch has been deleted: what it takes to keep work that comes later.
    project = models.ForeignKey(Project, models.PROTECT, null=True, related_name="+")
    family = models.ForeignKey(Family, models.PROTECT, null=True, related_name="+")
    remains = models.JSONField(null=True)

    class Meta:
        verbose_name_plural = "deleted branches that a file host has yet to let go of"
        constraints = [
            models.UniqueConstraint(fields=["host", "tree_id"], name="views_holding_tree")
        ]
