"""Restarts nodes that powered on while there was nothing to boot from.

Firmware tries the network once and then gives up, and a disk that needs the VMM boots nothing.
From here that looks the same as a running OS whose boot port is cut off, and which could not
come back from a restart. So only a silence that began with an outage of ours counts, and one node
goes first unless some other has been heard from since.
"""

from datetime import timedelta

from django.conf import settings
from django.db import transaction
from django.db.models import Q
from django.utils import timezone

from falsework_control.instances import moves
from falsework_control.instances.models import Instance
from falsework_control.instances.states import InstanceState
from falsework_control.nodes import polls
from falsework_control.nodes.models import Power

# Several times the longest gap between a VMM's reports.
HEARD_LATELY = timedelta(minutes=2)


def restart_stranded() -> None:
    if not settings.STRANDED_TIMEOUT or (outage := polls.last_outage()) is None:
        return
    began, ended = outage
    if timezone.now() < ended + timedelta(seconds=settings.STRANDED_TIMEOUT):
        return
    under_vmm = Instance.objects.filter(deployment__export_open=True, deployment__vmm_left_at=None)
    heard = Q(deployment__reported_at__gte=ended) | Q(deployment__asked_at__gte=ended)
    lately = under_vmm.filter(
        state=InstanceState.RUNNING,
        state_changed_at__lt=ended,
        deployment__reported_at__gte=began - HEARD_LATELY,
    )
    stranded = lately.exclude(heard).exclude(node__power=Power.OFF).values_list("id", flat=True)
    if under_vmm.filter(heard).exists():
        chosen = list(stranded)
    else:
        chosen = (
            [] if under_vmm.filter(state_changed_at__gte=ended).exists() else list(stranded[:1])
        )
    message = "Its VMM has been silent since the boot services were away, so it is restarted."
    for instance_id in chosen:
        with transaction.atomic():
            instance = moves.lock(id=instance_id)
            if instance and stranded.filter(id=instance_id).exists():
                moves.move(instance, "reboot", message, force=False)
