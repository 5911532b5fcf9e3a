from datetime import datetime
from typing import Any
from uuid import UUID

from ninja import Field, Schema


class EventOut(Schema):
    id: UUID
    created_at: datetime
    type: str = Field(description="`<resource type>.<verb>`, such as `instance.created`.")
    message: str
    data: dict[str, Any]
    actor: str = Field(description="The user who caused it; empty if the system did.")
    project_id: UUID | None
    resource_type: str
    resource_id: UUID
    resource_name: str
