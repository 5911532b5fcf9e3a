"""What callers ask for. Each function records the wish, and leaves the work to the reconciler."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from django.utils import timezone

from falsework_control.accounts import usage
from falsework_control.accounts.models import Project
from falsework_control.accounts.quotas import Quota
from falsework_control.events import timeline
from falsework_control.frame.capacity import NoCapacity, take_turn
from falsework_control.frame.problems import Conflict, Invalid
from falsework_control.frame.reconcilers import nudge
from falsework_control.images.models import ImageVersion
from falsework_control.images.store import StoreUnavailableError
from falsework_control.instances import capturing, deploying, disks, moves
from falsework_control.instances.diskless import roots
from falsework_control.instances.models import Deployment, DeployMethod, Instance
from falsework_control.instances.overlay import (
    MAX_ENCRYPTED_FILL_BYTES,
    FitError,
    disk_bytes_needed,
)
from falsework_control.instances.states import InstanceState
from falsework_control.instances.vms import errands
from falsework_control.keys import master
from falsework_control.networks import attachments, wiring
from falsework_control.nodes.models import Node, Trust


def _count(project: Project) -> int:
    return Instance.objects.filter(project=project).exclude(state=InstanceState.DELETING).count()


QUOTA = Quota("instances", used=_count)


def create(
    instances: Sequence[Instance],
    *,
    networks: Sequence[str],
    addresses: Sequence[str],
    place: Callable[[Instance], None] = deploying.assign,
) -> None:
    """Saves and places instances that differ only in name: all of them, or none."""
    first = instances[0]
    if first.image_version:
        check_image(first.image_version, _method(first, first.requested_method))
    if first.encrypt:
        master.require()
    take_turn()
    check_names(first.project, [instance.name for instance in instances])
    _check_group(first)
    QUOTA.claim(first.project, len(instances))
    attachments.attach_all([each.id for each in instances], first.project, networks, addresses)
    for placed, instance in enumerate(instances):
        instance.save(force_insert=True)
        timeline.record(instance, "created", "Requested.")
        if instance.mount:
            roots.confine(instance)
        try:
            place(instance)
        except NoCapacity as refusal:
            if not placed:
                raise
            places, count = refusal.counted.lower(), len(instances)
            preface = f"There are {places} for only {placed} of {count}, so none was created."
            raise NoCapacity(refusal.steps, preface, refusal.counted) from None
        if instance.awaited_node:
            nudge(instance)


def act(instance: Instance, action: str, **columns: Any) -> None:
    """Stop, start, reboot, rescue or unrescue."""
    moves.require(instance, action)
    moves.move(instance, action, f"Asked to {action}.", error=None, **columns)


def reinstall(instance: Instance, version: ImageVersion, **columns: Any) -> None:
    """Refuses what is already known not to fit, while the old OS is still whole."""
    moves.require(instance, "reinstall")
    if instance.encrypt:
        master.require()
    # A server that was written directly may since have been encrypted in place.
    method = _method(instance, columns.get("requested_method", instance.needed_method))
    check_image(version, method)
    check_node(instance, version, method)
    moves.move(
        instance,
        "reinstall",
        f"Asked to reinstall with {version}.",
        image_version=version,
        requested_at=timezone.now(),
        abandoned_node_ids=[],
        error=None,
        **columns,
    )


def delete(instance: Instance) -> None:
    moves.require(instance, "delete")
    if instance.state != InstanceState.DELETING:
        moves.move(instance, "delete", "Asked to delete.", awaited_node=None)
        usage.stop(instance)
        capturing.abandon(instance)
        errands.abandon_snapshot(instance, "Its instance was deleted.")


def _method(instance: Instance, requested: str) -> str:
    if instance.is_vm and requested != DeployMethod.VM:
        raise Invalid("A VM has no choice of method.", field="method")
    if instance.encrypt and requested == DeployMethod.DIRECT:
        raise Invalid("Only the VMM encrypts, so the image must be streamed.", field="method")
    return DeployMethod.STREAM if instance.encrypt else requested


def check_node(instance: Instance, version: ImageVersion, method: str) -> None:
    """Refuses an image that the instance's node is known not to take.

    A reinstall destroys the disk's key first, so whatever is found later costs the old OS.
    """
    if (node := instance.node) is None:
        return
    is_one_disk = len((node.inventory or {}).get("disks", ())) == 1
    if node.runs_own_os and not (node.root_disk_hint or is_one_disk):
        message = "It was adopted, and its node has no root-disk hint to say which disk to replace."
        raise Invalid(message, code="no-root-disk")
    if instance.has_run and _sector_size(instance.deployment) not in (None, version.sector_size):
        raise Invalid("The image was made for another sector size.", field="image")
    filled = (node.root_disk_bytes or 0) if instance.encrypt else 0
    if filled > MAX_ENCRYPTED_FILL_BYTES:
        raise Invalid(
            f"A disk of over {MAX_ENCRYPTED_FILL_BYTES >> 40} TiB cannot be encrypted as it is "
            "filled. Decrypt the instance, reinstall it, and encrypt it again.",
            code="disk-too-large",
        )
    needed = disk_bytes_needed(version.size_bytes, filled)
    if node.root_disk_bytes and node.root_disk_bytes < needed:
        message = f"The image needs {needed >> 20:,} MiB, more than the instance's disk has."
        raise Invalid(message, code="disk-too-small", field="image")
    if method == DeployMethod.STREAM and node.vmm_unsupported:
        raise Invalid(f"The VMM cannot run on the node: {node.vmm_unsupported}", field="method")
    # One that was written directly, and encrypted in place, has never had its ports planned so.
    if instance.encrypt and (reason := wiring.unfit_reason(node, instance.id, uses_vmm=True)):
        raise Invalid(reason, code="wrong-ports")
    _check_trust(instance, node)


def _sector_size(deployment: Deployment) -> int | None:
    if deployment.disk and deployment.has_cipher:
        return int(deployment.disk["sector_size"])
    return deployment.image_version.sector_size if deployment.image_version else None


def _check_trust(instance: Instance, node: Node) -> None:
    """With no OS to lose it may try, since only a boot lets the node prove itself again."""
    is_distrusted = node.trust == Trust.UNTRUSTED and (instance.encrypt or instance.require_trust)
    if is_distrusted and instance.current and not instance.current.fresh:
        raise Invalid(f"Its node is not trusted. {node.trust_reason}", code="untrusted-node")


def check_image(version: ImageVersion, method: str) -> None:
    if version.partition_table == "none":
        message = "The image has no partition table, so no firmware can boot it."
        raise Invalid(message, code="image-cannot-boot", field="image")
    if method == DeployMethod.STREAM and not version.streamable:
        message = f"The image cannot be streamed: {version.unstreamable_reason}"
        raise Invalid(message, code="image-cannot-stream", field="image")
    if version.streamable and method not in (DeployMethod.DIRECT, DeployMethod.VM):
        try:
            # With the store away, the deployment waits for it and finds the same fault later.
            with suppress(StoreUnavailableError):
                disks.check_image(version)
        except FitError as error:
            raise Invalid(str(error), code=error.code, field="image") from error


def check_names(project: Project, names: list[str]) -> None:
    if taken := Instance.objects.filter(project=project, name__in=names).first():
        leaving = ", which is being deleted" if taken.state == InstanceState.DELETING else ""
        message = f"The project already has an instance named {taken.name}{leaving}."
        raise Conflict(message, code="already-exists", field="name")


def _check_group(instance: Instance) -> None:
    if not instance.spread_group:
        return
    members = Instance.objects.filter(project=instance.project, spread_group=instance.spread_group)
    alike = {"spread_by": instance.spread_by, "spread_policy": instance.spread_policy}
    if other := members.exclude(state=InstanceState.DELETING).exclude(**alike).first():
        raise Conflict(
            f"Group {other.spread_group} is spread by {other.spread_by}, and is "
            f"{other.spread_policy}. A new member must say the same.",
            field="spread",
        )
