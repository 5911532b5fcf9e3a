from __future__ import annotations

DOCUMENTATION = """
name: instances
short_description: Falsework's instances as hosts
version_added: 0.1.0
author: The Falsework authors (!UNKNOWN)
description:
  - Reads a file whose name ends in C(falsework.yml) or C(falsework.yaml).
  - Without a project, it lists every instance that the caller may see.
  - Each host is in C(falsework), C(project_NAME), C(rack_NAME), C(zone_NAME), C(tag_NAME)
    and C(phase_NAME). Characters that no group's name may have become underscores.
  - A server is in C(kind_metal). A VM is in C(kind_vm), in C(host_NAME) for the host that runs it,
    and in C(service_NAME) for each service that it uses.
  - It is in C(encrypted) if its disk is encrypted or on its way there, and in C(requires_trust)
    if it takes only a trusted node.
  - C(ansible_host) is the instance's first address, and C(falsework_instance) the API's object.
extends_documentation_fragment:
  - falsework.cloud.api
  - ansible.builtin.constructed
options:
  plugin:
    description: Marks the file as this plug-in's.
    type: str
    required: true
    choices: [falsework.cloud.instances]
  filters:
    description: Filters of the API's list of instances, such as C(state), C(tag) or C(zone).
    type: dict
    default: {}
  hostname:
    description: What names a host. Two instances that would share a name are an error.
    type: str
    choices: [name, name.project, id]
    default: name
"""

EXAMPLES = """
plugin: falsework.cloud.instances
filters:
  state: running
keyed_groups:
  - key: falsework_instance.image or 'none'
    prefix: image
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from ansible.errors import AnsibleParserError
from ansible.module_utils.basic import missing_required_lib
from ansible.plugins.inventory import BaseInventoryPlugin, Constructable

from ..module_utils.api import INSTALLED, Json, connect

with suppress(ImportError):
    from falsework.errors import FalseworkError


class InventoryModule(BaseInventoryPlugin, Constructable):
    NAME = "falsework.cloud.instances"

    def verify_file(self, path: str) -> bool:
        return path.endswith(("falsework.yml", "falsework.yaml")) and super().verify_file(path)

    def parse(self, inventory: Any, loader: Any, path: str, cache: bool = True) -> None:
        super().parse(inventory, loader, path, cache)
        self._read_config_data(path)
        if not INSTALLED:
            raise AnsibleParserError(missing_required_lib("falsework"))
        try:
            api = connect(self.get_options())
            instances = list(api.list("instances", **self.get_option("filters")))
        except FalseworkError as error:
            raise AnsibleParserError(str(error)) from None
        for host, instance in self._by_host(instances).items():
            self._add(host, instance)

    def _by_host(self, instances: list[Json]) -> dict[str, Json]:
        hosts: dict[str, Json] = {}
        for instance in instances:
            host = ".".join(instance[field] for field in self.get_option("hostname").split("."))
            if (first := hosts.setdefault(host, instance)) is not instance:
                raise AnsibleParserError(
                    f"The projects {first['project']} and {instance['project']} both have {host}. "
                    "Set project, or another hostname."
                )
        return hosts

    def _add(self, host: str, instance: Json) -> None:
        for group in _groups(instance):
            self.inventory.add_host(host, self.inventory.add_group(group))
        variables: Json = {"falsework_instance": instance}
        if instance["addresses"]:
            variables["ansible_host"] = instance["addresses"][0]["address"]
        for name, value in variables.items():
            self.inventory.set_variable(host, name, value)
        strict = self.get_option("strict")
        self._set_composite_vars(self.get_option("compose"), variables, host, strict)
        self._add_host_to_composed_groups(self.get_option("groups"), variables, host, strict)
        self._add_host_to_keyed_groups(self.get_option("keyed_groups"), variables, host, strict)


def _groups(instance: Json) -> Iterator[str]:
    yield "falsework"
    if instance["encrypted"]:
        yield "encrypted"
    if instance["require_trust"]:
        yield "requires_trust"
    labels = [(field, instance[field]) for field in ("project", "kind", "rack", "zone", "phase")]
    if vm := instance["vm"]:
        services = [vm["network_service"], *(view["service"] for view in vm["views"])]
        labels += [("host", vm["host"]), *(("service", service) for service in services)]
    for prefix, label in labels + [("tag", tag) for tag in instance["tags"]]:
        if label:
            yield re.sub(r"\W", "_", f"{prefix}_{label}")
