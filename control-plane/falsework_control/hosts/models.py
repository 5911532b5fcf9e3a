import secrets
from datetime import timedelta
from typing import Any

from django.contrib.postgres.fields import ArrayField
from django.db import models
from django.utils import timezone

from falsework_control.accounts.models import Project, ProjectRecord
from falsework_control.frame import logs
from falsework_control.frame.encryption import EncryptedTextField
from falsework_control.frame.records import Record
from falsework_control.frame.schemas import NAME_LENGTH
from falsework_control.networks.models import Attachment
from falsework_control.views.models import FileHost, Mount

LONGEST_SILENCE = timedelta(seconds=20)


def new_key() -> str:
    return secrets.token_hex(24)


class HostState(models.TextChoices):
    JOINING = "joining"
    READY = "ready"
    DRAINING = "draining"
    TROUBLED = "troubled"
    UNREACHABLE = "unreachable"


class Host(Record):
    name = models.CharField(max_length=NAME_LENGTH, unique=True)
    zone = models.TextField(default="")
    rack = models.TextField(default="")
    tags = ArrayField(models.TextField(), default=list)
    cpu_ratio = models.FloatField(default=4)
    disk_bytes_per_second = models.PositiveBigIntegerField(null=True)
    network_bytes_per_second = models.PositiveBigIntegerField(null=True)
    qos = models.BooleanField(default=True)
    draining = models.BooleanField(default=False)
    instance_id = models.UUIDField(null=True)
    """If a node was turned into it."""
    file_host = models.OneToOneField(FileHost, models.SET_NULL, null=True, related_name="+")
    """Its own host manager, once a VM has had a view."""

    token_sha256 = models.CharField(max_length=64, default="", db_index=True)
    token_expires_at = models.DateTimeField(null=True)
    secret_sha256 = models.CharField(max_length=64, default="", db_index=True)

    # As it last reported.
    seen_at = models.DateTimeField(null=True)
    address = models.GenericIPAddressField(null=True)
    port = models.PositiveIntegerField(default=0)
    cpu_count = models.PositiveIntegerField(default=0)
    memory_bytes = models.PositiveBigIntegerField(default=0)
    disk_bytes = models.PositiveBigIntegerField(default=0)
    free_disk_bytes = models.PositiveBigIntegerField(default=0)
    has_kvm = models.BooleanField(default=False)
    stray_roots = ArrayField(models.CharField(max_length=64), default=list)
    """Of the volumes that it has and this database does not, as after a restore."""
    trouble = models.TextField(default="")

    @property
    def reachable(self) -> bool:
        return self.seen_at is not None and timezone.now() < self.seen_at + LONGEST_SILENCE

    @property
    def state(self) -> HostState:
        if not self.reachable:
            return HostState.UNREACHABLE if self.seen_at else HostState.JOINING
        if self.draining:
            return HostState.DRAINING
        return HostState.TROUBLED if self.trouble else HostState.READY

    @property
    def file_host_name(self) -> str:
        return f"host-{self.id.hex}"


class Volume(Record):
    """A disk as one host has it: a root in the store, and what the host has written over that.

    A disk that moves, or goes back to a snapshot, becomes another volume. A seal's course is:

    1. `seal` is raised here.
    2. The host begins a new layer, and reports that number as `sealed`.
    3. It sends the old layer to the store, and reports the result as `offered_root`.
    4. Once the store has all of it, that becomes `root`, and the number `landed`.
    5. The host drops the old layer, and reports that root as `base`.
    """

    host = models.ForeignKey(Host, models.PROTECT, related_name="volumes")
    key = EncryptedTextField(default=new_key)
    size_bytes = models.PositiveBigIntegerField()
    root = models.CharField(max_length=64)
    seal = models.PositiveBigIntegerField(default=0)
    landed = models.PositiveBigIntegerField(default=0)
    attempt = models.PositiveBigIntegerField(default=0)
    closed = models.BooleanField(default=False)

    # As the host last reported. `base` is empty until it has made the volume.
    base = models.CharField(max_length=64, default="")
    sealed = models.PositiveBigIntegerField(default=0)
    offered_root = models.CharField(max_length=64, default="")
    dirty_bytes = models.PositiveBigIntegerField(default=0)
    trouble = models.TextField(default="")


class MachinePower(models.TextChoices):
    ON = "on"
    PAUSED = "paused"
    SHUTTING_DOWN = "shutting-down"
    OFF = "off"


class MachineState(models.TextChoices):
    WAITING = "waiting"
    RUNNING = "running"
    PAUSED = "paused"
    OFF = "off"
    FAILED = "failed"


class MachineManager(models.Manager["Machine"]):
    def get_queryset(self) -> models.QuerySet["Machine"]:
        return super().get_queryset().defer("firmware")


