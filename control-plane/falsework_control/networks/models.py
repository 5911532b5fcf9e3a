from collections.abc import Collection
from ipaddress import ip_address, ip_network
from uuid import UUID

from django.db import models
from django.db.models import Q

from falsework_control.accounts.models import Project, ProjectRecord
from falsework_control.frame.records import Record
from falsework_control.frame.schemas import NAME_LENGTH
from falsework_control.networks.allocation import Pool
from falsework_control.networks.links import PortRole, PortSetting, Segment
from falsework_control.nodes.models import Node


class Network(Record):
    """One layer 2 segment. It is shared if no project owns it."""

    project = models.ForeignKey(Project, models.PROTECT, null=True, related_name="+")
    name = models.CharField(max_length=NAME_LENGTH)
    description = models.TextField(default="")
    default = models.BooleanField(default=False)
    vlan = models.PositiveSmallIntegerField(null=True, unique=True)
    tagged = models.BooleanField(default=False)
    mtu = models.PositiveIntegerField(default=1500)

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["name", "project"], name="networks_network_name"),
            models.UniqueConstraint(
                fields=["name"], condition=Q(project=None), name="networks_network_shared_name"
            ),
        ]

    @classmethod
    def visible_to(cls, projects: Collection[UUID]) -> Q:
        return Q(project__in=projects) | Q(project=None)

    @property
    def shared(self) -> bool:
        return self.project_id is None

    @property
    def segment(self) -> Segment:
        return Segment(self.id, self.name, self.vlan, self.tagged, self.mtu)


class Subnet(Record):
    network = models.ForeignKey(Network, models.CASCADE, related_name="subnets")
    cidr = models.CharField(max_length=43)
    gateway = models.GenericIPAddressField(null=True)
    dns_servers = models.JSONField(default=list)
    dns_search = models.JSONField(default=list)
    routes = models.JSONField(default=list)
    reserved_ranges = models.JSONField(default=list)

    searched_column = "cidr"

    class Meta:
        ordering = ["created_at"]

    def __str__(self) -> str:
        return self.cidr

    @classmethod
    def visible_to(cls, projects: Collection[UUID]) -> Q:
        return Q(network__project__in=projects) | Q(network__project=None)

    @property
    def project_id(self) -> UUID | None:
        return self.network.project_id

    @property
    def version(self) -> int:
        return ip_network(self.cidr).version

    @property
    def pool(self) -> Pool:
        return Pool(
            ip_network(self.cidr),
            ip_address(self.gateway) if self.gateway else None,
            tuple((ip_address(r["first"]), ip_address(r["last"])) for r in self.reserved_ranges),
            tuple(ip_address(route["gateway"]) for route in self.routes),
        )


class Attachment(ProjectRecord):
    """An instance's place on a network. Instances lie above this app, so it knows only their id."""

    instance_id = models.UUIDField()
    network = models.ForeignKey(Network, models.PROTECT, related_name="attachments")
    position = models.PositiveSmallIntegerField()

    class Meta:
        verbose_name_plural = "instances"
        constraints = [
            models.UniqueConstraint(fields=["instance_id", "network"], name="networks_joined_once")
        ]


class AddressKind(models.TextChoices):
    EPHEMERAL = "ephemeral"
    RESERVED = "reserved"
    VIRTUAL = "virtual"


class Address(ProjectRecord):
    name = models.CharField(max_length=NAME_LENGTH, default="")
    subnet = models.ForeignKey(Subnet, models.PROTECT, related_name="addresses")
    address = models.GenericIPAddressField(db_index=True)
    kind = models.CharField(max_length=16, choices=AddressKind)
    attachment = models.ForeignKey(Attachment, models.SET_NULL, null=True, related_name="addresses")

    class Meta:
        verbose_name_plural = "addresses"
        constraints = [
            models.UniqueConstraint(fields=["subnet", "address"], name="networks_address_once"),
            models.UniqueConstraint(
                fields=["name", "project"], condition=~Q(name=""), name="networks_address_name"
            ),
        ]

    def __str__(self) -> str:
        return str(self.address)

    @property
    def actions(self) -> list[str]:
        if self.kind == AddressKind.RESERVED:
            return ["detach"] if self.attachment_id else ["attach", "delete"]
        return ["delete"] if self.kind == AddressKind.VIRTUAL else []


class Port(Record):
    """What an operator has said about one NIC. A NIC without a row has the default."""

    node = models.ForeignKey(Node, models.CASCADE, related_name="+")
    mac = models.CharField(max_length=17)
    role = models.CharField(max_length=16)
    network = models.ForeignKey(Network, models.PROTECT, null=True, related_name="+")
    bond = models.CharField(max_length=NAME_LENGTH, default="")
    bond_mode = models.CharField(max_length=16, default="")
    switch_port = models.CharField(max_length=255, default="")

    class Meta:
        constraints = [models.UniqueConstraint(fields=["node", "mac"], name="networks_port_mac")]

    @property
    def setting(self) -> PortSetting:
        return PortSetting(
            self.mac, PortRole(self.role), self.network_id, self.bond, self.bond_mode
        )


class SwitchChange(models.Model):
    """The last thing that the operator's hook was asked to do for a node, and how that went."""

    node = models.OneToOneField(Node, models.CASCADE, primary_key=True, related_name="+")
    request_digest = models.CharField(max_length=64)
    released_instance_id = models.UUIDField(null=True)
    """Set for a `release`, which must be done even after its instance has gone."""
    done = models.BooleanField()
    attempts = models.PositiveIntegerField()
    started_at = models.DateTimeField()
    next_attempt_at = models.DateTimeField()
