from functools import cached_property

from django.db import models
from django.db.models import Q

from falsework_control.accounts.models import ProjectResource
from falsework_control.frame.encryption import EncryptedBytesField
from falsework_control.frame.records import Record
from falsework_control.frame.schemas import NAME_LENGTH
from falsework_control.images.models import ImageVersion
from falsework_control.rollouts.gates import HealthGate
from falsework_control.rollouts.states import PauseCause, RolloutAction, RolloutState, TargetState


class PauseAfter(models.TextChoices):
    NEVER = "never"
    CANARY = "canary"
    WAVE = "wave"


class Rollout(ProjectResource):
    action = models.CharField(max_length=16, choices=RolloutAction)
    # These two are dropped at the end, so that a rollout's record keeps no image or secret alive.
    version = models.ForeignKey(ImageVersion, models.PROTECT, null=True, related_name="+")
    user_data = EncryptedBytesField(null=True)
    image = models.CharField(max_length=NAME_LENGTH, default="")
    image_version = models.PositiveIntegerField(null=True)
    force = models.BooleanField()

    waves = models.PositiveIntegerField()
    has_canary = models.BooleanField()
    gate_settings = models.JSONField()
    failure_budget = models.PositiveIntegerField()
    pause_after = models.CharField(max_length=16, choices=PauseAfter)

    state = models.CharField(
        max_length=16, choices=RolloutState, default=RolloutState.RUNNING, db_index=True
    )
    wave = models.PositiveIntegerField(default=1)
    pause_cause = models.CharField(max_length=16, choices=PauseCause, default="")
    message = models.TextField(default="")
    ended_at = models.DateTimeField(null=True)

    @cached_property
    def gate(self) -> HealthGate:
        return HealthGate.model_validate(self.gate_settings)


class Target(Record):
    """One instance's part in a rollout. It names the instance by value, and outlives it."""

    rollout = models.ForeignKey(Rollout, models.CASCADE, related_name="targets")
    instance_id = models.UUIDField()
    name = models.CharField(max_length=NAME_LENGTH)
    node = models.CharField(max_length=NAME_LENGTH)
    rack = models.TextField()
    lost_nic = models.TextField(default="")
    position = models.PositiveIntegerField()
    # None for one that was selected, and left out from the start.
    wave = models.PositiveIntegerField(null=True)
    held = models.BooleanField(default=False)

    state = models.CharField(max_length=16, choices=TargetState)
    message = models.TextField(default="")
    # When the instance was asked, by which this reinstall or conversion is told from any other.
    began_at = models.DateTimeField(null=True)
    checking_since = models.DateTimeField(null=True)
    passing_since = models.DateTimeField(null=True)
    ended_at = models.DateTimeField(null=True)
    # The rollout was resumed in spite of this failure, which counts against the budget no more.
    accepted = models.BooleanField(default=False)

    class Meta:
        ordering = ["position"]
        constraints = [
            models.UniqueConstraint(
                fields=["instance_id"], condition=Q(held=True), name="rollouts_one_holder"
            )
        ]
