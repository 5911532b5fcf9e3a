"""Checks of the control plane's programs, and of those that it calls."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from importlib.metadata import version

from django.db import connection
from django.db.migrations.executor import MigrationExecutor
from django.db.models import Min
from django.utils import timezone

from falsework_control.frame import broker
from falsework_control.frame.models import Wakeup
from falsework_control.images import store
from falsework_control.keys import master
from falsework_control.nodes.ironic import gateway
from falsework_control.server.doctor import findings
from falsework_control.server.doctor.findings import Finding, failed, ok, see_log, warning

LONGEST_LAG = timedelta(minutes=5)
UPGRADE = "Run the playbook falsework.cloud.install on every host."


def database() -> Iterator[Finding]:
    with connection.cursor() as cursor:
        cursor.execute("SELECT clock_timestamp()")
        yield findings.clock("PostgreSQL", cursor.fetchone()[0] - timezone.now())
    executor = MigrationExecutor(connection)
    if pending := executor.migration_plan(executor.loader.graph.leaf_nodes()):
        summary = f"The database lacks {len(pending)} of this release's migrations."
        yield failed("versions", summary, "Run: falsework-manage migrate")


def programs() -> Iterator[Finding]:
    """Each tells PostgreSQL its name and release, on whichever host it runs."""
    with connection.cursor() as cursor:
        cursor.execute(
            "SELECT DISTINCT application_name FROM pg_stat_activity"
            " WHERE datname = current_database() AND application_name LIKE 'falsework-% %'"
        )
        running = sorted(name for (name,) in cursor.fetchall())
    names, own = {each.split()[0] for each in running}, version("falsework-control")
    if "falsework-worker" not in names:
        yield failed("services", "No worker runs, so no request is acted on.", see_log("worker"))
    else:
        yield _work()
    if "falsework-serial" not in names:
        yield warning("services", "Nothing records serial consoles.", see_log("serial"))
    if others := [each for each in running if each.split()[1] != own]:
        yield warning("versions", f"The API is {own}, beside {findings.listed(others)}.", UPGRADE)
    else:
        yield ok("versions", f"The control plane's programs are all {own}.")


def _work() -> Finding:
    now = timezone.now()
    if failing := Wakeup.objects.filter(failures__gt=0).count():
        summary = f"The last step of {failing} resources ended in an error."
        return warning("services", summary, "Read it: journalctl --unit falsework@worker")
    oldest = Wakeup.objects.aggregate(at=Min("due_at"))["at"] or now
    if now - oldest > LONGEST_LAG:
        summary = f"A step has been due for {(now - oldest).total_seconds():.0f} s."
        return warning("services", summary, "Add a worker, or raise FALSEWORK_WORKER_THREADS.")
    return ok("services", "The workers keep up.")


def redis() -> Iterator[Finding]:
    if broker.attempt(lambda client: client.ping()):
        yield ok("services", "Redis answers.")
    else:
        summary = "Redis does not answer. Work starts later, and DHCP and MTU cannot be checked."
        yield warning("services", summary, "Start it, or correct FALSEWORK_REDIS_URL.")


def image_store() -> Iterator[Finding]:
    asked_at = timezone.now()
    try:
        free_bytes, its_time = store.free_bytes(), store.clock()
    except store.StoreUnavailableError as error:
        yield failed("services", str(error), see_log("store"))
        return
    yield ok("services", "The image store answers.")
    yield findings.clock("the image store", _ahead(its_time, asked_at))
    remedy = "Delete images or branches, or grow the file system of FALSEWORK_STORE_DIR."
    yield findings.space("The image store", free_bytes, remedy, wanted_gib=10)


def ironic() -> Iterator[Finding]:
    if not (alive := gateway.conductors()):
        summary = "Ironic does not answer, or refuses FALSEWORK_IRONIC_SECRET."
        yield failed("services", summary, see_log("ironic"))
    elif not all(alive):
        summary = f"{alive.count(False)} of Ironic's {len(alive)} conductors have stopped."
        yield warning("services", summary, see_log("ironic"))
    else:
        yield ok("services", "Ironic answers.")


def master_key() -> Iterator[Finding]:
    if master.source() is None:
        remedy = "Set FALSEWORK_MASTER_KEY or FALSEWORK_VAULT_URL."
        yield warning("setup", "There is no master key, so no disk can be encrypted.", remedy)
        return
    try:
        master.unwrap(master.wrap(bytes(32)))
    except master.MasterKeyError as error:
        yield failed("setup", str(error), "Until this is mended, no encrypted disk can boot.")
    else:
        yield ok("setup", "The master key wraps and unwraps.")


def _ahead(its_time: datetime, asked_at: datetime) -> timedelta:
    """By how much a time lies outside the span in which it was asked for."""
    return its_time - min(max(its_time, asked_at), timezone.now())
