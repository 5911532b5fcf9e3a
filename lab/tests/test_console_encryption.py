"""The console's encryption and trust pages, over the real API. No node boots: workers are off."""

import pytest
from outside.browser import MARKUP, visiting
from outside.site import record, small
from playwright.sync_api import expect

from falsework.recovery.kit import Kit
from falsework_lab.bench.api import stop_acting
from falsework_lab.lab import Lab
from falsework_lab.node.hardware import GIB
from falsework_lab.waiting import wait_for

pytestmark = pytest.mark.long


@pytest.fixture(scope="module")
def lab():
    """Five enrolled nodes, of which the first two share a rack."""
    with Lab.temporary() as lab:
        for rack in ("a1", "a1", "b1", "b1", "b1"):
            lab.api.post("nodes", json=lab.enrolment(lab.rack(small(disk_mib=1))) | {"rack": rack})
        wait_for(
            "the BMCs to be checked",
            lambda: {node["state"] for node in lab.api.list("nodes")} == {"enrolled"},
            300,
        )
        stop_acting(lab)
        yield lab


@pytest.fixture
def visitor(lab):
    with visiting(lab) as visitor:
        yield visitor


def test_an_adopted_server_is_encrypted(lab, visitor, tmp_path):
    page = visitor.page
    visitor.visit("/nodes/node-3")
    visitor.submit("Adopt its OS (node-3)", name="db")
    visitor.submit("Disown db")
    expect(page.locator("h1")).to_have_text("Instances")
    assert lab.api.get("nodes", "node-3")["state"] == "adopted"
    visitor.visit("/nodes/node-3")
    visitor.submit("Adopt its OS (node-3)", name="db")
    visitor.sees("The disk is not encrypted.")
    visitor.press("Encrypt db")
    visitor.sees("The server restarts once")
    visitor.confirm()
    visitor.sees("Not converting: the instance is rebooting.")

    report = {"name": "db", "total_bytes": 8 * GIB, "bytes_per_second": 40 << 20}

    def finish():
        for stage in ("converted", "settled"):
            record(lab, "convert", **report, stage=stage, converted_bytes=8 * GIB)

    record(lab, "convert", **report, stage="converting", converted_bytes=2 * GIB)
    visitor.sees("40 MiB/s")
    record(lab, "convert", **report, stage="converting", converted_bytes=3 * GIB, pause="disk")
    expect(page.get_by_label("Boundary")).to_have_attribute("value", str(3 * GIB))
    for text in ("the OS is using its disk", "DATA-1", lab.api.get("nodes", "node-3")["mac"]):
        visitor.sees(text)
    visitor.audit("instance-encrypting")

    visitor.submit("Set limits for db", bytes_per_second="5", cpu_percent="10")
    visitor.submit("Pause the conversion of db")
    visitor.sees("Paused on request.")
    limits = lab.api.get("instances", "db")["conversion_limits"]
    assert limits == {"bytes_per_second": 5 << 20, "cpu_percent": 10, "paused": True}
    visitor.submit("Resume the conversion of db")
    visitor.misses("Paused on request.")

    finish()
    expect(page.locator("[aria-current=step]")).to_contain_text("Encrypted")
    with page.expect_download() as download:
        visitor.submit("Download recovery kit of db")
    download.value.save_as(tmp_path / download.value.suggested_filename)
    assert Kit.load(tmp_path).key.hex() == lab.api.post("instances", "db", "recovery-kit")["key"]

    visitor.submit("Change key of db")
    record(lab, "convert", **report, stage="converting", converted_bytes=GIB)
    visitor.sees("Under the new key: 1 GiB")
    finish()
    visitor.submit("Decrypt db")
    expect(page.locator("[aria-current=step]")).to_contain_text("Decrypting")

    record(lab, "age_keys")
    visitor.visit("/trust?tab=master+key")
    visitor.sees("An earlier master key is still needed for 1 volume key.")
    visitor.audit("master-key")
    visitor.submit("Rewrap the volume keys")
    assert lab.api.get("master-key")["stale_keys"] == 0


def test_firmware_is_approved_for_a_rack(lab, visitor):
    firmware = {"pcr": 0, "digest": "f1" * 32, "description": MARKUP}
    vmm = {"pcr": 4, "digest": "0b" * 32, "description": "falsework.efi"}
    lab.api.post("approvals", json={"kind": "vmm", "measurements": [vmm], "all": True})
    for number in (1, 2):
        record(lab, "attest", name=f"node-{number}", key=str(number) * 64, events=[firmware, vmm])
    lab.api.put("nodes", "node-2", "trust", json={"endorsement_key": "2" * 64})
    visitor.follow("Trust")
    expect(visitor.row("node-1")).to_contain_text("not enrolled yet")
    expect(visitor.row("node-2")).to_contain_text("code that is not approved")
    visitor.audit("trust")

    visitor.follow("node-1")
    visitor.submit("Enrol TPM of node-1")
    expect(visitor.row("not approved")).to_contain_text(MARKUP)
    visitor.audit("trust-evidence")
    visitor.press("Approve the firmware of node-1")
    for shown in (firmware | {"digest": "ee" * 32}, firmware):
        record(lab, "attest", name="node-1", key="1" * 64, events=[shown, vmm])
        visitor.sees(shown["digest"])
        expect(visitor.page.get_by_role("dialog")).to_have_count(0)
    visitor.submit("Approve the firmware of node-1", rack="a1", reason="BIOS 2.1")
    visitor.follow("Trust")
    expect(visitor.row("trusted")).to_have_count(2)

    visitor.press("Approvals")
    expect(visitor.row("rack a1")).to_contain_text("BIOS 2.1")
    visitor.audit("trust-approvals")
    visitor.submit("Withdraw the approval for rack a1")
    visitor.press("Nodes")
    expect(visitor.row("untrusted")).to_have_count(2)
    visitor.visit("/nodes/node-1?tab=trust")
    visitor.submit("Forget TPM of node-1")
    visitor.sees("There is no evidence.")


def test_a_rollout_names_who_cannot_take_it_and_the_nic_that_is_lost(lab, visitor):
    for name, node in (("fit", "node-4"), ("unfit", "node-5")):
        lab.api.post("instance-adoptions", json={"name": name, "node": node, "tags": ["old"]})
    record(lab, "attest", name="node-5", key="5" * 64, events=[])
    visitor.visit("/rollouts/new")
    visitor.enter(name="seal", action="Encrypt", selection__tags="old", gate__kind="none")
    visitor.press("Preview")
    visitor.sees("1 instance in 1 wave")
    expect(visitor.row("fit")).to_contain_text(lab.api.get("nodes", "node-4")["mac"])
    expect(visitor.row("unfit")).to_contain_text("Its node is not trusted.")
    visitor.audit("rollout-preflight")
    visitor.submit("Start seal")
    expect(visitor.page.locator("h1")).to_have_text("seal")
    expect(visitor.row("fit")).to_contain_text("waiting")
    assert lab.api.get("rollouts", "seal")["action"] == "encrypt"
    visitor.audit("rollout-encrypt")
