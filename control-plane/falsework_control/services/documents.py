"""What a host reports of its services."""

from typing import Annotated, Literal
from uuid import UUID

from pydantic import BaseModel, Field

from falsework_control.hosts.documents import Count, Digest, Text

Level = Annotated[int, Field(ge=0, le=255)]


class ClientReport(BaseModel):
    link: UUID
    is_connected: bool
    level: Level
    requests: Count
    trouble: Text


class DenialReport(BaseModel):
    id: UUID
    link: UUID
    unix_seconds: int = Field(ge=0, lt=1 << 35)
    tag: Text
    path: Text
    label: Text
    access: Literal["read", "write"]
    measurement: Digest | None
    level: Level
    needed: Level | None
    count: Count


class ServiceReport(BaseModel):
    id: UUID
    start: Count
    is_healthy: bool
    restarts: Count
    trouble: Text
    clients: list[ClientReport]
    denials: list[DenialReport]
