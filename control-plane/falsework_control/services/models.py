from typing import Any

from django.db import models

from falsework_control.accounts.models import Project, ProjectRecord, ProjectResource
from falsework_control.frame.records import Record
from falsework_control.frame.schemas import NAME_LENGTH
from falsework_control.hosts.models import Machine
from falsework_control.views.models import FileHost


class Policy(ProjectResource):
    description = models.TextField(default="")
    boots = models.JSONField(default=list)
    labels = models.JSONField(default=list)

    class Meta(ProjectResource.Meta):
        verbose_name_plural = "policies"

    def level_of(self, measurement: str | None) -> int:
        return next((it["level"] for it in self.boots if it["measurement"] == measurement), 0)

    def rule_for(self, label: str) -> dict[str, Any] | None:
        return next((rule for rule in self.labels if rule["label"] == label), None)


class ServiceKind(models.TextChoices):
    FILE = "file"
    NETWORK = "network"


class ServiceState(models.TextChoices):
    STARTING = "starting"
    HEALTHY = "healthy"
    UNHEALTHY = "unhealthy"
    UNREACHABLE = "unreachable"


class Service(ProjectResource):
    """Its machine's key is also its token as a file host."""

    kind = models.CharField(max_length=16, choices=ServiceKind)
    machine = models.OneToOneField(Machine, models.PROTECT, related_name="+")
    file_host = models.OneToOneField(FileHost, models.PROTECT, null=True, related_name="+")
    policy = models.ForeignKey(Policy, models.PROTECT, null=True, related_name="services")
    firewall = models.JSONField(default=list)
    release = models.CharField(max_length=64)
    auto_upgrade = models.BooleanField(default=True)

    # As its host last reported.
    healthy_start = models.PositiveBigIntegerField(null=True)
    """The last of its machine's starts in which it was seen to be healthy."""
    healthy = models.BooleanField(default=False)
    restarts = models.PositiveBigIntegerField(default=0)
    trouble = models.TextField(default="")

    @property
    def state(self) -> ServiceState:
        if not self.machine.host.reachable:
            return ServiceState.UNREACHABLE
        if self.healthy_start != self.machine.start:
            return ServiceState.STARTING
        return ServiceState.HEALTHY if self.healthy else ServiceState.UNHEALTHY


class Link(Record):
    """The shared memory between a service and one client."""

    service = models.ForeignKey(Service, models.PROTECT, related_name="links")
    machine = models.ForeignKey(Machine, models.CASCADE, related_name="links")
    client_name = models.CharField(max_length=NAME_LENGTH)

    # As the service last reported.
    connected = models.BooleanField(default=False)
    level = models.PositiveSmallIntegerField(default=0)
    requests = models.PositiveBigIntegerField(default=0)
    trouble = models.TextField(default="")

    class Meta:
        ordering = ["client_name"]
        verbose_name_plural = "clients"
        constraints = [
            models.UniqueConstraint(fields=["service", "machine"], name="services_link_once")
        ]


class Denial(ProjectRecord):
    """An access that a file service refused. It outlasts the service, the client and the policy."""

    project = models.ForeignKey(Project, models.CASCADE, related_name="+")
    service_id = models.UUIDField(db_index=True)
    service = models.CharField(max_length=NAME_LENGTH)
    instance_id = models.UUIDField(null=True, db_index=True)
    instance = models.CharField(max_length=NAME_LENGTH)
    policy = models.CharField(max_length=NAME_LENGTH)
    tag = models.TextField()
    path = models.TextField()
    label = models.TextField()
    access = models.CharField(max_length=8)
    measurement = models.CharField(max_length=64)
    level = models.PositiveSmallIntegerField()
    needed_level = models.PositiveSmallIntegerField(null=True)
    count = models.PositiveBigIntegerField()
    reason = models.TextField()

    searched_column = "path"
