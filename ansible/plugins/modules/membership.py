#!/usr/bin/python
from __future__ import annotations

DOCUMENTATION = """
module: membership
short_description: Manage a user's role in a project
version_added: 0.1.0
author: The Falsework authors (!UNKNOWN)
description:
  - For the project's admins. The user must exist.
extends_documentation_fragment:
  - falsework.cloud.api
  - falsework.cloud.api.module
options:
  name:
    description: The user's name.
    type: str
    required: true
    aliases: [user]
  role:
    description: Needed unless O(state=absent).
    type: str
    choices: [viewer, member, admin]
  state:
    description: Whether it should exist.
    type: str
    choices: [present, absent]
    default: present
"""

EXAMPLES = """
- name: Let Ada manage the shop
  falsework.cloud.membership:
    project: shop
    user: ada
    role: admin
"""

RETURN = """
membership:
  description: The API's object. Null if there is none, as in check mode before it is made.
  type: dict
  returned: success
"""

from ..module_utils.api import Json
from ..module_utils.resource import Resource

OPTIONS = {
    "name": {"type": "str", "required": True, "aliases": ["user"]},
    "role": {"type": "str", "choices": ["viewer", "member", "admin"]},
    "state": {"type": "str", "choices": ["present", "absent"], "default": "present"},
}


class Membership(Resource):
    noun = "membership"
    changeable = ("role",)

    @property
    def path(self) -> tuple[str, ...]:
        return ("projects", self.project, "members", self.params["name"])

    def find(self) -> Json | None:
        return self.get(*self.path)

    def create(self, wish: Json) -> Json:
        return dict(self.api.put(*self.path, json={"role": wish["role"]}))

    def update(self, found: Json, changes: Json) -> Json:
        return self.create(changes)

    def delete(self, found: Json) -> None:
        self.api.delete(*self.path)


def main() -> None:
    Membership.run(OPTIONS, required_if=[("state", "present", ["role"])])


if __name__ == "__main__":
    main()
