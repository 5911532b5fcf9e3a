"""The SHA-256 of a raw disk. Only `direct` deployments need one, so it is made on first use."""

import hashlib

import httpx

from falsework_control.frame.locks import try_lock
from falsework_control.images import store
from falsework_control.nodes.models import DiskDigest


def sha256(root: str) -> str | None:
    """None while another worker reads the disk, or the store is away."""
    with try_lock(f"digest {root}") as held:
        if known := DiskDigest.objects.filter(root=root).first():
            return known.sha256
        if not held:
            return None
        digest = hashlib.sha256()
        try:
            with httpx.stream("GET", store.disk_url(root), timeout=60, trust_env=False) as disk:
                for piece in disk.raise_for_status().iter_bytes():
                    digest.update(piece)
        except httpx.HTTPError:
            return None
        return DiskDigest.objects.create(root=root, sha256=digest.hexdigest()).sha256
