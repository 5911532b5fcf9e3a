"""Scrubs of the image store. It finds the damaged roots, and this gives them their names."""

from collections import defaultdict
from datetime import datetime
from typing import Any, Literal
from uuid import UUID

from pydantic import BaseModel, Field

from falsework_control.accounts.callers import Request
from falsework_control.accounts.roles import Role
from falsework_control.accounts.routing import Router
from falsework_control.branches.models import Branch, BranchVersion
from falsework_control.images import collection, store
from falsework_control.images.models import ImageVersion
from falsework_control.instances.image_search import DiskImage, DiskInstance, users_of, with_roots
from falsework_control.instances.models import Instance

router = Router(tags=["store"], read=Role.OPERATOR, write=Role.OPERATOR)


class BadObject(BaseModel):
    name: str
    pack: str
    has_sound_copy: bool


class LostObject(BaseModel):
    object: str
    path: str | None = Field(description="A file that needs it, or a directory that lost names.")


class DamagedBranch(BaseModel):
    id: UUID
    name: str
    project: str
    version: int


class DamagedRoot(BaseModel):
    """A disk or a tree of files. One that has no name is kept for a merge or for a host."""

    root: str
    images: list[DiskImage]
    instances: list[DiskInstance]
    branches: list[DamagedBranch]
    losses: list[LostObject] = Field(description="At most 100, and one for each file.")
    truncated: bool = Field(description="More may be lost.")


class ScrubOut(BaseModel):
    state: Literal["idle", "running", "done", "failed"] = Field(
        description="`idle` if there has been no scrub since the store started."
    )
    started_at: datetime | None
    ended_at: datetime | None
    error: str | None
    checked_bytes: int
    total_bytes: int
    checked_roots: int
    total_roots: int
    bad_object_count: int
    bad_objects: list[BadObject] = Field(description="The first 1,000.")
    damaged: list[DamagedRoot]


@router.post("/store/scrub", response={202: ScrubOut})
def start_scrub(request: Request) -> dict[str, Any]:
    """Begins to check every object against its hash, unless a scrub is running already."""
    return _with_names(store.start_scrub(collection.roots()))


@router.get("/store/scrub", response=ScrubOut)
def show_scrub(request: Request) -> dict[str, Any]:
    """The progress or the findings of the last scrub, less what has been deleted since."""
    return _with_names(store.scrub())


def _with_names(report: dict[str, Any]) -> dict[str, Any]:
    if not report["damaged"]:
        return report
    kept = collection.roots()
    damaged = {each["root"]: each for each in report["damaged"] if each["root"] in kept}
    disks = users_of([*damaged], ImageVersion.objects.all(), with_roots(Instance.objects.all()))
    trees = _branches_of([*damaged])
    named = [each | disks[root] | {"branches": trees[root]} for root, each in damaged.items()]
    return report | {"damaged": named}


def _branches_of(roots: list[str]) -> dict[str, list[DamagedBranch]]:
    versions = BranchVersion.objects.filter(root__in=roots).order_by("branch_id", "number")
    rows = Branch.objects.filter(id__in=versions.values("branch_id")).select_related("project")
    branches = {branch.id: branch for branch in rows}
    found = defaultdict(list)
    for root, branch_id, number in versions.values_list("root", "branch_id", "number"):
        if branch := branches.get(branch_id):
            project = branch.project.name
            found[root].append(
                DamagedBranch(id=branch.id, name=branch.name, project=project, version=number)
            )
    return found
