#!/usr/bin/python
from __future__ import annotations

DOCUMENTATION = """
module: qos
short_description: Set the QoS of a VM's disk or network card
version_added: 0.1.0
author: The Falsework authors (!UNKNOWN)
description:
  - For the project's admins. It applies under the running guest.
extends_documentation_fragment:
  - falsework.cloud.api
  - falsework.cloud.api.module
options:
  instance:
    description: The VM, by name or id.
    type: str
    required: true
  interface:
    description: V(disk), or V(net0) and so on.
    type: str
    required: true
  guarantee_bytes_per_second:
    description: What it always gets. One that its host cannot keep is refused.
    type: int
  limit_bytes_per_second:
    description: The most that it gets, or 0 for no limit.
    type: int
  weight:
    description: Its part of what is owed to nobody, from 1 to 1000.
    type: int
"""

EXAMPLES = """
- name: Promise the database 50 MiB/s of disk
  falsework.cloud.qos:
    instance: db
    interface: disk
    guarantee_bytes_per_second: 52428800
"""

RETURN = """
qos:
  description: The API's interface. Null in check mode before its VM is made.
  type: dict
  returned: success
"""

from ..module_utils.task import Task

TERMS = ("guarantee_bytes_per_second", "limit_bytes_per_second", "weight")

OPTIONS = {
    "instance": {"type": "str", "required": True},
    "interface": {"type": "str", "required": True},
    **{name: {"type": "int"} for name in TERMS},
}


class Qos(Task):
    clearable = ("limit_bytes_per_second",)

    def work(self) -> None:
        path = ("instances", self.params["instance"], "interfaces", self.params["interface"])
        self.result["qos"] = self.get(*path) if self.module.check_mode else self.api.get(*path)
        held, wish = self.result["qos"] or {}, self.given(*TERMS)
        changes = {name: term for name, term in wish.items() if term != held.get(name)}
        if changes:
            if not self.module.check_mode:
                self.result["qos"] = self.api.patch(*path, json=changes)
            self.note_change({name: held.get(name) for name in changes}, changes)


def main() -> None:
    Qos.run(OPTIONS)


if __name__ == "__main__":
    main()
