"""The files inside images: listing, reading and comparing them."""

from itertools import chain
from typing import Annotated, Any, Literal

from django.http import StreamingHttpResponse
from pydantic import BaseModel, Field

from falsework_control.accounts.callers import Request
from falsework_control.accounts.routing import DOWNLOAD, Router
from falsework_control.frame.problems import Conflict
from falsework_control.images import store
from falsework_control.images.api import show_image_version
from falsework_control.images.models import Image, ImageVersion
from falsework_control.images.schemas import MAX_FILE_BYTES, ByteCount, Number

router = Router(tags=["images"])

Path = Annotated[str, Field(max_length=4096)]
Partition = Annotated[int, Field(ge=0, lt=2**31)]
Limit = Annotated[int, Field(ge=1, le=1000)]


class ImageFile(BaseModel):
    partition: int = Field(description="As Linux numbers it. A disk without a table is 0.")
    path: str = Field(description="A byte that is not UTF-8 is the character U+10FE00 + byte.")
    kind: Literal[
        "file", "directory", "symlink", "character-device", "block-device", "fifo", "socket"
    ]
    size: int
    mode: int
    uid: int
    gid: int
    mtime: str = Field(description="RFC 3339, with nanoseconds.")
    target: str | None


class ImageGap(BaseModel):
    """What an answer does not cover."""

    partition: int | None = Field(description="Null for the whole disk.")
    path: str | None = Field(description="Null for the whole partition.")
    reason: str


class ImageListingOut(BaseModel):
    partition: int
    partitions: list[int] = Field(description="Those that hold ext2, ext3 or ext4.")
    entries: list[ImageFile]
    next: str | None = Field(description="The next page's `after`. Null on the last page.")
    unread: list[ImageGap]


class ImageFileChange(BaseModel):
    partition: int
    path: str
    change: Literal["added", "removed", "modified"]
    before: ImageFile | None
    after: ImageFile | None


class ImageDiffOut(BaseModel):
    changes: list[ImageFileChange]
    next: str | None = Field(description="The next page's `after`. A page may be short or empty.")
    unread: list[ImageGap]


@router.get("/images/{image}/versions/{number}/files", response=ImageListingOut)
def list_image_files(
    request: Request,
    image: str,
    number: Number,
    path: Path = "/",
    partition: Partition | None = None,
    after: Path | None = None,
    limit: Limit = 1000,
) -> Any:
    """A directory by name, or one file. The default partition is the largest that can be read."""
    root = show_image_version(request, image, number).root
    with store.as_problems():
        return store.look_inside(
            root, "list", path=path, partition=partition, after=after, limit=limit
        )


@router.get("/images/{image}/versions/{number}/files/content", openapi_extra=DOWNLOAD)
def read_image_file(
    request: Request,
    image: str,
    number: Number,
    path: Path,
    partition: Partition | None = None,
    offset: ByteCount = 0,
    length: ByteCount = MAX_FILE_BYTES,
) -> StreamingHttpResponse:
    """A regular file, or at most `length` bytes of it. Symbolic links are not followed."""
    root = show_image_version(request, image, number).root
    with store.as_problems():
        length, blocks = store.read_inside(
            root, path=path, partition=partition, offset=offset, length=length
        )
        first = next(blocks, b"")
    return StreamingHttpResponse(
        chain([first], blocks),
        content_type="application/octet-stream",
        headers={"Content-Length": str(length)},
    )


@router.get("/images/{image}/versions/{number}/diff", response=ImageDiffOut)
def diff_image_versions(
    request: Request,
    image: str,
    number: Number,
    base: str | None = None,
    base_number: Number | None = None,
    path: Path = "/",
    after: Annotated[str, Field(max_length=5000, pattern=r"^[0-9]{1,9}(/[\s\S]*)?$")] | None = None,
    limit: Limit = 1000,
) -> Any:
    """How the files differ from those of a version of the image `base`, times aside.

    `base` is by default this image. `base_number` is then by default the version before this one,
    and else the newest.
    """
    version = show_image_version(request, image, number)
    old = _base(request, version, base, base_number)
    position = None
    if after:
        partition, slash, rest = after.partition("/")
        position = {"partition": int(partition), "path": slash + rest or None}
    wish = {"from": old.root, "path": path, "after": position, "limit": limit}
    with store.as_problems():
        page = store.look_inside(version.root, "diff", **wish)
    end = page["next"]
    return page | {"next": end and f"{end['partition']}{end['path'] or ''}"}


def _base(
    request: Request, version: ImageVersion, image: str | None, number: int | None
) -> ImageVersion:
    if number is not None:
        return show_image_version(request, image or str(version.image_id), number)
    if image is not None:
        return request.caller.refer(Image, image, "base").versions.latest("number")
    if earlier := version.image.versions.filter(number__lt=version.number).order_by("-number")[:1]:
        return earlier[0]
    raise Conflict(f"{version} has no earlier version to compare with.", code="first-version")
