"""Hosts, VMs, services, QoS and policies, in Chromium against a real lab."""

import base64

import pytest
from outside import belongings
from outside.browser import MARKUP, visiting
from outside.disks import MIB
from outside.server import DEADLINE
from outside.site import imported, record, small
from playwright.sync_api import expect

from falsework_lab import images
from falsework_lab.vm import Vm
from falsework_lab.waiting import wait_for

PASSWORD = "a tenant's password"
BOOT = "ab" * 32


def reaches(visitor, state):
    expect(visitor.page.locator(".page-head .badge")).to_have_text(state)


def test_a_host_gets_its_token_and_a_policy_answers(site):
    api, name = site.lab.api, belongings.unique_name()
    with visiting(site.lab) as visitor:
        visitor.follow("Hosts")
        visitor.submit("Add a host", name=name, rack="a1", disk_bytes_per_second="1.5")
        visitor.sees("FALSEWORK_HOST_TOKEN=fwh_")
        visitor.press("Done")
        visitor.follow(name)
        visitor.submit(f"Edit {name}", rack="", cpu_ratio="1.5")
        host = api.get("hosts", name)
        assert (host["rack"], host["cpu_ratio"]) == (None, 1.5)
        assert host["disk_bytes_per_second"] == 1.5 * MIB
        visitor.submit(f"Delete {name}", force=True)

        visitor.follow("Policies")
        visitor.submit("Create a policy", name=name)
        visitor.press("Edit boots")
        visitor.press("Add boot")
        visitor.enter(boots__0__measurement=BOOT.upper(), boots__0__description=MARKUP)
        visitor.confirm()
        expect(visitor.row(BOOT[:12])).to_contain_text(MARKUP)
        visitor.press("Edit labels")
        visitor.press("Add label")
        visitor.enter(labels__0__label="pay", labels__0__write="2")
        visitor.confirm()
        for access, verdict in (("read", "Allowed."), ("write", "Denied.")):
            visitor.submit(f"Ask {name}", label="pay", access=access)
            visitor.sees(verdict)
            visitor.press("Done")
        visitor.submit(f"Delete {name}")
    assert not [*api.list("hosts", search=name), *api.list("policies", search=name)]


@pytest.mark.long
def test_a_host_is_installed_on_a_node(site):
    lab, name, node = site.lab, belongings.unique_name(), site.add_node(small())
    image = lab.api.get("images", imported(lab, images.image("tiny")))["name"]
    # Without a worker the instance has its node, and gets no further.
    site.stop("worker")
    lab.api.post("hosts", json={"name": name})
    with visiting(lab) as visitor:
        visitor.visit(f"/hosts/{name}")
        visitor.submit(f"Install {name}", node=node.name, image=image)
        visitor.follow("An instance")
        visitor.sees(node.name)
    lab.api.patch("instances", name, json={"protected": False})
    lab.api.delete("instances", name)
    lab.api.delete("hosts", name)


@pytest.mark.long
def test_a_vm_from_its_services_to_its_clone(own_site):
    lab, image = belongings.vm_site(own_site)
    lab.api.patch("images", image, json={"name": "tiny"})
    lab.api.post(
        "policies", json={"name": "strict", "labels": [{"label": "pay", "read": 1, "write": None}]}
    )
    with visiting(lab) as visitor:
        start_services(visitor, lab)
        create_a_client(visitor)
        ask_why(visitor, lab)
        promise(visitor, lab)
        look_as_a_member(visitor, lab)
        refit(visitor, lab)
        clear_away(visitor, lab)


def start_services(visitor, lab):
    visitor.follow("Services")
    visitor.press("Create a service")
    visitor.unfold("Size and placement")
    visitor.enter(name="files", policy="strict", host="host1")
    visitor.confirm()
    visitor.visit("/services")
    visitor.press("Create a service")
    visitor.unfold("Size and placement")
    visitor.enter(name="net", kind="network", beside="files")
    visitor.press("Add rule")
    visitor.enter(firewall__0__ports="80-89")
    visitor.confirm()
    visitor.press("Edit net")
    visitor.press("Add rule")
    visitor.enter(firewall__1__action="deny", firewall__1__peer="192.0.2.0/24")
    visitor.press("Move up rule 2")
    visitor.audit("firewall-dialog")
    visitor.confirm()
    rules = lab.api.get("services", "net")["firewall"]
    assert [(it["action"], it["last_port"]) for it in rules] == [("deny", 65535), ("allow", 89)]
    wait_for("the service", lambda: lab.api.get("services", "net")["state"] == "healthy", DEADLINE)
    reaches(visitor, "healthy")


def create_a_client(visitor):
    visitor.visit("/instances/new")
    visitor.enter(name="web", kind="A VM", image="tiny", flavor="small")
    visitor.press("Add view")
    visitor.enter(views__0__view="data", views__0__service="files", network_service="net")
    visitor.audit("vm-create")
    visitor.press("Create")
    reaches(visitor, "running")
    expect(visitor.row("data")).to_contain_text("files")
    visitor.misses("Encryption")
    visitor.misses("Node")


