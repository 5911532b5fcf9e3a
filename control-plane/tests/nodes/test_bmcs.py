"""BMCs that misbehave, and how they are trusted. Each fault ends in a retry or a named error."""

import subprocess

import pytest

from falsework_control.nodes import health
from falsework_control.nodes.models import Node
from harness import servers


@pytest.fixture(scope="module")
def certificates(tmp_path_factory):
    """Two self-signed certificates for 127.0.0.1, each a (file with its key, PEM, fingerprint)."""

    def make():
        folder = tmp_path_factory.mktemp("certificate")
        request = "req -x509 -newkey ed25519 -nodes -subj /CN=bmc -keyout key -out pem"
        request += " -addext subjectAltName=IP:127.0.0.1"
        options = {"cwd": folder, "check": True, "capture_output": True, "text": True}
        subprocess.run(["openssl", *request.split()], **options)
        show = "openssl x509 -in pem -noout -fingerprint -sha256"
        pem = (folder / "pem").read_text()
        (folder / "both").write_text((folder / "key").read_text() + pem)
        return folder / "both", pem, subprocess.run(show.split(), **options).stdout

    return make(), make()


def test_a_bmc_that_cannot_be_used_fails_its_node_with_the_cause(rack, certificates):
    (own, _, _), (_, other_ca, other_pin) = certificates
    slow, broken, locked = rack.add(), rack.add(), rack.add()
    slow.bmc.awake.clear()
    broken.bmc.status = 500
    locked.bmc.password = "another"
    absent = f"http://127.0.0.1:{servers.free_port()}"
    causes = {
        slow.enrol(): "took too long",
        broken.enrol(): "error of its own (HTTP 500)",
        locked.enrol(): "refused the user name or password",
        rack.add().enrol(bmc_address=absent): "refused the connection",
        rack.add(own).enrol(): "certificate is not trusted",
        rack.add(own).enrol(bmc_ca=other_ca): "certificate is not trusted",
        rack.add(own).enrol(bmc_certificate_sha256=other_pin): "not the pinned one",
    }

    for server, cause in causes.items():
        node = server.rest()
        assert (node["state"], server.bmc.writes) == ("failed", [])
        assert cause in node["error"]
    assert locked.bmc.refusals <= 2, "a BMC would lock the account"


def test_a_bmc_is_trusted_by_its_ca_by_a_pin_or_not_checked(rack, certificates):
    (own, ca, pin), _ = certificates
    ways = ({"bmc_ca": ca}, {"bmc_certificate_sha256": pin}, {"bmc_insecure": True})

    enrolled = [rack.add(own).enrol(**way) for way in ways]

    assert [server.rest()["state"] for server in enrolled] == ["enrolled"] * 3


def test_a_passing_fault_is_shown_and_tried_again(rack):
    server = rack.add().make_available()
    server.bmc.status = 500

    server.ask("inspect")
    rack.until(lambda: "HTTP 500" in server.record["error"])
    server.bmc.status = None
    server.send("orders", server.inventory())

    node = server.rest()
    assert (node["state"], node["error"]) == ("available", "")


def test_a_node_is_not_scheduled_while_its_bmc_is_lost(rack):
    server = rack.add().make_available()
    server.bmc.status = 500

    server.ask("verify")
    assert "HTTP 500" in server.rest()["bmc_error"]
    assert not Node.objects.schedulable().exists()

    server.bmc.status = None
    health.try_lost_bmcs_again()
    assert server.rest()["bmc_error"] == ""
    assert Node.objects.schedulable().exists()


def test_a_server_whose_bmc_forgets_the_override_is_never_powered_on(rack):
    server = rack.add().make_available()
    server.bmc.forgets_override = True

    server.ask("erase")

    node = server.rest()
    assert (node["state"], server.bmc.boots) == ("failed", [])
    assert "forgets its boot override" in node["error"]


@pytest.mark.long
def test_a_server_that_never_asks_for_orders_is_booted_again_and_then_fails(rack, settings):
    settings.BOOT_TIMEOUT = 1
    server = rack.add().make_available()

    server.ask("inspect")

    node = server.rest()
    assert (node["state"], server.bmc.boots, server.bmc.power) == ("failed", ["Pxe"] * 2, "Off")
    assert "did not ask for orders" in node["error"]


def test_new_credentials_are_tried_on_every_chosen_bmc(rack, operator):
    changed, missed = (rack.add().make_available(rack="a") for _ in range(2))
    mistyped = rack.add().enrol(rack="a", bmc_password="calvni")
    elsewhere = rack.add().enrol(rack="b")
    assert mistyped.rest()["state"] == "failed"
    changed.bmc.password = mistyped.bmc.password = "rotated"

    result = operator.post("/node-credentials", {"rack": "a", "bmc_password": "rotated"}).json()

    assert result["changed"] == [changed.name, missed.name, mistyped.name]
    assert "refused the user name or password" in missed.rest()["bmc_error"]
    assert (changed.rest()["bmc_error"], elsewhere.rest()["bmc_error"]) == ("", "")
    assert mistyped.rest()["state"] == "enrolled"
    assert [node.name for node in Node.objects.schedulable()] == [changed.name]
    kept = (path for path in rack.ironic.folder.iterdir() if path.is_file())
    assert not any(b"rotated" in path.read_bytes() for path in kept)
