from collections.abc import Iterator
from itertools import chain
from typing import Annotated

from django.db.models import QuerySet
from django.http import StreamingHttpResponse
from pydantic import Field

from falsework_control.accounts.callers import Request
from falsework_control.accounts.models import Project
from falsework_control.accounts.roles import Role
from falsework_control.accounts.routing import DOWNLOAD, RAW, Router, policy
from falsework_control.frame.problems import Invalid, NotFound
from falsework_control.images import catalog, imports, store
from falsework_control.images.models import Image, ImageImport, ImageVersion, Visibility
from falsework_control.images.schemas import (
    MAX_FILE_BYTES,
    ByteCount,
    ImageChange,
    ImageExtentsOut,
    ImageImportIn,
    ImageImportOut,
    ImageOut,
    ImageVersionOut,
    Number,
)
from falsework_control.images.states import ImportState

router = Router(tags=["images"])

MAX_PIECE_BYTES = 16 * 1024 * 1024
_BLOCK_BYTES = 1024 * 1024


def _images() -> QuerySet[Image]:
    return Image.objects.select_related("project", "newest").prefetch_related("shared_with")


def _imports() -> QuerySet[ImageImport]:
    return ImageImport.objects.select_related("project", "version")


@router.get("/images", response=list[ImageOut])
def list_images(request: Request, visibility: Visibility | None = None) -> QuerySet[Image]:
    images = request.caller.visible(_images()).order_by("name")
    return images.filter(visibility=visibility) if visibility else images


@router.get("/images/{image}", response=ImageOut)
def show_image(request: Request, image: str) -> Image:
    return request.caller.find(_images(), image)


@router.patch("/images/{image}", response=ImageOut)
def update_image(request: Request, image: str, body: ImageChange) -> Image:
    """Sharing needs the admin role. Making an image public, or renaming one, needs an operator."""
    found = request.caller.find(Image, image)
    if found.visibility == Visibility.PUBLIC and body.name not in (None, found.name):
        # Its name means it in every project.
        request.caller.require(Role.OPERATOR)
    found.update(**body.model_dump(include={"name", "description"}, exclude_none=True))
    if body.visibility is None and body.shared_with is None:
        return found
    visibility = body.visibility or (Visibility.SHARED if body.shared_with else Visibility.PRIVATE)
    role = Role.OPERATOR if visibility == Visibility.PUBLIC else Role.ADMIN
    request.caller.require(role, found.project_id)
    if visibility != Visibility.SHARED and body.shared_with:
        raise Invalid(f"A {visibility} image is not shared by name.", field="shared_with")
    if visibility == Visibility.SHARED and not body.shared_with:
        raise Invalid("Name the projects to share it with.", field="shared_with")
    catalog.share(found, visibility, [_any_project(each) for each in body.shared_with or []])
    return found


def _any_project(reference: str) -> Project:
    """An image is shared with projects that its owner does not belong to."""
    if project := Project.named(reference).first():
        return project
    raise NotFound(f"There is no project {reference!r}.", field="shared_with")


@router.delete("/images/{image}", response={204: None})
def delete_image(request: Request, image: str) -> None:
    """Deletes every version. Refused while an instance has one."""
    catalog.delete(request.caller.find(Image, image))


@router.get("/images/{image}/versions", response=list[ImageVersionOut])
def list_image_versions(request: Request, image: str) -> QuerySet[ImageVersion]:
    return request.caller.find(Image, image).versions.order_by("-number")


@router.get("/images/{image}/versions/{number}", response=ImageVersionOut)
def show_image_version(request: Request, image: str, number: Number) -> ImageVersion:
    found = request.caller.find(Image, image)
    if version := found.versions.filter(number=number).first():
        return version
    raise NotFound(f"The image {found.name} has no version {number}.")


@router.delete("/images/{image}/versions/{number}", response={204: None})
def delete_image_version(request: Request, image: str, number: Number) -> None:
    """Deleting the newest version makes the one before it the newest again."""
    catalog.delete_version(request.caller.find(Image, image), number)


@router.get("/images/{image}/versions/{number}/extents", response=ImageExtentsOut)
def show_image_extents(
    request: Request, image: str, number: Number, offset: ByteCount = 0
) -> dict[str, object]:
    """Where the raw disk holds data, from `offset` on."""
    version = show_image_version(request, image, number)
    with store.as_problems():
        extents, next_offset = store.extents(version.root, offset)
    return {"extents": extents, "next_offset": next_offset}


@router.get("/images/{image}/versions/{number}/content", openapi_extra=DOWNLOAD)
def export_image_version(
    request: Request,
    image: str,
    number: Number,
    offset: ByteCount = 0,
    length: ByteCount = MAX_FILE_BYTES,
) -> StreamingHttpResponse:
    """The raw disk, or at most `length` bytes of it."""
    version = show_image_version(request, image, number)
    length = max(0, min(length, version.export_bytes - offset))
    blocks = store.stream(version.root, offset, length)
    # Reading one block now lets a store that is away be a 503, and not a short 200.
    with store.as_problems():
        first = next(blocks, b"")
    return StreamingHttpResponse(
        chain([first], blocks),
        content_type="application/octet-stream",
        headers={"Content-Length": str(length)},
    )


@router.post("/image-imports", response={201: ImageImportOut})
def create_image_import(request: Request, body: ImageImportIn) -> ImageImport:
    """Begins an import, from a URL or from a file that you then upload in pieces."""
    return imports.begin(request.caller.project(), body)


@router.get("/image-imports", response=list[ImageImportOut])
def list_image_imports(request: Request, state: ImportState | None = None) -> QuerySet[ImageImport]:
    """The imports of the last week, newest first."""
    jobs = request.caller.visible(_imports()).order_by("-created_at")
    return jobs.filter(state=state) if state else jobs


@router.get("/image-imports/{image_import}", response=ImageImportOut)
def show_image_import(request: Request, image_import: str) -> ImageImport:
    return request.caller.find(_imports(), image_import)


@router.put(
    "/image-imports/{image_import}/content",
    response=ImageImportOut,
    openapi_extra={"requestBody": {"content": RAW}},
)
@policy(atomic=False, audited=False, max_body_bytes=MAX_PIECE_BYTES)
def upload_image_piece(
    request: Request,
    image_import: str,
    offset: ByteCount,
    zeros: Annotated[int, Field(ge=0, le=MAX_PIECE_BYTES)] = 0,
) -> ImageImport:
    """Adds a piece of at most 16 MiB: the body, followed by `zeros` zero bytes. Safe to repeat."""
    job = request.caller.find(_imports(), image_import)
    length = int(request.headers.get("Content-Length") or len(request.body)) + zeros
    imports.receive(job, offset, length, _blocks(request, zeros))
    return job


def _blocks(request: Request, zeros: int) -> Iterator[bytes]:
    # `request.body` would stay in memory until the request's reference cycles are collected.
    while block := request.read(_BLOCK_BYTES):
        yield block
    for start in range(0, zeros, _BLOCK_BYTES):
        yield bytes(min(_BLOCK_BYTES, zeros - start))


@router.post("/image-imports/{image_import}/cancel", response=ImageImportOut)
def cancel_image_import(request: Request, image_import: str) -> ImageImport:
    job = request.caller.find(_imports(), image_import)
    imports.cancel(job)
    return job
