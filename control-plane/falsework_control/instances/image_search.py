"""Which images and instances came with this file?"""

import time
from typing import Annotated, Any
from uuid import UUID

from django.db.models import QuerySet
from django.db.models.functions import Coalesce
from pydantic import BaseModel, Field

from falsework_control.accounts.callers import Request
from falsework_control.accounts.routing import Router
from falsework_control.frame.problems import Invalid
from falsework_control.images import store
from falsework_control.images.files import ImageFile, ImageGap, Limit, Path
from falsework_control.images.models import Image, ImageVersion
from falsework_control.images.schemas import ByteCount
from falsework_control.instances.models import Instance

router = Router(tags=["images"])

PAGE_SECONDS = 10
"""No further disk is begun after this long, so that a page comes before the client gives up."""
PAGE_DISKS = 20

Digest = Annotated[str, Field(pattern=r"^[0-9a-fA-F]{64}$")]


class DiskImage(BaseModel):
    id: UUID
    name: str
    project: str
    version: int


class DiskInstance(BaseModel):
    id: UUID
    name: str
    project: str


class SearchedDisk(BaseModel):
    """A disk, with the versions that are that disk and the instances that were given it."""

    root: str
    images: list[DiskImage]
    instances: list[DiskInstance]
    entries: list[ImageFile] = Field(description="Empty if nothing matched.")
    truncated: bool = Field(description="More than `limit` files matched.")
    unread: list[ImageGap]


class ImageSearchOut(BaseModel):
    disks: list[SearchedDisk]
    next: str | None = Field(description="The next page's `after`. Null on the last page.")


@router.get("/image-search", response=ImageSearchOut)
def search_images(
    request: Request,
    path: Path | None = None,
    sha256: Digest | None = None,
    size: ByteCount | None = None,
    text: Annotated[str, Field(max_length=4096)] | None = None,
    image: str | None = None,
    after: Digest | None = None,
    limit: Limit = 100,
) -> dict[str, Any]:
    """Searches the disks of the images and instances that you see, or those of one `image`.

    `path` is a glob, for a file's name or with a slash for its whole path. All that is given must
    match. `limit` is for each disk.
    """
    parts = {"path": path, "sha256": sha256, "size": size, "text": text}
    if all(part is None for part in parts.values()):
        raise Invalid("Give a path, a sha256, a size or a text to search for.")
    versions = ImageVersion.objects.filter(image__in=request.caller.visible(Image))
    instances: QuerySet[Any] = with_roots(request.caller.visible(Instance))
    if image is not None:
        versions = versions.filter(image=request.caller.refer(Image, image, "image"))
        instances = instances.filter(root__in=versions.values("root"))
    later = [rows.filter(root__gt=after or "").values("root") for rows in (versions, instances)]
    roots = [row["root"] for row in later[0].union(later[1]).order_by("root")[: PAGE_DISKS + 1]]

    disks, deadline = [], time.monotonic() + PAGE_SECONDS
    for root in roots[:PAGE_DISKS]:
        disks.append({"root": root, **_search(root, parts, limit)})
        if time.monotonic() > deadline:
            break
    users = users_of([disk["root"] for disk in disks], versions, instances)
    return {
        "disks": [disk | users[disk["root"]] for disk in disks],
        "next": disks[-1]["root"] if len(disks) < len(roots) else None,
    }


def _search(root: str, query: dict[str, Any], limit: int) -> dict[str, Any]:
    """One lost disk must not keep the others from being searched."""
    with store.as_problems():
        try:
            return store.look_inside(root, "search", query=query, limit=limit)
        except store.DamagedError:
            reason = "its copy in the store is damaged"
        except store.StoreRefusalError as refusal:
            if refusal.code != "not-found":
                raise
            reason = "the store does not have it"
    gap = {"partition": None, "path": None, "reason": reason}
    return {"entries": [], "truncated": False, "unread": [gap]}


def with_roots(instances: QuerySet[Instance]) -> QuerySet[Any]:
    """Until a reinstall has replaced it, an instance's disk is that of its last deployment."""
    root = Coalesce("deployment__image_version__root", "image_version__root")
    return instances.annotate(root=root)


def users_of(
    roots: list[str], versions: QuerySet[ImageVersion], instances: QuerySet[Any]
) -> dict[str, dict[str, list[Any]]]:
    """The `images` and `instances` of each root. The instances come from `with_roots`."""
    users: dict[str, dict[str, list[Any]]] = {
        root: {"images": [], "instances": []} for root in roots
    }
    versions = versions.filter(root__in=roots).select_related("image__project")
    for version in versions.order_by("image__name", "number"):
        image = version.image
        users[version.root]["images"].append(
            DiskImage(
                id=image.id, name=image.name, project=image.project.name, version=version.number
            )
        )
    rows = instances.filter(root__in=roots).order_by("name")
    for root, found_id, name, project in rows.values_list("root", "id", "name", "project__name"):
        users[root]["instances"].append(DiskInstance(id=found_id, name=name, project=project))
    return users
