"""Cuts a selection into waves."""

from collections import Counter, deque
from collections.abc import Callable, Iterable
from typing import TypeVar

T = TypeVar("T")


def cut(
    items: Iterable[T], rack_of: Callable[[T], str], *, canary: int, size: int, per_rack: int | None
) -> list[list[T]]:
    """Racks take turns, so each wave is spread over as many as it can be.

    The first wave has at most `canary` items, if that is not 0, and the others at most `size`.
    """
    racks: dict[str, deque[T]] = {}
    for item in items:
        racks.setdefault(rack_of(item), deque()).append(item)
    # The fullest racks go first, since under a limit it is they that decide how long it all takes.
    turns = deque(sorted(racks, key=lambda rack: -len(racks[rack])))
    waves: list[list[T]] = []
    while turns:
        wave: list[T] = []
        taken: Counter[str] = Counter()
        room = canary if canary and not waves else size
        while turns and len(wave) < room:
            rack = turns.popleft()
            wave.append(racks[rack].popleft())
            taken[rack] += 1
            if racks[rack] and taken[rack] != per_rack:
                turns.append(rack)
        turns.extend(rack for rack in taken if racks[rack] and taken[rack] == per_rack)
        waves.append(wave)
    return waves
