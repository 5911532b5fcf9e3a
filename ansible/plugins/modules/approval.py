#!/usr/bin/python
from __future__ import annotations

DOCUMENTATION = """
module: approval
short_description: Approve firmware measurements for a group of nodes
version_added: 0.1.0
author: The Falsework authors (!UNKNOWN)
description:
  - For operators. The group is the nodes that meet every condition given, now or later.
  - An approval has no name. It is known by its kind, its group and its measurements.
extends_documentation_fragment:
  - falsework.cloud.api
  - falsework.cloud.api.module
options:
  measurements:
    description: As C(falsework trust show) lists them for a node.
    type: list
    elements: dict
    required: true
    suboptions:
      pcr:
        description: The register that it was measured into.
        type: int
        choices: [0, 2, 4]
        required: true
      digest:
        description: A SHA-256, in hex.
        type: str
        required: true
      description:
        description: What it is. It is never compared.
        type: str
  kind:
    description: A V(vmm) is a binary that may be given keys.
    type: str
    choices: [firmware, vmm]
    default: firmware
  all:
    description: For every node. Needed to approve with no condition.
    type: bool
    default: false
  node:
    description: For this node.
    type: str
  zone:
    description: For the nodes in this zone.
    type: str
  rack:
    description: For those in this rack.
    type: str
  tag:
    description: For those with this tag.
    type: str
  reason:
    description: Why. It is never compared.
    type: str
  state:
    description: With V(absent), a node that relied on it gets no key at its next boot.
    type: str
    choices: [present, absent]
    default: present
"""

EXAMPLES = """
- name: Approve the new firmware of a rack
  falsework.cloud.approval:
    rack: A7
    reason: BIOS 2.14
    measurements:
      - pcr: 0
        digest: 5f70bf18a086007016e948b04aed3b82103a36bea41755b6cddfaf10ace3c6ef
"""

RETURN = """
approval:
  description: The API's object. Null if there is none, as in check mode before it is made.
  type: dict
  returned: success
"""

from ..module_utils.api import Json
from ..module_utils.task import Refusal, Task

CONDITIONS = ("node", "zone", "rack", "tag")

OPTIONS = {
    "measurements": {
        "type": "list",
        "elements": "dict",
        "required": True,
        "options": {
            "pcr": {"type": "int", "choices": [0, 2, 4], "required": True},
            "digest": {"type": "str", "required": True},
            "description": {"type": "str"},
        },
    },
    "kind": {"type": "str", "choices": ["firmware", "vmm"], "default": "firmware"},
    "all": {"type": "bool", "default": False},
    "node": {"type": "str"},
    "zone": {"type": "str"},
    "rack": {"type": "str"},
    "tag": {"type": "str"},
    "reason": {"type": "str"},
    "state": {"type": "str", "choices": ["present", "absent"], "default": "present"},
}


class Approval(Task):
    def work(self) -> None:
        wish, is_live = self._wish(), not self.module.check_mode
        listed = self.api.list("approvals", kind=wish["kind"])
        found = [each for each in listed if _identity(each) == _identity(wish)]
        self.result["approval"] = None
        if self.params["state"] == "absent":
            for each in found:
                if is_live:
                    self.api.delete("approvals", each["id"])
                self.note_change(wish, {})
        elif found:
            self.result["approval"] = found[0]
        else:
            if is_live:
                self.result["approval"] = self.api.post("approvals", json=wish)
            self.note_change({}, wish)

    def _wish(self) -> Json:
        wish = self.given("measurements", "kind", "all", "reason", *CONDITIONS)
        if not any(map(wish.get, ("all", *CONDITIONS))):
            raise Refusal("Give a node, a zone, a rack or a tag, or set all: true.")
        for measurement in wish["measurements"]:
            measurement["digest"] = measurement["digest"].lower()
        if wish.get("node") and (node := self.get("nodes", wish["node"])):
            wish["node"] = node["name"]
        return wish


def _identity(approval: Json) -> object:
    group = [approval.get(name) or None for name in CONDITIONS]
    return group, {(each["pcr"], each["digest"]) for each in approval["measurements"]}


def main() -> None:
    Approval.run(OPTIONS)


if __name__ == "__main__":
    main()
