from collections.abc import Collection
from datetime import datetime
from typing import Any
from uuid import UUID

from django.contrib.postgres.fields import ArrayField
from django.db import models
from django.db.models import Q
from django.utils import timezone

from falsework_control.accounts.models import ProjectResource
from falsework_control.frame.encryption import EncryptedBytesField, EncryptedTextField
from falsework_control.frame.records import Record
from falsework_control.frame.schemas import NAME_LENGTH
from falsework_control.images.models import ImageVersion
from falsework_control.instances.states import TIME_ALLOWED, InstancePhase, InstanceState
from falsework_control.nodes.models import Node


class DeployMethod(models.TextChoices):
    STREAM = "stream"
    DIRECT = "direct"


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
        rows = super().get_queryset().select_related("deployment")
        return rows.defer("user_data", "deployment__orders")


class Instance(ProjectResource):
    # What was asked for.
    image_version = models.ForeignKey(ImageVersion, models.PROTECT, related_name="+")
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
    tags = ArrayField(models.TextField(), default=list)
    protected = models.BooleanField(default=False)
    # When it was created, or last asked to reinstall. Phases and times to ready count from here.
    requested_at = models.DateTimeField(default=timezone.now)

    # Where it is.
    node = models.OneToOneField(Node, models.PROTECT, null=True, related_name="+")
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
    def deadline(self) -> datetime | None:
        allowed = TIME_ALLOWED.get(self.state)
        return (self.work_began_at or self.state_changed_at) + allowed if allowed else None


_REPLACED = Q(state=InstanceState.REINSTALLING)
IN_PHASE = {
    InstancePhase.INITIALIZING: Q(deployment__started_at=None) | _REPLACED,
    InstancePhase.STREAMING: ~_REPLACED
    & Q(
        deployment__started_at__isnull=False,
        deployment__filled_at=None,
        deployment__bare_metal_at=None,
    ),
    InstancePhase.DEVIRTUALIZING: ~_REPLACED
    & Q(deployment__filled_at__isnull=False, deployment__bare_metal_at=None),
    InstancePhase.BARE_METAL: ~_REPLACED & Q(deployment__bare_metal_at__isnull=False),
}
NEEDS_ATTENTION = Q(state=InstanceState.FAILED) | Q(deployment__warning__isnull=False)


class Deployment(Record):
    """One installation of an image on a node. Its id names the export and the state on the disk.

    A reinstall makes a new one, so nothing that an earlier VMM says can reach it.
    """

    instance = models.OneToOneField(Instance, models.CASCADE, related_name="deployment")
    image_version = models.ForeignKey(ImageVersion, models.PROTECT, related_name="+")
    method = models.CharField(max_length=16, choices=DeployMethod)
    method_reason = models.TextField()
    requested_at = models.DateTimeField()
    # The part of the VMM's orders that never changes, as JSON. It holds the user data.
    orders = EncryptedTextField(null=True)

    # Each of these is set once, in this order.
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
        return self.streams and self.vmm_left_at is None

    @property
    def phases(self) -> dict[InstancePhase, datetime]:
        """When each phase so far began, in order."""
        times = {
            InstancePhase.INITIALIZING: self.requested_at,
            InstancePhase.STREAMING: self.started_at if self.streams else None,
            InstancePhase.DEVIRTUALIZING: self.filled_at,
            InstancePhase.BARE_METAL: self.bare_metal_at,
        }
        return {phase: time for phase, time in times.items() if time}

    def milestone(self, moment: datetime) -> dict[str, Any]:
        """The data of the event for a phase's beginning, from which statistics are made."""
        seconds = (moment - self.requested_at).total_seconds()
        return {"method": self.method, "seconds": round(seconds, 3)}


class Sample(models.Model):
    """One of a VMM's reports, kept for charts."""

    deployment = models.ForeignKey(Deployment, models.CASCADE, related_name="samples")
    reported_at = models.DateTimeField()
    filled_bytes = models.BigIntegerField()
    bytes_per_second = models.BigIntegerField()
    demand_reads = models.BigIntegerField()
    demand_latency_us = models.BigIntegerField(null=True)
