"""What every module does: connect, work, wait, and report."""

from __future__ import annotations

import time
from collections.abc import Callable, Collection
from contextlib import suppress
from functools import cached_property
from typing import Any

from ansible.module_utils.basic import AnsibleModule, missing_required_lib

from .api import INSTALLED, Json, connect

with suppress(ImportError):
    from falsework.errors import ApiError, FalseworkError

CONNECTION: Json = {
    "api_url": {"type": "str"},
    "api_token": {"type": "str", "no_log": True},
    "ca_file": {"type": "path"},
    "project": {"type": "str"},
}
POLL_SECONDS = 1


class Refusal(Exception):
    """Fails the task with its message."""


class Task:
    """One run of a module. `result` is reported whether `work` returns or raises."""

    clearable: Collection[str] = ()
    """Options in which an empty text, or 0, stands for the API's null."""

    def __init__(self, module: AnsibleModule) -> None:
        self.module = module
        self.params: Json = module.params
        self.api = connect(self.params)
        self.result: Json = {"changed": False}

    @classmethod
    def run(cls, options: Json, **rules: Any) -> None:
        module = AnsibleModule(CONNECTION | options, supports_check_mode=True, **rules)
        if not INSTALLED:
            module.fail_json(msg=missing_required_lib("falsework"))
        result: Json = {}
        try:
            task = cls(module)
            result = task.result
            task.work()
        except ApiError as error:
            module.fail_json(msg=str(error), code=error.code, **result)
        except (FalseworkError, Refusal, OSError) as error:
            module.fail_json(msg=str(error), **result)
        module.exit_json(**result)

    def work(self) -> None:
        raise NotImplementedError

    def given(self, *names: str) -> Json:
        wish = without_none({name: self.params[name] for name in names})
        return {name: it or None if name in self.clearable else it for name, it in wish.items()}

    def get(self, *path: str) -> Json | None:
        try:
            return dict(self.api.get(*path))
        except ApiError as error:
            if error.code == "not-found":
                return None
            raise

    def is_same(self, collection: str, one: str | None, other: str | None) -> bool:
        """Whether two names or ids mean one resource, or both mean none."""
        if one == other or not (one and other):
            return one == other
        found = self.get(collection, one)
        return bool(found and other in (found["id"], found["name"]))

    @cached_property
    def project(self) -> str:
        """The name of the project in which the API would create things."""
        if self.api.project:
            found = self.get("projects", self.api.project)
            return str(found["name"]) if found else self.api.project
        caller = self.api.get("caller")
        has_one = len(caller["projects"]) == 1 and not caller["operator"]
        return str(caller["projects"][0]["name"]) if has_one else "default"

    def note_change(self, before: Json, after: Json) -> None:
        self.result["changed"] = True
        diff = self.result.setdefault("diff", {"before": {}, "after": {}})
        diff["before"] = before | diff["before"]
        diff["after"] |= after

    def wait(self, what: str, is_done: Callable[[], object]) -> None:
        deadline = time.monotonic() + self.params["timeout"]
        while not is_done():
            if time.monotonic() > deadline:
                raise Refusal(f"Waited {self.params['timeout']} seconds in vain for {what}.")
            time.sleep(POLL_SECONDS)


def without_none(value: Any) -> Any:
    """Ansible gives None for each option and suboption that was left out."""
    if isinstance(value, dict):
        return {key: without_none(item) for key, item in value.items() if item is not None}
    return [without_none(item) for item in value] if isinstance(value, list) else value
