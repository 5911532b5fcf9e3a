"""Dialogs of the console: the real API accepts them, and their results appear."""

from pathlib import Path

import pytest
from outside.site import imported, small
from playwright.sync_api import expect

from falsework.client import Client
from falsework_lab import images, ssh
from falsework_lab.lab import Lab

pytestmark = pytest.mark.long


@pytest.fixture(scope="module")
def lab():
    """Its own, because a flavor, a network or a key would change other tests' instances."""
    with Lab.temporary(settings={"FALSEWORK_ALLOWED_PRIVATE_TARGETS": "127.0.0.1"}) as lab:
        yield lab


def test_nodes(lab, visitor):
    first, second = (lab.enrolment(lab.rack(small(disk_mib=1))) for _ in range(2))
    visitor.follow("Nodes")
    for row in (first, second):
        visitor.submit("Enrol a node", **row)
        expect(visitor.row(row["name"])).to_contain_text("enrolled")

    visitor.page.get_by_label("Select this page").check()
    visitor.submit("Begin maintenance (2 nodes)", reason="New fans")
    expect(visitor.page.get_by_text("New fans")).to_have_count(2)
    lab.api.delete("nodes", second["name"], "maintenance")
    visitor.press(f"End maintenance ({first['name']})")
    lab.api.put("nodes", second["name"], "maintenance", json={"reason": "Unforeseen"})
    visitor.sees("Unforeseen")
    visitor.confirm()
    visitor.submit(f"End maintenance ({second['name']})")
    visitor.misses("New fans")
    visitor.submit("Change BMC credentials", bmc_password=first["bmc_password"])

    name = first["name"]
    visitor.follow(name)
    visitor.submit(f"Edit {name}", rack="b7", tags="ssd, gpu")
    visitor.sees("b7")
    visitor.press("Ports")
    visitor.submit("Edit ports", ports__0__switch_port="Ethernet9")
    visitor.sees("Ethernet9")
    visitor.submit("Reset ports")
    visitor.misses("Ethernet9")
    visitor.press("BIOS")
    visitor.submit("Set BIOS settings", settings='{"BootMode": "Uefi"}')
    visitor.sees("BootMode")
    visitor.submit(f"Adopt ({name})")
    visitor.submit(f"Forget ({name})")
    expect(visitor.page.locator("td[data-column=Name]")).to_have_text([second["name"]])
    visitor.follow(second["name"])
    visitor.submit(f"Retire ({second['name']})")
    visitor.sees("retired")


def test_flavors(lab, visitor):
    visitor.follow("Flavors")
    visitor.submit("Create a flavor", name="large", cpu_count="64", memory_bytes="1.5")
    expect(visitor.row("large")).to_contain_text("1.5 GiB")
    visitor.press("Edit large")
    lab.api.patch("flavors", "large", json={"description": "Changed meanwhile"})
    visitor.enter(node_tags="gpu", standby_nodes="3")
    visitor.confirm()
    assert lab.api.get("flavors", "large")["description"] == "Changed meanwhile"
    expect(visitor.row("large")).to_contain_text("gpu")
    expect(visitor.row("large")).to_contain_text("0 of 3")
    visitor.submit("Delete large")
    visitor.misses("large")


def test_networks_and_addresses(visitor):
    visitor.follow("Networks")
    visitor.submit("Create a network", name="back", vlan="30")
    visitor.submit("Add a subnet", cidr="192.0.2.0/24", reserved_ranges="192.0.2.1 - 192.0.2.9")
    visitor.submit("Edit 192.0.2.0/24", routes="198.51.100.0/24 via 192.0.2.2")
    visitor.sees("198.51.100.0/24 via 192.0.2.2")
    visitor.submit("Edit back", mtu="9000")
    visitor.sees("9000")

    visitor.follow("Addresses")
    visitor.submit("Reserve an address", name="front", network="back")
    visitor.submit("Rename 192.0.2.10", name="door")
    visitor.sees("door")
    visitor.submit("Release 192.0.2.10")
    visitor.misses("door")

    visitor.visit("/networks/back")
    visitor.submit("Delete 192.0.2.0/24")
    visitor.submit("Delete back")
    expect(visitor.page.locator("td[data-column=Name]")).to_have_text(["default"])


