"""What operators can record and change. None of it needs Ironic."""

import uuid

import pytest
from django.db import connection

from falsework_control.events.models import Event
from falsework_control.nodes import allocation
from falsework_control.nodes.models import Node

HEADER = "name,bmc_address,bmc_username,bmc_password,mac,rack\n"
FIRST = "n1,bmc1.test,root,hunter2,52-54-00-00-01-00,a\n"
SECOND = "n2,ipmi://bmc2.test,root,hunter2,5254.0000.0200,b\n"
GIB = 1 << 30


@pytest.fixture
def sheet(tmp_path):
    def write(*rows):
        (tmp_path / "nodes.csv").write_text(HEADER + "".join(rows))
        return tmp_path / "nodes.csv"

    return write


@pytest.fixture
def available(operator):
    """A node with two disks of one size and a larger one."""
    operator.post("/node-imports", content=HEADER + FIRST, expect=200)
    disk = {"path": "", "model": "", "sector_size": 512, "controller": "ahci"}
    disks = [
        disk | {"serial": f"D{n}", "wwn": f"0x5000c500a1b2c3d{n}", "size_bytes": size}
        for n, size in enumerate((480_103_981_056, 480_103_981_056, 4000 * GIB))
    ]
    inventory = {"vmm_version": "1", "cpu": {"model": "", "count": 1}, "memory_bytes": GIB}
    inventory |= {"tpm": False, "disks": disks, "nics": [{"mac": "52:54:00:00:01:00", "model": ""}]}
    Node.objects.update(state="available", plan=[], inventory=inventory)
    return Node.objects.get()


def test_importing_twice_changes_nothing(falsework, sheet):
    assert falsework("node", "import", sheet(FIRST, SECOND), "--json")["created"] == 2
    before, events = falsework("node", "list", "--json"), Event.objects.count()
    assert [node["macs"] for node in before] == [["52:54:00:00:01:00"], ["52:54:00:00:02:00"]]

    assert falsework("node", "import", sheet(SECOND, FIRST), "--json")["unchanged"] == 2

    assert (falsework("node", "list", "--json"), Event.objects.count()) == (before, events)


def test_a_dry_run_shows_each_fate_and_a_refused_row_stops_the_import(falsework, sheet):
    falsework("node", "import", sheet(FIRST, SECOND))
    before = falsework("node", "list", "--json")
    file = sheet(
        FIRST,
        SECOND.replace(",b\n", ",c\n"),
        "n3,bmc3.test,root,x,52:54:00:00:03:00\n",
        "n4,bmc4.test,root,x,5.254E+11\n",
        "n5,bmc5.test,root,x,52:54:00:00:01:00\n",
        "n3,bmc6.test,root,x,52:54:00:00:06:00\n",
    )

    shown = falsework("node", "import", file, "--dry-run", status=1).stdout.splitlines()
    refusal = falsework("node", "import", file, status=1).stderr

    fates = [line.split()[2] for line in shown[1:7]]
    assert fates == ["unchanged", "update", "create", "refused", "refused", "refused"]
    assert "row 5, column mac: '5.254E+11' is a number" in refusal
    assert "row 6, column mac: Node n1 has this MAC already." in refusal
    assert "row 7, column name: Row 4 has this name too." in refusal
    assert falsework("node", "list", "--json") == before


def test_the_password_is_in_no_answer_and_no_table(falsework, operator):
    access = ("--bmc-address", "bmc.test", "--bmc-username", "root")
    falsework("node", "create", "n1", *access, "--mac", "525400000100", input="hunter1\n")
    falsework("node", "credentials", "--all", input="hunter2\n")

    assert Node.objects.get().bmc_password == "hunter2"
    for path in ("/nodes", "/nodes/n1", "/events", "/audit-entries"):
        assert b"hunter" not in operator.get(path, expect=200).content
    with connection.cursor() as cursor:
        for table in connection.introspection.table_names():
            cursor.execute(f'SELECT * FROM "{table}"')
            assert "hunter" not in repr(cursor.fetchall())


def test_the_commands_label_filter_and_set_aside(falsework, available):
    falsework("node", "update", "n1", "--zone", "z", "--tag", "ssd,gpu", "--root-disk", "serial=D1")
    falsework("node", "maintenance", "n1", "--reason", "Fan 2")

    assert "In maintenance: Fan 2" in falsework("node", "list", "--tag", "gpu").stdout
    assert falsework("node", "list", "--mac", "5254.0000.0100", "--json")[0]["zone"] == "z"
    assert falsework("node", "list", "--zone", "other", "--json") == []
    assert "the node has only one" in falsework("node", "show", "n1").stdout
    assert allocation.claim(available.id, uuid.uuid4()) is None

    falsework("node", "maintenance", "n1", "--end")
    assert Node.objects.schedulable().exists()
    assert "no node 'n9'" in falsework("node", "retire", "n9", "n1", status=1).stderr
    assert "n1 is retired" in falsework("node", "wait", "n1", status=1).stderr
    assert "Fan 2" in falsework("node", "timeline", "n1").stdout


