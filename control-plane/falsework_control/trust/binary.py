"""The VMM's own measurement."""

import functools
import hashlib
import struct
from pathlib import Path
from typing import Any

from django.conf import settings
from django.db.models import QuerySet

from falsework_control.frame.locks import lock_until_commit
from falsework_control.trust.models import Approval, ApprovalKind

BOOT_PCR = 4
# From the start of a PE32+ header: the checksum, and the entry that names the signatures.
_CHECKSUM, _SIGNATURES = 88, 168


def measure(image: bytes) -> str:
    """The Authenticode hash of a PE file with no gaps. Signing does not change it."""
    (header,) = struct.unpack_from("<I", image, 0x3C)
    checksum, entry = header + _CHECKSUM, header + _SIGNATURES
    _, signature_bytes = struct.unpack_from("<II", image, entry)
    rest = image[entry + 8 : len(image) - signature_bytes]
    return hashlib.sha256(image[:checksum] + image[checksum + 4 : entry] + rest).hexdigest()


def approve_installed() -> None:
    """Approves FALSEWORK_VMM_FILE. Earlier ones stay approved: virtual CDs still hold them."""
    if (measurement := _installed()) is None:
        return
    known = _made_for(measurement)
    if not known.exists():
        lock_until_commit("approve the VMM")
        if not known.exists():
            Approval.objects.create(
                kind=ApprovalKind.VMM,
                measurements=[measurement | {"description": Path(settings.VMM_FILE).name}],
                reason="It is installed with the control plane.",
            )


def is_for_installed(approval: Approval) -> bool:
    """Whether `approve_installed` would make it again."""
    measurement = _installed()
    return measurement is not None and _made_for(measurement).filter(id=approval.id).exists()


def _installed() -> dict[str, Any] | None:
    try:
        file = Path(settings.VMM_FILE)
        return {"pcr": BOOT_PCR, "digest": _measure_file(file, file.stat().st_mtime_ns)}
    except (OSError, struct.error):
        return None


def _made_for(measurement: dict[str, Any]) -> QuerySet[Approval]:
    """An operator's own approval does not count, so that it can always be withdrawn."""
    ours = Approval.objects.filter(kind=ApprovalKind.VMM, approved_by="")
    return ours.filter(measurements__contains=[measurement])


@functools.lru_cache(maxsize=1)
def _measure_file(file: Path, modified: int) -> str:
    return measure(file.read_bytes())
