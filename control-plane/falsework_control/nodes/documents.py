"""What the VMM sends, as agent/vmm-image/orders defines it.

A tenant with root on a node can send these too, so every size is bounded.
"""

from typing import Annotated, Literal

from pydantic import AfterValidator, Base64Bytes, BaseModel, Field, field_validator

VERSION = 1
_MAX_TEXT = 1000
_MAX_DEVICES = 1024
_MAX_EVENTS = 1024
_MAX_PROFILE_RUNS, _MAX_PROFILE_CHUNKS = 4096, 16384


def _storable(text: str) -> str:
    return text.encode(errors="replace").decode().replace("\0", "")[:_MAX_TEXT]


Text = Annotated[str, AfterValidator(_storable)]
Count = Annotated[int, Field(ge=0, lt=1 << 63)]
Chunks = Annotated[int, Field(ge=0, lt=1 << 48)]
Digest = Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")]
TpmStructure = Annotated[Base64Bytes, Field(max_length=4096)]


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


class TpmIdentity(BaseModel):
    step: Literal["identity"] = "identity"
    endorsement_key: TpmStructure
    attestation_key: TpmStructure


class Measurement(BaseModel):
    pcr: Literal[0, 2, 4]
    digest: Digest
    description: Text = Field("", description="What the node's log calls it. No quote covers this.")


class Evidence(BaseModel):
    step: Literal["evidence"] = "evidence"
    nonce: TpmStructure
    recipient: Digest
    quote: TpmStructure
    signature: TpmStructure
    locality: int = Field(ge=0, le=4)
    events: list[Measurement] = Field(max_length=_MAX_EVENTS)
    clears_memory: bool


class TpmFailure(BaseModel):
    step: Literal["failed"] = "failed"
    message: Text


Attestation = TpmIdentity | Evidence | TpmFailure


class Petition(Inventory):
    """A request for orders."""

    attestation: Attestation | None = Field(None, discriminator="step")

    @property
    def inventory(self) -> Inventory:
        return Inventory(**{name: getattr(self, name) for name in Inventory.model_fields})


class Progress(BaseModel):
    kind: Literal["progress"] = "progress"
    phase: Literal["streaming", "devirtualizing", "bare-metal"]
    filled_bytes: Count = 0
    total_bytes: Count = 0
    bytes_per_second: Count = 0
    demand_reads: Count = 0
    demand_bytes: Count = 0
    background_bytes: Count = 0
    multicast_bytes: Count = 0
    kept_bytes: Count = 0
    guest_bytes: Count = 0
    demand_latency_us: Count | None = None
    guest_latency_us: Count | None = None
    latency_bound_us: Count | None = None
    corrupt_objects: Count = 0
    retransmissions: Count = 0
    refused_frames: Count = 0
    mtu: Count = 0
    vmm_memory_bytes: Count = 0
    map: str = Field("", pattern=r"^[!-~]*$", max_length=1024)
    map_fill: str = Field("", pattern=r"^[0-9]*$", max_length=1024)


Runs = list[tuple[int, int]]


class Profile(BaseModel):
    kind: Literal["profile"] = "profile"
    runs: list[tuple[Chunks, Chunks]] = Field(max_length=_MAX_PROFILE_RUNS)

    @field_validator("runs")
    @classmethod
    def _is_small(cls, runs: Runs) -> Runs:
        if sum(count for _, count in runs) > _MAX_PROFILE_CHUNKS:
            raise ValueError(f"A profile may have at most {_MAX_PROFILE_CHUNKS} chunks.")
        return runs


class Extent(BaseModel):
    offset: Count
    length: Count


Pause = Literal["requested", "speed-limit", "cpu-cap", "disk", "input", "interrupts"]


class ConversionProgress(BaseModel):
    kind: Literal["conversion"] = "conversion"
    id: str = Field(pattern=r"^[0-9a-f]{32}$")
    stage: Literal["converting", "converted", "settled"]
    journal: Extent
    converted_bytes: Count
    total_bytes: Count
    bytes_per_second: Count
    pause: Pause | None = None


class Encrypted(BaseModel):
    kind: Literal["encrypted"] = "encrypted"
    aes_ni: bool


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


StreamReport = Progress | Profile | ConversionProgress | Encrypted | Failed
Report = Annotated[StreamReport | Erasing | Erased, Field(discriminator="kind")]


class Incident(BaseModel):
    kind: Text
    mac: Text