def test_images(lab, visitor):
    lab.api.post("projects", json={"name": "friends"})
    visitor.visit(f"/images/{imported(lab, images.image('tiny'))}")
    visitor.submit(f"Edit {visitor.page.locator('h1').inner_text()}", name="base")
    visitor.submit("Share base", visibility="shared", shared_with="friends")
    expect(visitor.page.locator(".facts")).to_contain_text("friends")
    visitor.submit("Delete base")
    visitor.sees("There is no image yet")

    # The lab's own API, as its worker sees it, answers this with a 401.
    url = f"http://{lab.centre.environment()['FALSEWORK_API_LISTEN']}/api/v1/images"
    visitor.submit("Import from a URL", name="far", url=url)
    expect(visitor.row("far")).to_contain_text("failed")
    expect(visitor.row("far")).to_contain_text("401")


def test_projects_and_users(visitor):
    visitor.follow("Users")
    visitor.submit("Create a user", name="bob", password="a password of bob's")
    visitor.submit("Edit bob", email="bob@example.com")
    visitor.sees("bob@example.com")

    visitor.follow("Projects")
    visitor.submit("Create a project", name="mill")
    visitor.follow("mill")
    visitor.submit("Edit mill", description="Grinds.")
    visitor.sees("Grinds.")
    visitor.submit("Set quotas", limits__instances="7")
    expect(visitor.row("Instances").locator("[data-column=Limit]")).to_have_text("7")
    visitor.submit("Add a member", user="bob")
    visitor.submit("Change the role of bob", role="admin")
    expect(visitor.row("bob")).to_contain_text("admin")

    visitor.page.get_by_label("Project", exact=True).select_option("mill")
    visitor.visit("/instances/new")
    expect(visitor.page.locator(".numbers")).to_contain_text("Quota left7")

    visitor.visit("/projects/mill")
    visitor.submit("Remove bob")
    visitor.sees("Only operators can use this project")
    visitor.submit("Delete mill")
    expect(visitor.page.get_by_label("Project", exact=True)).to_have_value("")
    visitor.follow("Users")
    visitor.submit("Delete bob")
    visitor.misses("bob")


def test_keys_tokens_and_webhooks(lab, visitor):
    def secret():
        text = visitor.page.locator("dialog code").inner_text()
        visitor.press("Done")
        return text

    visitor.follow("SSH keys")
    visitor.submit(
        "Add a key", name="mine", public_key=Path(f"{ssh.key_file(lab)}.pub").read_text()
    )
    visitor.sees("SHA256:")
    visitor.submit("Delete mine")
    visitor.sees("There is no key")

    visitor.follow("Tokens")
    visitor.submit("Create a token", name="robot", role="viewer")
    assert Client(lab.plan.url, secret()).get("caller")["projects"][0]["role"] == "viewer"
    visitor.submit("Revoke robot")
    visitor.misses("robot")

    visitor.follow("Webhooks")
    visitor.submit("Create a webhook", name="chat", url="http://127.0.0.1/", types="no.such")
    first = secret()
    visitor.submit("Rotate the secret of chat")
    assert secret() != first
    visitor.submit("Edit chat", enabled=False)
    expect(visitor.row("chat")).to_contain_text("disabled")
    visitor.submit("Delete chat")
    visitor.sees("There is no webhook")

    visitor.follow("Events")
    visitor.page.get_by_label("Resource").fill("mine")
    visitor.sees("ssh-key.deleted")

    visitor.follow("Audit log")
    visitor.page.get_by_label("Resource").fill("robot")
    expect(visitor.page.locator("td[data-column=Resource]")).to_have_text(["robot"] * 2)
