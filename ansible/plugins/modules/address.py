#!/usr/bin/python
from __future__ import annotations

DOCUMENTATION = """
module: address
short_description: Manage a reserved or virtual address
version_added: 0.1.0
author: The Falsework authors (!UNKNOWN)
description:
  - A reserved address outlives the instances that are given it. A virtual one is given to none,
    and guests move it among themselves.
extends_documentation_fragment:
  - falsework.cloud.api
  - falsework.cloud.api.module
options:
  name:
    description: Its name.
    type: str
    required: true
  network:
    description: A name or an id; else the default network. It cannot change.
    type: str
  address:
    description: Else the next free one. It cannot change.
    type: str
  version:
    description: The IP version. It cannot change.
    type: int
    choices: [4, 6]
  virtual:
    description: Whether it is a virtual IP. It cannot change.
    type: bool
  instance:
    description: The instance to attach it to, or empty for none. The guest sees it when it is
      reinstalled.
    type: str
  state:
    description: Whether it should exist.
    type: str
    choices: [present, absent]
    default: present
"""

EXAMPLES = """
- name: Set a virtual IP aside
  falsework.cloud.address:
    name: cluster
    network: lan
    virtual: true
"""

RETURN = """
address:
  description: The API's object. Null if there is none, as in check mode before it is made.
  type: dict
  returned: success
"""

from contextlib import suppress
from typing import Any

from ..module_utils.api import Json
from ..module_utils.resource import Resource
from ..module_utils.subnets import canonical

with suppress(ImportError):
    from falsework.errors import ApiError

OPTIONS = {
    "name": {"type": "str", "required": True},
    "network": {"type": "str"},
    "address": {"type": "str"},
    "version": {"type": "int", "choices": [4, 6]},
    "virtual": {"type": "bool"},
    "instance": {"type": "str"},
    "state": {"type": "str", "choices": ["present", "absent"], "default": "present"},
}


class Address(Resource):
    noun, collection = "address", "addresses"
    fixed = ("network", "address", "version", "virtual")

    def has(self, found: Json, name: str, value: Any) -> bool:
        if name == "network":
            return value in (found["network"], found["network_id"])
        if name == "virtual":
            return bool(value == (found["kind"] == "virtual"))
        return super().has(found, name, canonical(value) if name == "address" else value)

    def settle(self, found: Json) -> None:
        if (instance := self.params["instance"]) is None:
            return
        wanted = self._id_of(instance) if instance else None
        if wanted == found["instance_id"]:
            return
        if not self.module.check_mode:
            path = ("addresses", found["id"])
            if found["instance_id"]:
                self.api.post(*path, "detach")
            try:
                if wanted:
                    self.api.post(*path, "attach", json={"instance_id": wanted})
            except ApiError:
                if found["instance_id"]:
                    self.api.post(*path, "attach", json={"instance_id": found["instance_id"]})
                raise
            self.refresh()
        self.note_change({"instance_id": found["instance_id"]}, {"instance_id": wanted})

    def _id_of(self, instance: str) -> str:
        self.api.project = self.project
        look_up = self.get if self.module.check_mode else self.api.get
        found = look_up("instances", instance)
        return str(found["id"]) if found else instance


def main() -> None:
    Address.run(OPTIONS)


if __name__ == "__main__":
    main()
