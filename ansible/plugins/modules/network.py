#!/usr/bin/python
from __future__ import annotations

DOCUMENTATION = """
module: network
short_description: Manage a network and its subnets
version_added: 0.1.0
author: The Falsework authors (!UNKNOWN)
description:
  - A running guest is never reconfigured. It sees a change when it is reinstalled.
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
  shared:
    description: Whether this is a network for all projects, or one of the project's own. For
      operators.
    type: bool
    default: false
  default:
    description: Whether instances that name no network join it.
    type: bool
  vlan:
    description: For operators. It cannot change.
    type: int
  tagged:
    description: Whether guests tag their frames; by default, if there is a VLAN. It cannot
      change.
    type: bool
  mtu:
    description: 1500 by default.
    type: int
  subnets:
    description: All of its subnets, in any order. Those that are not listed are deleted.
    type: list
    elements: dict
    suboptions:
      cidr:
        description: The range, which identifies the subnet.
        type: str
        required: true
      gateway:
        description: The default route. Empty for none.
        type: str
      dns_servers:
        description: Name servers.
        type: list
        elements: str
      dns_search:
        description: Search domains.
        type: list
        elements: str
      routes:
        description: Other routes.
        type: list
        elements: dict
        suboptions:
          destination:
            description: A CIDR.
            type: str
            required: true
          gateway:
            description: The next hop.
            type: str
            required: true
      reserved_ranges:
        description: Addresses that are given out only on request.
        type: list
        elements: dict
        suboptions:
          first:
            description: The lowest.
            type: str
            required: true
          last:
            description: The highest.
            type: str
            required: true
  state:
    description: Whether it should exist.
    type: str
    choices: [present, absent]
    default: present
"""

EXAMPLES = """
- name: Make the default network
  falsework.cloud.network:
    name: lan
    shared: true
    default: true
    subnets:
      - cidr: 192.0.2.0/24
        gateway: 192.0.2.1
"""

RETURN = """
network:
  description: The API's object. Null if there is none, as in check mode before it is made.
  type: dict
  returned: success
"""

from typing import Any

from ..module_utils import subnets
from ..module_utils.api import Json
from ..module_utils.resource import Resource

OPTIONS = {
    "name": {"type": "str", "required": True},
    "description": {"type": "str"},
    "shared": {"type": "bool", "default": False},
    "default": {"type": "bool"},
    "vlan": {"type": "int"},
    "tagged": {"type": "bool"},
    "mtu": {"type": "int"},
    "subnets": {
        "type": "list",
        "elements": "dict",
        "options": {
            "cidr": {"type": "str", "required": True},
            "gateway": {"type": "str"},
            "dns_servers": {"type": "list", "elements": "str"},
            "dns_search": {"type": "list", "elements": "str"},
            "routes": {
                "type": "list",
                "elements": "dict",
                "options": {
                    "destination": {"type": "str", "required": True},
                    "gateway": {"type": "str", "required": True},
                },
            },
            "reserved_ranges": {
                "type": "list",
                "elements": "dict",
                "options": {
                    "first": {"type": "str", "required": True},
                    "last": {"type": "str", "required": True},
                },
            },
        },
    },
    "state": {"type": "str", "choices": ["present", "absent"], "default": "present"},
}


class Network(Resource):
    noun, collection = "network", "networks"
    changeable = ("description", "default", "mtu", "subnets")
    fixed = ("vlan", "tagged")
    initial = ("shared",)

    def is_meant(self, candidate: Json) -> bool:
        return bool(candidate["shared"]) if self.params["shared"] else super().is_meant(candidate)

    def has(self, found: Json, name: str, value: Any) -> bool:
        if name == "subnets":
            return not any(subnets.plan(found[name], value))
        return super().has(found, name, value)

    def create(self, wish: Json) -> Json:
        added = subnets.plan([], wish.get("subnets", []))[2]
        return super().create(wish | {"subnets": added})

    def update(self, found: Json, changes: Json) -> Json:
        if "subnets" in changes:
            deleted, changed, added = subnets.plan(found["subnets"], changes["subnets"])
            for subnet_id in deleted:
                self.api.delete("subnets", subnet_id)
            for subnet_id, change in changed.items():
                self.api.patch("subnets", subnet_id, json=change)
            for subnet in added:
                self.api.post("subnets", json={"network": found["id"], **subnet})
        return super().update(found, {name: changes[name] for name in changes.keys() - {"subnets"}})


def main() -> None:
    Network.run(OPTIONS)


if __name__ == "__main__":
    main()
