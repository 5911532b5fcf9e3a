"""Which serial lines are to be connected, and what has been read from them."""

from datetime import timedelta
from uuid import UUID

from django.db import transaction
from django.db.models import Q, QuerySet
from django.utils import timezone

from falsework_control.frame import broker
from falsework_control.instances.models import Instance
from falsework_control.instances.states import InstanceState
from falsework_control.serial.models import SerialLine, SerialOutput, SerialState

LOG_BYTES = 256 << 10
LINGER = timedelta(hours=1)
"""A connection costs Ironic three processes, so it ends this long after the last reason for it."""

INPUT_CHANNELS = "falsework.serial.v1.input."
"""With an instance's id: keystrokes for it."""
NEWS_CHANNELS = "falsework.serial.v1.news."
"""With an instance's id: its log or its line's state has changed."""

MESSAGES = {
    SerialState.OFF: "The serial port is not being read. It can be, once the OS has been started.",
    SerialState.CONNECTING: "Connecting to the serial port.",
    SerialState.CONNECTED: "Connected to the serial port.",
    SerialState.UNAVAILABLE: "The serial port cannot be reached. An operator can see why.",
}


def wanted() -> QuerySet[Instance]:
    """Those that someone has watched of late, and those whose boot belongs in the log.

    Until its OS has run, a node may show what is the operator's, and may yet go to another tenant.
    """
    now = timezone.now()
    # Any other BMC may have IPMI turned off, and each try would hold Ironic's node for a minute.
    speaks_ipmi = Q(node__bmc_address__startswith="ipmi:") | ~Q(node__console_address="")
    reasons = Q(serial_line__wanted_until__gt=now) | (
        (speaks_ipmi | Q(machine__isnull=False)) & Q(state_changed_at__gt=now - LINGER)
    )
    held = Instance.objects.filter(Q(node__isnull=False) | Q(machine__isnull=False), has_run=True)
    return held.filter(reasons).exclude(state=InstanceState.DELETING)


def want(instance_id: UUID) -> None:
    until = timezone.now() + LINGER
    SerialLine.objects.update_or_create({"wanted_until": until}, instance_id=instance_id)


def of(instance_id: UUID) -> SerialLine:
    return SerialLine.objects.filter(instance_id=instance_id).first() or SerialLine()


def set_state(instance_id: UUID, state: SerialState, detail: str = "") -> None:
    with transaction.atomic():
        if line := _locked(instance_id):
            line.update(state=state, detail=detail)
    _announce(instance_id)


def append(instance_id: UUID, data: bytes) -> None:
    with transaction.atomic():
        if line := _locked(instance_id):
            line.update(length=line.length + len(data))
            SerialOutput.objects.create(line=line, end=line.length, data=data)
            line.output.filter(end__lte=max(line.length - LOG_BYTES, 0)).delete()
    _announce(instance_id)


def read(line: SerialLine, start: int = 0) -> bytes:
    """What is kept of the log, from byte `start` up to `line.length`."""
    pieces = line.output.filter(end__range=(start + 1, line.length)).order_by("end")
    size = min(line.length - start, LOG_BYTES)
    return b"".join(pieces.values_list("data", flat=True))[-size:] if size > 0 else b""


def _locked(instance_id: UUID) -> SerialLine | None:
    """None once the instance is gone."""
    if not Instance._base_manager.filter(id=instance_id).select_for_update(no_key=True).exists():
        return None
    return SerialLine.objects.get_or_create(instance_id=instance_id)[0]


def _announce(instance_id: UUID) -> None:
    broker.attempt(lambda redis: redis.publish(f"{NEWS_CHANNELS}{instance_id}", b""))
