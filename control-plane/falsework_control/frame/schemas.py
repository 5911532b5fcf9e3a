"""The bases of request and response bodies."""

from datetime import UTC, datetime
from typing import Annotated, Any
from uuid import UUID

from ninja import Schema
from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from falsework_control.frame.records import parse_id

NAME_LENGTH = 63
NAME_PATTERN = r"^[A-Za-z0-9][A-Za-z0-9._-]*$"


def _not_an_id(name: str) -> str:
    if parse_id(name):
        raise ValueError("A name may not look like an id")
    return name


def _in_utc(moment: datetime) -> datetime:
    if not 1970 <= moment.year < 9000:
        raise ValueError("The year is out of range")
    return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)


Moment = Annotated[datetime, AfterValidator(_in_utc)]
"""A date or a time that a caller gives, in UTC unless it says otherwise."""
Name = Annotated[
    str,
    Field(min_length=1, max_length=NAME_LENGTH, pattern=NAME_PATTERN),
    AfterValidator(_not_an_id),
]
Reference = Annotated[str, Field(min_length=1, max_length=255, description="A name or an id.")]
Description = Annotated[str, Field(max_length=1000)]
Label = Annotated[str, Field(min_length=1, max_length=63, pattern=r"^[^\x00-\x1f\x7f]+$")]
Labels = Annotated[list[Label], Field(max_length=50), AfterValidator(lambda all: sorted(set(all)))]


class In(BaseModel):
    """A request body. A misspelt field is an error rather than silently ignored."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    def changes(self) -> dict[str, Any]:
        """For PATCH: the fields that were sent and are not null."""
        sent = {name: getattr(self, name) for name in self.model_fields_set}
        return {name: value for name, value in sent.items() if value is not None}


class Out(Schema):
    """A response body made from a `Record`."""

    id: UUID
    created_at: datetime
    updated_at: datetime
