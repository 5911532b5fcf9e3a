"""Instances that are encrypted from the start, and what any encrypted instance allows."""

import pytest
from django.apps import apps
from django.core import serializers

from falsework_control.keys import master
from falsework_control.nodes import hardware
from harness.ciphers import keys_in, stored_keys
from harness.fleet import GIB, JOURNAL, MIB, add_image

TIB = 1024 * GIB


def test_the_key_is_stored_before_any_orders_and_every_boot_gets_the_same(site):
    site.add_node(has={"disks": (4 * GIB, 8 * GIB)})
    site.create(encrypt=True)
    (key,) = stored_keys()

    site.reach("running")
    server = site.server()
    assert (site.phase(), keys_in(server.orders)) == ("encrypting", (key, None))
    assert server.orders["attested"]
    site.act("reboot")
    site.reach("running")
    assert (server.orders["verb"], keys_in(server.orders)) == ("stream", (key, None))

    server.report("devirtualizing")
    server.report("bare-metal")
    site.act("stop")
    site.reach("stopped")
    site.act("start")
    shown = site.reach("running")["encryption"]

    assert (site.phase(), server.boots, len(server.fills)) == ("encrypted", "vmm", 1)
    assert (server.orders["verb"], keys_in(server.orders)) == ("cipher", (key, None))
    assert [disk["serial"] for disk in shown["uncovered_disks"]] == ["S1-1"]
    assert (shown["hidden_nic"], shown["aes_ni"]) == (server.node.mac, True)


def test_an_untrusted_boot_waits_without_the_key_until_it_is_trusted(site, verdicts):
    server = site.encrypted()
    verdicts.refusals[server.name] = "Its firmware differs."
    site.act("reboot")

    orders = site.booted().ask()

    assert (orders.keys(), orders["verb"]) == ({"verb", "reason", "version"}, "wait")
    assert "Its firmware differs." in site.show()["warning"]["message"]
    verdicts.refusals.clear()
    server.start_guest()
    assert site.reach("running")["warning"] is None


def test_a_boot_waits_while_the_master_key_is_away(site, settings):
    server = site.encrypted()
    right, settings.MASTER_KEY = settings.MASTER_KEY, "another" * 8
    site.act("reboot")

    assert site.booted().ask()["verb"] == "wait"

    assert site.show()["warning"]["code"] == "key-unavailable"
    settings.MASTER_KEY = right
    assert server.ask()["verb"] == "cipher"


def test_a_reinstall_keeps_the_old_key_until_it_can_make_a_new_one(site, monkeypatch):
    site.encrypted()
    before = stored_keys()

    def refuse(_):
        raise master.MasterKeyError("Vault is sealed.")

    monkeypatch.setattr(master, "wrap", refuse)
    site.act("reinstall", force=True)
    site.settle(until=lambda: "warning" in site.events())
    site.pass_time(hours=1)

    assert (site.reach("failed")["error"]["code"], stored_keys()) == ("key-unavailable", before)
    site.act("reboot")
    site.reach("running")
    assert {keys_in(site.server().orders)[0]} == before


@pytest.mark.parametrize(
    ("disk", "image", "trust", "code"),
    [
        (2 * TIB + MIB, {}, "trusted", "disk-too-large"),
        (TIB, {"size_bytes": TIB - 8 * MIB + 512}, "trusted", "disk-too-small"),
        (4 * GIB, {}, "untrusted", "untrusted-node"),
    ],
)
def test_a_reinstall_that_is_bound_to_fail_destroys_no_key(site, disk, image, trust, code):
    server = site.plain(has={"disks": (disk,)})
    site.converting("encrypt").finish_conversion()
    server.node.update(trust=trust)
    add_image("next", **image)
    before = stored_keys()

    assert site.act("reinstall", image="next", expect=422)["code"] == code

    assert (site.show()["state"], stored_keys()) == ("running", before)


def test_a_reinstall_with_no_os_to_lose_may_try_an_untrusted_node_again(site, verdicts):
    server = site.encrypted()
    verdicts.refusals[server.name] = "It gave no evidence."
    site.act("reinstall")
    site.reach("failed")
    server.node.update(trust="untrusted")
    verdicts.refusals.clear()

    site.act("reinstall")

    assert site.reach("running")["encrypted"]


