"""The plug-in and the control plane go on from what any release has left in Ironic's database."""

import json
from uuid import UUID

import pytest

from falsework_control.nodes import steps
from falsework_control.nodes.ironic import gateway, plans
from falsework_control.nodes.models import Export, Node
from harness import samples
from harness.servers import wait_for

EXPORT, VIEW, TOKEN = UUID(int=1), UUID(int=2), bytes([7] * 32)
KEEP = """
    SELECT json_object('request', json_extract(instance_info, '$.falsework'),
        'notes', json_extract(driver_internal_info, '$.falsework'), 'extra', json(extra))
    FROM nodes WHERE uuid = :id
"""
PUT_BACK = """
    UPDATE nodes SET provision_state = 'active', extra = json_extract(:old, '$.extra'),
        instance_info = json_object('falsework', json_extract(:old, '$.request')),
        driver_internal_info = json_object('falsework', json_extract(:old, '$.notes'))
    WHERE uuid = :id AND reservation IS NULL
"""


@pytest.fixture
def server(rack):
    return rack.add().make_available()


@pytest.fixture
def database(real_ironic):
    """Ironic's API hides the token, and lets nobody write the notes."""
    with real_ironic.database() as connection:
        yield connection


def test_a_deployed_server_boots_what_it_did(rack, server, database):
    """The token is sealed with the tests' secret for Ironic, which must therefore never change."""
    node = Node.objects.get()
    node.update(state="in-use", holder=EXPORT, needs_erase=True)

    def make(folder):
        Export.objects.create(id=EXPORT, node=node, verb="stream", token=TOKEN.hex())
        for name, step in (
            ("vmm", steps.offer_vmm),
            ("disk", steps.boot_from_disk),
            ("view", lambda node: steps.offer_view(node, VIEW)),
        ):
            wait_for(lambda step=step: step(node))
            ((text,),) = database.execute(KEEP, {"id": str(node.id)})
            ours = json.loads(text)
            assert ours["request"]["version"] == ours["notes"]["version"] == 1
            (folder / f"{name}.json").write_text(json.dumps(ours, indent=1) + "\n")

    def boot(file):
        """The device that the server starts from, once the plug-in has mended its override."""
        values = {"id": str(node.id), "old": file.read_text()}
        wait_for(lambda: database.execute(PUT_BACK, values).rowcount)
        for on in (False, True):
            wait_for(lambda on=on: steps.set_power(node, on))
        # It would have been registered anew, if its wiring had been taken for another.
        assert gateway.view(node.id).provision_state == "active"
        return server.bmc.boots[-1]

    for folder in samples.of("ironic", make):
        assert (boot(folder / "vmm.json"), server.token()) == ("Pxe", TOKEN)
        assert steps.lapsed_offers({node.id: EXPORT}) == set()

        assert boot(folder / "view.json") == "Pxe"
        script = rack.ironic.served / "pxelinux.cfg" / server.mac.replace(":", "-")
        assert "/views/" in script.read_text()
        assert plans.offers_vmm(gateway.view(node.id), str(VIEW), "")

        assert boot(folder / "disk.json") == "Hdd"
        assert plans.boot_from_disk(gateway.view(node.id)) is plans.DONE
