#!/usr/bin/python
from __future__ import annotations

DOCUMENTATION = """
module: flavor
short_description: Manage a flavor
version_added: 0.1.0
author: The Falsework authors (!UNKNOWN)
description:
  - A flavor is the least that a node must have. For operators.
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
  cpu_count:
    description: The fewest CPUs.
    type: int
  memory_bytes:
    description: The least memory.
    type: int
  disk_bytes:
    description: The smallest root disk.
    type: int
  node_tags:
    description: The node must have them all.
    type: list
    elements: str
  default:
    description: Whether instances that name no flavor get this one.
    type: bool
  standby_nodes:
    description: How many free nodes are kept powered on, past firmware.
    type: int
  state:
    description: Whether it should exist.
    type: str
    choices: [present, absent]
    default: present
"""

EXAMPLES = """
- name: Define large nodes
  falsework.cloud.flavor:
    name: large
    cpu_count: 64
    memory_bytes: "{{ '256G' | human_to_bytes }}"
"""

RETURN = """
flavor:
  description: The API's object. Null if there is none, as in check mode before it is made.
  type: dict
  returned: success
"""

from ..module_utils.resource import Resource

OPTIONS = {
    "name": {"type": "str", "required": True},
    "description": {"type": "str"},
    "cpu_count": {"type": "int"},
    "memory_bytes": {"type": "int"},
    "disk_bytes": {"type": "int"},
    "node_tags": {"type": "list", "elements": "str"},
    "default": {"type": "bool"},
    "standby_nodes": {"type": "int"},
    "state": {"type": "str", "choices": ["present", "absent"], "default": "present"},
}


class Flavor(Resource):
    noun, collection = "flavor", "flavors"
    changeable = (
        "description",
        "cpu_count",
        "memory_bytes",
        "disk_bytes",
        "node_tags",
        "default",
        "standby_nodes",
    )
    unordered = ("node_tags",)


def main() -> None:
    Flavor.run(OPTIONS)


if __name__ == "__main__":
    main()
