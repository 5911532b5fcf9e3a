"""Images and their versions: adding, finding, sharing and deleting them."""

from collections.abc import Sequence
from uuid import UUID

from django.db import connection
from django.db.models import Q, Sum
from django.db.models.functions import Coalesce

from falsework_control.accounts import usage
from falsework_control.accounts.models import Project
from falsework_control.accounts.quotas import Quota
from falsework_control.events.timeline import record
from falsework_control.frame.locks import lock_until_commit
from falsework_control.frame.problems import Conflict, NotFound
from falsework_control.frame.records import parse_id
from falsework_control.images import store
from falsework_control.images.models import (
    Image,
    ImageImport,
    ImageVersion,
    Visibility,
)
from falsework_control.images.states import UNFINISHED


def _bytes_held(project: Project) -> int:
    versions = ImageVersion.objects.filter(image__project=project)
    arriving = ImageImport.objects.filter(project=project, state__in=UNFINISHED)
    stored = versions.aggregate(n=Sum("data_bytes", default=0))
    spooled = arriving.aggregate(n=Sum(Coalesce("file_bytes", "received_bytes"), default=0))
    return int(stored["n"] + spooled["n"])


IMAGES = Quota("images", used=lambda project: Image.objects.filter(project=project).count())
IMAGE_BYTES = Quota("image_bytes", used=_bytes_held)


def pin(project: Project, reference: str) -> ImageVersion:
    """The version that `NAME`, `NAME@N`, an image's id or a version's id means in a project.

    It cannot be deleted until the transaction ends. From then on a protecting foreign key holds it.
    """
    name, at, number = reference.partition("@")
    images = Image.objects.filter(Image.visible_to([project.id]))
    versions = ImageVersion.objects.filter(image__in=images).select_related("image")
    if found_id := parse_id(name):
        versions = versions.filter(Q(image=found_id) | Q(id=found_id))
    else:
        versions = versions.filter(image=_meant(list(images.filter(name=name)), project.id))
    if at:
        is_number = number.isascii() and number.isdigit() and len(number) < 10
        versions = versions.filter(number=int(number)) if is_number else versions.none()
    version = versions.order_by("-number").first()
    if version is None or not _hold(version):
        raise NotFound(f"There is no image {reference!r}.", field="image")
    return version


def _meant(namesakes: list[Image], project_id: UUID) -> Image | None:
    """Shared images come last, or a stranger could take over a name by sharing an image."""
    own = [image for image in namesakes if image.project_id == project_id]
    public = [image for image in namesakes if image.visibility == Visibility.PUBLIC]
    best = own or public or namesakes
    if len(best) > 1:
        raise Conflict(
            f"More than one image is named {best[0].name!r}; give its id.",
            code="ambiguous-name",
            field="image",
        )
    return best[0] if best else None


def _hold(version: ImageVersion) -> bool:
    # The ORM has only exclusive row locks, which would make launches of one image queue up.
    with connection.cursor() as cursor:
        cursor.execute("SELECT FROM images_imageversion WHERE id = %s FOR KEY SHARE", [version.id])
        return bool(cursor.rowcount)


def add_version(project: Project, name: str, disk: store.Disk, checksum: str) -> ImageVersion:
    """Makes the disk the newest version of the project's image of that name, new or not."""
    lock_until_commit(f"image {project.id} {name}")
    image = Image.objects.select_for_update(no_key=True).filter(project=project, name=name).first()
    IMAGE_BYTES.claim(project, disk.data_bytes)
    if image is None:
        IMAGES.claim(project)
        image = Image.objects.create(project=project, name=name)
    facts = disk.model_dump() | {"compression": disk.compression or "none"}
    version = image.versions.create(number=image.versions_made + 1, checksum=checksum, **facts)
    image.update(versions_made=version.number, newest=version)
    record(image, "version-added", f"Version {version.number} was added.", version=version.number)
    _meter(image)
    return version


def share(image: Image, visibility: Visibility, projects: Sequence[Project]) -> None:
    """Instances that already have the image keep it, whoever may see it now."""
    image.update(visibility=visibility)
    image.shared_with.set(projects)
    names = sorted(project.name for project in projects)
    record(image, "visibility-changed", f"It is now {visibility}.", shared_with=names)


def delete(image: Image) -> None:
    # The locks wait out any launch that has pinned a version but not yet committed.
    list(image.versions.select_for_update())
    record(image, "deleted", "It was deleted.")
    usage.stop(image)
    image.delete()


def delete_version(image: Image, number: int) -> None:
    version = image.versions.select_for_update().filter(number=number).first()
    if version is None:
        raise NotFound(f"The image {image.name} has no version {number}.")
    if image.versions.count() == 1:
        raise Conflict("That is its only version; delete the image instead.", code="last-version")
    version.delete()
    image.update(newest=image.versions.latest("number"))
    record(image, "version-deleted", f"Version {number} was deleted.", version=number)
    _meter(image)


def _meter(image: Image) -> None:
    held = image.versions.aggregate(n=Sum("data_bytes"))["n"]
    usage.start(image, item="image-gib", quantity=int(held) / 2**30)
