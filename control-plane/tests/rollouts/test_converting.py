import pytest

from harness.ciphers import stored_keys
from harness.workflows import settle

ENCRYPT = {"action": "encrypt", "image": None}


@pytest.fixture
def bare(estate_of, verdicts):
    def bare(racks):
        estate = estate_of(racks)
        estate.leave_vmms()
        return estate

    return bare


def preview(estate, expect=200, **body):
    return estate.api.post("/rollout-previews", estate.wish(**body), expect=expect).json()


def test_each_action_is_rolled_out(bare):
    estate, keys = bare("ab"), []

    for action in ("encrypt", "rekey", "decrypt"):
        estate.roll(action=action, image=None)
        assert estate.convert_all()["message"] == "Finished: 2 healthy, 0 failed, 0 skipped."
        estate.api.delete("/rollouts/up", expect=204)
        keys.append(stored_keys())

    assert ([len(each) for each in keys], keys[0] & keys[1]) == ([2, 2, 0], set())
    assert estate.reinstalls == [0, 0]


def test_only_the_canarys_conversion_is_waited_for(bare):
    estate = bare("abc")
    estate.roll(**ENCRYPT)
    estate.run(lambda: estate.states[0] == "converting")
    settle(rounds=3)
    assert estate.states == ["converting", "waiting", "waiting"]

    estate.server("web-1").finish_conversion()
    estate.run(lambda: estate.states == ["healthy", "converting", "converting"])

    assert estate.rollout["state"] == "running"


def test_the_preflight_names_the_unfit_and_the_nic_that_the_others_lose(bare):
    estate = bare("abcd")
    estate.server("web-2").node.update(trust="untrusted", trust_reason="Its firmware differs.")
    estate.server("web-3").node.update(vmm_unsupported="the CPU has no SVM")
    estate.act("encrypt", "web-4")

    targets = preview(estate, **ENCRYPT)["targets"]

    mac = estate.server("web-1").node.mac
    assert [(each["state"], each["lost_nic"], each["message"]) for each in targets] == [
        ("waiting", mac, f"Its OS loses the NIC {mac}."),
        ("skipped", "", "Its node is not trusted. Its firmware differs."),
        ("skipped", "", "The VMM cannot run on its node: the CPU has no SVM."),
        ("skipped", "", "Its disk is being converted."),
    ]
    assert estate.roll(action="rekey", image=None, expect=409)["code"] == "nothing-to-do"
    assert estate.roll(action="encrypt", expect=422)["errors"][0]["field"] == "action"
    assert estate.roll(image=None, expect=422)["errors"][0]["field"] == "image"


def test_a_gate_that_an_adopted_server_cannot_pass_is_refused(bare, operator):
    estate = bare("a")
    server = estate.fleet.add(state="adopted", inspected=False)
    operator.post("/instance-adoptions", {"name": "old", "node": server.name}, expect=201)

    assert "old was adopted" in preview(estate, 422, **ENCRYPT)["detail"]
    target = preview(estate, gate={"kind": "none"}, **ENCRYPT)["targets"][0]
    assert (target["name"], "not known yet" in target["message"]) == ("old", True)


def test_a_canary_that_is_given_up_pauses_the_rollout_and_can_be_retried(bare, verdicts):
    estate = bare("ab")
    verdicts.refusals["under-web-1"] = "Its firmware differs."
    estate.roll(**ENCRYPT)

    assert "Its firmware differs." in estate.run_out()["message"]
    # The canary's key stays, as a spare.
    assert (estate.states, len(stored_keys())) == (["failed", "waiting"], 1)
    estate.reach("running", "web-1")

    verdicts.refusals.clear()
    estate.ask("resume", retry=True)
    assert (estate.convert_all()["state"], estate.states) == ("finished", ["healthy"] * 2)


def test_a_server_that_is_stopped_in_its_turn_does_not_hold_the_rollout_for_ever(bare):
    estate = bare("ab")
    estate.roll(**ENCRYPT)
    estate.settle(until=lambda: estate.states[0] == "restarting")

    estate.act("stop", "web-1")

    assert "stopped it meanwhile" in estate.run_out()["message"]


def test_a_master_key_that_is_away_pauses_the_rollout_with_the_cause(bare, settings):
    estate = bare("a")
    estate.roll(**ENCRYPT)
    settings.MASTER_KEY = "short"

    assert "FALSEWORK_MASTER_KEY" in estate.run_out()["message"]
    assert "rebooting" not in estate.events("web-1")
