#!/usr/bin/python
from __future__ import annotations

DOCUMENTATION = """
module: resource_info
short_description: List resources of one type
version_added: 0.1.0
author: The Falsework authors (!UNKNOWN)
description:
  - Without a project, it lists all that the caller may see.
extends_documentation_fragment:
  - falsework.cloud.api
  - falsework.cloud.api.module
options:
  type:
    description: What to list.
    type: str
    required: true
    choices:
      [addresses, branches, file-hosts, flavors, hosts, images, instances, mounts, networks, nodes,
       policies, projects, rollouts, services, snapshots, ssh-keys, tokens, views]
  name:
    description: Only those with this very name.
    type: str
  filters:
    description: Filters of the API's list, such as C(state) or C(tag).
    type: dict
    default: {}
"""

EXAMPLES = """
- name: Find the free nodes of a rack
  falsework.cloud.resource_info:
    type: nodes
    filters:
      rack: A7
      state: available
  register: free
"""

RETURN = """
resources:
  description: The API's objects.
  type: list
  returned: success
"""

from ..module_utils.task import Task

OPTIONS = {
    "type": {
        "type": "str",
        "required": True,
        "choices": [
            "addresses",
            "branches",
            "file-hosts",
            "flavors",
            "hosts",
            "images",
            "instances",
            "mounts",
            "networks",
            "nodes",
            "policies",
            "projects",
            "rollouts",
            "services",
            "snapshots",
            "ssh-keys",
            "tokens",
            "views",
        ],
    },
    "name": {"type": "str"},
    "filters": {"type": "dict", "default": {}},
}


class ResourceInfo(Task):
    def work(self) -> None:
        name = self.params["name"]
        found = self.api.list(self.params["type"], **{"search": name, **self.params["filters"]})
        self.result["resources"] = [each for each in found if name in (None, each["name"])]


def main() -> None:
    ResourceInfo.run(OPTIONS)


if __name__ == "__main__":
    main()
