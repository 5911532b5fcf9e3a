"""Makes an image's next version of an instance's disk, which the rescue system serves.

The disk is only read. Its bytes take an import's usual way into the store, and however that import
ends, the instance returns to the state that it was in.
"""

import secrets
import time
from datetime import timedelta

from django.db import transaction
from django.utils import timezone

from falsework_control.frame.problems import Conflict
from falsework_control.images import catalog, imports, store, transfer
from falsework_control.images.models import ImageImport, ImageVersion
from falsework_control.images.states import UNFINISHED, ImportState
from falsework_control.instances import moves, overlay, power
from falsework_control.instances.models import Capture, Instance
from falsework_control.instances.states import InstanceState
from falsework_control.networks.switch import SwitchHookError
from falsework_control.nodes import rescued_disk, steps

CHUNK_BYTES = 64 << 10
STEP_SECONDS = 10
LONGEST_COPY = timedelta(hours=24)
SILENCES_ALLOWED, SILENCE_SECONDS = 60, 5


def request(instance: Instance, image: str) -> None:
    moves.require(instance, "capture")
    job = ImageImport(
        project=instance.project,
        name=image,
        state=ImportState.UPLOADING,
        expires_at=timezone.now() + imports.LIFETIME,
        source=f"instance {instance.name}",
    )
    imports.admit(job)
    capture = Capture.objects.create(job=job, was_rescued=instance.state == InstanceState.RESCUED)
    # Nobody is told a stopped instance's password.
    password = instance.rescue_password or secrets.token_urlsafe(32)
    message = f"Asked to capture its disk as image {image}."
    moves.move(instance, "capture", message, capture=capture, rescue_password=password)


def abandon(instance: Instance) -> None:
    """For an instance that is being deleted. A disk that has been read whole is still imported."""
    if instance.capture and instance.capture.job.state == ImportState.UPLOADING:
        imports.fail(instance.capture.job, "instance-deleted", "The instance was deleted.")


def capture(seen: Instance) -> float | None:
    assert seen.capture
    assert seen.node
    job = seen.capture.job
    if job.state == ImportState.UPLOADING:
        return _read(seen, seen.capture)
    # The node stays up meanwhile, since a store that loses bytes asks for them again.
    if job.state in UNFINISHED:
        return power.POLL_SECONDS
    if not seen.capture.was_rescued and not steps.end_rescue(seen.node):
        return power.POLL_SECONDS
    if job.state == ImportState.DONE:
        version = job.version or job.name
        message = f"Its disk became {version}, with {seen.capture.new_bytes:,} new bytes."
    else:
        message = f"Its disk was not captured. {job.error_message or 'The import was cancelled.'}"
    with moves.unchanged(seen) as instance:
        if seen.capture.was_rescued:
            moves.move(instance, "enter-rescue", message)
        else:
            instance.deployment.update(ports_set=False)
            moves.move(instance, "halt", message, rescue_password=None)
    return None


def _read(seen: Instance, capture: Capture) -> float:
    job = capture.job
    assert seen.work_began_at
    try:
        if timezone.now() > seen.work_began_at + LONGEST_COPY:
            imports.fail(job, "timed-out", "The disk was not read within 24 hours.")
        elif not (capture.was_rescued or power.boot_rescue(seen)):
            return power.POLL_SECONDS
        else:
            with transfer.turn(job) as is_its_turn:
                if not is_its_turn:
                    return SILENCE_SECONDS
                _copy(seen, capture)
    except rescued_disk.SilentError:
        job.update(failed_attempts=job.failed_attempts + 1)
        if job.failed_attempts < SILENCES_ALLOWED:
            return SILENCE_SECONDS
        imports.fail(job, "node-silent", "The rescue system does not answer.")
    except (steps.NodeFault, SwitchHookError):
        imports.fail(job, "node-fault", "The rescue system did not start. An operator can see why.")
    except rescued_disk.UnreadableError as error:
        imports.fail(job, "disk-unreadable", str(error))
    except overlay.FitError as error:
        imports.fail(job, error.code, f"The disk cannot be made an image. {error}")
    except Conflict as refusal:
        if refusal.code == "quota-exceeded":
            imports.fail(job, refusal.code, refusal.detail)
        # Or else the import has moved on, or back. The next step finds it there.
    return 0


def _copy(seen: Instance, capture: Capture) -> None:
    """Copies for a while, from where the import has got to."""
    job, base = capture.job, seen.deployment.image_version
    assert seen.node
    assert base
    disk = rescued_disk.find(seen.node, seen.rescue_password)
    disk.mark = job.validator
    whole = overlay.Image(disk.size_bytes, disk.sector_size, disk.read)
    cut = overlay.remove_overlay(whole, seen.deployment.id)
    if job.file_bytes is None:
        with transaction.atomic():
            catalog.IMAGE_BYTES.claim(job.project, cut.size_bytes)
            job.update(file_bytes=cut.size_bytes, validator=disk.mark)

    pause_at = time.monotonic() + STEP_SECONDS
    while job.state == ImportState.UPLOADING:
        offset = job.received_bytes - job.received_bytes % transfer.PIECE_BYTES
        length = min(transfer.PIECE_BYTES, cut.size_bytes - offset)
        # The image's last MiB may reach past a disk whose size is not a whole number of them.
        held = disk.read(offset, min(length, disk.size_bytes - offset))
        piece = cut.apply(offset, held.ljust(length, b"\0"))
        if offset == capture.counted_bytes:
            new_bytes = capture.new_bytes + _new_bytes(base, offset, piece)
            capture.update(counted_bytes=offset + length, new_bytes=new_bytes)
        imports.receive(job, offset, length, iter([piece]))
        if time.monotonic() > pause_at:
            break
    job.update(failed_attempts=0)


def _new_bytes(base: ImageVersion, offset: int, piece: bytes) -> int:
    """What the store grew by would tell a tenant which chunks other projects have."""
    if piece == bytes(len(piece)):
        return 0
    before = store.read(base.root, offset, min(len(piece), base.export_bytes - offset))
    spans = (slice(at, at + CHUNK_BYTES) for at in range(0, len(piece), CHUNK_BYTES))
    unshared = (piece[span] for span in spans if piece[span] != before[span])
    return CHUNK_BYTES * sum(chunk != bytes(len(chunk)) for chunk in unshared)
