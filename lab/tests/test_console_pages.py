"""Every page of the console: empty, in use, and over a large fleet. Pictures of each are kept."""

import re
import time
from pathlib import Path

import pytest
from outside import belongings
from outside.browser import visiting
from outside.site import small
from playwright.sync_api import expect

from falsework_lab import images, ssh
from falsework_lab.bench.api import grow_fleet, stop_acting

pytestmark = pytest.mark.long

LISTS = """
    / /instances /instances/new /rollouts /rollouts/new /images /flavors /nodes /nodes?tab=racks
    /nodes/new /networks /addresses /projects /users /ssh-keys /tokens /usage /events /audit
    /webhooks /reference /trust /trust?tab=approvals /trust?tab=master+key
    /branches /views /mounts /file-hosts /find /hosts /snapshots /services /policies /denials
    /doctor
"""
DETAILS = """
    /instances/web-1 /instances/web-1?tab=timeline /images/tiny /networks/default
    /projects/default /nodes/node-1 /nodes/node-1?tab=hardware /nodes/node-1?tab=ports
    /nodes/node-1?tab=bios /nodes/node-1?tab=history /trust/node-1
"""
WATCH_TASKS = """() => {
    window.longest = 0;
    new PerformanceObserver((tasks) => {
        for (const { duration } of tasks.getEntries()) longest = Math.max(longest, duration);
    }).observe({ type: "longtask" });
}"""


def tour(visitor, label, paths):
    for path in paths.split():
        visitor.visit(path)
        visitor.audit(label + re.sub(r"\W+", "-", path).rstrip("-"))


def test_every_page_of_an_empty_site(own_site):
    with visiting(own_site().lab) as visitor:
        tour(visitor, "empty", f"{LISTS} /nowhere /login")


def furnish(site):
    """Three servers, one with a wrong password, and one or two of everything else."""
    lab, api = site.lab, site.lab.api
    for rack in ("a1", "a2"):
        lab.enrol(lab.rack(small(serial_over_lan=True)), zone="east", rack=rack, tags=["ssd"])
    mistyped = {"bmc_password": "wrong", "zone": "east", "rack": "a2"}
    api.post("nodes", json=lab.enrolment(lab.rack(small(disk_mib=1))) | mistyped)
    lab.falsework("image", "import", images.image("tiny"), "--name", "tiny")
    public_key = Path(f"{ssh.key_file(lab)}.pub").read_text()
    api.post("ssh-keys", json={"name": "deploy", "public_key": public_key})
    api.post("flavors", json={"name": "large", "cpu_count": 64, "description": "For databases"})
    api.post("addresses", json={"name": "front", "virtual": True})
    api.post("webhooks", json={"name": "chat", "url": "http://127.0.0.1/", "types": ["no.such"]})
    api.post("users", json={"name": "ada", "email": "ada@example.com"})
    api.put("projects", "default", "members", "ada", json={"role": "member"})
    api.patch("projects", "default", "quotas", json={"limits": {"instances": 8}})


