#!/usr/bin/python
from __future__ import annotations

DOCUMENTATION = """
module: instance
short_description: Manage an instance, which is a server or a VM
version_added: 0.1.0
author: The Falsework authors (!UNKNOWN)
description:
  - O(user_data) and the SSH keys are used when an OS is installed, and are never compared. Nor
    are the options that choose the node, the networks, the root view and the snapshot.
  - A change of a VM's O(flavor), O(views), O(network_service) or O(host) stops it and starts it
    again, with its disk. Those steps are always waited for.
extends_documentation_fragment:
  - falsework.cloud.api
  - falsework.cloud.api.module
options:
  name:
    description: Its name.
    type: str
    required: true
  kind:
    description: By default a new one is V(metal). It cannot change.
    type: str
    choices: [metal, vm]
  image:
    description: A name, an id or C(NAME@N). Needed to create the instance, unless it has a
      O(view) or a O(snapshot). Without C(@N), any version of the image will do.
    type: str
  snapshot:
    description: In place of O(image), a snapshot for a VM to be a clone of.
    type: str
  views:
    description: All of a VM's views, in any order. By default a clone gets forks of its snapshot's.
    type: list
    elements: dict
    suboptions:
      view:
        description: By name or id.
        type: str
        required: true
      tag:
        description: What the guest mounts. By default the view's name.
        type: str
      service:
        description: A file service. Without one, its host serves it by virtio-fs.
        type: str
  network_service:
    description: A service that has a VM's network stack and its card, or empty for none.
    type: str
  host:
    description: A VM's host. For operators.
    type: str
  disk_host:
    description: The host of a VM's disk, which moves under the running guest. Without it, the disk
      follows O(host). For operators.
    type: str
  view:
    description: In place of O(image), a view to boot and to have as its root. It uses no disk.
    type: str
  kernel:
    description: The path of the kernel in O(view), if it is not the usual one.
    type: str
  initrd:
    description: The path of the initrd in O(view), if it is not the kernel's own.
    type: str
  kernel_arguments:
    description: More arguments for that kernel.
    type: str
  reinstall:
    description: Whether another O(image) overwrites the OS's disk. Otherwise it fails the task.
    type: bool
    default: false
  user_data:
    description: Text for cloud-init.
    type: str
  ssh_keys:
    description: Names of the project's keys. With no keys of either kind, all of them.
    type: list
    elements: str
  public_keys:
    description: Keys that the project does not hold.
    type: list
    elements: str
  flavor:
    description: The least that the node must have, or the size of a VM, whose disk never shrinks.
    type: str
  zone:
    description: The zone of the node or host.
    type: str
  node_tags:
    description: The node or host must have them all.
    type: list
    elements: str
  node:
    description: This node and no other. For operators.
    type: str
  spread:
    description: Keeps the instances of a group apart.
    type: dict
    suboptions:
      group:
        description: Any name.
        type: str
        required: true
      by:
        description: What they should not share.
        type: str
        choices: [rack, zone]
        default: rack
      policy:
        description: V(strict) refuses to share, and V(balanced) takes the emptiest.
        type: str
        choices: [strict, balanced]
        default: strict
  method:
    description: By default it streams wherever it can.
    type: str
    choices: [auto, stream, direct]
  networks:
    description: Else the default network.
    type: list
    elements: str
  addresses:
    description: Reserved addresses to give it.
    type: list
    elements: str
  fill_bytes_per_second:
    description: A limit on the background copy, or 0 for none.
    type: int
  latency_bound_ms:
    description: The background copy yields to keep the guest's mean disk latency within this.
      It is 100 at first.
    type: int
  encrypted:
    description: Whether the OS's disk holds only ciphertext. A change restarts the instance once,
      and converts the disk in place while the OS runs.
    type: bool
  require_trust:
    description: Whether it takes only a node that is trusted. It cannot change later.
    type: bool
  tags:
    description: All of its tags.
    type: list
    elements: str
  protected:
    description: Whether the API refuses to delete or reinstall it.
    type: bool
  force:
    description: Whether whatever stops it cuts the power without asking the OS.
    type: bool
    default: false
  wait_for:
    description: V(running) is when the OS has been started, V(bare-metal) when the VMM has left,
      V(encrypted) when the whole disk is, and V(call) when the OS has called its ready URL. With
      V(none), no stop or delete is waited for either.
    type: str
    choices: [none, running, bare-metal, encrypted, call]
    default: running
  timeout:
    description: The most seconds to wait.
    type: int
    default: 3600
  state:
    description: V(present) leaves the power as it is.
    type: str
    choices: [present, running, stopped, absent]
    default: present
"""

EXAMPLES = """
- name: Start a web server
  falsework.cloud.instance:
    name: web
    image: debian
    tags: [web]
  register: web

- name: Encrypt it in place
  falsework.cloud.instance:
    name: web
    encrypted: true
    wait_for: encrypted

- name: Start a VM that gets its files from a service
  falsework.cloud.instance:
    name: wiki
    kind: vm
    image: debian
    views:
      - {view: wiki, service: files}
"""

