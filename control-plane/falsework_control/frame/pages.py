"""Cursor pagination: a page costs the same wherever it lies, and no insert shifts it."""

import base64
import json
from typing import Any, TypeVar

from django.core.exceptions import ValidationError
from django.db.models import Model, Q, QuerySet
from django.http import HttpRequest
from ninja import Field, Schema
from ninja.pagination import PaginationBase

from falsework_control.frame.problems import Invalid

M = TypeVar("M", bound=Model)

CURSOR_VERSION = 1


class CursorPages(PaginationBase):
    """Follows the queryset's `order_by` (its own non-null columns); else oldest first."""

    class Input(Schema):
        limit: int = Field(100, ge=1, le=500)
        cursor: str = Field("", max_length=1000, description="A page's `next_cursor`.")
        search: str = Field("", max_length=100, description="Part of a name, in any case.")

    class Output(Schema):
        items: list[Any]
        next_cursor: str | None = Field(description="Null on the last page.")

    def paginate_queryset(
        self, queryset: QuerySet[Any], pagination: Input, request: HttpRequest, **params: Any
    ) -> dict[str, Any]:
        if not isinstance(queryset, QuerySet):
            return {"items": queryset, "next_cursor": None}
        order = _total_order(queryset)
        rows = queryset.order_by(*order)
        if pagination.search:
            column = getattr(queryset.model, "searched_column", "name")
            if not hasattr(queryset.model, column):
                raise Invalid("This list cannot be searched.", field="search")
            rows = rows.filter(**{f"{column}__icontains": pagination.search})
        if pagination.cursor:
            rows = rows.filter(_after(order, _decode(pagination.cursor, queryset.model, order)))
        page = list(rows[: pagination.limit + 1])
        items, more = page[: pagination.limit], len(page) > pagination.limit
        return {"items": items, "next_cursor": _encode(items[-1], order) if more else None}


def _total_order(queryset: QuerySet[Any]) -> list[str]:
    order = [str(key) for key in queryset.query.order_by or queryset.model._meta.ordering]
    order = order or ["created_at"]
    return [*order, "-id" if order[-1].startswith("-") else "id"]


def _after(order: list[str], values: list[Any]) -> Q:
    """The rows that sort after `values`, led by a range so that an index scan starts there."""
    column, beyond = order[0].lstrip("-"), "lt" if order[0].startswith("-") else "gt"
    past = Q(**{f"{column}__{beyond}": values[0]})
    if len(order) == 1:
        return past
    return Q(**{f"{column}__{beyond}e": values[0]}) & (past | _after(order[1:], values[1:]))


def _encode(row: Model, order: list[str]) -> str:
    values = [str(getattr(row, key.lstrip("-"))) for key in order]
    return base64.urlsafe_b64encode(json.dumps([CURSOR_VERSION, *values]).encode()).decode()


def _decode(cursor: str, model: Any, order: list[str]) -> list[Any]:
    try:
        version, *values = json.loads(base64.urlsafe_b64decode(cursor))
        if version == CURSOR_VERSION and all(text.isprintable() for text in values):
            columns = (model._meta.get_field(key.lstrip("-")) for key in order)
            return [_parse(column, text) for column, text in zip(columns, values, strict=True)]
    except (ValueError, TypeError, AttributeError, ValidationError, RecursionError):
        pass
    raise Invalid("This is not a cursor that this list gave out.", field="cursor")


def _parse(column: Any, text: str) -> Any:
    value = column.to_python(text)
    column.run_validators(value)
    return value


def matching(rows: QuerySet[M], **filters: Any) -> QuerySet[M]:
    """Applies the filters that a caller gave: those that are not None."""
    return rows.filter(**{lookup: value for lookup, value in filters.items() if value is not None})
