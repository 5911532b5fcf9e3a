"""The OpenAPI document: what the routes declare, plus the manners that they all share."""

import functools
import json
from typing import Any

from django.core.serializers.json import DjangoJSONEncoder

from falsework_control.accounts.credentials import CSRF_HEADER, SESSION_COOKIE
from falsework_control.frame.problems import MEDIA_TYPE
from falsework_control.server import idempotency
from falsework_control.server.api import api
from falsework_control.server.manners import ROUTES, Route
from falsework_control.server.tidying import tidy
from falsework_control.server.urls import PREFIX

_TEXT = {"type": "string"}
_PROBLEM = {
    "description": "An error (RFC 9457). Some codes add members of their own.",
    "type": "object",
    "required": ["type", "title", "status", "code", "detail", "errors"],
    "properties": {
        "type": _TEXT,
        "title": _TEXT,
        "status": {"type": "integer"},
        "code": {**_TEXT, "description": "A stable word, for programs."},
        "detail": {**_TEXT, "description": "A sentence, for people."},
        "errors": {
            "type": "array",
            "items": {
                "type": "object",
                "required": ["field", "message"],
                "properties": {"field": _TEXT, "message": _TEXT},
            },
        },
    },
}
_PARAMETERS = {
    "project": ("query", "The project to create in, look names up in, and list from."),
    "If-None-Match": ("header", "Answer 304 if the ETag is still this."),
    "If-Match": ("header", "Answer 412 unless the ETag is still this."),
    idempotency.HEADER: ("header", "A repeat with this key gets the first reply again."),
}
_MEANINGS = {
    400: "The body is not JSON.",
    401: "The credentials are missing, wrong or expired.",
    403: "The caller's role is not enough.",
    404: "It does not exist, or the caller may not see it.",
    409: "The present state does not allow it.",
    412: "It has changed since it was read.",
    413: "The body is too large.",
    422: "An input is not valid; `errors` says which.",
    429: "Too many requests; wait for Retry-After.",
    503: "A service that this needs is away; try again.",
}
_SECURITY = {
    "token": {"type": "http", "scheme": "bearer"},
    "session": {
        "type": "apiKey",
        "in": "cookie",
        "name": SESSION_COOKIE,
        "description": f"A write also needs the session's `csrf_token` in {CSRF_HEADER}.",
    },
}


def _failures(route: Route) -> list[int]:
    statuses = [401, 403, 404, 409, 422, 429, 503]
    if route.path in ("/health", "/ready", "/version", "/metrics", "/openapi.json"):
        return [422, 429, 503] if route.policy.counted else [422, 503]
    return statuses if route.method == "GET" else sorted([*statuses, 400, 412, 413])


def _has_etag(operation: dict[str, Any], route: Route) -> bool:
    media = operation["responses"].get("200", {}).get("content", {})
    return route.method == "GET" and "application/json" in media


def _shared_parameters(operation: dict[str, Any], route: Route) -> list[str]:
    if route.policy.public:
        return []
    names = [] if "{project}" in route.path else ["project"]
    if route.method == "GET":
        return [*names, "If-None-Match"] if _has_etag(operation, route) else names
    if route.method != "POST" and ("GET", route.path) in ROUTES:
        names.append("If-Match")
    return [*names, idempotency.HEADER] if route.policy.atomic else names


def _describe(operation: dict[str, Any], route: Route) -> None:
    declared = {parameter["name"] for parameter in operation["parameters"]}
    operation["parameters"] += [
        {"$ref": f"#/components/parameters/{name}"}
        for name in _shared_parameters(operation, route)
        if name not in declared
    ]
    for status in _failures(route):
        reference = {"$ref": f"#/components/responses/Problem{status}"}
        operation["responses"].setdefault(str(status), reference)
    operation["summary"] = route.name.replace("_", " ").capitalize()
    if _has_etag(operation, route):
        operation["responses"]["304"] = {"description": "Not modified."}
    if route.policy.public:
        operation["security"] = []
    else:
        operation["x-least-role"] = route.policy.role


@functools.cache
def text() -> str:
    generated = api.get_openapi_schema(path_prefix=PREFIX)
    spec = json.loads(json.dumps(generated, cls=DjangoJSONEncoder))
    for path, operations in spec["paths"].items():
        for method, operation in operations.items():
            _describe(operation, ROUTES[method.upper(), "/" + path.removeprefix(PREFIX)])
    tidy(spec)
    spec["info"]["description"] = "A control plane for bare metal. See docs/api.md."
    spec["security"] = [{name: []} for name in _SECURITY]
    components = spec["components"]
    components["schemas"] = dict(sorted({**components["schemas"], "Problem": _PROBLEM}.items()))
    components["securitySchemes"] = _SECURITY
    components["parameters"] = {
        name: {"name": name, "in": place, "description": description, "schema": _TEXT}
        for name, (place, description) in _PARAMETERS.items()
    }
    components["responses"] = {
        f"Problem{status}": {
            "description": description,
            "content": {MEDIA_TYPE: {"schema": {"$ref": "#/components/schemas/Problem"}}},
        }
        for status, description in _MEANINGS.items()
    }
    return json.dumps(spec, indent=2) + "\n"
