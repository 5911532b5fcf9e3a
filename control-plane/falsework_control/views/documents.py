"""What a host manager and the control plane say to each other. See docs/agent-api.md."""

from typing import Annotated, Literal
from uuid import UUID

from pydantic import AfterValidator, BaseModel, Field, field_validator

from falsework_control.branches.trees import Actor
from falsework_control.views.access import Access

MAX_SYNC_BYTES = 16 << 20

Root = Annotated[str, Field(pattern="^[0-9a-f]{64}$")]
Wait = Literal["incomplete", "baseless", "later"]


class MountReport(BaseModel):
    id: UUID
    hoarded: bool = False
    socket: str | None = Field(None, max_length=4096)


class TreeReport(BaseModel):
    id: UUID
    base: Root
    root: Root | None = None
    writers: list[str] = []
    was_away: bool = False
    group: int = 0
    behind: bool = False


class Report(BaseModel):
    version: Literal[1]
    address: str = Field(max_length=255, pattern="^[0-9A-Za-z.:-]+$")
    port: int = Field(ge=1, le=65535)
    known: str = ""
    flushed: int = Field(0, ge=0, lt=1 << 62)
    trouble: Annotated[str, AfterValidator(lambda text: text[:1000])] = ""
    mounts: list[MountReport] = []
    trees: list[TreeReport] = []

    @field_validator("trees")
    @classmethod
    def lists_each_once(cls, trees: list[TreeReport]) -> list[TreeReport]:
        if len({tree.id for tree in trees}) < len(trees):
            raise ValueError("A tree is listed twice")
        return trees


class AttachmentOrder(BaseModel):
    at: str
    tree: UUID | None
    path: str
    access: Access


class MountOrder(BaseModel):
    id: UUID
    key: str = Field(repr=False)
    protocol: str
    clients: list[str]
    hoard: bool
    writer: str
    actor: Actor
    attachments: list[AttachmentOrder]


class TreeOrder(BaseModel):
    id: UUID
    keep: Literal["branch", "mount", "host"]
    root: str
    origin: str
    delay: int
    full: bool


class Answer(BaseModel):
    version: Literal[1] = 1
    grant: str
    flush: int
    digest: str
    mounts: list[MountOrder] | None
    trees: list[TreeOrder]
    waiting: dict[UUID, Wait]
