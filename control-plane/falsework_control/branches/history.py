"""A branch's past, which goes on into its source for those who may read the source's."""

from collections.abc import Iterator
from datetime import datetime
from itertools import zip_longest
from uuid import UUID

from django.db.models import Q, QuerySet
from pydantic import TypeAdapter

from falsework_control.branches import trees
from falsework_control.branches.access import Person
from falsework_control.branches.models import Branch, BranchKind, BranchVersion
from falsework_control.frame.problems import Conflict, Invalid, NotFound
from falsework_control.frame.schemas import Moment

_MOMENT: TypeAdapter[datetime] = TypeAdapter(Moment)


def require_history(branch: Branch) -> None:
    if branch.kind == BranchKind.UNVERSIONED:
        raise Conflict(f"{branch} is unversioned, and keeps no history.", code="unversioned")


def is_kept_for(person: Person, branch: Branch) -> bool:
    """Whether the person can go on reading a version once it is no longer the newest."""
    return branch.kind != BranchKind.UNVERSIONED and "o" in person.rights(branch)


def log(person: Person, branch: Branch) -> QuerySet[BranchVersion]:
    """The versions that the person may read, newest first."""
    return _within(branch, dict(_lineage(person, branch)))


def _within(branch: Branch, lineage: dict[UUID, int]) -> QuerySet[BranchVersion]:
    spans = [Q(branch_id=one, number__lte=last) for one, last in lineage.items()]
    rows = BranchVersion.objects.filter(Q(Q(id=branch.head_id), *spans, _connector=Q.OR))
    return rows.defer("conflicts").order_by("-number")


def _lineage(person: Person, branch: Branch) -> Iterator[tuple[UUID, int]]:
    """Each branch that this one's past lies in, and the last of its versions that does."""
    family = Branch.objects.filter(family=branch.family_id)
    sources = family.filter(id__in=family.values("source")).in_bulk() if branch.source_id else {}
    holder: Branch | None = branch
    last = branch.head.number
    while holder and "o" in person.rights(holder):
        yield holder.id, last
        last = holder.source_version or 0
        holder = sources.get(holder.source_id)


def version(person: Person, branch: Branch, at: str | None, field: str = "at") -> BranchVersion:
    """The version with that number, or the one that was the newest at that time."""
    head = branch.head
    wanted = head.number if at is None else _parse(at, field)
    if wanted == head.number or (isinstance(wanted, datetime) and wanted >= head.created_at):
        return head
    require_history(branch)
    person.require(branch, "o")
    lineage = dict(_lineage(person, branch))
    versions = _within(branch, lineage)
    if isinstance(wanted, int):
        if found := versions.filter(number=wanted).first():
            return found
        raise NotFound(f"{branch} has no version {wanted} that you may read.", field=field)
    found = versions.filter(created_at__lte=wanted).first()
    # What was the newest then may have expired, and an older one must not pass for it.
    if found and (
        found.number == lineage[found.branch_id] or (found.replaced_at or wanted) > wanted
    ):
        return found
    raise NotFound(f"{branch} has no version of {at} that you may read.", field=field)


def _parse(at: str, field: str) -> int | datetime:
    if at.isascii() and at.isdigit():
        return int(at)
    try:
        return _MOMENT.validate_python(datetime.fromisoformat(at))
    except (ValueError, OverflowError):
        raise Invalid(
            f"{at!r} is neither a version's number nor a time like 2026-03-01T12:00:00Z.",
            field=field,
        ) from None


def of_file(
    person: Person, branch: Branch, path: str, start: int | None, limit: int
) -> tuple[list[tuple[BranchVersion, trees.Json | None]], int | None]:
    """The versions from `start` down that changed the file, and the number to go on from."""
    versions = log(person, branch)
    rows = list(versions.filter(number__lte=start or branch.head.number)[: trees.MOST_ROOTS])
    if not rows:
        return [], None
    states = trees.history(person.actor(branch), [row.root for row in rows], path)
    found: list[tuple[BranchVersion, trees.Json | None]] = []
    marks = [state and state["version"] for state in states]
    for index, (mark, older) in enumerate(zip_longest(marks, marks[1:])):
        # The last of a full batch has yet to be compared with the one before it.
        if len(found) == limit or index == trees.MOST_ROOTS - 1:
            return found, rows[index].number
        if mark != older:
            found.append((rows[index], states[index]))
    return found, None
