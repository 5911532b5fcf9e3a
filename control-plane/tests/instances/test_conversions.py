"""Conversions in place. No key may go while a sector can still be under it."""

import pytest

from falsework_control.instances.models import Conversion
from harness.ciphers import keys_in, stored_keys
from harness.fleet import JOURNAL, MIB

each_action = pytest.mark.parametrize("action", ["encrypt", "rekey", "decrypt"])


def live_keys(server):
    return set(keys_in(server.orders)) - {None}


@pytest.mark.parametrize(
    ("action", "keys", "during", "after"),
    [
        ("encrypt", 1, "encrypting", "encrypted"),
        ("rekey", 2, "encrypting", "encrypted"),
        ("decrypt", 1, "decrypting", "devirtualizing"),
    ],
)
def test_the_old_key_goes_only_when_the_conversion_has_settled(site, action, keys, during, after):
    server = site.midway(action)
    new = keys_in(server.orders)[1]
    shown = site.show()["encryption"]
    assert (site.phase(), shown["conversion"]) == (during, action)
    assert shown["progress"]["converted_bytes"] == MIB

    server.convert("converted")
    assert (stored_keys(), len(stored_keys())) == (live_keys(server), keys)
    server.convert("settled")

    assert (site.phase(), site.show()["encrypted"]) == (after, new is not None)
    assert (stored_keys(), len(server.fills)) == ({new} - {None}, 1)
    server.switch(on=False), server.switch(on=True)
    assert keys_in(server.ask()) == (new, None)


def test_a_decrypted_server_returns_to_bare_metal_with_no_restart(site):
    server = site.midway("decrypt")
    server.report("bare-metal")
    site.settle()
    assert server.boots == "vmm"

    server.finish_conversion()
    server.report("bare-metal")
    site.settle()

    assert (site.phase(), server.boots, site.show()["encryption"]) == ("bare-metal", "disk", None)
    assert site.events().count("rebooting") == 1


@each_action
def test_a_conversion_goes_on_after_any_restart(site, action):
    server = site.midway(action)
    name, keys = server.orders["conversion"]["id"], keys_in(server.orders)

    def resumes(converted):
        site.reach("running")
        told = server.orders["conversion"]
        assert (told["id"], told["journal"], told["converted"]) == (name, JOURNAL, converted)
        assert (keys_in(server.orders), server.boots) == (keys, "vmm")

    site.act("reboot")
    resumes(converted=False)
    server.convert("converted")
    site.act("stop")
    site.reach("stopped")
    site.act("start")
    resumes(converted=True)

    assert site.act("rescue", password="a long password", expect=409)["code"] == "needs-vmm"
    assert {site.act(other, expect=409)["code"] for other in ("encrypt", "rekey", "decrypt")} == {
        "converting"
    }


@each_action
def test_no_failure_gives_up_a_conversion_that_has_a_journal(site, action):
    server = site.midway(action)
    keys = stored_keys()
    site.act("reboot")
    site.booted().ask()
    server.fail("state-missing", "the journal is not on the disk")
    assert site.show()["state"] == "failed"
    site.act("reboot")
    site.booted()
    site.pass_time(hours=1)
    site.settle(until=lambda: site.show()["state"] == "failed")

    server.start_guest()

    assert (site.reach("running")["conversion_error"], stored_keys()) == (None, keys)
    assert server.orders["conversion"]["journal"] == JOURNAL


def test_reports_that_are_late_repeated_or_early_change_nothing(site):
    server = site.encrypted()
    site.act("rekey")
    site.booted().ask()
    first = server.orders["conversion"]["id"]

    server.beat()
    assert site.show()["encryption"]["aes_ni"] is None
    assert server.convert("converted", 409)["code"] == "wrong-stage"
    server.convert("converting")
    assert server.convert("settled", 409)["code"] == "wrong-stage"
    elsewhere = JOURNAL | {"offset": MIB}
    assert server.convert("converting", 409, journal=elsewhere)["code"] == "wrong-journal"
    server.convert("converted")
    server.convert("converting")
    progress = site.show()["encryption"]["progress"]
    assert (progress["converted_bytes"], len(stored_keys())) == (progress["total_bytes"], 2)
    server.convert("settled")
    server.convert("settled")
    site.reach("running")

    site.act("rekey")
    site.booted()
    reported_at = site.show()["encryption"]["reported_at"]
    server.convert("settled", id=first)
    assert server.convert("converting", 409, id=first)["code"] == "conversion-ended"
    assert (site.show()["encryption"]["reported_at"], len(stored_keys())) == (reported_at, 2)
    assert site.events().count("rekeyed") == 1


@each_action
def test_a_conversion_that_cannot_begin_leaves_the_server_as_it_was(site, action):
    server = site.plain() if action == "encrypt" else site.encrypted()
    before = site.phase(), site.show()["encrypted"], server.boots
    site.act(action)
    name = site.booted().ask()["conversion"]["id"]

    server.fail("no-room", "the gap is in use")

    server.convert("converting", 409, id=name)
    assert site.reach("running")["conversion_error"]["code"] == "no-room"
    assert (site.phase(), site.show()["encrypted"], server.boots) == before
    site.converting(action).finish_conversion()
    assert site.show()["conversion_error"] is None


