"""What the module `instance` does only for a VM: it resizes, equips and moves it in place."""

from __future__ import annotations

from typing import Any

from .api import Json
from .resource import Resource
from .task import Refusal

EQUIPMENT = ("views", "network_service")
HOSTS = ("host", "disk_host")
FITTINGS = ("flavor", *EQUIPMENT, *HOSTS)
ERRANDS = ("snapshotting", "rolling-back", "moving")
AT_REST = ("running", "stopped", "failed")
COLLECTIONS = {"flavor": "flavors", "network_service": "services", **dict.fromkeys(HOSTS, "hosts")}


def is_fitted(task: Resource, name: str, wanted: Any, held: Any) -> bool:
    if name != "views":
        return task.is_same(COLLECTIONS[name], wanted, held)
    return len(wanted) == len(held) and all(
        any(_is_same_view(task, wish, view) for wish in wanted) for view in held
    )


def _is_same_view(task: Resource, wish: Json, view: Json) -> bool:
    return (
        wish.get("tag", view["view"][:36]) == view["tag"]
        and task.is_same("views", wish["view"], view["view"])
        and task.is_same("services", wish.get("service"), view["service"])
    )


def refit(task: Resource, changes: Json) -> None:
    """Starts again what it had to stop, even if a step is refused."""
    must_stop = _rest(task)["state"] != "stopped" and not changes.keys() <= set(HOSTS)
    if must_stop:
        _ask(task, "stop", task.given("force"))
        _rest(task)
    # A service stays on its host, so a VM leaves the old ones first, and joins new ones last.
    views = changes.get("views", ())
    joins = changes.get("network_service") or any("service" in view for view in views)
    try:
        for step in (_move, _equip) if joins else (_equip, _move):
            step(task, changes)
        if "flavor" in changes:
            _ask(task, "resize", {"flavor": changes["flavor"]})
    finally:
        if must_stop and task.params["state"] != "stopped":
            _ask(task, "start", None)


def _equip(task: Resource, changes: Json) -> None:
    if wish := {name: changes[name] for name in EQUIPMENT if name in changes}:
        _ask(task, "equip", wish)


def _move(task: Resource, changes: Json) -> None:
    if changes.keys() & set(HOSTS):
        _ask(task, "move", task.given("force", "disk_host", *changes.keys() & {"host"}))
        if error := _rest(task)["error"]:
            raise Refusal(f"{task.params['name']} could not be moved: {error['message']}")


def _ask(task: Resource, action: str, body: Json | None) -> None:
    task.api.post("instances", task.result["instance"]["id"], action, json=body)
    # A step that is refused later does not undo this one.
    task.result["changed"] = True


def _rest(task: Resource) -> Json:
    task.wait(f"{task.params['name']} to come to rest", lambda: task.refresh()["state"] in AT_REST)
    return dict(task.result["instance"])
