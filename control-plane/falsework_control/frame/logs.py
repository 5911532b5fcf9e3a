"""The log's two formats, and the request id that follows a request's work from program to program.

An id has the form that Ironic takes from a client: `req-` and a UUID.
"""

import json
import logging
import re
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from datetime import UTC, datetime
from typing import Any

from falsework_control.frame import environment as env

HEADER = "X-Request-Id"

_request_id: ContextVar[str] = ContextVar("request_id", default="")
_CONTROLS = re.compile(r"[\x00-\x1f\x7f]")


def request_id() -> str:
    """Empty for work that no request has caused."""
    return _request_id.get()


def id_for(offered: str) -> str:
    """A client's or a proxy's id is kept if it is a UUID, in any usual spelling."""
    with suppress(ValueError):
        return f"req-{uuid.UUID(offered.removeprefix('req-'))}"
    return f"req-{uuid.uuid4()}"


@contextmanager
def on_behalf_of(id: str) -> Iterator[None]:
    token = _request_id.set(id)
    try:
        yield
    finally:
        _request_id.reset(token)


def passed_on(header: str = HEADER) -> dict[str, str]:
    """The headers that tell another service whose work this is."""
    return {header: request_id()} if request_id() else {}


def _time(record: logging.LogRecord) -> str:
    moment = datetime.fromtimestamp(record.created, UTC)
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")


class TextFormatter(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:
        # A tenant's text must not pass for a line of its own.
        message = _CONTROLS.sub(lambda found: repr(found[0])[1:-1], record.message)
        cause = f"[{request_id()}] " if request_id() else ""
        return f"{_time(record)} {record.levelname} {record.name}: {cause}{message}"


class JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": _time(record),
            "level": record.levelname.lower(),
            "logger": record.name,
            "request_id": request_id() or None,
            "message": record.getMessage(),
            **getattr(record, "facts", {}),
        }
        if record.exc_info:
            line["exception"] = self.formatException(record.exc_info)
        return json.dumps(line, default=str)


def configuration() -> dict[str, Any]:
    """For `logging.config.dictConfig`."""
    level = env.choice("LOG_LEVEL", "info", "debug", "warning", "error")
    is_json = env.choice("LOG_FORMAT", "text", "json") == "json"
    return {
        "version": 1,
        "disable_existing_loggers": False,
        "formatters": {"line": {"()": JsonFormatter if is_json else TextFormatter}},
        "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "line"}},
        "root": {"handlers": ["stderr"], "level": level.upper()},
        "loggers": {
            "celery": {"level": "WARNING"},
            "django.request": {"level": "CRITICAL"},
            # It logs whole URLs, and a tenant's may hold a secret.
            "httpx": {"level": "WARNING"},
        },
    }
