from collections import Counter
from collections.abc import Collection
from datetime import datetime
from typing import Any
from uuid import UUID, uuid4

from django.contrib.postgres.fields import ArrayField
from django.db import models
from django.db.models import Q
from django.utils import timezone

from falsework_control.accounts.models import Project, ProjectResource
from falsework_control.frame.encryption import EncryptedBytesField, EncryptedTextField
from falsework_control.frame.records import Record
from falsework_control.frame.schemas import NAME_LENGTH
from falsework_control.hosts.models import Machine
from falsework_control.images.models import ImageImport, ImageVersion
from falsework_control.instances.states import TIME_ALLOWED, InstancePhase, InstanceState
from falsework_control.keys.models import VolumeKey
from falsework_control.nodes.models import Node
from falsework_control.services.models import Service
from falsework_control.views.models import Mount, View


class InstanceKind(models.TextChoices):
    METAL = "metal"
    VM = "vm"


class DeployMethod(models.TextChoices):
    STREAM = "stream"
    DIRECT = "direct"
    ADOPTED = "adopted"
    VIEW = "view"
    VM = "vm"


class ConversionAction(models.TextChoices):
    ENCRYPT = "encrypt"
    DECRYPT = "decrypt"
    REKEY = "rekey"


class SpreadBy(models.TextChoices):
    """Each is a column of the node."""

    RACK = "rack"
    ZONE = "zone"


class SpreadPolicy(models.TextChoices):
    STRICT = "strict"
    BALANCED = "balanced"


class Flavor(Record):
    """The least that a node must have. A minimum of 0 asks for nothing."""

    name = models.CharField(max_length=NAME_LENGTH, unique=True)
    description = models.TextField(default="")
    cpu_count = models.PositiveIntegerField(default=0)
    memory_bytes = models.PositiveBigIntegerField(default=0)
    disk_bytes = models.PositiveBigIntegerField(default=0)
    node_tags = ArrayField(models.TextField(), default=list)
    default = models.BooleanField(default=False)
    standby_nodes = models.PositiveIntegerField(default=0)

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["default"], condition=Q(default=True), name="instances_flavor_default"
            )
        ]

    @classmethod
    def visible_to(cls, projects: Collection[UUID]) -> Q:
        return Q()


class InstanceManager(models.Manager["Instance"]):
    def get_queryset(self) -> models.QuerySet["Instance"]:
        """Leaves the large encrypted columns to the few who read them."""
        rows = super().get_queryset().select_related("deployment__conversion")
        return rows.defer("user_data", "deployment__orders")


