#!/usr/bin/python
from __future__ import annotations

DOCUMENTATION = """
module: project
short_description: Manage a project
version_added: 0.1.0
author: The Falsework authors (!UNKNOWN)
description:
  - For operators. Only an empty project can be deleted.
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
  state:
    description: Whether it should exist.
    type: str
    choices: [present, absent]
    default: present
"""

EXAMPLES = """
- name: Make a project
  falsework.cloud.project:
    name: shop
    description: The web shop
"""

RETURN = """
project:
  description: The API's object. Null if there is none, as in check mode before it is made.
  type: dict
  returned: success
"""

from ..module_utils.api import Json
from ..module_utils.resource import Resource

OPTIONS = {
    "name": {"type": "str", "required": True},
    "description": {"type": "str"},
    "state": {"type": "str", "choices": ["present", "absent"], "default": "present"},
}


class Project(Resource):
    noun, collection = "project", "projects"
    changeable = ("description",)

    def find(self) -> Json | None:
        # The project that other tasks work in may be the one that is yet to be made.
        self.api.project = None
        return super().find()


def main() -> None:
    Project.run(OPTIONS)


if __name__ == "__main__":
    main()
