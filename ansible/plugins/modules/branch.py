#!/usr/bin/python
from __future__ import annotations

DOCUMENTATION = """
module: branch
short_description: Manage a branch of files, a fork or a snapshot
version_added: 0.1.0
author: The Falsework authors (!UNKNOWN)
description:
  - With O(state=absent), every version of it is lost. Its forks and snapshots keep their files.
extends_documentation_fragment:
  - falsework.cloud.api
  - falsework.cloud.api.module
options:
  name:
    description: Its name.
    type: str
    required: true
  description:
    description: Free text.
    type: str
  kind:
    description: By default V(private) with a source, and V(shared) without. It cannot change.
    type: str
    choices: [shared, private, snapshot, unversioned]
  source:
    description: The branch to fork, by name or id. It counts only at creation.
    type: str
  at:
    description: The source's version, by number or time; by default its newest. It counts only at
      creation.
    type: str
  retention:
    description: The whole rule. A version stays while either part keeps it. With neither, all stay.
    type: dict
    suboptions:
      keep_versions:
        description: Keeps this many of the newest versions.
        type: int
      keep_days:
        description: Keeps each version that was the newest within this many days.
        type: int
  state:
    description: Whether it should exist.
    type: str
    choices: [present, absent]
    default: present
"""

EXAMPLES = """
- name: Fork the base tree for the web servers
  falsework.cloud.branch:
    name: web
    source: base
    retention:
      keep_days: 30

- name: Keep it as it is before a release
  falsework.cloud.branch:
    name: web-before-13
    source: web
    kind: snapshot
"""

RETURN = """
branch:
  description: The API's object. Null if there is none, as in check mode before it is made.
  type: dict
  returned: success
"""

from typing import Any

from ..module_utils.api import Json
from ..module_utils.resource import Resource
from ..module_utils.task import Refusal, without_none

OPTIONS = {
    "name": {"type": "str", "required": True},
    "description": {"type": "str"},
    "kind": {"type": "str", "choices": ["shared", "private", "snapshot", "unversioned"]},
    "source": {"type": "str"},
    "at": {"type": "str"},
    "retention": {
        "type": "dict",
        "options": {"keep_versions": {"type": "int"}, "keep_days": {"type": "int"}},
    },
    "state": {"type": "str", "choices": ["present", "absent"], "default": "present"},
}


class Branch(Resource):
    noun, collection = "branch", "branches"
    changeable = ("description", "retention")
    fixed = ("kind",)
    initial = ("source", "at")

    def has(self, found: Json, name: str, value: Any) -> bool:
        return super().has(without_none(found), name, value)

    def create(self, wish: Json) -> Json:
        if "source" in wish:
            fork = {name: value for name, value in wish.items() if name != "source"}
            return dict(self.api.post("branches", wish["source"], "fork", json=fork))
        if wish.get("kind") == "snapshot":
            raise Refusal(f"There is no snapshot {wish['name']} yet. Give its source.")
        return super().create(wish)


def main() -> None:
    Branch.run(OPTIONS, required_by={"at": "source"})


if __name__ == "__main__":
    main()