class Machine(ProjectRecord):
    """One QEMU's place on a host. It has the id of the instance or the service that it runs."""

    host = models.ForeignKey(Host, models.PROTECT, related_name="machines")
    cpu_count = models.PositiveIntegerField()
    memory_bytes = models.PositiveBigIntegerField()
    power = models.CharField(max_length=16, choices=MachinePower, default=MachinePower.OFF)
    start = models.PositiveBigIntegerField(default=0)
    """Raised for each power-on."""
    request_id = models.TextField(default=logs.request_id)
    """The request that last changed its power."""
    key = EncryptedTextField(default=new_key)

    # A service has none of these.
    volume = models.OneToOneField(Volume, models.PROTECT, null=True, related_name="machine")
    seed_id = models.UUIDField(null=True, unique=True)
    is_uefi = models.BooleanField(default=True)
    sector_size = models.PositiveIntegerField(default=512)
    firmware = EncryptedTextField(null=True)
    """Its UEFI variables and its TPM as JSON, from when it was last off."""
    # During a move, the room there is already its own.
    next_host = models.ForeignKey(Host, models.PROTECT, null=True, related_name="+")
    next_disk_host = models.ForeignKey(Host, models.PROTECT, null=True, related_name="+")

    # As the host last reported.
    reported_start = models.PositiveBigIntegerField(null=True)
    reported_state = models.CharField(max_length=16, choices=MachineState, default="")
    trouble = models.TextField(default="")
    measurement = models.CharField(max_length=64, default="")

    objects = MachineManager()

    class Meta:
        verbose_name_plural = "VMs"

    @property
    def state(self) -> MachineState:
        """Of the last power-on. What was said of an earlier one counts for nothing."""
        is_current = self.reported_start == self.start
        return MachineState(self.reported_state) if is_current else MachineState.WAITING

    @property
    def disk(self) -> Volume:
        assert self.volume
        return self.volume

    def update(self, **values: Any) -> None:
        if values.get("power", self.power) != self.power or "start" in values:
            values["request_id"] = logs.request_id()
        super().update(**values)

    def power_on(self, **columns: Any) -> None:
        self.update(power=MachinePower.ON, start=self.start + 1, **columns)


class MachineView(models.Model):
    """A view that a guest mounts by its tag."""

    machine = models.ForeignKey(Machine, models.CASCADE, related_name="views")
    tag = models.CharField(max_length=36)
    mount = models.OneToOneField(Mount, models.PROTECT, related_name="+")

    class Meta:
        ordering = ["tag"]
        verbose_name_plural = "VMs"
        constraints = [models.UniqueConstraint(fields=["machine", "tag"], name="hosts_view_tag")]


class InterfaceKind(models.TextChoices):
    DISK = "disk"
    NETWORK = "network"


class Interface(ProjectRecord):
    """A machine's disk or one of its network cards, with its terms in bytes a second."""

    machine = models.ForeignKey(Machine, models.CASCADE, related_name="interfaces")
    name = models.CharField(max_length=NAME_LENGTH)
    kind = models.CharField(max_length=16, choices=InterfaceKind)
    attachment = models.OneToOneField(Attachment, models.CASCADE, null=True, related_name="+")
    mac = models.CharField(max_length=17, default="")
    guarantee = models.PositiveBigIntegerField(default=0)
    limit = models.PositiveBigIntegerField(null=True)
    weight = models.PositiveIntegerField(default=100)
    meter = models.JSONField(null=True)
    """The host's counters at the last sample, and whether that was a breach."""

    class Meta:
        ordering = ["name"]
        constraints = [
            models.UniqueConstraint(fields=["mac"], condition=~models.Q(mac=""), name="hosts_mac")
        ]


class QosSample(models.Model):
    interface = models.ForeignKey(Interface, models.CASCADE, related_name="samples")
    ended_at = models.DateTimeField(db_index=True)
    seconds = models.FloatField()
    bytes_per_second = models.BigIntegerField()
    busy_share = models.FloatField()
    guarantee = models.BigIntegerField()
    limit = models.BigIntegerField(null=True)
    breached = models.BooleanField()


class MacBlock(models.Model):
    """The MACs of one project's VMs, by which any host's switch tells them from another's."""

    number = models.PositiveIntegerField(primary_key=True)
    project = models.OneToOneField(Project, models.CASCADE, related_name="+")
    last_used = models.PositiveIntegerField(default=0)


class Remnant(models.Model):
    """A machine or a volume whose files a host is to remove. It removes nothing else."""

    host = models.ForeignKey(Host, models.CASCADE, related_name="remnants")
    former_id = models.UUIDField()

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["former_id", "host"], name="hosts_remnant_once")
        ]