RETURN = """
instance:
  description: The API's object. Null if there is none, as in check mode before it is made.
  type: dict
  returned: success
"""

from typing import Any

from ..module_utils import vms
from ..module_utils.api import Json
from ..module_utils.images import means_version
from ..module_utils.resource import Resource
from ..module_utils.task import Refusal

SEED = ("user_data", "ssh_keys", "public_keys", "method")
VIEW = ("view", "kernel", "initrd", "kernel_arguments")
PASSING = (
    *("scheduling", "deploying", "stopping", "starting", "rebooting", "reinstalling"),
    *vms.ERRANDS,
)
UNSETTLED = ("streaming", "devirtualizing", "encrypting", "decrypting")
LAST_PHASE = {True: "encrypted", False: "bare-metal"}
"""By whether the instance is encrypted."""

OPTIONS = {
    "name": {"type": "str", "required": True},
    "kind": {"type": "str", "choices": ["metal", "vm"]},
    "image": {"type": "str"},
    "snapshot": {"type": "str"},
    "views": {
        "type": "list",
        "elements": "dict",
        "options": {
            "view": {"type": "str", "required": True},
            "tag": {"type": "str"},
            "service": {"type": "str"},
        },
    },
    "network_service": {"type": "str"},
    "host": {"type": "str"},
    "disk_host": {"type": "str"},
    **{name: {"type": "str"} for name in VIEW},
    "reinstall": {"type": "bool", "default": False},
    "user_data": {"type": "str", "no_log": True},
    "ssh_keys": {"type": "list", "elements": "str", "no_log": False},
    "public_keys": {"type": "list", "elements": "str", "no_log": False},
    "flavor": {"type": "str"},
    "zone": {"type": "str"},
    "node_tags": {"type": "list", "elements": "str"},
    "node": {"type": "str"},
    "spread": {
        "type": "dict",
        "options": {
            "group": {"type": "str", "required": True},
            "by": {"type": "str", "choices": ["rack", "zone"], "default": "rack"},
            "policy": {"type": "str", "choices": ["strict", "balanced"], "default": "strict"},
        },
    },
    "method": {"type": "str", "choices": ["auto", "stream", "direct"]},
    "networks": {"type": "list", "elements": "str"},
    "addresses": {"type": "list", "elements": "str"},
    "fill_bytes_per_second": {"type": "int"},
    "latency_bound_ms": {"type": "int"},
    "encrypted": {"type": "bool"},
    "require_trust": {"type": "bool"},
    "tags": {"type": "list", "elements": "str"},
    "protected": {"type": "bool"},
    "force": {"type": "bool", "default": False},
    "wait_for": {
        "type": "str",
        "choices": ["none", "running", "bare-metal", "encrypted", "call"],
        "default": "running",
    },
    "timeout": {"type": "int", "default": 3600},
    "state": {
        "type": "str",
        "choices": ["present", "running", "stopped", "absent"],
        "default": "present",
    },
}


