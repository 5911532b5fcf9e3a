#!/usr/bin/python
from __future__ import annotations

DOCUMENTATION = """
module: rollout
short_description: Reinstall, encrypt or decrypt instances in waves
version_added: 0.1.0
author: The Falsework authors (!UNKNOWN)
description:
  - The options that shape a rollout count only when it is created. Check mode previews the waves.
  - If every instance is left out, as when it has the image or is encrypted already, no
    rollout is made and nothing changes.
extends_documentation_fragment:
  - falsework.cloud.api
  - falsework.cloud.api.module
options:
  name:
    description: Its name.
    type: str
    required: true
  action:
    description: What is done to each instance; V(reinstall) by default. The others restart it
      once, and convert its disk while its OS runs. V(rekey) changes the volume key.
    type: str
    choices: [reinstall, encrypt, decrypt, rekey]
  image:
    description: A name, an id or C(NAME@N). Needed to create a reinstall.
    type: str
  selection:
    description: An instance must meet every condition. Needed to create the rollout.
    type: dict
    suboptions:
      all:
        description: All of the project's instances.
        type: bool
      instances:
        description: Names or ids.
        type: list
        elements: str
      tags:
        description: It has them all.
        type: list
        elements: str
      image:
        description: It has this image now.
        type: str
      flavor:
        description: Its flavor.
        type: str
      zone:
        description: Its zone.
        type: str
      rack:
        description: Its rack.
        type: str
      spread_group:
        description: Its spread group.
        type: str
  user_data:
    description: Replaces each instance's own.
    type: str
  again:
    description: Also reinstall those that have the version already.
    type: bool
  force:
    description: Cut the power without asking the OS.
    type: bool
  canary:
    description: The size of the first wave; 1 by default, and 0 for no canary.
    type: int
  wave_size:
    description: The most in each later wave; 1 by default.
    type: int
  wave_percent:
    description: Or a share of the selection.
    type: int
  max_per_rack:
    description: The most from one rack in a wave.
    type: int
  failure_budget:
    description: One more failure than this pauses the rollout; 0 by default.
    type: int
  pause_after:
    description: When to wait to be resumed.
    type: str
    choices: [never, canary, wave]
  gate:
    description: What an instance must do to count as healthy.
    type: dict
    suboptions:
      kind:
        description: V(tcp) by default. V(call) waits for the OS to call its ready URL.
        type: str
        choices: [tcp, http, call, none]
      port:
        description: 22, or 80 for V(http).
        type: int
      path:
        description: For V(http).
        type: str
      timeout_seconds:
        description: From the start of the OS; 900 by default.
        type: int
      stable_seconds:
        description: How long it must go on passing.
        type: int
  through_wave:
    description: Resumes a planned pause, unless this wave has begun.
    type: int
  expected_targets:
    description: RV(targets) of a preview. The rollout is not created if its waves would now be
      others.
    type: list
    elements: dict
  wait:
    description: Whether to wait until it finishes or pauses as planned, and to fail if it stops
      otherwise.
    type: bool
    default: true
  wait_for_conversion:
    description: With V(false), the wait ends once the waves up to O(through_wave), or else all,
      have passed the gate, although their disks are still being converted.
    type: bool
    default: true
  timeout:
    description: The most seconds to wait.
    type: int
    default: 86400
  state:
    description: V(running) resumes any pause, which accepts the failures so far. V(absent)
      removes the record of one that has ended.
    type: str
    choices: [present, running, paused, cancelled, absent]
    default: present
"""

EXAMPLES = """
- name: Roll Debian 13 across the web servers
  falsework.cloud.rollout:
    name: web-13
    image: debian-13
    selection:
      tags: [web]
    wave_percent: 25
    gate:
      kind: http
      path: /healthz

- name: Encrypt the databases in place
  falsework.cloud.rollout:
    name: encrypt-db
    action: encrypt
    selection:
      tags: [db]
"""

RETURN = """
rollout:
  description: The API's object. Null if there is none, as in check mode before it is made.
  type: dict
  returned: success
targets:
  description: Each selected instance with its C(name), C(address), C(wave), C(state),
    C(message) and C(lost_nic).
  type: list
  returned: success
remaining_waves:
  description: The targets again, as a list for each wave from the latest that has begun.
  type: list
  returned: success
"""

from contextlib import suppress
from itertools import groupby
from typing import Any

from ..module_utils.api import Json
from ..module_utils.images import means_version
from ..module_utils.resource import Resource
from ..module_utils.task import Refusal

with suppress(ImportError):
    from falsework.errors import ApiError

OUT_OF_SERVICE = ("restarting", "checking")

OPTIONS = {
    "name": {"type": "str", "required": True},
    "action": {"type": "str", "choices": ["reinstall", "encrypt", "decrypt", "rekey"]},
    "image": {"type": "str"},
    "selection": {
        "type": "dict",
        "options": {
            "all": {"type": "bool"},
            "instances": {"type": "list", "elements": "str"},
            "tags": {"type": "list", "elements": "str"},
            "image": {"type": "str"},
            "flavor": {"type": "str"},
            "zone": {"type": "str"},
            "rack": {"type": "str"},
            "spread_group": {"type": "str"},
        },
    },
    "user_data": {"type": "str", "no_log": True},
    "again": {"type": "bool"},
    "force": {"type": "bool"},
    "canary": {"type": "int"},
    "wave_size": {"type": "int"},
    "wave_percent": {"type": "int"},
    "max_per_rack": {"type": "int"},
    "failure_budget": {"type": "int"},
    "pause_after": {"type": "str", "choices": ["never", "canary", "wave"]},
    "gate": {
        "type": "dict",
        "options": {
            "kind": {"type": "str", "choices": ["tcp", "http", "call", "none"]},
            "port": {"type": "int"},
            "path": {"type": "str"},
            "timeout_seconds": {"type": "int"},
            "stable_seconds": {"type": "int"},
        },
    },
    "through_wave": {"type": "int"},
    "expected_targets": {"type": "list", "elements": "dict"},
    "wait": {"type": "bool", "default": True},
    "wait_for_conversion": {"type": "bool", "default": True},
    "timeout": {"type": "int", "default": 86400},
    "state": {
        "type": "str",
        "choices": ["present", "running", "paused", "cancelled", "absent"],
        "default": "present",
    },
}


