from datetime import datetime
from typing import Annotated, Any
from uuid import UUID

from ninja import Schema
from pydantic import Field

from falsework_control.accounts.schemas import ProjectName
from falsework_control.frame.schemas import In, Name, Out

TypePattern = Annotated[
    str,
    Field(max_length=100, pattern=r"^[a-z0-9-]+\.(\*|[a-z0-9._-]+)$", examples=["instance.*"]),
]
TypePatterns = Annotated[list[TypePattern], Field(max_length=50, description="Empty for all.")]


class EventOut(Schema):
    id: UUID
    created_at: datetime
    type: str = Field(description="`<resource type>.<verb>`, such as `instance.created`.")
    message: str
    data: dict[str, Any]
    actor: str = Field(description="The user who caused it; empty if the system did.")
    request_id: str = Field(
        description="The `X-Request-Id` of the request that caused it, or empty."
    )
    project_id: UUID | None
    resource_type: str
    resource_id: UUID
    resource_name: str


class AuditEntryOut(Schema):
    id: UUID
    created_at: datetime
    actor: str
    token_id: UUID | None = Field(description="Null for a session.")
    address: str
    request_id: str
    operation: str = Field(description="The route's `operationId`.")
    method: str
    path: str
    fields: list[str] = Field(description="The names of the fields that the body had.")
    status: int
    code: str = Field(description="The problem's code; empty on success.")
    project_id: UUID | None
    resource_id: UUID | None
    resource_name: str


class WebhookIn(In):
    name: Name
    url: str = Field(max_length=2000, examples=["https://hooks.example/falsework"])
    types: TypePatterns = []
    everything: bool = Field(False, description="For operators: all projects' and nodes' events.")


class WebhookChange(In):
    url: str | None = Field(None, max_length=2000)
    types: TypePatterns | None = None
    enabled: bool | None = None


class WebhookOut(Out):
    name: str
    project: ProjectName | None
    url: str
    types: list[str]
    enabled: bool
    failures: int = Field(description="Failed attempts since the last delivery.")
    last_error: str
    delivered_at: datetime | None


class WebhookWithSecret(WebhookOut):
    secret: str = Field(description="Signs each delivery. It is shown only this once.")