def ask_why(visitor, lab):
    """The denial is written in. The measurement that is then trusted is the guest's own."""
    page = visitor.page
    vm = Vm(lab, lab.instance("web")["id"])
    vm.sh("true")
    measurement = wait_for("a measurement", lambda: vm.show()["vm"]["measurement"])
    visitor.sees(measurement)
    visitor.audit("vm")

    visitor.visit("/branches/data")
    visitor.submit("Label /", label="pay")
    xattrs = lab.api.get("branches", "data", "file", path="/")["xattrs"]
    assert base64.b64decode(xattrs["trusted.falsework.label"]) == b"pay"

    refusal = {"tag": "data", "path": f"/{MARKUP}", "label": "pay", "access": "read"}
    record(lab, "deny", service="files", **refusal, measurement=measurement, level=0, needed=1)
    visitor.visit("/denials")
    visitor.audit("denials")
    visitor.follow(f"Why was /{MARKUP} denied?")
    expect(page.get_by_text("is not one that the policy trusts")).to_have_count(2)
    denial = page.url
    visitor.visit("/instances/web")
    visitor.submit("Trust this boot of web")
    visitor.visit(denial)
    visitor.sees("Allowed.")
    visitor.audit("denial")
    for path in ("policies/strict", "services/files", "services/net", "hosts", "hosts/host1"):
        visitor.visit(f"/{path}")
        visitor.audit(path.replace("/", "-"))
    visitor.visit("/services")
    expect(page.locator(".service-map > svg path")).to_have_count(2)
    expect(page.get_by_label("Clients on host1").get_by_role("link")).to_have_count(1)
    visitor.audit("service-map")


def promise(visitor, lab):
    """The first samples are the host's. Those with breaches are written in."""
    page = visitor.page
    visitor.visit("/instances/web?tab=qos")
    chart = page.get_by_role("img", name="What disk got")
    expect(chart).to_be_visible()
    visitor.press("Set QoS of disk")
    visitor.enter(guarantee_bytes_per_second="101")
    with visitor.provoking("status of 409"):
        visitor.press("Set QoS")
        visitor.sees("Its host can guarantee it at most")
    visitor.enter(guarantee_bytes_per_second="20", limit_bytes_per_second="40")
    visitor.confirm()
    disk = lab.api.get("instances", "web", "interfaces", "disk")
    assert (disk["guarantee_bytes_per_second"], disk["weight"]) == (20 * MIB, 100)

    rates = [*[39, 40, 37] * 8, *[21, 23] * 8, 12, 9, 14, *[22, 21] * 6, 16, *[34, 38] * 9]
    record(lab, "deliver", interface=disk["id"], rates=[rate * MIB for rate in rates])
    expect(page.locator("li.breach").first).to_have_text("Breaches 2")
    chart.hover()
    visitor.show_theme("dark")
    visitor.photograph("manual/qos", full_page=False)
    visitor.audit("vm-qos")


def look_as_a_member(visitor, lab):
    lab.api.post("users", json={"name": "ada", "password": PASSWORD})
    lab.api.put("projects", "default", "members", "ada", json={"role": "member"})
    visitor.sign_in("ada", PASSWORD)
    for path in ("instances/web", "instances/web?tab=qos", "services/files", "policies/strict"):
        visitor.visit(f"/{path}")
        for forbidden in ("Hosts", "Denials", "Move", "Trust this boot", "Set QoS", "Restart"):
            visitor.misses(forbidden)
    visitor.sign_in(lab.variables["FALSEWORK_USER"], lab.variables["FALSEWORK_PASSWORD"])


def refit(visitor, lab):
    visitor.visit("/instances/web?tab=snapshots")
    visitor.submit("Take a snapshot", name="monday")
    expect(visitor.row("monday")).to_contain_text("ready")
    visitor.submit("Stop web", force=True)
    visitor.submit("Roll back to monday")
    expect(visitor.page.get_by_role("button", name="Roll back to monday")).to_be_visible()
    visitor.audit("vm-snapshots")
    visitor.press("Summary")
    visitor.submit("Resize web", flavor="large")
    visitor.press("Equip web")
    visitor.enter(
        views__0__service="Its host, by virtio-fs", network_service="None: it has its own card"
    )
    visitor.audit("equip-dialog")
    visitor.confirm()
    visitor.submit("Move web", host="host2")
    expect(visitor.page.get_by_role("link", name="host2")).to_have_count(2)
    vm = lab.instance("web")["vm"]
    assert (vm["memory_bytes"], vm["network_service"]) == (512 * MIB, None)

    visitor.follow("host2")
    visitor.submit("Drain host2")
    visitor.sees("It has no VM.")
    visitor.submit("Resume host2")
    reaches(visitor, "ready")

    visitor.follow("Snapshots")
    visitor.follow("Clone monday")
    visitor.enter(name="clone", flavor="small")
    expect(visitor.page.locator("[name=snapshot]")).not_to_have_value("")
    visitor.press("Create")
    reaches(visitor, "running")
    assert lab.instance("clone")["vm"]["views"][0]["service"] == "files"


def clear_away(visitor, lab):
    visitor.submit("Delete clone")
    visitor.follow("Snapshots")
    visitor.submit("Delete snapshot monday")
    visitor.visit("/services/net")
    visitor.submit("Restart net")
    reaches(visitor, "starting")
    visitor.submit("Delete net")
    visitor.visit("/hosts/host2")
    visitor.submit("New token for host2")
    visitor.sees("FALSEWORK_HOST_TOKEN=fwh_")
    assert [service["name"] for service in lab.api.list("services")] == ["files"]
