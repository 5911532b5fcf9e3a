"""How a branch gets its next version. The caller has it locked, and holds collection off."""

from datetime import datetime, timedelta

from django.utils import timezone

from falsework_control.branches import history, trees
from falsework_control.branches.access import Person
from falsework_control.branches.models import (
    Branch,
    BranchKind,
    BranchOperation,
    BranchVersion,
    Link,
)
from falsework_control.branches.quotas import BRANCH_BYTES
from falsework_control.events.timeline import record
from falsework_control.frame.problems import Conflict
from falsework_control.frame.reconcilers import nudge

TIDYING_SECONDS = 10
"""A burst of writes is metered, and held against the retention rule, once."""


def expect(branch: Branch, number: int | None) -> None:
    if number not in (None, branch.head.number):
        raise Conflict(
            f"{branch} is at version {branch.head.number}, and not at {number}.",
            code="version-mismatch",
            field="expected_version",
            version=branch.head.number,
        )


def edit(
    person: Person, branch: Branch, edits: list[trees.Json], message: str = "", sent_bytes: int = 0
) -> BranchVersion:
    outcome = trees.edit(person.actor(branch), branch.head.root, edits)
    return commit(person, branch, outcome, BranchOperation.EDIT, message, sent_bytes=sent_bytes)


def roll_back(person: Person, branch: Branch, to: str, path: str, message: str) -> BranchVersion:
    history.require_history(branch)
    older = history.version(person, branch, to, "to")
    outcome = trees.restore(person.actor(branch), branch.head.root, older.root, path)
    message = message or f"Rolled back to version {older.number}."
    return commit(person, branch, outcome, BranchOperation.ROLL_BACK, message)


def commit(
    person: Person,
    branch: Branch,
    outcome: trees.Outcome,
    operation: BranchOperation,
    message: str,
    *,
    sent_bytes: int = 0,
    merged: BranchVersion | None = None,
) -> BranchVersion:
    """Makes the outcome the newest version, unless it is that already or the quota forbids."""
    if outcome.root == branch.head.root and not merged:
        return branch.head
    added = _charge(branch, outcome, sent_bytes)
    if branch.kind == BranchKind.UNVERSIONED:
        added -= branch.head.charged_bytes
    if added > 0:
        BRANCH_BYTES.claim(branch.project, added)
    author = person.user.name
    return append(author, branch, outcome, operation, message, sent_bytes=sent_bytes, merged=merged)


def _charge(branch: Branch, outcome: trees.Outcome, sent_bytes: int) -> int:
    if branch.kind == BranchKind.UNVERSIONED:
        return outcome.size_bytes
    return max(sent_bytes, outcome.size_bytes - branch.head.size_bytes)


def append(
    author: str,
    branch: Branch,
    outcome: trees.Outcome,
    operation: BranchOperation,
    message: str,
    *,
    sent_bytes: int = 0,
    merged: BranchVersion | None = None,
) -> BranchVersion:
    """Adds the next version, whatever the quota says."""
    head = branch.head
    keeps_history = branch.kind != BranchKind.UNVERSIONED
    parents = [head, merged] if merged else [head] if keeps_history else []
    version = BranchVersion.objects.create(
        family_id=branch.family_id,
        branch_id=branch.id,
        number=head.number + 1,
        created_at=moment_after(head),
        operation=operation,
        author=author,
        message=message,
        parents=[reference(parent) for parent in parents],
        charged_bytes=_charge(branch, outcome, sent_bytes),
        **outcome.model_dump(),
    )
    branch.update(head=version)
    if merged:
        Link.add(merged, version)
    # The whole project sees events, so they name no path and repeat no message.
    facts = {"version": version.number, "operation": operation}
    if keeps_history:
        head.update(replaced_at=version.created_at)
        record(branch, "version-added", f"Version {version.number} was added.", **facts)
    else:
        head.delete()
        record(branch, "overwritten", "Its files were changed.", **facts)
    nudge(branch, after=TIDYING_SECONDS)
    return version


def moment_after(parent: BranchVersion | None) -> datetime:
    """Now, in the whole milliseconds that the API shows, so a version's time finds that version."""
    now = timezone.now()
    now -= timedelta(microseconds=now.microsecond % 1000)
    return max(now, parent.created_at + timedelta(milliseconds=1)) if parent else now


def reference(version: BranchVersion) -> dict[str, object]:
    return {"branch_id": str(version.branch_id), "number": version.number}
