"""Runs reconcilers without a worker and without waiting."""

from falsework_control.frame import reconcilers
from falsework_control.frame.models import Wakeup


def settle(rounds=30, until=lambda: False):
    """Steps whatever has a wakeup, due or not, until all is at rest or `rounds` are over.

    A step's exception is raised. Returns whether all came to rest, or `until` came true.
    """
    reconcilers.discover()
    for _ in range(rounds):
        woken = Wakeup.objects.filter(kind__in=reconcilers.RECONCILERS).order_by("id")
        waiting = dict.fromkeys(woken.values_list("kind", "resource_id"))
        if not waiting or until():
            return True
        for kind, resource_id in waiting:
            reconcilers.take_step(kind, resource_id, strict=True)
    return False
