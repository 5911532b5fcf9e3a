"""Turns any exception into a problem, so that a client only ever meets one kind of error."""

import logging
import re
from typing import Any

import ninja.errors
from django.core.exceptions import ObjectDoesNotExist
from django.db import DataError, IntegrityError, InterfaceError, OperationalError
from django.db.models import ProtectedError
from django.http import Http404, HttpRequest, HttpResponse
from psycopg import errors as postgres

from falsework_control.frame import problems
from falsework_control.frame.problems import Problem

log = logging.getLogger(__name__)


def respond(request: HttpRequest, error: Any) -> HttpResponse:
    problem = explain(error)
    if problem is None:
        log.error("%s %r failed.", request.method, request.path, exc_info=error)
        problem = Problem("The request failed; the cause is in the server's log.")
    return problem.response()


def explain(error: BaseException) -> Problem | None:
    match error:
        case Problem():
            return error
        case ninja.errors.ValidationError():
            faults = {_field(fault["loc"]): _message(fault["msg"]) for fault in error.errors}
            detail = " ".join(f"{field}: {message}" for field, message in list(faults.items())[:5])
            return problems.Invalid(detail, errors=faults)
        case ninja.errors.HttpError(__cause__=Problem() as cause):
            return cause
        case ninja.errors.HttpError():
            return problems.Malformed(f"{error}.")
        case Http404() | ObjectDoesNotExist():
            return problems.NotFound("There is no such resource.")
        case ProtectedError():
            nouns = {str(row._meta.verbose_name_plural) for row in error.protected_objects}
            return problems.Conflict(f"It still has {', '.join(sorted(nouns))}.", code="in-use")
        case IntegrityError(__cause__=postgres.UniqueViolation() as cause):
            return _duplicate(cause)
        case IntegrityError(__cause__=postgres.ForeignKeyViolation()):
            return problems.Conflict("Something that it refers to changed meanwhile; try again.")
        case DataError():
            return problems.Invalid("A value is too long or out of range.")
        case OperationalError(__cause__=postgres.DeadlockDetected()):
            return problems.Unavailable("It collided with another request.", retry_after=1)
        case OperationalError() | InterfaceError():
            log.warning("PostgreSQL failed: %s", str(error).partition("\n")[0])
            return problems.Unavailable("The database cannot be reached.", retry_after=2)
    return None


def _field(location: tuple[str | int, ...]) -> str:
    """("body", "<parameter>", "ports", 0, "mac") is `ports.0.mac`."""
    path = location[2:] if location[0] == "body" else location[1:]
    return ".".join(map(str, path)) or "body"


def _message(text: str) -> str:
    return text.removeprefix("Value error, ").rstrip(".") + "."


def _duplicate(cause: postgres.UniqueViolation) -> Problem:
    key = re.match(r"Key \((.*?)\)=", cause.diag.message_detail or "")
    columns = re.findall(r"\w+", key[1]) if key else []
    columns = [name for name in columns if name not in ("project_id", "lower", "text")]
    field = "name" if "name" in columns or not columns else columns[-1].removesuffix("_id")
    return problems.Conflict(f"That {field} is already taken.", code="already-exists", field=field)
