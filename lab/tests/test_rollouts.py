"""The rollout playbook over three nodes, whose gate is a web server that their user data starts."""

import json

import pytest
from outside import belongings, seeded
from outside.ansible import Ansible
from outside.disks import RawDisk
from outside.server import DEADLINE, Server
from outside.site import imported

from falsework_lab.waiting import wait_for

pytestmark = pytest.mark.long

INSTALLED = "first boot of this disk"
USER_DATA = f"""
[ -e /root/booted ] || {{ touch /root/booted; sync; echo {INSTALLED} >/dev/console; }}
httpd -h /etc
"""
# The user's own tasks. Each notes which edition its host serves at that moment.
NOTE = """
- uri: {url: "http://{{ ansible_host }}/edition", return_content: true}
  delegate_to: localhost
  register: page
  failed_when: false
- shell: echo STEP {{ inventory_hostname }} {{ page.content | default('') }} >>~/notes
  delegate_to: localhost
"""


def test_a_panicking_canary_stops_a_rollout_and_killed_workers_repeat_nothing(site, tmp_path):
    lab, zone, ansible = site.lab, belongings.zone_of(site, 3), Ansible(site.lab, tmp_path)
    old, good = (seeded.edition(tmp_path, name, online=True) for name in ("old", "good"))
    bad = seeded.edition(tmp_path, "bad", panics=True)
    for step in ("drain", "health"):
        (tmp_path / f"{step}.yml").write_text(NOTE.replace("STEP", step))

    names = [f"{zone}-{number}" for number in (1, 2, 3)]
    wish = {"image": imported(lab, old), "zone": zone, "user_data": USER_DATA, "timeout": DEADLINE}
    goals = [(name, goal) for goal in ("none", "bare-metal") for name in names]
    results = ansible.tasks([("instance", wish | {"name": n, "wait_for": g}) for n, g in goals])
    assert [result["changed"] for result in results] == [True] * 3 + [False] * 3
    servers = [Server(lab, lab.node_of(name), name, RawDisk(old)) for name in names]
    boot_ids = {server.name: server.boot_id() for server in servers}
    # The canary is the first by name.
    canary, *others = servers

    def playbook(image, **gate):
        rollout = {"name": f"{zone}-{image.stem}", "image": imported(lab, image), "wave_size": 2}
        rollout |= {"selection": {"zone": zone}, "failure_budget": 3, "timeout": 2 * DEADLINE}
        rollout |= {"gate": {"kind": "http", "path": "/edition", **gate}, "force": image == good}
        given = {"rollout": rollout, "drain_tasks": "drain.yml", "health_tasks": "health.yml"}
        return "playbook", "falsework.cloud.roll_image", "-e", json.dumps(given)

    def notes():
        return [tuple(line.split()) for line in (tmp_path / "notes").read_text().splitlines()]

    assert "The canary failed" in ansible.run(*playbook(bad, timeout_seconds=90), fails=True)

    wait_for("the panic", lambda: "Kernel panic" in canary.console, DEADLINE, interval=1)
    paused = lab.api.get("rollouts", f"{zone}-bad")
    assert paused["pause_cause"] == "canary"
    assert (paused["counts"]["failed"], paused["counts"]["waiting"]) == (1, 2)
    assert notes() == [("drain", canary.name, "old")]
    assert all(server.boot_id() == boot_ids[server.name] for server in others)
    assert [server.sh("cat /etc/edition") for server in others] == ["old", "old"]

    lab.falsework("rollout", "cancel", f"{zone}-bad")
    ansible.run(*playbook(good), "--check")
    assert list(lab.api.list("rollouts", search=f"{zone}-good")) == []
    with ansible.start(*playbook(good)) as process:

        def has_begun(server):
            assert process.poll() is None, ansible.output
            return server.record["image"] == "image-good"

        for wave in ([canary], others):
            wait_for("a wave", lambda first=wave[0]: has_begun(first), DEADLINE)
            lab.centre.kill_service("worker")
            for server in wave:
                server.wait_for("to leave its old OS", lambda it: it["state"] != "reinstalling")
            lab.centre.kill_service("worker")
        assert process.wait() == 0, ansible.output

    finished = lab.api.get("rollouts", f"{zone}-good")
    assert (finished["state"], finished["counts"]["healthy"]) == ("finished", 3)
    assert notes()[1:3] == [("drain", canary.name), ("health", canary.name, "good")]
    assert set(notes()[3:5]) == {("drain", server.name, "old") for server in others}
    assert set(notes()[5:]) == {("health", server.name, "good") for server in others}
    assert [server.console.count(INSTALLED) for server in servers] == [2] * 3
    for server in servers:
        events = [event["type"] for event in lab.falsework("instance", "timeline", server.name)]
        assert events.count("instance.deploying") == (3 if server is canary else 2)
    assert ansible.changes(*playbook(good)) == 0
    assert len(notes()) == 7

    stop = ("instance", {"name": canary.name, "state": "stopped", "force": True})
    assert [result["changed"] for result in ansible.tasks([stop, stop])] == [True, False]
    assert not lab.centre.is_on(canary.node.name)
