"""The graph of versions. A branch is a chain, so its forks and merges tell the whole shape."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from graphlib import TopologicalSorter
from itertools import pairwise
from typing import NamedTuple
from uuid import UUID


class Place(NamedTuple):
    branch_id: UUID
    number: int


def junctions(
    links: Iterable[tuple[Place, Place]], sides: Sequence[Collection[Place]]
) -> set[Place]:
    """The versions at which the sides' histories part. A link is a parent and its child.

    For two sides, those are their nearest common ancestors. For more, they include those of
    every pair, both now and after any merges among the sides.
    """
    reached: dict[Place, int] = defaultdict(int)
    for bit, side in enumerate(sides):
        for tip in side:
            reached[tip] |= 1 << bit
    children: dict[Place, list[Place]] = {tip: [] for tip in reached}
    for parent, child in links:
        children.setdefault(parent, []).append(child)
        children.setdefault(child, [])
    for earlier, later in pairwise(sorted(children)):
        if earlier.branch_id == later.branch_id:
            children[earlier].append(later)

    found = set()
    for place in TopologicalSorter(children).static_order():
        below = [reached[child] for child in children[place]]
        for some in below:
            reached[place] |= some
        if reached[place].bit_count() > 1 and reached[place] not in below:
            found.add(place)
    return found
