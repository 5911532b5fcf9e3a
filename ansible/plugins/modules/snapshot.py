#!/usr/bin/python
from __future__ import annotations

DOCUMENTATION = """
module: snapshot
short_description: Manage a snapshot of a VM's disk and views
version_added: 0.1.0
author: The Falsework authors (!UNKNOWN)
description:
  - It is taken once, as a power cut would leave them, and outlasts the VM. The task waits until
    it is ready.
extends_documentation_fragment:
  - falsework.cloud.api
  - falsework.cloud.api.module
options:
  name:
    description: Its name.
    type: str
    required: true
  instance:
    description: The VM, by name or id. Needed to take it. It cannot change.
    type: str
  description:
    description: Free text. It counts when the snapshot is taken, and is never compared.
    type: str
  timeout:
    description: The most seconds to wait.
    type: int
    default: 3600
  state:
    description: Whether it should exist.
    type: str
    choices: [present, absent]
    default: present
"""

EXAMPLES = """
- name: Keep the VM as it is before the upgrade
  falsework.cloud.snapshot:
    name: web-before-13
    instance: web
"""

RETURN = """
snapshot:
  description: The API's object. Null if there is none, as in check mode before it is made.
  type: dict
  returned: success
"""

from typing import Any

from ..module_utils.api import Json
from ..module_utils.resource import Resource
from ..module_utils.task import Refusal

OPTIONS = {
    "name": {"type": "str", "required": True},
    "instance": {"type": "str"},
    "description": {"type": "str"},
    "timeout": {"type": "int", "default": 3600},
    "state": {"type": "str", "choices": ["present", "absent"], "default": "present"},
}


class Snapshot(Resource):
    noun, collection = "snapshot", "snapshots"
    fixed = ("instance",)
    initial = ("description",)

    def has(self, found: Json, name: str, value: Any) -> bool:
        return value == found["instance"] or self.is_same("instances", value, found["instance_id"])

    def settle(self, found: Json) -> None:
        if not self.module.check_mode:
            self.wait(f"{found['name']} to be taken", lambda: self.refresh()["state"] != "taking")
        if (snapshot := self.result[self.noun])["state"] == "failed":
            raise Refusal(f"{snapshot['name']} failed: {snapshot['error']}")


def main() -> None:
    Snapshot.run(OPTIONS)


if __name__ == "__main__":
    main()
