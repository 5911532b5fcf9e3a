#!/usr/bin/python
from __future__ import annotations

DOCUMENTATION = """
module: quota
short_description: Set a project's quotas
version_added: 0.1.0
author: The Falsework authors (!UNKNOWN)
description:
  - For operators. Quotas that are not named stay as they are.
extends_documentation_fragment:
  - falsework.cloud.api
  - falsework.cloud.api.module
options:
  limits:
    description: Each limit by the name of its quota. Null means no limit.
    type: dict
    required: true
"""

EXAMPLES = """
- name: Limit the shop
  falsework.cloud.quota:
    project: shop
    limits:
      instances: 20
      addresses: null
"""

RETURN = """
quotas:
  description: Each quota with its C(name), C(limit) and C(used).
  type: list
  returned: success
"""

from ..module_utils.task import Refusal, Task

OPTIONS = {
    "limits": {"type": "dict", "required": True},
}


class Quota(Task):
    def work(self) -> None:
        path = ("projects", self.project, "quotas")
        found = self.get(*path) if self.module.check_mode else self.api.get(*path)
        limits = {quota["name"]: quota["limit"] for quota in found["quotas"]} if found else {}
        wanted = {name: _limit(name, value) for name, value in self.params["limits"].items()}
        changes = {
            name: limit for name, limit in wanted.items() if (name, limit) not in limits.items()
        }
        if changes:
            if not self.module.check_mode:
                found = self.api.patch(*path, json={"limits": changes})
            self.note_change({name: limits.get(name) for name in changes}, changes)
        self.result["quotas"] = found["quotas"] if found else []


def _limit(name: str, value: object) -> int | None:
    if value is not None and not str(value).isdecimal():
        raise Refusal(f"The limit of {name} must be a whole number or null, not {value!r}.")
    return None if value is None else int(str(value))


def main() -> None:
    Quota.run(OPTIONS)


if __name__ == "__main__":
    main()
