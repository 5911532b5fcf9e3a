"""Clears a generated OpenAPI document of what would only clutter the clients made from it."""

import re
from collections.abc import Iterator
from typing import Any

Json = dict[str, Any]

_SCHEMAS = "#/components/schemas/"


def tidy(spec: Json) -> None:
    schemas: Json = spec["components"]["schemas"]
    operations = [one for methods in spec["paths"].values() for one in methods.values()]
    parameters = [one for operation in operations for one in operation["parameters"]]
    for parameter in parameters:
        _never_null(parameter.get("schema", {}))

    asked = _reachable([parameters, [one.get("requestBody") for one in operations]], schemas)
    answered = _reachable([one["responses"] for one in operations], schemas)
    for name in answered - asked:
        # A default makes a field optional to send, but a reply always has it.
        if "properties" in schemas[name]:
            schemas[name]["required"] = list(schemas[name]["properties"])

    used = {_renamed(name): schemas[name] for name in asked | answered}
    spec["components"]["schemas"] = dict(sorted(used.items()))
    for node in _objects([spec["paths"], used]):
        if isinstance(node.get("title"), str):
            del node["title"]
        if isinstance(node.get("$ref"), str):
            node["$ref"] = _renamed(node["$ref"])


def _renamed(name: str) -> str:
    return re.sub(r"\bPaged(\w+?)(Out)?$", r"\1Page", name)


def _never_null(schema: Json) -> None:
    """A parameter can be left out, but has no way to spell null."""
    schema.pop("description", None)
    options = [one for one in schema.pop("anyOf", []) if one != {"type": "null"}]
    if options:
        schema.update(options[0] if len(options) == 1 else {"anyOf": options})


def _objects(value: Any) -> Iterator[Json]:
    if isinstance(value, dict):
        yield value
        value = list(value.values())
    if isinstance(value, list):
        for item in value:
            yield from _objects(item)


def _reachable(roots: Any, schemas: Json) -> set[str]:
    found: set[str] = set()
    pending = [roots]
    while pending:
        for node in _objects(pending.pop()):
            name = str(node.get("$ref")).removeprefix(_SCHEMAS)
            if name in schemas and name not in found:
                found.add(name)
                pending.append(schemas[name])
    return found