class Instance(ProjectResource):
    # What was asked for. An adopted server has no image.
    kind = models.CharField(max_length=16, choices=InstanceKind, default=InstanceKind.METAL)
    image_version = models.ForeignKey(ImageVersion, models.PROTECT, null=True, related_name="+")
    # In place of an image, a view. An empty path means the usual one.
    mount = models.OneToOneField(Mount, models.PROTECT, null=True, related_name="+")
    kernel_path = models.TextField(default="")
    initrd_path = models.TextField(default="")
    kernel_arguments = models.TextField(default="")
    flavor = models.ForeignKey(Flavor, models.PROTECT, null=True, related_name="+")
    zone = models.TextField(default="")
    node_tags = ArrayField(models.TextField(), default=list)
    requested_node_id = models.UUIDField(null=True)
    requested_method = models.CharField(max_length=16, choices=DeployMethod, default="")
    spread_group = models.CharField(max_length=NAME_LENGTH, default="")
    spread_by = models.CharField(max_length=16, choices=SpreadBy, default=SpreadBy.RACK)
    spread_policy = models.CharField(
        max_length=16, choices=SpreadPolicy, default=SpreadPolicy.STRICT
    )
    ssh_keys = models.JSONField(default=dict)
    user_data = EncryptedBytesField(null=True)
    fill_bytes_per_second = models.PositiveBigIntegerField(null=True)
    latency_bound_ms = models.PositiveIntegerField(default=100)
    # Whether the next deployment is encrypted.
    encrypt = models.BooleanField(default=False)
    require_trust = models.BooleanField(default=False)
    conversion_bytes_per_second = models.PositiveBigIntegerField(null=True)
    conversion_cpu_percent = models.PositiveSmallIntegerField(default=30)
    conversion_paused = models.BooleanField(default=False)
    tags = ArrayField(models.TextField(), default=list)
    protected = models.BooleanField(default=False)
    # When it was created, or last asked to reinstall. Phases and times to ready count from here.
    requested_at = models.DateTimeField(default=timezone.now)

    # Where it is.
    node = models.OneToOneField(Node, models.PROTECT, null=True, related_name="+")
    machine = models.OneToOneField(Machine, models.PROTECT, null=True, related_name="+")
    # A node that is being erased, and is promised to this instance.
    awaited_node = models.OneToOneField(Node, models.SET_NULL, null=True, related_name="+")
    abandoned_node_ids = ArrayField(models.UUIDField(), default=list)
    # Once an OS has run, the node may hold the tenant's data, and the instance never moves.
    has_run = models.BooleanField(default=False)

    # What it is doing.
    state = models.CharField(
        max_length=16, choices=InstanceState, default=InstanceState.SCHEDULING, db_index=True
    )
    state_changed_at = models.DateTimeField(default=timezone.now)
    # Deadlines count from a worker's first step, so time without a worker uses none of them.
    work_began_at = models.DateTimeField(null=True)
    force = models.BooleanField(default=False)
    rescue_password = EncryptedTextField(null=True)
    error = models.JSONField(null=True)
    # How far a VM's snapshot, roll-back or move has come.
    errand = models.JSONField(default=dict)
    # The latest, for as long as its import is remembered.
    capture = models.OneToOneField("Capture", models.SET_NULL, null=True, related_name="+")

    objects = InstanceManager()

    class Meta(ProjectResource.Meta):
        indexes = [
            models.Index(fields=["project", "created_at"]),
            models.Index(fields=["name", "id"]),
            models.Index(
                fields=["spread_group"], condition=~Q(spread_group=""), name="instances_spread"
            ),
        ]

    @property
    def current(self) -> "Deployment | None":
        """The deployment that describes the disk, unless it is about to be replaced."""
        if self.state == InstanceState.REINSTALLING:
            return None
        return getattr(self, "deployment", None)

    @property
    def is_vm(self) -> bool:
        return self.kind == InstanceKind.VM

    @property
    def vm(self) -> Machine:
        """A VM has its machine from its creation until it is being deleted."""
        assert self.machine
        return self.machine

    def group_places(self) -> Counter[str]:
        """How many others of its group each rack or zone holds. Those without one count as one."""
        others = Instance.objects.filter(project=self.project_id, spread_group=self.spread_group)
        others = others.exclude(id=self.id).exclude(state=InstanceState.DELETING)
        paths = ("node", "awaited_node", "machine__host", "machine__next_host")
        rows = others.values_list(*(f"{path}__{self.spread_by}" for path in paths))
        return Counter(place for row in rows for place in set(row) if place is not None)

    @property
    def hostname(self) -> str:
        return self.name.lower().replace("_", "-").rstrip(".-")

    @property
    def needed_method(self) -> str:
        """The only method that will do, if there is one."""
        return DeployMethod.STREAM if self.encrypt else self.requested_method

    @property
    def deadline(self) -> datetime | None:
        allowed = TIME_ALLOWED.get(self.state)
        return (self.work_began_at or self.state_changed_at) + allowed if allowed else None


