"""Takes in a host's work. Its client was told that the writes are durable, so none is refused."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from uuid import UUID

from falsework_control.branches import changes, trees
from falsework_control.branches.models import Branch, BranchKind, BranchOperation
from falsework_control.events.timeline import record
from falsework_control.frame.locks import BusyError, impatiently
from falsework_control.frame.problems import Problem, Unavailable
from falsework_control.frame.records import parse_id
from falsework_control.views import keeping
from falsework_control.views.documents import Report, TreeReport, Wait
from falsework_control.views.holdings import is_dropped, is_kept
from falsework_control.views.models import FileHost, Holding, Mandate, Scratch

PATIENCE = "2s"
"""An import can hold its branch for hours, and the host has other branches to see to."""

_HOST = trees.Actor(id="file-host", principals=[], revoked=[], unrestricted=True)
"""The host has checked each write against the file ACLs already."""


@dataclass(frozen=True)
class Work:
    host: FileHost
    base: str
    has_base: bool
    tree: trees.Outcome
    sent_bytes: int
    writers: list[Mandate | None]
    was_away: bool

    @property
    def author(self) -> str:
        names = sorted({writer.user.name for writer in self.writers if writer})
        return ", ".join(names)[:255] or self.host.name


def land(host: FileHost, held: Mapping[UUID, Holding], report: Report) -> dict[UUID, Wait]:
    """Returns the trees whose work has not landed. The caller holds collection off."""
    groups: dict[int, list[TreeReport]] = defaultdict(list)
    waiting: dict[UUID, Wait] = {}
    for tree in report.trees:
        is_repeated = tree.id in held and held[tree.id].landed == tree.root
        if tree.root and not is_repeated and not is_dropped(tree.id):
            groups[tree.group].append(tree)
    for group in groups.values():
        baseless = {tree.id for tree in group if not is_kept(held.get(tree.id), tree.base)}
        try:
            with impatiently(PATIENCE):
                _land_together(host, group, baseless)
        except (BusyError, Problem) as cause:
            is_incomplete = isinstance(cause, Problem) and cause.code == "incomplete-tree"
            lacking: Wait = "incomplete" if is_incomplete else "later"
            for tree in group:
                waiting[tree.id] = "baseless" if is_incomplete and tree.id in baseless else lacking
    return waiting


def _land_together(host: FileHost, group: list[TreeReport], baseless: set[UUID]) -> None:
    works = {}
    for tree in group:
        writers = [_mandate(writer) for writer in set(tree.writers)]
        # Collection may have taken any part of a base that was not kept, so all is checked.
        has_base = tree.id not in baseless
        checked = tree.base if has_base else trees.empty(_HOST).root
        adopted, sent = trees.adopt(_HOST, checked, tree.root or tree.base)
        works[tree.id] = Work(host, tree.base, has_base, adopted, sent, writers, tree.was_away)

    branches = Branch.objects.filter(id__in=works).order_by("id").select_for_update(no_key=True)
    for branch in list(branches):
        _into_branch(branch, works.pop(branch.id))
    for scratch in Scratch.objects.filter(id__in=works).order_by("id").select_for_update():
        _into_scratch(scratch, works.pop(scratch.id))
    for tree_id, work in works.items():
        if work.tree.root != work.base and not is_dropped(tree_id):
            original = keeping.deleted_branch(host, tree_id)
            keeping.unmerged(original, work.base, work.tree, work.author, "it had been deleted")


def _mandate(writer: str) -> Mandate | None:
    found_id = parse_id(writer)
    return Mandate.objects.select_related("user").filter(id=found_id).first() if found_id else None


def _merged(work: Work, head: str, label: str | None) -> trees.Outcome | None:
    """The work on top of the head, or None if the store will never merge them."""
    if head == work.base:
        return work.tree
    if not work.has_base:
        return None
    try:
        return trees.merge(_HOST, work.base, head, work.tree.root, label)
    except Unavailable:
        raise
    except Problem:
        return None


def _may_write(work: Work, branch: Branch) -> bool:
    people = [writer.person if writer else None for writer in work.writers]
    all_may = all(person and "w" in person.rights(branch) for person in people)
    return all_may and branch.kind != BranchKind.SNAPSHOT


def _into_branch(branch: Branch, work: Work) -> None:
    head, number = branch.head, branch.head.number + 1
    if work.tree.root in (head.root, work.base):
        return
    if not _may_write(work, branch):
        keeping.unmerged(branch, work.base, work.tree, work.author, "a writer had lost the right w")
        return
    # An unversioned branch can have no snapshot, so there both sides of a conflict stay.
    is_versioned = branch.kind != BranchKind.UNVERSIONED
    outcome = _merged(work, head.root, None if is_versioned else f"{work.host}-{number}")
    if outcome is None:
        keeping.unmerged(branch, work.base, work.tree, work.author, "they could not be merged")
        return
    if outcome.root == head.root and not outcome.conflict_count:
        return

    collided = outcome.conflict_count or work.was_away
    before = keeping.before(branch, work.author) if collided and is_versioned else None
    operation, message = BranchOperation.MOUNT, f"Written on {work.host}."
    changes.append(work.author, branch, outcome, operation, message, sent_bytes=work.sent_bytes)
    if collided:
        message = f"Writes from {work.host} were merged. Conflicts: {outcome.conflict_count}."
        record(
            branch,
            "writes-merged",
            f"{message} {before} holds what stood before." if before else message,
            version=number,
            conflict_count=outcome.conflict_count,
            snapshot=before and before.name,
        )


def _into_scratch(scratch: Scratch, work: Work) -> None:
    scratch.root, scratch.size_bytes = work.tree.root, work.tree.size_bytes
    scratch.save()
    record(scratch.mount, "overwritten", "Its non-persistent files were changed.")
