#!/usr/bin/python
from __future__ import annotations

DOCUMENTATION = """
module: ssh_key
short_description: Manage a project's SSH key
version_added: 0.1.0
author: The Falsework authors (!UNKNOWN)
description:
  - Another key under the same name replaces the old one. Instances keep the keys that they were
    given.
extends_documentation_fragment:
  - falsework.cloud.api
  - falsework.cloud.api.module
options:
  name:
    description: Its name.
    type: str
    required: true
  public_key:
    description: In OpenSSH's or RFC 4716's form. Its comment is not compared. Needed unless
      O(state=absent).
    type: str
  state:
    description: Whether it should exist.
    type: str
    choices: [present, absent]
    default: present
"""

EXAMPLES = """
- name: Add my key
  falsework.cloud.ssh_key:
    name: laptop
    public_key: "{{ lookup('file', '~/.ssh/id_ed25519.pub') }}"
"""

RETURN = """
ssh_key:
  description: The API's object. Null if there is none, as in check mode before it is made.
  type: dict
  returned: success
"""

from typing import Any

from ..module_utils.api import Json
from ..module_utils.resource import Resource
from ..module_utils.task import Refusal

OPTIONS = {
    "name": {"type": "str", "required": True},
    "public_key": {"type": "str"},
    "state": {"type": "str", "choices": ["present", "absent"], "default": "present"},
}


class SshKey(Resource):
    noun, collection = "ssh_key", "ssh-keys"
    changeable = ("public_key",)

    def work(self) -> None:
        if "PRIVATE KEY" in (key := self.params["public_key"] or "") or key.startswith("PuTTY"):
            self.module.no_log_values.add(key)
            raise Refusal("This is a private key. Keep it secret, and give the .pub file.")
        super().work()

    def has(self, found: Json, name: str, value: Any) -> bool:
        return found["public_key"].split()[1] in "".join(value.split())

    def update(self, found: Json, changes: Json) -> Json:
        """The API cannot change a key, and a damaged one must not cost the project its old one."""
        self.delete(found)
        try:
            return self.create({"name": found["name"], **changes})
        except Exception:
            self.create({"name": found["name"], "public_key": found["public_key"]})
            raise


def main() -> None:
    SshKey.run(OPTIONS, required_if=[("state", "present", ["public_key"])])


if __name__ == "__main__":
    main()