def test_a_disk_that_cannot_be_encrypted_as_it_fills_is_passed_over(site):
    site.add_node(has={"disks": (2 * TIB + MIB,)})
    assert "at most 2 TiB" in site.create(encrypt=True, expect=409)["detail"]

    fitting = site.add_node(has={"disks": (2 * TIB,)})
    assert site.streaming(encrypt=True) is fitting


def test_every_disk_that_may_hold_plaintext_is_listed(site):
    server = site.add_node(has={"disks": (4 * GIB, 8 * GIB)})
    own, twin = server.inventory["disks"]
    hidden = own | {"serial": "RAID-1", "size_bytes": TIB, "controller": hardware.AGENT_ONLY}
    server.node.update(inventory=server.inventory | {"disks": [own, twin, hidden]})
    server.inventory["unreadable_controllers"] = ["1000:005d"]
    site.streaming(encrypt=True)
    twin["serial"] = own["serial"]

    server.ask()

    listed = site.show()["encryption"]["uncovered_disks"]
    assert [tuple(disk.values()) for disk in listed] == [
        ("S1-0", "disk", 8 * GIB),
        ("RAID-1", "disk", TIB),
        ("", "1000:005d", None),
    ]


def test_an_untrusted_node_costs_a_new_instance_nothing_but_the_node(site, verdicts):
    untrusted, spare = site.add_node(), site.add_node()
    verdicts.refusals[untrusted.name] = "Its firmware differs."

    assert site.streaming(encrypt=True) is spare

    assert (untrusted.fills, stored_keys()) == ([], {keys_in(spare.orders)[0]})


@pytest.mark.parametrize(
    ("wish", "trust", "tpm", "is_placed"),
    [
        ("require_trust", "trusted", True, True),
        ("require_trust", "unknown", True, False),
        ("encrypt", "unknown", True, True),
        ("encrypt", "unknown", False, False),
        ("encrypt", "untrusted", True, False),
    ],
)
def test_trust_decides_where_an_instance_may_go(site, wish, trust, tpm, is_placed):
    site.add_node(trust=trust, has={"tpm": tpm})

    answer = site.create(expect=201 if is_placed else 409, **{wish: True})

    assert is_placed or answer["filters"][-1]["filter"] == "trust"


def test_a_node_that_was_trusted_must_prove_it_again_to_an_instance_that_requires_it(
    site, verdicts
):
    server = site.add_node(trust="trusted")
    verdicts.refusals[server.name] = "Its firmware differs."
    site.create(require_trust=True)

    assert (site.reach("failed")["error"]["code"], server.fills) == ("untrusted-node", [])


def test_what_cannot_be_encrypted_is_refused(site, settings):
    site.add_node()
    assert site.create(encrypt=True, method="direct", expect=422)["errors"][0]["field"] == "method"
    settings.MASTER_KEY = ""
    assert site.create(encrypt=True, expect=409)["code"] == "no-master-key"
    site.on_bare_metal()
    assert site.act("encrypt", expect=409)["code"] == "no-master-key"


def test_a_kit_is_for_admins_is_audited_and_is_never_stored(site, admin):
    server = site.midway("rekey")
    path, again = "/instances/web/recovery-kit", {"Idempotency-Key": "one"}
    site.api.post(path, expect=403)

    kit = admin.post(path, headers=again, expect=200).json()

    conversion = kit["conversion"]
    assert (kit["key"], conversion["new_key"]) == keys_in(server.orders)
    assert (conversion["id"], kit["disk"]["serial"]) == (server.orders["conversion"]["id"], "S1-0")
    assert conversion["journal"] == JOURNAL
    server.finish_conversion()
    later = admin.post(path, headers=again, expect=200).json()
    assert (later["key"], later["conversion"]) == (conversion["new_key"], None)
    entries = [each for each in admin.items("/audit-entries") if "kit" in each["operation"]]
    assert [each["code"] for each in entries] == ["", "", "forbidden"]
    dump = serializers.serialize(
        "json", (row for model in apps.get_models() for row in model._base_manager.all())
    )
    assert kit["key"] not in dump
    assert later["key"] not in dump


def test_a_plain_disk_has_no_kit(site, admin):
    site.plain()

    assert admin.post("/instances/web/recovery-kit", expect=409).json()["code"] == "not-encrypted"