_REPLACED = Q(state=InstanceState.REINSTALLING)
_VM = Q(kind=InstanceKind.VM)
_SETTLED = ~_REPLACED & ~_VM & Q(deployment__conversion=None)
_PLAIN, _KEYED = (_SETTLED & Q(deployment__key__isnull=plain) for plain in (True, False))
IN_PHASE = {
    InstancePhase.INITIALIZING: Q(deployment__started_at=None) | _REPLACED,
    InstancePhase.STREAMING: _PLAIN
    & Q(
        deployment__started_at__isnull=False,
        deployment__filled_at=None,
        deployment__bare_metal_at=None,
    ),
    InstancePhase.DEVIRTUALIZING: _PLAIN
    & Q(deployment__filled_at__isnull=False, deployment__bare_metal_at=None),
    InstancePhase.BARE_METAL: _PLAIN & Q(deployment__bare_metal_at__isnull=False),
    InstancePhase.ENCRYPTING: ~_REPLACED
    & (
        Q(deployment__conversion__new_key__isnull=False)
        | _KEYED & Q(deployment__started_at__isnull=False, deployment__filled_at=None)
    ),
    InstancePhase.ENCRYPTED: _KEYED & Q(deployment__filled_at__isnull=False),
    InstancePhase.DECRYPTING: ~_REPLACED
    & Q(deployment__conversion__action=ConversionAction.DECRYPT),
    InstancePhase.VIRTUAL: ~_REPLACED & _VM & Q(deployment__started_at__isnull=False),
}
NEEDS_ATTENTION = Q(state=InstanceState.FAILED) | Q(deployment__warning__isnull=False)


class Deployment(Record):
    """One installation of an image on a node. Its id names the state on the disk.

    A reinstall makes a new one, so nothing that an earlier VMM says can reach it.
    """

    instance = models.OneToOneField(Instance, models.CASCADE, related_name="deployment")
    image_version = models.ForeignKey(ImageVersion, models.PROTECT, null=True, related_name="+")
    # The deployment's own id at first, unless the node stood by. The VMM gets a new export when it
    # returns beneath an OS.
    export_id = models.UUIDField(default=uuid4, unique=True)
    method = models.CharField(max_length=16, choices=DeployMethod)
    method_reason = models.TextField()
    requested_at = models.DateTimeField()
    # The part of the VMM's orders that never changes, as JSON. It holds the user data.
    orders = EncryptedTextField(null=True)

    # The disk as orders name it, and the node's others.
    disk = models.JSONField(null=True)
    other_disks = models.JSONField(default=list)
    # What the disk is under, wherever a conversion has not come. Null for plaintext.
    key = models.ForeignKey(VolumeKey, models.SET_NULL, null=True, related_name="+")
    aes_ni = models.BooleanField(null=True)
    # When the last conversion was asked for, and why it was given up, if it was.
    conversion_asked_at = models.DateTimeField(null=True)
    conversion_error = models.JSONField(null=True)

    # These are set in this order. Only a conversion sets any of them again.
    started_at = models.DateTimeField(null=True)
    filled_at = models.DateTimeField(null=True)
    vmm_left_at = models.DateTimeField(null=True)
    bare_metal_at = models.DateTimeField(null=True)
    # When the OS itself first said that it was ready.
    ready_at = models.DateTimeField(null=True)

    # When a start or a reboot last powered the node on.
    powered_on_at = models.DateTimeField(null=True)
    asked_at = models.DateTimeField(null=True)
    reported_at = models.DateTimeField(null=True)
    sampled_at = models.DateTimeField(null=True)
    progress = models.JSONField(null=True)
    failure = models.JSONField(null=True)
    profiled = models.BooleanField(default=False)

    # What remains to do once the OS runs, and what keeps it from being done.
    boot_confirmed = models.BooleanField(default=False)
    ports_set = models.BooleanField(default=False)
    export_open = models.BooleanField(default=False)
    warning = models.JSONField(null=True)

    @property
    def fresh(self) -> bool:
        """No OS has been started from the disk, so a fill may begin."""
        return self.started_at is None

    @property
    def streams(self) -> bool:
        return self.method == DeployMethod.STREAM

    @property
    def needs_vmm(self) -> bool:
        return self.export_open and self.vmm_left_at is None

    @property
    def converting(self) -> "Conversion | None":
        return getattr(self, "conversion", None)

    @property
    def has_cipher(self) -> bool:
        """The disk is encrypted, in whole or in part, or is about to be."""
        return self.key_id is not None or self.converting is not None

    @property
    def ends_encrypted(self) -> bool:
        return (self.converting.new_key_id if self.converting else self.key_id) is not None

    @property
    def phases(self) -> dict[InstancePhase, datetime]:
        """When each phase so far began, in order."""
        times: dict[InstancePhase, datetime | None] = {
            InstancePhase.STREAMING: self.started_at if self.streams else None,
            InstancePhase.DEVIRTUALIZING: self.filled_at,
            InstancePhase.BARE_METAL: self.bare_metal_at,
        }
        if self.method == DeployMethod.VM:
            times = {InstancePhase.VIRTUAL: self.started_at}
        elif self.converting and not self.ends_encrypted:
            times = {InstancePhase.DECRYPTING: self.conversion_asked_at}
        elif self.has_cipher:
            times = {
                InstancePhase.ENCRYPTING: self.conversion_asked_at or self.started_at,
                InstancePhase.ENCRYPTED: None if self.converting else self.filled_at,
            }
        times = {InstancePhase.INITIALIZING: self.requested_at, **times}
        return {phase: time for phase, time in times.items() if time}

    def milestone(self, moment: datetime) -> dict[str, Any]:
        """The data of the event for a phase's beginning, from which statistics are made."""
        seconds = (moment - self.requested_at).total_seconds()
        return {"method": self.method, "seconds": round(seconds, 3)}


