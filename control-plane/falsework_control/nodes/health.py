"""Follows each node's power, and whether its BMC answers."""

from datetime import timedelta

from django.db import connection, transaction
from django.db.models import Max

from falsework_control.events import timeline
from falsework_control.frame.reconcilers import hasten, periodic
from falsework_control.nodes import lifecycle
from falsework_control.nodes.ironic import causes, gateway
from falsework_control.nodes.ironic.driver import power_of
from falsework_control.nodes.models import BOOT_STEP, Node, Power
from falsework_control.nodes.states import IN_SERVICE

POLL_OVERLAP = timedelta(seconds=10)
"""A change may commit in Ironic some time after its `updated_at`. Each poll pays for this."""

_OBSERVED = ("name", "holder", "power", "observed_at", "bmc_check", "bmc_error")
# It waits for no lock, and so cannot deadlock with a placement that claims many nodes.
_NOTE_OBSERVED = """
    UPDATE nodes_node SET observed_at = free.moment
    FROM (
        SELECT id, moment
        FROM nodes_node JOIN unnest(%s::uuid[], %s::timestamptz[]) AS seen (id, moment) USING (id)
        FOR NO KEY UPDATE OF nodes_node SKIP LOCKED
    ) AS free
    WHERE nodes_node.id = free.id
"""


@periodic(seconds=10)
def observe() -> None:
    """Copies what Ironic's own checks of each BMC have found."""
    if not Node.objects.exists():
        return
    latest = Node.objects.aggregate(latest=Max("observed_at"))["latest"]
    try:
        changed = {
            seen.uuid: seen for seen in gateway.changed_since(latest and latest - POLL_OVERLAP)
        }
    except (gateway.Unavailable, gateway.Refused):
        return
    quiet = {}
    for node in Node.objects.filter(id__in=changed).only(*_OBSERVED):
        seen = changed[node.id]
        power = power_of(seen)
        is_switched = {power, node.power} == {Power.ON, Power.OFF}
        # MariaDB keeps whole seconds, so two changes can have one time.
        if seen.updated_at == node.observed_at and not is_switched:
            continue
        # Only a boot's rest ends. One after a failure spares the BMC a run of wrong passwords.
        boots = node.attempts.filter(step__startswith=BOOT_STEP)
        if seen.provision_state == "deploy failed" and boots.exists():
            hasten(node.holder or node.id)
        if seen.fault == "power failure":
            set_bmc_error(node, causes.explain(seen.last_error) or "The BMC does not answer.")
        elif not (seen.last_error or node.bmc_check):
            set_bmc_error(node, "")
        if power == node.power:
            quiet[node.id] = seen.updated_at
            continue
        if is_switched:
            timeline.record(node, "power-changed", f"Its BMC finds it {power}.")
        node.update(power=power, observed_at=seen.updated_at)
    if quiet:
        with connection.cursor() as cursor:
            cursor.execute(_NOTE_OBSERVED, [list(quiet), list(quiet.values())])


@periodic(seconds=300)
@transaction.atomic
def try_lost_bmcs_again() -> None:
    """All but those that refused the password, which might lock the account."""
    lost = Node.objects.filter(state__in=IN_SERVICE, bmc_check=None)
    lost = lost.exclude(bmc_error__in=("", causes.REFUSED_PASSWORD))
    for position, node in enumerate(lost.select_for_update(no_key=True, skip_locked=True)):
        lifecycle.check_bmc(node, after=position * lifecycle.CHECK_SPACING)


def set_bmc_error(node: Node, error: str) -> None:
    if node.bmc_error != error:
        node.update(bmc_error=error)
        verb = "bmc-lost" if error else "bmc-regained"
        timeline.record(node, verb, error or "The BMC answers again.")
