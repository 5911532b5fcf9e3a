#!/usr/bin/python
from __future__ import annotations

DOCUMENTATION = """
module: view
short_description: Manage a view, which is one name space made of branches
version_added: 0.1.0
author: The Falsework authors (!UNKNOWN)
description:
  - Its mounts follow a change. Removing it leaves the branches.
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
  attachments:
    description: All that it is made of, in any order. Needed to create it.
    type: list
    elements: dict
    suboptions:
      at:
        description: Where it appears in the view.
        type: str
        required: true
      branch:
        description: By name or id. Without one it is an empty directory, which must be
          non-persistent or volatile.
        type: str
      path:
        description: The directory or the single file in the branch.
        type: str
        default: /
      mode:
        description: What becomes of writes.
        type: str
        required: true
        choices: [read-only, read-write, non-persistent, volatile]
  state:
    description: Whether it should exist.
    type: str
    choices: [present, absent]
    default: present
"""

EXAMPLES = """
- name: Put a web server's files together
  falsework.cloud.view:
    name: web
    attachments:
      - {at: /, branch: web, mode: read-write}
      - {at: /srv, branch: site, path: /public, mode: read-only}
      - {at: /tmp, mode: volatile}
"""

RETURN = """
view:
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
    "attachments": {
        "type": "list",
        "elements": "dict",
        "options": {
            "at": {"type": "str", "required": True},
            "branch": {"type": "str"},
            "path": {"type": "str", "default": "/"},
            "mode": {
                "type": "str",
                "required": True,
                "choices": ["read-only", "read-write", "non-persistent", "volatile"],
            },
        },
    },
    "state": {"type": "str", "choices": ["present", "absent"], "default": "present"},
}


class View(Resource):
    noun, collection = "view", "views"
    changeable = ("description", "attachments")

    def has(self, found: Json, name: str, value: Any) -> bool:
        if name != "attachments":
            return super().has(found, name, value)
        held = [_terms(one, one["branch_id"]) for one in found[name]]
        wanted = [_terms(one, self._branch_id(one.get("branch"))) for one in value]
        return sorted(held) == sorted(wanted)

    def _branch_id(self, reference: str | None) -> str | None:
        """One that is hidden or gone can stay attached by its id."""
        branch = reference and self.get("branches", reference)
        return branch["id"] if branch else reference


def _terms(attachment: Json, branch_id: str | None) -> tuple[str, ...]:
    return attachment["at"], branch_id or "", attachment["path"], attachment["mode"]


def main() -> None:
    View.run(OPTIONS)


if __name__ == "__main__":
    main()