class BootProfile(Record):
    """What the last first boot of an image in a project needed, as runs of chunks."""

    image_version = models.ForeignKey(ImageVersion, models.CASCADE, related_name="+")
    project = models.ForeignKey(Project, models.CASCADE, related_name="+")
    runs = models.JSONField()

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["image_version", "project"], name="one_boot_profile")
        ]


class Conversion(Record):
    """An encryption, decryption or change of key that is under way. Its id names the journal.

    Only a VMM that has attested is sent the id, so no other can report the end of a key.
    """

    deployment = models.OneToOneField(Deployment, models.CASCADE, related_name="conversion")
    action = models.CharField(max_length=16, choices=ConversionAction)
    new_key = models.ForeignKey(VolumeKey, models.RESTRICT, null=True, related_name="+")
    # Until the VMM says where this is, no sector has changed, and the conversion can be given up.
    journal = models.JSONField(null=True)
    # The VMM has found signs that it began all the same, so this database has lost that report.
    may_have_begun = models.BooleanField(default=False)
    converted = models.BooleanField(default=False)
    progress = models.JSONField(null=True)


class Capture(Record):
    """An instance's disk on its way into an image. The import has the progress and the outcome."""

    job = models.OneToOneField(ImageImport, models.CASCADE, related_name="+")
    was_rescued = models.BooleanField()
    # Of the first `counted_bytes`, those that the instance's own image does not have there.
    counted_bytes = models.BigIntegerField(default=0)
    new_bytes = models.BigIntegerField(default=0)


class SnapshotState(models.TextChoices):
    TAKING = "taking"
    READY = "ready"
    FAILED = "failed"


class Snapshot(ProjectResource):
    """A VM's disk and views at one instant. It outlasts the VM."""

    description = models.TextField(default="")
    instance_id = models.UUIDField(db_index=True)
    instance = models.CharField(max_length=NAME_LENGTH)
    image_version = models.ForeignKey(ImageVersion, models.PROTECT, related_name="+")
    size_bytes = models.PositiveBigIntegerField()
    state = models.CharField(max_length=16, choices=SnapshotState, default=SnapshotState.TAKING)
    root = models.CharField(max_length=64, default="")
    error = models.TextField(default="")


class SnapshotView(models.Model):
    snapshot = models.ForeignKey(Snapshot, models.CASCADE, related_name="views")
    tag = models.CharField(max_length=36)
    view = models.OneToOneField(View, models.PROTECT, related_name="+")
    service = models.ForeignKey(Service, models.SET_NULL, null=True, related_name="+")

    class Meta:
        ordering = ["tag"]
        verbose_name_plural = "snapshots"


class Sample(models.Model):
    """One of a VMM's reports, kept for charts."""

    deployment = models.ForeignKey(Deployment, models.CASCADE, related_name="samples")
    reported_at = models.DateTimeField()
    filled_bytes = models.BigIntegerField()
    bytes_per_second = models.BigIntegerField()
    demand_reads = models.BigIntegerField()
    demand_latency_us = models.BigIntegerField(null=True)
    guest_latency_us = models.BigIntegerField(null=True)