def test_every_page_of_a_site_in_use(own_site, tmp_path):
    site = own_site(settings={"FALSEWORK_ALLOWED_PRIVATE_TARGETS": "127.0.0.1"})
    furnish(site)
    lab = site.lab
    with visiting(lab) as visitor:
        page = visitor.page
        visitor.await_boots()
        for number, rate in ((2, None), (1, 256 << 10)):
            wish = {"name": f"web-{number}", "node": f"node-{number}", "tags": ["web"]}
            lab.api.post("instances", json=wish | {"image": "tiny", "fill_bytes_per_second": rate})
        visitor.visit("/instances/web-1")
        visitor.audit("instance-initializing")
        expect(page.locator("[aria-current=step]")).to_contain_text("Streaming")
        visitor.press("Terminal")
        visitor.sees("tiny login:")
        page.locator(".screen").click()
        page.keyboard.type("root\n")
        expect(page.locator(".xterm-rows")).to_contain_text("# ")
        page.keyboard.type("dd if=/dev/urandom of=/dev/sda bs=1M seek=100 count=4 conv=fsync\n")
        visitor.sees("records out")
        visitor.audit("instance-terminal")
        visitor.press("Summary")
        expect(page.locator("path[data-source=g]")).to_be_visible()
        expect(page.get_by_role("img", name="Latency of reads")).to_be_visible()
        visitor.sees("Guest's disk latency, bound 100")
        visitor.show_theme("dark")
        visitor.photograph("manual/instance", full_page=False)
        lab.api.patch("instances", "web-1", json={"fill_bytes_per_second": 1 << 10})

        visitor.press("Reinstall web-1")
        visitor.audit("dialog")
        visitor.press("Close")
        page.keyboard.press("Control+k")
        page.keyboard.type("web")
        expect(page.get_by_role("option", name="web-2")).to_be_visible()
        visitor.audit("palette")

        visitor.visit("/nodes/new")
        rows = [lab.enrolment(node) for node in site.nodes[:2]]
        rows.append(rows[0] | {"name": "node-9", "mac": "none"})
        page.set_input_files("[type=file]", belongings.node_file(tmp_path, rows))
        visitor.sees("Mend the refused rows")
        visitor.audit("dry-run")

        tour(visitor, "full", DETAILS)
        roll_out(visitor)
        tour(visitor, "full", LISTS)

        visitor.visit("/rollouts/again")
        visitor.submit("Cancel again")
        expect(visitor.row("web-2")).to_contain_text("cancelled")
        visitor.submit("Delete again")
        visitor.sees("There is no rollout")

        visitor.visit("/instances/web-2")
        expect(page.locator("[aria-current=step]")).to_contain_text("Bare metal")
        visitor.audit("instance-bare-metal")
        visitor.submit("Stop web-2", force=True)
        visitor.submit("Start web-2")
        visitor.submit("Reboot web-2", force=True)
        visitor.submit("Reinstall web-2", force=True)
        expect(page.locator("[aria-current=step]")).to_contain_text("Initializing")


def roll_out(visitor):
    """Leaves the rollout paused after its canary."""
    visitor.visit("/rollouts/new")
    visitor.unfold("Advanced")
    visitor.enter(name="again", image="tiny", selection__tags="web", again=True, force=True)
    visitor.enter(gate__kind="none", pause_after="canary")
    visitor.press("Preview")
    visitor.sees("2 instances in 2 waves")
    visitor.audit("rollout-preview")
    visitor.submit("Start again")
    expect(visitor.row("web-1")).to_contain_text("reinstalling")
    expect(visitor.row("web-1")).to_contain_text("healthy")
    expect(visitor.page.get_by_role("button", name="Resume again")).to_be_visible()
    expect(visitor.row("web-2")).to_contain_text("waiting")
    visitor.audit("rollout")


def test_ten_thousand_nodes_come_a_page_at_a_time(own_site):
    lab = own_site().lab
    stop_acting(lab)
    grow_fleet(lab, 10_000)

    with visiting(lab) as visitor:
        page, asked = visitor.page, []
        page.on("request", lambda request: asked.append(request.url))
        names = page.locator("td[data-column=Name]")
        visitor.visit("/nodes")
        page.evaluate(WATCH_TASKS)
        expect(names).to_have_count(50)
        first_page = names.all_inner_texts()
        visitor.press("Next page")
        expect(names.first).not_to_have_text(first_page[0])
        assert not set(names.all_inner_texts()) & set(first_page)
        visitor.press("Previous page")
        expect(names).to_have_text(first_page)

        for number in range(9995, 10000):
            began = time.monotonic()
            page.get_by_label("Search").fill(f"node-{number}")
            page.get_by_role("link", name=f"node-{number}").wait_for()
            print(f"A search took {time.monotonic() - began:.2f} s.")
            expect(names).to_have_count(1)
        page.get_by_label("Search").fill("")
        page.get_by_label("Rack", exact=True).fill("rack-7")
        expect(names).to_have_count(40)
        visitor.press("Name")
        expect(names.first).to_have_text("node-319")
        print(f"The browser's longest task took {page.evaluate('longest')} ms.")
        lists = [url for url in asked if "/api/v1/nodes?" in url]
        assert {re.search(r"limit=(\d+)", url)[1] for url in lists} == {"50"}

        page.get_by_label("Select node-318").check()
        page.evaluate("scrollTo(0, 0)")
        visitor.photograph("manual/nodes", full_page=False)
        tour(visitor, "large", "/ /nodes /nodes?tab=racks /instances")
