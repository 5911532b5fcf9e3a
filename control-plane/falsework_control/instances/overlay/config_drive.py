"""An OpenStack config drive, as cloud-init, Ignition and their like read it."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any
from uuid import UUID

from .fat import build_volume

LABEL = "config-2"
MAX_USER_DATA_BYTES = 1 << 20


@dataclass(frozen=True)
class ConfigDrive:
    instance_id: UUID
    hostname: str
    ssh_keys: Mapping[str, str] = field(default_factory=dict)
    """Public keys, by name."""
    user_data: bytes | None = field(default=None, repr=False)
    network_data: Mapping[str, Any] | None = None
    project_id: UUID | None = None
    zone: str = ""
    meta: Mapping[str, str] = field(default_factory=dict, repr=False)

    def build(self, sector_size: int) -> bytes:
        """The volume, for a disk with this sector size."""
        files = {"meta_data.json": json.dumps(self._meta_data()).encode()}
        if self.network_data is not None:
            files["network_data.json"] = json.dumps(self.network_data).encode()
        if self.user_data is not None:
            files["user_data"] = self.user_data
        return build_volume(
            {"openstack": {"latest": files}},
            label=LABEL,
            serial=self.instance_id.bytes[:4],
            sector_size=sector_size,
        )

    def _meta_data(self) -> dict[str, Any]:
        meta_data: dict[str, Any] = {
            "uuid": str(self.instance_id),
            "name": self.hostname,
            "hostname": self.hostname,
            "launch_index": 0,
            "public_keys": dict(self.ssh_keys),
            "keys": [
                {"name": name, "type": "ssh", "data": key} for name, key in self.ssh_keys.items()
            ],
        }
        if self.project_id:
            meta_data["project_id"] = str(self.project_id)
        if self.zone:
            meta_data["availability_zone"] = self.zone
        if self.meta:
            meta_data["meta"] = dict(self.meta)
        return meta_data
