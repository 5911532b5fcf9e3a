"""A service of the control plane is killed at each stage of a deployment."""

import time

import pytest
from outside import tiny
from outside.server import DEADLINE
from outside.site import HELD, small

from falsework_lab.waiting import wait_for

pytestmark = pytest.mark.long

# Long enough for whatever needs the service to meet its absence.
ABSENCE_SECONDS = 5
SERVICES = ["celery", "redis", "postgresql", "ironic"]


@pytest.mark.parametrize("services", [SERVICES, *([one] for one in SERVICES)], ids="+".join)
def test_a_killed_service_delays_a_deployment_and_strands_nothing(site, services):
    lab = site.lab

    def outage(what="", until=None):
        """The VMM gets as far as `until` meanwhile, unless its orders and reports have no home."""
        for service in services:
            site.stop(service)
        time.sleep(ABSENCE_SECONDS)
        if until and "postgresql" not in services:
            wait_for(what, until, DEADLINE, interval=1)
        for service in services:
            site.start(service)
        lab.wait_for_services()

    node = site.add_node(small())
    server = site.deploy(node, *HELD)
    outage()

    wait_for("the node to be powered on", lambda: lab.centre.is_on(node.name), DEADLINE)
    outage("the VMM to start", lambda: any(server.svm()))
    server.wait_until("running")
    boot_id = server.boot_id()
    written = tiny.write_file(server, "/root/early")

    server.release_fill()
    outage("the VMM to leave", lambda: not any(server.svm()))
    record = server.wait_until("bare-metal")
    server.wait_for_svm_off()

    assert server.boot_id() == boot_id
    assert (record["state"], record["error"], record["warning"]) == ("running", None, None)
    assert lab.centre.override(node.name).target == "Hdd"
    events = [event["type"] for event in lab.falsework("instance", "timeline", server.name)]
    verbs = ("created", "deploying", "vmm-started", "running", "updated", "filled", "bare-metal")
    # A boot's profile has no fixed place among them, and may be lost.
    events = [event for event in events if event != "instance.profiled"]
    assert events == [f"instance.{verb}" for verb in verbs]
    tiny.check_disk(server, written)

    lab.falsework("instance", "delete", server.name)
    outage()
    lab.wait_until("instance", server.name, "deleted", DEADLINE)
    assert lab.api.get("nodes", node.name)["state"] in ("erasing", "releasing", "available")
