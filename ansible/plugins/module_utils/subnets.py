"""Compares the subnets that a task gives with those that a network has."""

from __future__ import annotations

from ipaddress import ip_address, ip_network
from typing import Any

from .api import Json


def canonical(value: Any) -> Any:
    """Every address in the API's spelling. What is no address is left for the API to judge."""
    if isinstance(value, dict):
        return {key: canonical(item) for key, item in value.items()}
    if isinstance(value, list):
        return [canonical(item) for item in value]
    try:
        return str(ip_network(value) if "/" in value else ip_address(value))
    except ValueError:
        return value


def plan(present: list[Json], wanted: list[Json]) -> tuple[list[str], dict[str, Json], list[Json]]:
    """The ids to delete, the changes by id, and the subnets to add."""
    unmatched = {subnet["cidr"]: subnet for subnet in present}
    changed, added = {}, []
    for wish in canonical(wanted):
        if wish.get("gateway") == "":
            wish["gateway"] = None
        if (found := unmatched.pop(wish["cidr"], None)) is None:
            added.append(wish)
        elif changes := {key: value for key, value in wish.items() if found[key] != value}:
            changed[found["id"]] = changes
    return [subnet["id"] for subnet in unmatched.values()], changed, added
