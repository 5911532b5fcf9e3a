"""What a host reports. `agent/host/agent/src/report.rs` is the other side."""

from typing import Annotated, Literal
from uuid import UUID

from pydantic import AfterValidator, BaseModel, Field, IPvAnyAddress

from falsework_control.hosts.models import MachineState

VERSION = 1

Count = Annotated[int, Field(ge=0, lt=1 << 62)]
Digest = Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")]
Text = Annotated[str, AfterValidator(lambda text: text[:1000])]


class Joining(BaseModel):
    version: Literal[1]
    secret: str = Field(min_length=32, max_length=200, repr=False)


class Hardware(BaseModel):
    cpu_count: int = Field(ge=0, le=1 << 16)
    memory_bytes: Count
    disk_bytes: Count
    free_disk_bytes: Count
    has_kvm: bool


class Firmware(BaseModel):
    variables: str | None
    tpm: str | None = Field(repr=False)


class MachineReport(BaseModel):
    id: UUID
    start: Count
    state: MachineState
    trouble: Text
    measurement: Digest | None
    firmware: Firmware | None = None


class VolumeReport(BaseModel):
    id: UUID
    base: Digest | None
    sealed: Count
    root: Digest | None
    attempt: Count
    dirty_bytes: Count
    trouble: Text


class Meter(BaseModel):
    interface: UUID
    bytes: Count
    busy_ms: Count
    elapsed_ms: Count


class HostReport(BaseModel):
    version: Literal[1]
    address: IPvAnyAddress
    port: int = Field(ge=1, lt=65535)
    hardware: Hardware
    trouble: Text
    machines: list[MachineReport]
    volumes: list[VolumeReport]
    meters: list[Meter]
    discarded: list[UUID]
