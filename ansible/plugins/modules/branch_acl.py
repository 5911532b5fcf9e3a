#!/usr/bin/python
from __future__ import annotations

DOCUMENTATION = """
module: branch_acl
short_description: Manage who may use a branch
version_added: 0.1.0
author: The Falsework authors (!UNKNOWN)
description:
  - Its maker and the project's admins can always change the ACL again.
extends_documentation_fragment:
  - falsework.cloud.api
  - falsework.cloud.api.module
options:
  branch:
    description: The branch, by name or id.
    type: str
    required: true
  grants:
    description:
      - The whole ACL. Each key is C(user:NAME), C(project:NAME) or C(everyone).
      - Each value is some of the letters n (read the newest version), w (write), o (read old
        versions) and c (change the ACL and the settings).
    type: dict
    required: true
"""

EXAMPLES = """
- name: Let Ada write, and the rest of the shop read
  falsework.cloud.branch_acl:
    branch: web
    grants:
      user:ada: nwo
      project:shop: "no"
"""

RETURN = """
grants:
  description: Each principal's rights.
  type: dict
  returned: success
"""

from ..module_utils.acl import Acl

OPTIONS = {
    "branch": {"type": "str", "required": True},
    "grants": {"type": "dict", "required": True},
}


class BranchAcl(Acl):
    route = "acl"


def main() -> None:
    BranchAcl.run(OPTIONS)


if __name__ == "__main__":
    main()