class Rollout(Resource):
    noun, collection = "rollout", "rollouts"
    fixed = ("action", "image", "pause_after")
    initial = (
        *("selection", "user_data", "again", "force", "canary", "wave_size", "wave_percent"),
        *("max_per_rack", "failure_budget", "gate"),
    )
    secret = ("user_data",)

    def work(self) -> None:
        self.result |= {"rollout": None, "targets": [], "remaining_waves": []}
        goal = self.params["state"]
        if goal == "absent" or self.find() or (goal in ("present", "running") and self._preview()):
            super().work()

    def has(self, found: Json, name: str, value: Any) -> bool:
        if name != "image" or found["image"] is None:
            return super().has(found, name, value)
        image = self.get("images", value.partition("@")[0])
        if image is None:
            return means_version(self, value, found["image"], found)
        is_stale = found["state"] == "finished" and image["version"] != found["image_version"]
        if is_stale and "@" not in value:
            raise Refusal(
                f"{found['name']} has finished with {found['image']}@{found['image_version']}. "
                "To roll out the newest version, give the rollout a new name."
            )
        return image["name"] == found["image"] and means_version(self, value, image["id"], found)

    def settle(self, found: Json) -> None:
        goal, state = self.params["state"], found["state"]
        if goal == "paused" and state == "running":
            self.act(found, "pause", goal)
        elif goal == "cancelled" and "cancel" in found["actions"]:
            self.act(found, "cancel", goal)
        elif state == "paused" and (
            goal == "running" or (goal == "present" and self._is_behind(found))
        ):
            self.act(found, "resume", "running")
        try:
            if (
                self.params["wait"]
                and goal in ("present", "running")
                and not self.module.check_mode
            ):
                self.wait(f"the rollout {found['name']}", self._has_come_to_rest)
        finally:
            targets = list(self.api.list("rollouts", found["id"], "targets"))
            self._report(targets, _first_remaining(self.result["rollout"]))

    def _is_behind(self, rollout: Json) -> bool:
        wanted = self.params["through_wave"] or 0
        return bool(rollout["pause_cause"] == "planned" and rollout["wave"] <= wanted)

    def _has_come_to_rest(self) -> bool:
        rollout = self.refresh()
        if rollout["state"] == "running":
            return not self.params["wait_for_conversion"] and self._is_only_converting(rollout)
        if self._is_behind(rollout):
            self.act(rollout, "resume", "running")
            return False
        if rollout["state"] == "finished" or rollout["pause_cause"] == "planned":
            return True
        raise Refusal(f"The rollout {rollout['name']} is {rollout['state']}. {rollout['message']}")

    def _is_only_converting(self, rollout: Json) -> bool:
        if not rollout["counts"]["converting"] or any(map(rollout["counts"].get, OUT_OF_SERVICE)):
            return False
        last = self.params["through_wave"] or rollout["waves"]
        return not any(
            target["state"] in ("waiting", *OUT_OF_SERVICE) and target["wave"] <= last
            for target in self.api.list("rollouts", rollout["id"], "targets")
        )

    def _preview(self) -> bool:
        """Whether a new rollout would have anything to do."""
        try:
            wish = self.given("name", *self.fixed, *self.initial)
            targets = self.api.post("rollout-previews", json=wish)["targets"]
        except ApiError as error:
            if error.code == "nothing-to-do":
                return False
            raise
        expected = self.params["expected_targets"]
        if expected is not None and _waves(expected) != _waves(targets):
            raise Refusal("The waves are no longer those that were previewed. Nothing was begun.")
        self._report(targets, 1)
        return bool(_waves(targets))

    def _report(self, targets: list[Json], first_wave: int | None) -> None:
        addresses = {
            instance["id"]: instance["addresses"][0]["address"]
            for instance in self.api.list("instances", project=self.project)
            if instance["addresses"]
        }
        for target in targets:
            target["address"] = addresses.get(target["instance_id"])
        self.result["targets"] = targets
        due = [each for each in targets if each["wave"] and each["state"] != "skipped"]
        waves = groupby(sorted(due, key=lambda each: each["wave"]), lambda each: each["wave"])
        self.result["remaining_waves"] = [
            list(wave) for number, wave in waves if first_wave is not None and number >= first_wave
        ]


def _first_remaining(rollout: Json) -> int | None:
    """In a planned pause `wave` is the next one, and the caller may yet have to check the last."""
    if rollout["state"] == "finished":
        return None
    return int(rollout["wave"]) - (1 if rollout["pause_cause"] == "planned" else 0)


def _waves(targets: list[Json]) -> dict[str, int]:
    return {target["instance_id"]: target["wave"] for target in targets if target["wave"]}


def main() -> None:
    Rollout.run(OPTIONS, mutually_exclusive=[("wave_size", "wave_percent")])


if __name__ == "__main__":
    main()
