import json
from pathlib import Path
from uuid import uuid4

import pytest
from django.utils import timezone

from falsework_control.events.timeline import timeline
from falsework_control.networks import attachments, switch
from falsework_control.networks.models import SwitchChange
from harness.servers import wait_for

INSTANCE = uuid4()


class Hook:
    def __init__(self, path):
        self.path, self._calls = path, path.with_name("calls")
        self._calls.touch()
        self.does("")

    def does(self, script):
        self.path.write_text(f"#!/bin/sh\ncd {self.path.parent}\n(cat; echo) >>calls\n{script}\n")
        self.path.chmod(0o755)

    @property
    def requests(self):
        return [json.loads(line) for line in self._calls.read_text().splitlines()]


@pytest.fixture
def hook(tmp_path, settings):
    settings.SWITCH_HOOK = str(tmp_path / "switch hook")
    return Hook(Path(settings.SWITCH_HOOK))


def set_ports(node, stage="boot", uses_vmm=True):
    return switch.set_ports(node, INSTANCE, stage, uses_vmm=uses_vmm)


def reach(request):
    """What each port leads to."""
    return [
        ["provisioning"] * port["provisioning"] + [each["name"] for each in port["networks"]]
        for port in request["ports"]
    ]


def last_event(node):
    return timeline(node).last().message


def test_each_stage_is_set_once_and_says_what_every_port_leads_to(
    hook, node, lan, storage, operator, project
):
    port = {"mac": node.macs[1], "switch_port": "leaf1 Et1/2; $(true)"}
    operator.put("/nodes/node/ports", {"ports": [port]}, expect=200)
    attachments.attach(INSTANCE, project, ["lan", "storage"])

    for stage in ("boot", "boot", "bare-metal", "bare-metal", "release", "release"):
        assert set_ports(node, stage)

    assert {request["stage"]: reach(request) for request in hook.requests} == {
        "boot": [["provisioning"], ["lan", "storage"], [], []],
        "bare-metal": [[], ["lan", "storage"], [], []],
        "release": [["provisioning"], [], [], []],
    }
    assert len(hook.requests) == 3
    described = hook.requests[0]["ports"][1]
    assert described["switch_port"] == port["switch_port"]
    assert [(each["vlan"], each["tagged"]) for each in described["networks"]] == [
        (None, False),
        (20, True),
    ]


def test_a_lone_port_is_never_on_both_networks(hook, node, lan, project):
    node.update(inventory={"nics": [{"mac": node.mac}]})
    attachments.attach(INSTANCE, project)

    for stage in ("boot", "bare-metal"):
        set_ports(node, stage, uses_vmm=False)

    assert [reach(request) for request in hook.requests] == [[["provisioning"]], [["lan"]]]


def test_a_failure_is_retried_after_a_pause(hook, node):
    hook.does("echo leaf1 is busy >&2; exit 3")

    assert [set_ports(node), set_ports(node)] == [False, False]
    assert len(hook.requests) == 1
    assert last_event(node) == "The switch hook ended with status 3: leaf1 is busy"

    hook.does("")
    SwitchChange.objects.update(next_attempt_at=timezone.now())
    assert set_ports(node)


def test_a_run_that_failed_may_have_undone_the_one_before(hook, node):
    assert set_ports(node, "bare-metal")
    hook.does('test "$1" != boot')

    assert not set_ports(node, "boot")
    assert set_ports(node, "bare-metal")

    assert len(hook.requests) == 3


def test_at_the_deadline_tenants_get_an_error_without_the_hooks_words(hook, node, member, settings):
    settings.SWITCH_HOOK_DEADLINE = 0
    hook.does("echo password rejected; exit 1")

    with pytest.raises(switch.SwitchHookError) as raised:
        set_ports(node)

    assert "password" in last_event(node)
    assert "password" not in repr([raised.value, member.items("/events")])


def test_a_hook_that_hangs_is_ended_with_its_children(hook, node, settings, tmp_path):
    settings.SWITCH_HOOK_TIMEOUT = 2
    hook.does("sleep 600 & echo $! >child; wait")

    assert not set_ports(node)

    assert last_event(node) == "The switch hook was stopped after 2 s."
    working_folder = Path("/proc", (tmp_path / "child").read_text().strip(), "cwd")
    wait_for(lambda: not working_folder.exists())


def test_a_hook_that_cannot_start_says_why(hook, node):
    hook.path.chmod(0o644)

    assert not set_ports(node)
    assert "Permission denied" in last_event(node)


def test_the_hook_gets_none_of_the_control_planes_secrets(hook, node, monkeypatch):
    monkeypatch.setenv("FALSEWORK_SECRET_KEY", "ours")
    monkeypatch.setenv("SWITCH_PASSWORD", "its own")
    hook.does('test -z "$FALSEWORK_SECRET_KEY" && test -n "$SWITCH_PASSWORD"')

    assert set_ports(node)