@pytest.mark.parametrize(
    ("hint", "outcome"),
    [
        ({"serial": "d1"}, "D1"),
        ({"wwn": "naa.5000C500A1B2C3D2"}, "D2"),
        ({"size_bytes": 4000 * GIB}, "D2"),
        ({"size_bytes": 480 * 10**9, "serial": "D0"}, "D0"),
        ({"size_bytes": 480 * 10**9}, "is ambiguous: it matches D0"),
        ({"serial": "D7"}, "matches none of D0"),
    ],
)
def test_a_hint_chooses_one_disk_or_is_refused(operator, available, hint, outcome):
    answer = operator.patch("/nodes/n1", {"root_disk": hint}).json()

    assert outcome in answer.get("root_disk_identity", answer.get("detail"))


def test_a_new_bmc_address_takes_a_node_out_of_service(operator, available):
    node = operator.patch("/nodes/n1", {"bmc_address": "bmc9.test"}, expect=200).json()

    assert (node["state"], node["next_states"]) == ("verifying", ["enrolled"])


def test_a_node_in_use_cannot_be_rewired_erased_or_forgotten(operator, available):
    allocation.claim(available.id, uuid.uuid4())

    operator.patch("/nodes/n1", {"mac": "52:54:00:00:09:00"}, expect=409)
    operator.patch("/nodes/n1", {"boot_method": "http"}, expect=409)
    operator.post("/node-imports", content=HEADER + FIRST.replace("bmc1", "bmc9"), expect=422)
    operator.put("/nodes/n1/bios", {"settings": {"Sriov": "Enabled"}}, expect=409)
    for action in ("commission", "erase", "inspect", "cancel", "adopt"):
        operator.post(f"/nodes/n1/{action}", expect=409)
    operator.delete("/nodes/n1", expect=409)

    assert operator.get("/nodes/n1").json()["actions"] == ["verify", "retire"]


def test_nodes_that_share_a_bmc_cannot_be_commissioned(operator):
    twins = HEADER + FIRST + SECOND.replace("ipmi://bmc2", "bmc1")

    assert (
        "2 nodes have the BMC"
        in operator.post("/node-imports", content=twins).json()["warnings"][0]
    )
    assert operator.post("/nodes/n1/commission", expect=409).json()["code"] == "shared-bmc"


@pytest.mark.parametrize(
    ("change", "field"),
    [
        ({"bmc_ca": "not PEM"}, "bmc_ca"),
        ({"bmc_certificate_sha256": "ab" * 32, "bmc_insecure": True}, "bmc_insecure"),
        ({"bmc_address": "ipmi://bmc.test", "boot_method": "http"}, "boot_method"),
        ({"bmc_address": "ipmi://bmc.test", "bmc_password": "x" * 21}, "bmc_password"),
        ({"console_address": "https://bmc.test"}, "console_address"),
    ],
)
def test_settings_that_cannot_work_are_refused_by_their_field(operator, available, change, field):
    errors = operator.patch("/nodes/n1", change, expect=422).json()["errors"]

    assert [error["field"] for error in errors] == [field]


def test_new_credentials_go_to_all_of_the_chosen_nodes_or_to_none(operator):
    operator.post("/node-imports", content=HEADER + FIRST + SECOND, expect=200)

    operator.post("/node-credentials", {"bmc_password": "new"}, expect=422)
    operator.post("/node-credentials", {"nodes": ["n1", "n9"], "bmc_password": "new"}, expect=404)
    operator.post("/node-credentials", {"all": True, "bmc_password": "x" * 21}, expect=422)

    assert {node.bmc_password for node in Node.objects.all()} == {"hunter2"}


def test_a_node_in_use_cannot_take_the_bmc_of_another(operator, available):
    operator.post("/node-imports", content=HEADER + SECOND.replace("ipmi://", ""), expect=200)
    allocation.claim(available.id, uuid.uuid4())

    refusal = operator.patch("/nodes/n1", {"bmc_address": "bmc2.test"}, expect=409).json()

    assert refusal["code"] == "shared-bmc"
    operator.patch("/nodes/n1", {"bmc_address": "bmc9.test"}, expect=200)
