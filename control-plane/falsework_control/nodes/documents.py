"""What the VMM sends, as agent/vmm-image/orders defines it.

A tenant with root on a node can send these too, so every size is bounded.
"""

from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel, Field

VERSION = 1
_MAX_TEXT = 1000
_MAX_DEVICES = 1024


def _storable(text: str) -> str:
    return text.encode(errors="replace").decode().replace("\0", "")[:_MAX_TEXT]


Text = Annotated[str, AfterValidator(_storable)]
Count = Annotated[int, Field(ge=0, lt=1 << 63)]


class Cpu(BaseModel):
    model: Text
    count: int = Field(ge=0, le=1 << 20)
    unsupported: Text | None = None


class Disk(BaseModel):
    path: Text
    model: Text
    serial: Text
    wwn: Text
    size_bytes: Count
    sector_size: Count
    controller: Text
    unsupported: Text | None = None

    @property
    def identity(self) -> str:
        return self.serial or self.path


class Nic(BaseModel):
    mac: str = Field(pattern=r"^[0-9a-f]{2}(:[0-9a-f]{2}){5}$")
    model: Text
    unsupported: Text | None = None


class Inventory(BaseModel):
    vmm_version: Text
    cpu: Cpu
    memory_bytes: Count
    tpm: bool
    disks: list[Disk] = Field(max_length=_MAX_DEVICES)
    nics: list[Nic] = Field(max_length=_MAX_DEVICES)
    unreadable_controllers: list[Text] = Field(default_factory=list, max_length=_MAX_DEVICES)


class Progress(BaseModel):
    kind: Literal["progress"] = "progress"
    phase: Literal["streaming", "devirtualizing", "bare-metal"]
    filled_bytes: Count = 0
    total_bytes: Count = 0
    bytes_per_second: Count = 0
    demand_reads: Count = 0
    demand_bytes: Count = 0
    background_bytes: Count = 0
    guest_bytes: Count = 0
    demand_latency_us: Count | None = None
    corrupt_objects: Count = 0
    retransmissions: Count = 0
    mtu: Count = 0
    vmm_memory_bytes: Count = 0
    map: str = Field("", pattern=r"^[!-~]*$", max_length=1024)
    map_fill: str = Field("", pattern=r"^[0-9]*$", max_length=1024)


class Erasing(BaseModel):
    kind: Literal["erasing"] = "erasing"
    done_bytes: Count
    total_bytes: Count


class ErasedDisk(BaseModel):
    path: Text
    serial: Text
    method: Text
    zeroed: bool

    @property
    def identity(self) -> str:
        return self.serial or self.path


class Erased(BaseModel):
    kind: Literal["erased"] = "erased"
    disks: list[ErasedDisk] = Field(max_length=_MAX_DEVICES)


class Failed(BaseModel):
    kind: Literal["failed"] = "failed"
    code: Text
    message: Text


Report = Annotated[Progress | Erasing | Erased | Failed, Field(discriminator="kind")]


class Incident(BaseModel):
    kind: Text
    mac: Text