class Instance(Resource):
    noun, collection = "instance", "instances"
    changeable = (
        "image",
        "tags",
        "protected",
        "fill_bytes_per_second",
        "latency_bound_ms",
        "encrypted",
        *vms.FITTINGS,
    )
    fixed = ("kind", "require_trust")
    clearable = ("fill_bytes_per_second", "network_service")
    initial = (
        *SEED,
        *VIEW,
        "snapshot",
        "zone",
        "node_tags",
        "node",
        "spread",
        "networks",
        "addresses",
    )
    unordered = ("tags",)
    secret = ("user_data",)

    def work(self) -> None:
        wanted, mark = self.params["encrypted"], self.params["wait_for"]
        if wanted is not None and mark == LAST_PHASE[not wanted]:
            raise Refusal(f"With encrypted: {str(wanted).lower()}, it would never be {mark}.")
        if self.params["kind"] == "vm" and mark in LAST_PHASE.values():
            raise Refusal(f"A VM would never be {mark}.")
        super().work()

    def held(self, found: Json, name: str) -> Any:
        return (found["vm"] or {}).get(name, found.get(name))

    def has(self, found: Json, name: str, value: Any) -> bool:
        if name == "image":
            return means_version(self, value, found["image_id"], found)
        if name in vms.FITTINGS and found["vm"]:
            return vms.is_fitted(self, name, value, self.held(found, name))
        if name in vms.FITTINGS:
            return name == "flavor" or not value
        return super().has(found, name, value)

    def differences(self, found: Json) -> Json:
        if found["state"] == "deleting":
            raise Refusal(f"{found['name']} is being deleted.")
        changes = super().differences(found)
        if not found["vm"] and (unfit := sorted(changes.keys() & set(vms.FITTINGS))):
            raise Refusal(f"{found['name']} is not a VM, so it has no {' or '.join(unfit)}.")
        if "image" in changes and found["view"]:
            raise Refusal(f"{found['name']} has a view as its root, and takes no image.")
        if "image" in changes and not self.params["reinstall"]:
            image = f"has the image {found['image']}@{found['image_version']}"
            raise Refusal(
                f"{found['name']} {image if found['image'] else 'was adopted with its own OS'}. "
                "Set reinstall: true to overwrite its OS."
            )
        goal = self.params["state"]
        stays_off = goal == "present" and "image" not in changes and _is_stopped(found)
        if "encrypted" in changes and (goal == "stopped" or stays_off):
            raise Refusal(
                f"{found['name']} must run while its disk is converted. Set state: running."
            )
        return changes

    def create(self, wish: Json) -> Json:
        wish = {"encrypt" if name == "encrypted" else name: value for name, value in wish.items()}
        return super().create(wish)

    def update(self, found: Json, changes: Json) -> Json:
        """A conversion is left to `settle`, since the instance may have to be started first."""
        names = changes.keys() - {"image", "encrypted", *vms.FITTINGS}
        settings = {name: changes[name] for name in names}
        if fittings := {name: changes[name] for name in vms.FITTINGS if name in changes}:
            vms.refit(self, fittings)
        if "image" in changes:
            if settings.get("protected") is False:
                super().update(found, {"protected": False})
            wish = self.given("image", "force", *SEED)
            self.api.post("instances", found["id"], "reinstall", json=wish)
        return super().update(found, settings)

    def lingers(self) -> bool:
        return bool(self.params["wait_for"] != "none")

    def settle(self, found: Json) -> None:
        goal, is_live = self.params["state"], not self.module.check_mode
        # Only its end shows whether a VM that is being moved or snapshotted is stopped.
        if is_live and goal != "present" and found["state"] in vms.ERRANDS:
            self.wait(f"{found['name']} to come to rest", lambda: self._has_reached("rest"))
            found = self.result[self.noun]
        # An OS that has powered itself off is still `running`, but can be started.
        is_off = found["state"] == "running" and "start" in found["actions"] and goal == "running"
        heading = "stopped" if is_off or _is_stopped(found) else "running"
        if goal not in ("present", heading):
            if is_live:
                self.wait(f"{found['name']} to come to rest", lambda: self._has_reached("rest"))
            if goal == "stopped":
                self.act(found, "stop", goal, self.given("force"))
            else:
                self.act(found, "start", goal)
            heading = goal
        if is_live and self.params["encrypted"] not in (None, found["encrypted"]):
            self._convert(found)
        if is_live and self.params["wait_for"] != "none":
            mark = heading if heading == "stopped" else self.params["wait_for"]
            what = "call its ready URL" if mark == "call" else f"be {mark}"
            self.wait(f"{found['name']} to {what}", lambda: self._has_reached(mark))

    def _convert(self, found: Json) -> None:
        action = "encrypt" if self.params["encrypted"] else "decrypt"
        if self.params["wait_for"] != "none":
            self.wait(f"the disk of {found['name']} to be whole", self._has_settled)
        body = self.given("force")
        self.result[self.noun] = self.api.post("instances", found["id"], action, json=body)
        if self.params["wait_for"] != "none":
            self.wait(f"{found['name']} to begin to {action}", self._has_begun_converting)

    def _has_settled(self) -> bool:
        if not self._has_reached("rest"):
            return False
        instance = self.result[self.noun]
        return instance["state"] != "running" or instance["phase"] not in UNSETTLED

    def _has_begun_converting(self) -> bool:
        """Until the VMM first reports, the conversion may yet be given up."""
        is_at_rest, instance = self._has_reached("rest"), self.result[self.noun]
        if error := instance["conversion_error"]:
            raise Refusal(f"The disk of {instance['name']} is as it was: {error['message']}")
        encryption = instance["encryption"] or {"conversion": None}
        return is_at_rest and not (encryption["conversion"] and encryption["progress"] is None)

    def _has_reached(self, mark: str) -> bool:
        instance = self.refresh()
        if instance["state"] == "failed":
            raise Refusal(f"{instance['name']} failed: {instance['error']['message']}")
        if instance["vm"] and mark in LAST_PHASE.values():
            raise Refusal(f"{instance['name']} is a VM, so it will never be {mark}.")
        if mark == LAST_PHASE[not instance["encrypted"]]:
            course = "stays encrypted" if instance["encrypted"] else "is not being encrypted"
            raise Refusal(f"{instance['name']} {course}, so it will never be {mark}.")
        if instance["state"] in PASSING:
            return False
        if mark == "call":
            return bool(instance["ready_at"])
        return mark not in LAST_PHASE.values() or instance["phase"] == mark


def _is_stopped(instance: Json) -> bool:
    return instance["state"] in ("stopping", "stopped")


def main() -> None:
    Instance.run(OPTIONS)


if __name__ == "__main__":
    main()
