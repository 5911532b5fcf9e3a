"""What an instance's disk has that its image has not. Pure functions, free of Django.

docs/overlay.md describes the result.
"""

from .config_drive import MAX_USER_DATA_BYTES, ConfigDrive
from .geometry import Disk, Extent, FitError, Image, Patch
from .layout import MAX_ENCRYPTED_FILL_BYTES, Overlay, build_overlay, disk_bytes_needed
from .removal import remove_overlay

__all__ = [
    "MAX_ENCRYPTED_FILL_BYTES",
    "MAX_USER_DATA_BYTES",
    "ConfigDrive",
    "Disk",
    "Extent",
    "FitError",
    "Image",
    "Overlay",
    "Patch",
    "build_overlay",
    "disk_bytes_needed",
    "remove_overlay",
]
