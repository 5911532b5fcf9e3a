"""Frees what no root holds in the store. Each app that keeps roots says so here."""

from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from datetime import timedelta

from django.utils import timezone

from falsework_control.events.models import Event
from falsework_control.frame.locks import BusyError, impatiently, lock, lock_until_commit, try_lock
from falsework_control.images import store
from falsework_control.images.models import ImageVersion

COLLECTING_TIME = timedelta(days=1)
PATIENCE = "3s"
"""Writers queue behind a collection that waits for the lock, so it soon gives up."""

_LOCK = "store roots"
_PACKS = "store packs"


@dataclass(frozen=True)
class Keeper:
    roots: Callable[[], Iterable[str]]
    leaving_garbage: Collection[str]
    """The types of the events after which there may be something to free."""


KEEPERS = [
    Keeper(
        lambda: ImageVersion.objects.values_list("root", flat=True),
        ("image.deleted", "image.version-deleted", "image-import.cancelled", "image-import.failed"),
    )
]


def roots() -> set[str]:
    return {root for keeper in KEEPERS for root in keeper.roots()}


def hold_off() -> None:
    """Call before reading a root to record or build on. No collection begins until the commit."""
    lock_until_commit(_LOCK, shared=True)


def is_due() -> bool:
    """Only after a deletion: a worker that is given an empty database must not empty the store."""
    types = [name for keeper in KEEPERS for name in keeper.leaving_garbage]
    since = timezone.now() - COLLECTING_TIME
    return Event.objects.filter(created_at__gt=since, type__in=types).exists()


def run() -> int:
    """Returns the bytes that were freed. A root on its way into the database makes it busy."""
    with _removing_packs():
        with impatiently(PATIENCE):
            lock_until_commit(_LOCK)
            collection_id = store.begin_collection()
            kept = roots()
        return store.collect(collection_id, kept)


def combine() -> int:
    """The part of a collection that drops no object."""
    with _removing_packs():
        return store.combine_packs()


def suspended() -> AbstractContextManager[None]:
    """Waits for a collection that runs. Then no pack leaves the store until the block ends."""
    return lock(_PACKS)


@contextmanager
def _removing_packs() -> Iterator[None]:
    with try_lock(_PACKS) as held:
        if not held:
            raise BusyError("A backup or another collection is under way.")
        yield
