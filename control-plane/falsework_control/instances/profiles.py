"""Boot profiles: the chunks that an image's first boot needs, to be fetched ahead of the next.

Root on a server can report anything, so a project's profile serves only itself, unless the image is
its own.
"""

from falsework_control.events import timeline
from falsework_control.images import store
from falsework_control.instances.models import BootProfile, Instance
from falsework_control.nodes.documents import Runs


def keep(instance: Instance, runs: Runs) -> None:
    """Takes the first that a deployment reports. Call with the instance locked."""
    deployment = instance.deployment
    if deployment.profiled or not (runs and deployment.image_version_id):
        return
    deployment.update(profiled=True)
    BootProfile.objects.update_or_create(
        {"runs": runs}, image_version_id=deployment.image_version_id, project_id=instance.project_id
    )
    chunks = sum(count for _, count in runs)
    message = f"Its boot needed {chunks:,} chunks of the image, which later boots fetch ahead."
    timeline.record(instance, "profiled", message)


def of(instance: Instance) -> Runs:
    """The profile of the instance's image, or what still applies of an earlier version's."""
    version = instance.deployment.image_version
    assert version
    known = BootProfile.objects.select_related("image_version").filter(
        image_version__image=version.image_id,
        image_version__number__lte=version.number,
        project__in=(instance.project_id, version.image.project_id),
    )
    newest = known.order_by("-image_version__number")[:2]
    best = max(
        newest,
        key=lambda it: (it.image_version.number, it.project_id == instance.project_id),
        default=None,
    )
    if best is None:
        return []
    if best.image_version.root == version.root:
        return list(best.runs)
    try:
        return store.unchanged(version.root, best.image_version.root, best.runs)
    except (store.StoreUnavailableError, store.StoreRefusalError):
        return []
