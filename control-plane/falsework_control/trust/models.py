from django.db import models
from django.db.models import Q

from falsework_control.frame.records import Record
from falsework_control.nodes.models import Node


class Tpm(Record):
    """A node's TPM. Keys are named by the SHA-256 of their SubjectPublicKeyInfo."""

    node = models.OneToOneField(Node, models.CASCADE, related_name="tpm")
    endorsement_key = models.TextField(default="")
    """The enrolled one."""
    has_baseline = models.BooleanField(default=False)
    """Firmware has been approved for it once, so none is ever again on first use."""
    presented_key = models.TextField(default="")
    """The one that the node last showed."""

    # The open challenge, which is good for one answer.
    challenge = models.JSONField(null=True)
    last_refusal = models.TextField(default="")

    # The log that the last quote has vouched for. Null if that quote was refused.
    events = models.JSONField(null=True)
    unapproved = models.JSONField(default=list)
    clears_memory = models.BooleanField(null=True)

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["endorsement_key"], condition=~Q(endorsement_key=""), name="one_node_a_tpm"
            )
        ]


class ApprovalKind(models.TextChoices):
    FIRMWARE = "firmware"
    VMM = "vmm"


class Approval(Record):
    """Measurements that the nodes of a group may show. With no condition, all nodes may."""

    kind = models.TextField(choices=ApprovalKind, default=ApprovalKind.FIRMWARE)
    measurements = models.JSONField()
    node = models.ForeignKey(Node, models.CASCADE, null=True, related_name="+")
    zone = models.TextField(default="")
    rack = models.TextField(default="")
    tag = models.TextField(default="")
    reason = models.TextField(default="")
    approved_by = models.TextField(default="")

    @classmethod
    def covering(cls, node: Node) -> models.QuerySet["Approval"]:
        place = {"zone__in": ("", node.zone), "rack__in": ("", node.rack)}
        return cls.objects.filter(Q(node=None) | Q(node=node), tag__in=("", *node.tags), **place)

    def nodes(self) -> models.QuerySet[Node]:
        tags = self.tag and [self.tag]
        lookups = {"id": self.node_id, "zone": self.zone, "rack": self.rack, "tags__contains": tags}
        return Node.objects.filter(**{name: value for name, value in lookups.items() if value})
