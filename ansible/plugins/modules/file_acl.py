#!/usr/bin/python
from __future__ import annotations

DOCUMENTATION = """
module: file_acl
short_description: Manage the ACL of a file or a directory in a branch
version_added: 0.1.0
author: The Falsework authors (!UNKNOWN)
description:
  - Each change adds a version, and older versions stay as open as they were.
extends_documentation_fragment:
  - falsework.cloud.api
  - falsework.cloud.api.module
options:
  branch:
    description: The branch, by name or id.
    type: str
    required: true
  path:
    description: A path that exists in the branch.
    type: str
    required: true
  grants:
    description:
      - The whole ACL, which is needed unless O(state=absent). Each key is C(user:NAME),
        C(project:NAME) or C(everyone).
      - Each value is some of the letters r (read), w (write) and c (change the ACL). Without c,
        the task's user can change it no more.
    type: dict
  state:
    description: With V(absent), the file is left to the directories above it, which may open it.
    type: str
    choices: [present, absent]
    default: present
"""

EXAMPLES = """
- name: Keep the certificates to Ada
  falsework.cloud.file_acl:
    branch: web
    path: /etc/ssl/private
    grants:
      user:ada: rwc
"""

RETURN = """
grants:
  description: Each principal's rights. Null if the file has no ACL of its own.
  type: dict
  returned: success
"""

from ..module_utils.acl import Acl

OPTIONS = {
    "branch": {"type": "str", "required": True},
    "path": {"type": "str", "required": True},
    "grants": {"type": "dict"},
    "state": {"type": "str", "choices": ["present", "absent"], "default": "present"},
}


class FileAcl(Acl):
    route = "file-acl"


def main() -> None:
    FileAcl.run(OPTIONS, required_if=[("state", "present", ["grants"])])


if __name__ == "__main__":
    main()
