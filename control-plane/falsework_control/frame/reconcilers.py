"""Reconcilers: a request records intent, and a step moves one resource towards it.

A step takes no input but its resource, is safe to repeat, and leaves retries to its next run.
It runs outside any transaction, and never twice at once for one resource. Apps declare their
steps in a module named `reconcile`.
"""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, TypeVar
from uuid import UUID

from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone
from django.utils.module_loading import autodiscover_modules

from falsework_control.frame import broker, logs
from falsework_control.frame.locks import try_lock
from falsework_control.frame.models import Wakeup
from falsework_control.frame.records import Record, only_row

log = logging.getLogger(__name__)
R = TypeVar("R", bound=Record)

Step = Callable[[R], float | None]
"""Returns the seconds until it wants to run again (0: at once), or None when at rest."""

LONGEST_BACKOFF_SECONDS = 30


@dataclass(frozen=True)
class Reconciler:
    model: type[Record]
    step: Step[Any]
    pending: Callable[[], QuerySet[Any]]


@dataclass(frozen=True)
class Job:
    name: str
    run: Callable[[], object]
    seconds: float


RECONCILERS: dict[str, Reconciler] = {}
JOBS: dict[str, Job] = {}


def reconciler(
    model: type[R], *, pending: Callable[[], QuerySet[R]]
) -> Callable[[Step[R]], Step[R]]:
    """Registers the model's step. `pending` finds the rows that are not at rest, for the sweep."""

    def register(step: Step[R]) -> Step[R]:
        RECONCILERS[model._meta.label_lower] = Reconciler(model, step, pending)
        return step

    return register


def periodic(*, seconds: float) -> Callable[[Callable[[], None]], Callable[[], None]]:
    """Registers a job that belongs to no one resource. It never runs twice at once."""

    def register(run: Callable[[], None]) -> Callable[[], None]:
        name = f"{run.__module__}.{run.__name__}"
        JOBS[name] = Job(name, run, seconds)
        return run

    return register


def discover() -> None:
    autodiscover_modules("reconcile")


def nudge(resource: Record, *, after: float = 0) -> None:
    """Asks for the resource's step. The wish commits, or rolls back, with the caller's work."""
    kind, resource_id = resource._meta.label_lower, str(resource.id)
    due_at = timezone.now() + timedelta(seconds=after)
    Wakeup.objects.create(kind=kind, resource_id=resource_id, due_at=due_at, is_nudge=True)
    if not after:
        transaction.on_commit(lambda: broker.send_nudge(kind, resource_id), robust=True)


def hasten(resource_id: UUID) -> None:
    """Ends the resource's wait, if its step has asked to run again."""
    now = timezone.now()
    Wakeup.objects.filter(resource_id=resource_id, due_at__gt=now).update(due_at=now)


def due(limit: int) -> list[tuple[str, UUID]]:
    """The resources whose time has come, longest waiting first."""
    rows = Wakeup.objects.filter(due_at__lte=timezone.now(), kind__in=RECONCILERS)
    return list(dict.fromkeys(rows.order_by("due_at").values_list("kind", "resource_id")[:limit]))


def run(kind: str, resource_id: UUID) -> None:
    """Takes steps for as long as the resource has a wakeup due, unless another runner has it."""
    with try_lock(f"reconcile {kind} {resource_id}") as held:
        while held and _any_due(answered := _wakeups(kind, resource_id)):
            take_step(kind, resource_id, answered)


def take_step(
    kind: str, resource_id: UUID, answered: list[Wakeup] | None = None, *, strict: bool = False
) -> None:
    """One step. Its wakeups outlive it, so a crash at any point only means another run."""
    answered = answered or _wakeups(kind, resource_id)
    with logs.on_behalf_of(_cause(answered)):
        _answer(answered, kind, resource_id, strict)


def _wakeups(kind: str, resource_id: UUID) -> list[Wakeup]:
    """Read before the resource is: a nudge that commits later stays, and earns its own step."""
    return list(Wakeup.objects.filter(kind=kind, resource_id=resource_id).order_by("id"))


def _any_due(wakeups: list[Wakeup]) -> bool:
    return any(wakeup.due_at <= timezone.now() for wakeup in wakeups)


def _cause(wakeups: list[Wakeup]) -> str:
    """The newest request. A step's wish to run again is newer than a nudge that came meanwhile."""
    ids = [wakeup.request_id for wakeup in sorted(wakeups, key=lambda each: each.is_nudge)]
    return next((id for id in reversed(ids) if id), "")


def _answer(answered: list[Wakeup], kind: str, resource_id: UUID, strict: bool) -> None:
    registered = RECONCILERS[kind]
    failures = 0
    try:
        resource = only_row(registered.model._default_manager.filter(id=resource_id))
        delay = registered.step(resource) if resource else None
    except Exception:
        if strict:
            raise
        failures = max((wakeup.failures for wakeup in answered), default=0) + 1
        delay = min(2 ** min(failures - 1, 10), LONGEST_BACKOFF_SECONDS)
        log.exception("The step of %s %s failed; again in %d s.", kind, resource_id, delay)
    with transaction.atomic():
        Wakeup.objects.filter(id__in=[wakeup.id for wakeup in answered]).delete()
        if delay is not None:
            due_at = timezone.now() + timedelta(seconds=delay)
            Wakeup.objects.create(
                kind=kind, resource_id=resource_id, due_at=due_at, failures=failures
            )


def wake_pending(model: type[Record]) -> None:
    """Wakes the rows that have work left but no wakeup."""
    kind = model._meta.label_lower
    promised = Wakeup.objects.filter(kind=kind).values("resource_id")
    stranded = RECONCILERS[kind].pending().exclude(id__in=promised).values_list("id", flat=True)
    Wakeup.objects.bulk_create(Wakeup(kind=kind, resource_id=found) for found in stranded)


@periodic(seconds=15)
def sweep() -> None:
    """The safety net: even a forgotten nudge strands nothing."""
    for registered in RECONCILERS.values():
        wake_pending(registered.model)
