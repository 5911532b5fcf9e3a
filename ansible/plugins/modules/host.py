#!/usr/bin/python
from __future__ import annotations

DOCUMENTATION = """
module: host
short_description: Manage a host, which runs VMs
version_added: 0.1.0
author: The Falsework authors (!UNKNOWN)
description:
  - For operators. Only the task that makes a host gets its agent's token, as C(host.token). Give
    that task C(no_log).
extends_documentation_fragment:
  - falsework.cloud.api
  - falsework.cloud.api.module
options:
  name:
    description: Its name.
    type: str
    required: true
  zone:
    description: Its zone, or empty for none.
    type: str
  rack:
    description: Its rack, or empty for none.
    type: str
  tags:
    description: All of its tags. They count as a node's do.
    type: list
    elements: str
  cpu_ratio:
    description: Virtual CPUs for each real one.
    type: float
  disk_bytes_per_second:
    description: What its disk can always deliver. With 0, no disk gets a guarantee.
    type: int
  network_bytes_per_second:
    description: The same for its network.
    type: int
  qos:
    description: Whether guarantees, limits and weights apply.
    type: bool
  draining:
    description: Whether it takes no VM, and moves all away. That restarts those that run.
    type: bool
  install:
    description: Turns a node into this host, unless it has joined or is being installed. That makes
      a protected instance in the project, and a token that replaces C(host.token).
    type: dict
    suboptions:
      node:
        description: By name or id.
        type: str
        required: true
      image:
        description: Debian 12 or later, with cloud-init.
        type: str
        required: true
      network:
        description: Else the default network.
        type: str
  force:
    description: Whether it is removed even with writes to views that have not landed.
    type: bool
    default: false
  wait:
    description: Whether to wait until it is ready or, if it is draining, empty.
    type: bool
    default: false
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
- name: Turn a node into a host
  falsework.cloud.host:
    name: vm-1
    install: {node: a7-01, image: debian}
    wait: true

- name: Empty it
  falsework.cloud.host:
    name: vm-1
    draining: true
    wait: true
"""

RETURN = """
host:
  description: The API's object. Null if there is none, as in check mode before it is made.
  type: dict
  returned: success
"""

from ..module_utils.api import Json
from ..module_utils.resource import Resource

CLEARABLE = ("zone", "rack", "disk_bytes_per_second", "network_bytes_per_second")

OPTIONS = {
    "name": {"type": "str", "required": True},
    "zone": {"type": "str"},
    "rack": {"type": "str"},
    "tags": {"type": "list", "elements": "str"},
    "cpu_ratio": {"type": "float"},
    "disk_bytes_per_second": {"type": "int"},
    "network_bytes_per_second": {"type": "int"},
    "qos": {"type": "bool"},
    "draining": {"type": "bool"},
    "install": {
        "type": "dict",
        "options": {
            "node": {"type": "str", "required": True},
            "image": {"type": "str", "required": True},
            "network": {"type": "str"},
        },
    },
    "force": {"type": "bool", "default": False},
    "wait": {"type": "bool", "default": False},
    "timeout": {"type": "int", "default": 3600},
    "state": {"type": "str", "choices": ["present", "absent"], "default": "present"},
}


class Host(Resource):
    noun, collection = "host", "hosts"
    changeable = (*CLEARABLE, "tags", "cpu_ratio", "qos", "draining")
    clearable = CLEARABLE
    unordered = ("tags",)

    def create(self, wish: Json) -> Json:
        made = super().create({name: value for name, value in wish.items() if name != "draining"})
        return made | self.update(made, {"draining": True}) if wish.get("draining") else made

    def delete(self, found: Json) -> None:
        self.api.delete(self.collection, found["id"], force=self.params["force"])

    def settle(self, found: Json) -> None:
        is_live = not self.module.check_mode
        if self.params["install"] and found["state"] == "joining" and not found["instance_id"]:
            self.act(found, "install", "installing", self.given("install")["install"])
        if is_live and self.params["wait"]:
            goal = "empty" if found["draining"] else "ready"
            self.wait(f"{found['name']} to be {goal}", self._is_done)

    def _is_done(self) -> bool:
        host = self.refresh()
        if host["draining"]:
            return not (host["load"]["machines"] or host["load"]["disk_bytes"])
        return bool(host["state"] == "ready")


def main() -> None:
    Host.run(OPTIONS)


if __name__ == "__main__":
    main()