@pytest.mark.parametrize("cause", ["untrusted-node", "node-fault", "timed-out"])
def test_a_plain_server_that_the_vmm_cannot_take_over_boots_its_disk_again(
    site, verdicts, settings, cause
):
    server = site.plain()
    site.act("encrypt")
    if cause == "untrusted-node":
        verdicts.refusals[server.name] = "Its firmware differs."
    elif cause == "node-fault":
        server.faults["boot_vmm"] = "The OS boots by BIOS."
    else:
        settings.MASTER_KEY = "another" * 8
        assert site.booted().ask()["verb"] == "wait"
        site.pass_time(hours=1)

    shown = site.reach("running")

    assert (shown["conversion_error"]["code"], shown["warning"]) == (cause, None)
    assert (site.phase(), server.on, server.boots) == ("bare-metal", True, "disk")


def lose_the_journals_place(site):
    """As a restore does. Then the node boots again."""
    Conversion.objects.update(journal=None, progress=None)
    site.act("reboot")
    site.booted().ask()


@pytest.mark.parametrize(("action", "code"), [("encrypt", "no-loader"), ("rekey", "no-room")])
def test_the_key_of_a_conversion_that_was_given_up_is_kept_until_release(site, admin, action, code):
    server = site.midway(action)
    old, new = keys_in(server.orders)
    lose_the_journals_place(site)

    server.fail(code, "the disk has no partition table")

    assert site.reach("running")["conversion_error"]["code"] == code
    kit = admin.post("/instances/web/recovery-kit", expect=200).json()
    assert (kit["key"], kit["conversion"], kit["spare_keys"]) == (old, None, [new])
    site.converting(action).finish_conversion()
    assert stored_keys() == {new, keys_in(server.orders)[1]}
    site.api.delete("/instances/web", expect=202)
    site.settle()
    assert stored_keys() == set()


@each_action
def test_a_conversion_whose_journal_the_vmm_has_met_is_never_given_up(site, action):
    server = site.midway(action)
    lose_the_journals_place(site)

    server.fail("state-missing", "the disk holds the journal of a conversion that has not ended")

    assert site.show()["error"]["code"] == "state-missing"
    site.act("reboot")
    site.booted().ask()
    server.fail("no-room", "the disk has no partition table")
    site.act("reboot")
    site.booted()
    site.pass_time(hours=1)
    site.settle(until=lambda: site.show()["state"] == "failed")
    assert (site.show()["encryption"]["conversion"], server.boots) == (action, "vmm")


def test_a_restart_on_the_way_into_the_vmm_boots_it_anew(site):
    server = site.plain()
    site.act("encrypt")
    site.booted()

    site.act("reboot")

    assert site.reach("running")["encryption"]["progress"]
    assert stored_keys() == live_keys(server)


@pytest.mark.parametrize("action", ["rekey", "decrypt"])
def test_a_server_that_would_get_no_key_is_not_restarted(site, settings, action):
    server = site.encrypted()
    server.node.update(trust="untrusted", trust_reason="Its firmware differs.")
    assert "Its firmware differs." in site.act(action, expect=409)["detail"]
    server.node.update(trust="trusted")
    settings.MASTER_KEY = "another" * 8

    assert site.act(action, expect=503)["code"] == "master-key-unavailable"

    assert (site.show()["state"], site.phase()) == ("running", "encrypted")


def test_a_node_that_is_known_to_be_unfit_is_refused(site):
    site.plain(has={"tpm": False})

    assert "no TPM" in site.act("encrypt", expect=409)["detail"]
    assert {site.act(action, expect=409)["code"] for action in ("rekey", "decrypt")} == {
        "wrong-phase"
    }


@each_action
def test_a_reinstall_in_the_midst_ends_as_the_conversion_would_have(site, action):
    server = site.midway(action)
    keys, export = stored_keys(), server.job

    site.act("reinstall")
    assert stored_keys() == keys
    shown = site.reach("running")

    assert shown["encrypted"] == (action != "decrypt") == (len(stored_keys()) == 1)
    assert not stored_keys() & keys
    server.job = export
    server.convert("settled", 404, id="0" * 32)


def test_a_server_that_was_written_directly_is_encrypted_and_then_reinstalled(site):
    server = site.add_node()
    site.streaming(method="direct")
    site.converting("encrypt").finish_conversion()

    assert site.act("reinstall", method="direct", expect=422)["errors"][0]["field"] == "method"
    site.act("reinstall")

    assert site.reach("running")["method"] == "stream"
    assert stored_keys() == live_keys(server)


def test_deleting_in_the_midst_destroys_both_keys_even_if_the_bmc_is_dead(site):
    server = site.midway("rekey")
    server.faults["set_power"] = "The BMC cannot be reached."

    site.api.delete("/instances/web", expect=202)
    site.settle()

    assert (stored_keys(), server.node.state) == (set(), "erasing")


def test_limits_reach_the_vmm_in_the_answer_to_its_next_report(site):
    server = site.midway("encrypt")

    def told(**limits):
        site.api.patch("/instances/web/conversion-limits", limits, expect=200)
        moderation = server.convert("converting", pause="disk")["moderation"]
        return moderation["max_bytes_per_second"], moderation["cpu_percent"]

    assert told() == (None, 30)
    assert told(bytes_per_second=MIB, cpu_percent=80) == (MIB, 80)
    assert told(paused=True) == (0, 80)
    assert told(paused=False) == (MIB, 80)
    assert told(bytes_per_second=None, cpu_percent=None) == (None, 80)
    assert site.show()["encryption"]["progress"]["pause"] == "disk"
    site.api.patch("/instances/web/conversion-limits", {"cpu_percent": 0}, expect=422)


def test_a_bad_sector_is_a_warning_that_ends_with_the_conversion(site):
    server = site.midway("encrypt")
    server.convert("converting")

    server.fail("disk-error", "sector 7 cannot be read")

    assert (site.show()["state"], site.show()["warning"]["code"]) == ("running", "disk-error")
    server.finish_conversion()
    assert site.show()["warning"] is None
