from django.db import models

from falsework_control.frame.encryption import EncryptedBytesField
from falsework_control.frame.records import Record
from falsework_control.instances.models import Instance


class SerialState(models.TextChoices):
    OFF = "off"
    CONNECTING = "connecting"
    CONNECTED = "connected"
    UNAVAILABLE = "unavailable"


class SerialLine(Record):
    """The connection to one instance's serial port."""

    instance = models.OneToOneField(Instance, models.CASCADE, related_name="serial_line")
    wanted_until = models.DateTimeField(null=True, db_index=True)
    state = models.CharField(max_length=16, choices=SerialState, default=SerialState.OFF)
    # Why it is unavailable. It may name the BMC, so only operators see it.
    detail = models.TextField(default="")
    # Bytes read since the instance was created.
    length = models.PositiveBigIntegerField(default=0)


class SerialOutput(Record):
    """A piece of the log. It is encrypted, since cloud-init prints user data's output there."""

    line = models.ForeignKey(SerialLine, models.CASCADE, related_name="output", db_index=False)
    end = models.PositiveBigIntegerField()
    data = EncryptedBytesField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["line", "end"], name="serial_output_end")]
