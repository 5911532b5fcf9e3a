"""What people do in the console, in Chromium against a real lab."""

import re

import pytest
from outside.browser import MARKUP
from outside.site import small
from playwright.sync_api import expect

from falsework_lab import images

PASSWORD = "a tenant's password"
SCRIPT_BYTES = """() => performance.getEntriesByType("resource")
    .filter(({ name }) => name.endsWith(".js"))
    .reduce((sum, { encodedBodySize }) => sum + encodedBodySize, 0)"""


def choose_node_file(visitor, file, row):
    file.write_text(f"{','.join(row)}\n{','.join(row.values())}\n")
    visitor.page.set_input_files("[type=file]", file)


def test_the_first_load_is_small(visitor):
    compressed = visitor.page.evaluate(SCRIPT_BYTES)
    print(f"The first load has {compressed} bytes of compressed JavaScript.")
    assert 0 < compressed <= 300_000


def test_from_a_file_of_servers_to_a_shell_and_back(site, visitor, tmp_path):
    page, node = visitor.page, site.lab.rack(small(serial_over_lan=True))

    visitor.follow("Nodes")
    visitor.follow("Enrol from a file")
    choose_node_file(visitor, tmp_path / "nodes.csv", site.lab.enrolment(node))
    expect(visitor.row(node.name)).to_contain_text("create")
    visitor.press("Enrol 1 node")
    expect(visitor.row(node.name)).to_contain_text("enrolled")
    page.get_by_label(f"Select {node.name}", exact=True).check()
    visitor.submit(f"Commission ({node.name})", as_is=True)
    expect(visitor.row(node.name)).to_contain_text("available")

    visitor.follow("Images")
    visitor.press("Upload an image")
    page.set_input_files("[type=file]", images.image("tiny"))
    visitor.enter(name="uploaded")
    visitor.confirm()
    expect(page.get_by_role("link", name="uploaded")).to_be_visible()

    visitor.follow("Instances")
    visitor.follow("Create an instance")
    visitor.unfold("Placement")
    visitor.unfold("Advanced")
    visitor.enter(name="not a name", image="uploaded", node=node.name, tags=MARKUP)
    with visitor.provoking("status of 422"):
        visitor.press("Create")
        expect(page.locator("[name=name]")).to_have_attribute("aria-invalid", "true")
    visitor.enter(name="clicked", fill_bytes_per_second="0.0625", latency_bound_ms="250")
    visitor.press("Create")

    visitor.await_boots()
    phase = page.locator("[aria-current=step]")
    expect(phase).to_contain_text("Initializing")
    assert site.lab.instance("clicked")["latency_bound_ms"] == 250
    visitor.sees(MARKUP)
    expect(phase).to_contain_text("Streaming")
    expect(page.locator("path[data-source=d]")).to_be_visible()
    expect(page.locator("[data-source='.'] strong")).not_to_have_text("0 B")

    visitor.press("Terminal")
    visitor.sees("tiny login:")
    page.locator(".screen").click()
    page.keyboard.type("root\n")
    expect(page.locator(".xterm-rows")).to_contain_text("# ")
    page.keyboard.type("printf '\\e[38;2;1;200;3m%dnd\\e[m\\n' $((6 * 7))\n")
    expect(page.get_by_text("42nd")).to_have_css("color", "rgb(1, 200, 3)")

    visitor.press("Summary")
    missing = page.locator("[data-source='.'] strong")
    expect(missing).not_to_have_text(missing.inner_text())
    visitor.submit("Edit clicked", fill_bytes_per_second="")
    expect(phase).to_contain_text("Bare metal")
    expect(page.locator(".phases .time")).to_have_text([re.compile(r"\d")] * 4)
    expect(page.get_by_label("Map of the disk, 100% filled")).to_be_visible()
    expect(page.locator("path[data-source=b]")).to_be_visible()
    expect(page.get_by_role("img", name="Fill rate")).to_be_visible()

    visitor.press("Delete clicked")
    visitor.sees(f"Everything on all disks of {node.name} is erased")
    visitor.confirm()
    page.get_by_label("Search").fill("clicked")
    visitor.sees("Nothing matches")
    assert "clicked" not in [instance["name"] for instance in site.lab.api.list("instances")]


