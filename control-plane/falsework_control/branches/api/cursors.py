"""Cursors for the lists that come from the store, and not from a table."""

import base64
import json
from typing import Annotated, Any, TypeVar

from pydantic import Field, TypeAdapter

from falsework_control.frame.pages import CURSOR_VERSION
from falsework_control.frame.problems import Invalid

T = TypeVar("T")

Count = Annotated[int, Field(ge=0, lt=2**31)]


def encode(position: Any) -> str | None:
    if position is None:
        return None
    text = json.dumps([CURSOR_VERSION, position], default=str, ensure_ascii=False)
    return base64.urlsafe_b64encode(text.encode()).decode()


def decode(cursor: str, shape: TypeAdapter[T]) -> T | None:
    if not cursor:
        return None
    try:
        version, position = json.loads(base64.urlsafe_b64decode(cursor))
        if version == CURSOR_VERSION:
            return shape.validate_json(json.dumps(position))
    except (ValueError, TypeError, RecursionError):
        pass
    raise Invalid("This is not a cursor that this list gave out.", field="cursor")
