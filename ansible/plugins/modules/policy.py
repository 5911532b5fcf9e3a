#!/usr/bin/python
from __future__ import annotations

DOCUMENTATION = """
module: policy
short_description: Manage which boots may use which labelled files
version_added: 0.1.0
author: The Falsework authors (!UNKNOWN)
description:
  - For the project's admins. A client that loses trust loses its open files.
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
  boots:
    description: All that it trusts, in any order. Any other has level 0.
    type: list
    elements: dict
    suboptions:
      measurement:
        description: The C(vm.measurement) of a VM that has booted.
        type: str
        required: true
      level:
        description: From 0 to 9.
        type: int
        required: true
      description:
        description: Free text.
        type: str
        default: ""
  labels:
    description: All that it opens, in any order. Any other is closed.
    type: list
    elements: dict
    suboptions:
      label:
        description: As files have it.
        type: str
        required: true
      read:
        description: The least level that may read. Without it, nobody may.
        type: int
      write:
        description: The least level that may write. Without it, nobody may.
        type: int
  state:
    description: Whether it should exist.
    type: str
    choices: [present, absent]
    default: present
"""

EXAMPLES = """
- name: Let VMs that boot as the golden one did read the payroll
  falsework.cloud.policy:
    name: strict
    boots:
      - measurement: "{{ golden.instance.vm.measurement }}"
        level: 1
    labels:
      - {label: payroll, read: 1}
"""

RETURN = """
policy:
  description: The API's object. Null if there is none, as in check mode before it is made.
  type: dict
  returned: success
"""

from typing import Any

from ..module_utils.api import Json
from ..module_utils.resource import Resource

OPTIONS = {
    "name": {"type": "str", "required": True},
    "description": {"type": "str"},
    "boots": {
        "type": "list",
        "elements": "dict",
        "options": {
            "measurement": {"type": "str", "required": True},
            "level": {"type": "int", "required": True},
            "description": {"type": "str", "default": ""},
        },
    },
    "labels": {
        "type": "list",
        "elements": "dict",
        "options": {
            "label": {"type": "str", "required": True},
            "read": {"type": "int"},
            "write": {"type": "int"},
        },
    },
    "state": {"type": "str", "choices": ["present", "absent"], "default": "present"},
}


class Policy(Resource):
    noun, collection = "policy", "policies"
    changeable = ("description", "boots", "labels")

    def given(self, *names: str) -> Json:
        """A rule keeps its nulls, which the API wants spelled out."""
        return {name: self.params[name] for name in super().given(*names)}

    def has(self, found: Json, name: str, value: Any) -> bool:
        if isinstance(value, list):
            return len(value) == len(found[name]) and all(it in value for it in found[name])
        return super().has(found, name, value)


def main() -> None:
    Policy.run(OPTIONS)


if __name__ == "__main__":
    main()