def test_a_tenant_sees_their_project_and_what_they_may_do(site, visitor):
    page, api = visitor.page, site.lab.api
    api.post("addresses", json={"name": "not-hers"})
    visitor.follow("Users")
    visitor.submit("Create a user", name="ada", password=PASSWORD)
    visitor.follow("Projects")
    visitor.submit("Create a project", name="shop")
    visitor.follow("shop")
    visitor.submit("Add a member", user="ada", role="viewer")
    api.post("addresses", json={"name": "hers"}, project="shop")

    visitor.sign_in("ada", PASSWORD)
    expect(page.get_by_label("Project").locator("option")).to_have_text(["shop"])
    for hidden in ("Nodes", "Users", "Audit log", "Webhooks", "Create an instance"):
        visitor.misses(hidden)
    visitor.follow("Addresses")
    expect(page.locator("td[data-column=Name]")).to_have_text(["hers"])
    expect(page.locator("main").get_by_role("button")).to_have_count(0)
    visitor.visit("/nodes")
    visitor.sees("There is no such page for you")

    visitor.visit("/instances")
    visitor.sees("There is no instance yet")
    visitor.audit("tenant")

    visitor.visit("/projects/shop")
    visitor.misses("Add a member")
    api.patch("projects", "shop", json={"description": "Changed elsewhere."})
    visitor.sees("Changed elsewhere.")

    api.put("projects", "shop", "members", "ada", json={"role": "member"})
    visitor.visit("/addresses")
    visitor.submit("Release " + page.locator("td[data-column=Address]").inner_text())
    visitor.sees("No address is in use")
    api.delete("addresses", "not-hers")

    visitor.press("Sign out")
    with visitor.provoking("status of 401"):
        page.get_by_role("dialog").locator("[type=submit]").click()
        page.wait_for_url("**/login")
        page.goto("/instances?state=running")
        page.wait_for_url("**/login?next=*")
    visitor.enter(username="ada", password=PASSWORD)
    visitor.press("Sign in")
    expect(page.get_by_label("State")).to_have_value("running")


def test_markup_stays_text(site, visitor, tmp_path):
    page = visitor.page

    def is_text_in(place):
        expect(place).to_contain_text(MARKUP)
        expect(page.locator("main img")).to_have_count(0)

    visitor.visit("/nodes/new")
    row = site.lab.enrolment(site.lab.rack(small(disk_mib=1)))
    choose_node_file(visitor, tmp_path / "bad.csv", row | {"name": MARKUP, MARKUP: ""})
    expect(page.locator("td[data-column=Fate]")).to_have_text("refused")
    is_text_in(page.locator("main"))

    choose_node_file(visitor, tmp_path / "good.csv", row | {"rack": MARKUP})
    visitor.press("Enrol 1 node")
    is_text_in(visitor.row(row["name"]))
    visitor.press("Racks")
    is_text_in(page.locator(".racks"))

    visitor.visit("/projects/default")
    with visitor.provoking("status of 4(04|22)"):
        visitor.press("Add a member")
        visitor.enter(user=MARKUP)
        visitor.press("Add a member")
        is_text_in(page.locator(".fault"))
        page.goto(f"/instances/{MARKUP}")
        is_text_in(page.get_by_role("alert"))


@pytest.mark.long
def test_a_lost_connection_is_shown_and_then_made_up_for(site, visitor):
    visitor.visit("/flavors")
    with visitor.provoking("net::ERR_"):
        site.stop("api")
        visitor.sees("The connection is lost")
        # While the browser is cut off, so that it cannot hear of the change as it happens.
        visitor.page.context.set_offline(True)
        site.start("api")
        site.lab.wait_for_services()
        site.lab.api.post("flavors", json={"name": "meanwhile"})
        visitor.page.context.set_offline(False)
        visitor.sees("meanwhile")
        expect(visitor.page.get_by_text("The connection is lost")).to_have_count(0)
    site.lab.api.delete("flavors", "meanwhile")


@pytest.mark.long
def test_the_keyboard_is_enough(visitor):
    page, keyboard = visitor.page, visitor.page.keyboard
    focus = page.locator(":focus")
    keyboard.press("Control+k")
    keyboard.type("proje")
    keyboard.press("Enter")
    expect(page.locator("h1")).to_have_text("Projects")
    keyboard.press("Tab")
    expect(focus).to_have_text("Create a project")
    keyboard.press("Enter")
    keyboard.type("typed\n")
    expect(visitor.row("typed")).to_be_visible()
    expect(focus).to_have_text("Create a project")

    keyboard.press("Enter")
    expect(page.get_by_role("dialog")).to_be_visible()
    keyboard.press("Escape")
    expect(page.get_by_role("dialog")).to_have_count(0)
    keyboard.press("Tab")
    keyboard.type("typ")
    page.wait_for_url("**/projects?search=typ")
    page.reload()
    expect(page.locator("td[data-column=Name]")).to_have_text(["typed"])
