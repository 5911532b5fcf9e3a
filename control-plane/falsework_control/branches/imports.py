"""An import's life. The version appears only in the transaction that ends it well."""

from collections.abc import Iterator
from datetime import timedelta
from typing import Any

from django.db import transaction
from django.utils import timezone

from falsework_control.branches import changes, trees
from falsework_control.branches.access import Person
from falsework_control.branches.models import Branch, BranchImport, BranchOperation
from falsework_control.branches.quotas import BRANCH_BYTES, IMPORTS
from falsework_control.branches.schemas import BranchImportIn, BranchVersionOut
from falsework_control.branches.states import MACHINE
from falsework_control.branches.states import BranchImportState as State
from falsework_control.events.timeline import record
from falsework_control.frame.problems import Conflict, Forbidden
from falsework_control.frame.reconcilers import nudge
from falsework_control.images import collection, store

LIFETIME = timedelta(hours=24)
LONGEST_IMPORT_SECONDS = 6 * 60 * 60


def begin(person: Person, branch: Branch, wish: BranchImportIn) -> BranchImport:
    changes.expect(branch, wish.expected_version)
    # A path that the store refuses should not cost an upload first.
    trees.history(person.actor(branch), [branch.head.root], wish.path)
    IMPORTS.claim(branch.project)
    job = branch.imports.create(
        state=State.UPLOADING,
        expires_at=timezone.now() + LIFETIME,
        user=person.user,
        as_operator=person.is_operator,
        roles=person.stored_roles,
        **wish.model_dump(),
    )
    record(job, "created", "An import began.")
    nudge(job)
    return job


def receive(
    job: BranchImport, offset: int, length: int, blocks: Iterator[bytes], *, last: bool
) -> None:
    """Passes one piece of the upload to the store. The last one starts the import."""
    if last and job.state != State.UPLOADING and offset + length == job.received_bytes:
        return  # The reply to this piece was lost.
    MACHINE.after(job.state, "upload")
    if (more := min(length, offset + length - job.received_bytes)) > 0:
        with transaction.atomic():
            BRANCH_BYTES.claim(job.branch.project, more)
    total = offset + length if last else None
    try:
        with trees.translated():
            received = store.append(job.id, offset, blocks, total).received_bytes
    except store.OffsetGapError:
        received = store.upload(job.id).received_bytes
        raise Conflict(
            f"Only {received} bytes have arrived; go on from there.",
            code="offset-gap",
            field="offset",
            received_bytes=received,
        ) from None
    move = "import" if last else "upload"
    if not advance(job, move, received_bytes=received, expires_at=timezone.now() + LIFETIME):
        # It ended while the piece was on its way, perhaps after its upload had been dropped.
        BranchImport.objects.filter(id=job.id).update(in_store=True)
        nudge(job)


@transaction.atomic
def advance(job: BranchImport, move: str, **values: Any) -> bool:
    """Makes the move, unless the import has meanwhile come to a state that does not allow it."""
    rows = BranchImport.objects.select_for_update().filter(id=job.id)
    before = job.state = rows.values_list("state", flat=True).first() or State.CANCELLED
    if not MACHINE.allows(before, move):
        return False
    job.update(state=MACHINE.after(before, move), **values)
    if job.state != before:
        nudge(job)
    return True


@transaction.atomic
def run(job: BranchImport) -> None:
    """Imports beside the branch's writers. If one lands first, imports again while they wait."""
    collection.hold_off()
    person = Person.recalled(job.user, job.as_operator, job.roles)
    if person is None:
        raise Forbidden("The user who began it has been deleted or disabled.")
    branches = Branch.objects.filter(id=job.branch_id)
    if (before := branches.first()) is None:
        return
    outcome = _apply(job, person, before)
    branch = branches.select_for_update(no_key=True).first()
    if branch is None or not advance(job, "finish"):
        return
    if branch.head_id != before.head_id:
        outcome = _apply(job, person, branch)
    person.require(branch, "nw")
    operation = BranchOperation.EDIT if job.format == "file" else BranchOperation.IMPORT
    version = changes.commit(
        person, branch, outcome, operation, job.message, sent_bytes=job.received_bytes
    )
    job.update(version=BranchVersionOut.from_orm(version).model_dump(mode="json"))
    record(job, "finished", f"The branch is at version {version.number}.")


def _apply(job: BranchImport, person: Person, branch: Branch) -> trees.Outcome:
    person.require(branch, "nw")
    changes.expect(branch, job.expected_version)
    edit: trees.Json = {"path": job.path, "upload": str(job.id)}
    if job.format != "file":
        edit |= {"op": "import", "format": job.format, "replace": job.replace}
    else:
        edit |= {"op": "put"} if job.mode is None else {"op": "put", "mode": job.mode}
    return trees.edit(person.actor(branch), branch.head.root, [edit], LONGEST_IMPORT_SECONDS)


@transaction.atomic
def fail(job: BranchImport, code: str, message: str) -> None:
    if advance(job, "fail", error_code=code, error_message=message):
        # The cause may name files, which not all of the project may know of.
        record(job, "failed", "The import failed.", code=code)


def cancel(job: BranchImport) -> None:
    if not advance(job, "cancel"):
        MACHINE.after(job.state, "cancel")
    record(job, "cancelled", "It was cancelled.")
