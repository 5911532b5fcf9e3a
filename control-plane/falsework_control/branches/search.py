"""Looks for files in the newest versions of many branches."""

import time
from dataclasses import dataclass, field
from uuid import UUID

from django.db.models import Q, QuerySet

from falsework_control.branches import trees
from falsework_control.branches.access import Person
from falsework_control.branches.models import Branch
from falsework_control.frame.problems import Forbidden

BRANCHES_PER_PAGE = 1000
TREES_PER_PAGE = 25
PAGE_SECONDS = 5
"""After this long, a page begins on no further tree."""

Position = tuple[UUID, UUID]
"""A branch's family and id. Only relatives share trees, and no write changes this order."""


@dataclass
class Finding:
    entries: list[trees.Json]
    truncated: bool
    branches: list[Branch] = field(default_factory=list)


def page(
    person: Person,
    branches: QuerySet[Branch],
    query: trees.Json,
    limit: int,
    start: Position | None,
) -> tuple[list[Finding], Position | None]:
    """What each distinct tree holds, and where the next page starts."""
    if start:
        branches = branches.filter(Q(family__gt=start[0]) | Q(family=start[0], id__gte=start[1]))
    deadline = time.monotonic() + PAGE_SECONDS
    searched: dict[tuple[UUID, str], Finding] = {}
    following = None
    for index, branch in enumerate(branches.order_by("family", "id")[: BRANCHES_PER_PAGE + 1]):
        tree = branch.family_id, branch.head.root
        is_full = len(searched) == TREES_PER_PAGE or (searched and time.monotonic() > deadline)
        if index == BRANCHES_PER_PAGE or (is_full and tree not in searched):
            following = branch.family_id, branch.id
            break
        if "n" in person.rights(branch):
            if tree not in searched:
                searched[tree] = _search(person, branch, query, limit)
            searched[tree].branches.append(branch)
    return [one for one in searched.values() if one.entries or one.truncated], following


def _search(person: Person, branch: Branch, query: trees.Json, limit: int) -> Finding:
    try:
        return Finding(*trees.search(person.actor(branch), branch.head.root, query, limit))
    except Forbidden:
        return Finding([], truncated=False)
