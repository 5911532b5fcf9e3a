from datetime import datetime
from typing import Any, Literal
from uuid import UUID

from pydantic import BaseModel, Field, StrictBool

from falsework_control.frame.schemas import In
from falsework_control.instances.inputs import FillRate, PowerOffIn
from falsework_control.instances.models import ConversionAction, Deployment
from falsework_control.nodes.documents import Extent, Pause

KIT_VERSION: Literal[1] = 1


class EncryptIn(PowerOffIn):
    anyway: StrictBool = Field(
        False, description="Try it although the node was last seen to be unfit."
    )


class ConversionLimitsChange(In):
    bytes_per_second: FillRate = None
    cpu_percent: int | None = Field(None, ge=1, le=100)
    paused: StrictBool | None = None

    def changes(self) -> dict[str, Any]:
        return super().changes() | self.model_dump(include={"bytes_per_second"}, exclude_unset=True)


class ConversionLimitsOut(BaseModel):
    bytes_per_second: int | None
    cpu_percent: int = Field(
        description="Of a busy CPU's time. A guest that uses its disk, keyboard or network "
        "leaves it a third of that."
    )
    paused: bool


class ConversionProgressOut(BaseModel):
    """The VMM's latest report."""

    converted_bytes: int = Field(description="How far the boundary has moved.")
    total_bytes: int
    bytes_per_second: int
    pause: Pause | None = Field(description="What held it back for most of the last second.")


class UncoveredDiskOut(BaseModel):
    """A disk; or a controller that firmware cannot read, which may have any number of them."""

    serial: str
    model: str = Field(description="Of a controller, its name.")
    size_bytes: int | None = Field(description="Null for a controller.")


class EncryptionOut(BaseModel):
    conversion: ConversionAction | None = Field(description="What is under way in place.")
    progress: ConversionProgressOut | None
    reported_at: datetime | None = Field(description="When the VMM was last heard from.")
    key_id: UUID | None = Field(description="Changes when a change of key has ended.")
    aes_ni: bool | None
    uncovered_disks: list[UncoveredDiskOut] = Field(description="The node's disks in plaintext.")
    hidden_nic: str | None = Field(description="The VMM's card, which the OS does not see.")

    @classmethod
    def of(cls, deployment: Deployment, mac: str | None) -> dict[str, Any]:
        conversion = deployment.converting
        return {
            "conversion": conversion and conversion.action,
            "progress": conversion and conversion.progress,
            "reported_at": deployment.reported_at,
            "key_id": deployment.key_id,
            "aes_ni": deployment.aes_ni,
            "uncovered_disks": deployment.other_disks,
            "hidden_nic": mac,
        }


class KitDiskOut(BaseModel):
    serial: str
    size_bytes: int
    sector_size: int


class KitConversionOut(BaseModel):
    id: str = Field(description="As the journal's records hold it, in hex.")
    action: ConversionAction
    new_key: str | None = Field(description="What the disk ends under. Null for plaintext.")
    journal: Extent | None = Field(description="Null if the VMM had not placed it yet.")


class RecoveryKitOut(BaseModel):
    """Keys are 64 bytes in hex, for `aes-xts-plain64` from the disk's first sector on."""

    version: Literal[1]
    instance: str
    instance_id: UUID
    taken_at: datetime
    disk: KitDiskOut | None = Field(description="Null until the VMM has first seen it.")
    key: str | None = Field(description="What the disk is under, wherever it is not converted.")
    conversion: KitConversionOut | None
    spare_keys: list[str] = Field(
        description="Those of conversions that were given up. A sector is under one only if the "
        "database has lost a report."
    )
