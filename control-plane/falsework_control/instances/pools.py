"""Keeps each flavor's number of nodes standing by."""

from django.db import transaction
from django.db.models import Q, QuerySet

from falsework_control.frame.capacity import take_turn
from falsework_control.instances import scheduler
from falsework_control.instances.models import Flavor
from falsework_control.nodes import standby
from falsework_control.nodes.models import Node, Standby

MOST_STARTING = 50
"""So that a large pool leaves Ironic, and the racks' power, room for deployments."""


def refill() -> None:
    flavors = list(Flavor.objects.filter(standby_nodes__gt=0).order_by("name"))
    members = Node.objects.exclude(standby="")
    if not (flavors or members.exists()):
        return
    with transaction.atomic():
        take_turn()
        ended = members.exclude(standby_pool__in=[flavor.id for flavor in flavors])
        _dismiss(ended, "Its standby pool has ended.")
        _dismiss(members.filter(scheduler.promised()), "An instance needs it powered off.")
        _dismiss(members.filter(standby.silent()), "It has stopped asking for orders.")
        for flavor in flavors:
            _tend(flavor, members.filter(standby_pool=flavor.id))


def ready_count(flavor: Flavor) -> int:
    ready = Node.objects.schedulable().filter(standby_pool=flavor.id, standby=Standby.READY)
    return ready.count() if flavor.standby_nodes else 0


def _tend(flavor: Flavor, members: QuerySet[Node]) -> None:
    fit = Node.objects.schedulable().filter(scheduler.flavor_condition(flavor), standby.able())
    # One whose BMC is lost cannot be powered off, so it stays, and does not count.
    members = members.filter(bmc_error="")
    _dismiss(members.exclude(id__in=fit), f"It no longer suits the pool of flavor {flavor.name}.")
    # "ready" sorts before "starting".
    ids = list(members.order_by("standby", "name").values_list("id", flat=True))
    surplus = members.filter(id__in=ids[flavor.standby_nodes :])
    _dismiss(surplus, f"The pool of flavor {flavor.name} has enough nodes.")

    room = MOST_STARTING - Node.objects.filter(standby=Standby.STARTING).count()
    wanted = max(0, min(flavor.standby_nodes - len(ids), room))
    free = fit.filter(Q(standby="") & ~scheduler.promised()).order_by(*scheduler.SMALLEST_FIRST)
    for node in free.select_for_update(no_key=True, skip_locked=True)[:wanted]:
        standby.enter(node, flavor.id, f"It joins the standby pool of flavor {flavor.name}.")


def _dismiss(nodes: QuerySet[Node], message: str) -> None:
    for node in nodes.select_for_update(of=["self"], no_key=True, skip_locked=True):
        standby.leave(node, message)
