import hashlib

import pytest

from falsework_control.nodes import exports, lifecycle
from falsework_control.nodes.models import Node, Verb

MAC = "52:54:00:00:01:00"
DISK = {"path": "Sata(0)", "model": "", "serial": "D0", "wwn": "", "controller": "ahci"}
INVENTORY = {
    "version": 1,
    "vmm_version": "1",
    "cpu": {"model": "cpu", "count": 4, "unsupported": "the CPU has no SVM"},
    "memory_bytes": 1 << 30,
    "tpm": False,
    "disks": [DISK | {"size_bytes": 1 << 33, "sector_size": 512}],
    "nics": [{"mac": MAC, "model": ""}, {"mac": "52:54:00:00:01:01", "model": ""}],
}
ERASED = {"version": 1, "kind": "erased", "disks": []}


@pytest.fixture
def export(db):
    node = Node.objects.create(name="n1", mac=MAC, bmc_password="", state="erasing")
    return exports.open_preboot(node, Verb.ERASE)


def test_only_the_agents_token_opens_it(export, operator, stranger):
    for caller in (operator, stranger):
        caller.prefix = "/agent/v1"
        caller.get("/exports", expect=401)
        caller.get("/boot-hosts", expect=401)
        for collection in ("orders", "reports", "incidents"):
            caller.post(f"/exports/{export.id}/{collection}", INVENTORY, expect=401)


def test_the_list_of_exports_holds_no_token_and_changes_only_when_they_do(export, agent):
    listed = agent.get("/exports", expect=200)
    unchanged = {"If-None-Match": listed["ETag"]}

    (entry,) = listed.json()["exports"]
    assert entry["token_sha256"] == hashlib.sha256(bytes.fromhex(export.token)).hexdigest()
    assert export.token not in listed.text
    agent.get("/exports", headers=unchanged, expect=304)
    exports.close(export.id)
    assert agent.get("/exports", headers=unchanged, expect=200).json()["exports"] == []


def test_the_first_inventory_is_recorded_with_why_the_vmm_cannot_run(export, agent, operator):
    agent.post(f"/exports/{export.id}/orders", INVENTORY, expect=200)
    agent.post(f"/exports/{export.id}/orders", INVENTORY | {"memory_bytes": 1}, expect=200)

    node = operator.get("/nodes/n1").json()
    assert (node["memory_bytes"], node["vmm_supported"]) == (1 << 30, False)
    assert node["vmm_unsupported"] == "the CPU has no SVM"


def test_disks_that_firmware_cannot_see_are_left_to_ironics_agent(export, agent):
    hidden = INVENTORY | {"unreadable_controllers": ["1000:0079"]}

    assert agent.post(f"/exports/{export.id}/orders", hidden).json()["verb"] == "stop"
    assert "no driver for 1000:0079" in Node.objects.get().agent_reason


def test_an_erase_is_ordered_only_until_it_is_done_and_only_while_it_is_wanted(export, agent):
    path = f"/exports/{export.id}"

    agent.post(f"{path}/reports", ERASED, expect=422)
    assert agent.post(f"{path}/orders", INVENTORY).json()["verb"] == "erase"
    agent.post(f"{path}/reports", ERASED, expect=200)
    assert agent.post(f"{path}/orders", INVENTORY).json()["verb"] == "stop"
    lifecycle.begin(export.node, "retired")
    agent.post(f"{path}/orders", INVENTORY, expect=404)


@pytest.mark.parametrize(
    ("content", "status"),
    [
        (b"\xff", 422),
        (b"[" * 100_000, 422),
        (b'{"version": 2}', 422),
        (b'{"version": 1, "kind": "erasing", "done_bytes": -1, "total_bytes": 1e99}', 422),
        (b" " * 300_000, 413),
    ],
    ids=["binary", "deep", "version", "range", "large"],
)
def test_a_malformed_document_is_refused(export, agent, content, status):
    for collection in ("orders", "reports", "incidents"):
        agent.post(f"/exports/{export.id}/{collection}", content=content, expect=status)


def test_a_second_claim_is_reported_to_operators(export, agent, operator):
    claim = {"version": 1, "kind": "second-claim", "mac": "52:54:00:00:02:00"}

    agent.post(f"/exports/{export.id}/incidents", claim, expect=200)

    assert [event["type"] for event in operator.items("/nodes/n1/timeline")] == ["node.incident"]


def test_an_aoe_server_can_ask_for_the_exports_of_its_racks_alone(fleet, agent):
    nodes = {rack: fleet.add(rack=rack).node for rack in ("a 1", "b", "")}
    for node in nodes.values():
        exports.open_preboot(node, Verb.INSPECT)

    def served(*racks):
        return {it["mac"] for it in agent.get("/exports", rack=racks).json()["exports"]}

    assert served() == {node.mac for node in nodes.values()}
    assert served("a 1", "b", "c") == {nodes["a 1"].mac, nodes["b"].mac}
