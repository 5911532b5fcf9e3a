#!/usr/bin/python
from __future__ import annotations

DOCUMENTATION = """
module: service
short_description: Manage a file service or a network service
version_added: 0.1.0
author: The Falsework authors (!UNKNOWN)
description:
  - For the project's admins. A service with clients cannot be removed.
  - O(zone), O(beside) and O(host) count when it is created, and are never compared.
extends_documentation_fragment:
  - falsework.cloud.api
  - falsework.cloud.api.module
options:
  name:
    description: Its name.
    type: str
    required: true
  kind:
    description: Needed to create it. It cannot change.
    type: str
    choices: [file, network]
  cpu_count:
    description: By default 1. It cannot change.
    type: int
  memory_bytes:
    description: By default 512 MiB. It cannot change.
    type: int
  zone:
    description: The zone of its host.
    type: str
  beside:
    description: A service whose host, and so whose clients, it is to share.
    type: str
  host:
    description: This host and no other. For operators.
    type: str
  policy:
    description: For a file service, by name or id. Empty means none, which closes labelled files.
    type: str
  firewall:
    description: All of a network service's rules. The first that matches decides. Otherwise what
      goes out passes, and nothing comes in.
    type: list
    elements: dict
    suboptions:
      action:
        description: What it does.
        type: str
        required: true
        choices: [allow, deny]
      direction:
        description: As the client sees it.
        type: str
        required: true
        choices: [in, out]
      protocol:
        description: What it is for.
        type: str
        choices: [tcp, udp, any]
        default: any
      ports:
        description: Those that are connected or sent to, as V(80) or V(80-89).
        type: str
        default: 0-65535
      peer:
        description: The other end's address or network. Without it, any.
        type: str
  auto_upgrade:
    description: Whether it restarts by itself when there is a new image.
    type: bool
  upgrade:
    description: Whether this task restarts it with the newest image, if it has an older one.
    type: bool
    default: false
  force:
    description: Whether a file service is removed even with writes that have not landed.
    type: bool
    default: false
  wait:
    description: Whether to wait until it is healthy.
    type: bool
    default: true
  timeout:
    description: The most seconds to wait.
    type: int
    default: 900
  state:
    description: Whether it should exist.
    type: str
    choices: [present, absent]
    default: present
"""

EXAMPLES = """
- name: Hold the web servers' network stacks
  falsework.cloud.service:
    name: net
    kind: network
    firewall:
      - {action: allow, direction: in, protocol: tcp, ports: "443"}
"""

RETURN = """
service:
  description: The API's object. Null if there is none, as in check mode before it is made.
  type: dict
  returned: success
"""

import ipaddress
import re
from typing import Any

from ..module_utils.api import Json
from ..module_utils.resource import Resource
from ..module_utils.task import Refusal

OPTIONS = {
    "name": {"type": "str", "required": True},
    "kind": {"type": "str", "choices": ["file", "network"]},
    "cpu_count": {"type": "int"},
    "memory_bytes": {"type": "int"},
    "zone": {"type": "str"},
    "beside": {"type": "str"},
    "host": {"type": "str"},
    "policy": {"type": "str"},
    "firewall": {
        "type": "list",
        "elements": "dict",
        "options": {
            "action": {"type": "str", "required": True, "choices": ["allow", "deny"]},
            "direction": {"type": "str", "required": True, "choices": ["in", "out"]},
            "protocol": {"type": "str", "choices": ["tcp", "udp", "any"], "default": "any"},
            "ports": {"type": "str", "default": "0-65535"},
            "peer": {"type": "str"},
        },
    },
    "auto_upgrade": {"type": "bool"},
    "upgrade": {"type": "bool", "default": False},
    "force": {"type": "bool", "default": False},
    "wait": {"type": "bool", "default": True},
    "timeout": {"type": "int", "default": 900},
    "state": {"type": "str", "choices": ["present", "absent"], "default": "present"},
}


class Service(Resource):
    noun, collection = "service", "services"
    changeable = ("policy", "firewall", "auto_upgrade")
    fixed = ("kind", "cpu_count", "memory_bytes")
    initial = ("zone", "beside", "host")
    clearable = ("policy",)

    def given(self, *names: str) -> Json:
        wish = super().given(*names)
        if "firewall" in wish:
            wish["firewall"] = [_rule(each) for each in wish["firewall"]]
        return wish

    def has(self, found: Json, name: str, value: Any) -> bool:
        if name == "policy":
            return self.is_same("policies", value, found[name])
        return super().has(found, name, value)

    def delete(self, found: Json) -> None:
        self.api.delete(self.collection, found["id"], force=self.params["force"])

    def settle(self, found: Json) -> None:
        if self.params["upgrade"] and found["upgradable"]:
            self.act(found, "upgrade", "upgraded")
        if self.params["wait"] and not self.module.check_mode:
            self.wait(
                f"{found['name']} to be healthy", lambda: self.refresh()["state"] == "healthy"
            )


def _rule(option: Json) -> Json:
    """As the API gives it back."""
    if not (ports := re.fullmatch(r"([0-9]{1,5})(?:-([0-9]{1,5}))?", option["ports"])):
        raise Refusal(f"{option['ports']!r} is not a port, or a range such as 80-89.")
    try:
        peer = str(ipaddress.ip_network(option["peer"])) if "peer" in option else None
    except ValueError as error:
        raise Refusal(f"A rule's peer is wrong: {error}.") from None
    return {
        **{name: option[name] for name in ("action", "direction", "protocol")},
        "peer": peer,
        "first_port": int(ports[1]),
        "last_port": int(ports[2] or ports[1]),
    }


def main() -> None:
    Service.run(OPTIONS)


if __name__ == "__main__":
    main()
