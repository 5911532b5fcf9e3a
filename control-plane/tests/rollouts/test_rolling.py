import pytest
from django.db import IntegrityError, transaction

from falsework_control.instances.models import Instance
from falsework_control.rollouts.models import Rollout, Target
from harness.fleet import GIB, add_image
from harness.races import race


def test_waves_go_as_the_preview_said_and_never_overlap(estate_of):
    estate = estate_of("aaabb")
    shape = {"wave_percent": 50, "max_per_rack": 1, "user_data": "new"}
    preview = estate.api.post("/rollout-previews", estate.wish(**shape), expect=200).json()
    planned = [(each["wave"], each["name"]) for each in preview["targets"]]
    assert planned == [(1, "web-1"), (2, "web-4"), (2, "web-2"), (3, "web-5"), (3, "web-3")]
    assert not Rollout.objects.exists()
    estate.roll(**shape)
    add_image("next", size_bytes=GIB)
    together = []

    def has_ended():
        flying = Target.objects.filter(state__in=("reinstalling", "checking"))
        together.append(set(flying.values_list("name", flat=True)))
        return Rollout.objects.get().ended_at

    estate.run(has_ended)

    waves = [{"web-1"}, {"web-2", "web-4"}, {"web-3", "web-5"}]
    assert all(wave in together for wave in waves)
    assert all(any(flying <= wave for wave in waves) for flying in together)
    assert estate.rollout["message"] == "Finished: 5 healthy, 0 failed, 0 skipped."
    assert estate.reinstalls == [1] * 5
    stored = {(each.image_version_id, each.user_data) for each in Instance.objects.all()}
    assert stored == {(estate.next.id, b"new")}
    assert Rollout.objects.values_list("version", "user_data").get() == (None, None)
    estate.api.delete("/rollouts/up", expect=204)


def test_a_canary_that_fails_pauses_whatever_the_budget_and_can_be_rolled_back(estate_of):
    estate = estate_of("abc")
    estate.broken = {"web-1"}
    estate.roll(failure_budget=5)

    estate.time_out("web-1")
    estate.settle()

    rollout = estate.rollout
    assert (rollout["state"], rollout["pause_cause"]) == ("paused", "canary")
    assert "web-1: It did not pass the gate in 900 s. Its OS has not called" in rollout["message"]
    assert estate.reinstalls == [1, 0, 0]
    assert estate.roll(name="back", image="debian", expect=409)["code"] == "held"

    assert estate.ask("cancel")["counts"]["cancelled"] == 2
    estate.broken = set()
    estate.api.delete("/rollouts/up", expect=204)
    estate.roll(image="debian")
    assert estate.run_out()["message"] == "Finished: 1 healthy, 0 failed, 2 skipped."
    assert estate.reinstalls == [2, 0, 0]


def test_one_failure_more_than_the_budget_pauses_and_resuming_accepts_them(estate_of):
    estate = estate_of("abcd")
    for name in ("web-1", "web-2"):
        estate.server(name).faults["boot_vmm"] = "The BMC cannot be reached."
    estate.roll(canary=0, failure_budget=1)

    assert estate.run_out()["pause_cause"] == "budget"
    assert estate.states == ["failed", "failed", "waiting", "waiting"]
    assert "did not boot" in estate.targets["web-1"]["message"]

    estate.ask("resume")
    assert estate.run_out()["message"] == "Finished: 2 healthy, 2 failed, 0 skipped."


def test_planned_pauses_do_not_refill_the_budget(estate_of):
    estate = estate_of("abcd")
    for name in ("web-1", "web-2"):
        estate.server(name).faults["boot_vmm"] = "The BMC cannot be reached."
    estate.roll(canary=0, failure_budget=1, pause_after="wave")

    assert estate.run_out()["pause_cause"] == "planned"
    estate.ask("resume")
    assert estate.run_out()["pause_cause"] == "budget"


def test_a_retried_canary_goes_alone(estate_of):
    estate = estate_of("ab")
    estate.broken = {"web-1"}
    estate.roll()
    estate.time_out("web-1")

    estate.ask("resume", retry=True)
    estate.time_out("web-1")
    assert (estate.run_out()["pause_cause"], estate.reinstalls) == ("canary", [2, 0])

    estate.broken = set()
    estate.ask("resume", retry=True)
    assert (estate.run_out()["state"], estate.reinstalls) == ("finished", [3, 1])


def test_a_pause_begins_nothing_and_still_checks_what_has_begun(estate_of, viewer):
    estate = estate_of("ab")
    estate.roll()
    estate.run(lambda: estate.states[0] == "reinstalling")

    assert estate.ask("pause")["actions"] == ["resume", "cancel"]
    assert viewer.get("/rollouts/up").json()["actions"] == []
    estate.run(lambda: estate.states[0] == "healthy")
    estate.settle()

    assert estate.states == ["healthy", "waiting"]
    estate.api.delete("/rollouts/up", expect=409)
    estate.api.delete("/images/next", expect=409)
    estate.ask("resume")
    assert estate.run_out()["state"] == "finished"
    assert estate.ask("resume", expect=409)["actions"] == ["delete"]


@pytest.mark.parametrize(("after", "pauses"), [("canary", [2]), ("wave", [2, 3])])
def test_it_pauses_where_it_was_told_to(estate_of, after, pauses):
    estate = estate_of("abc")
    estate.roll(pause_after=after)
    for wave in pauses:
        rollout = estate.run_out()
        assert (rollout["pause_cause"], rollout["wave"]) == ("planned", wave)
        assert sum(estate.reinstalls) == wave - 1
        estate.ask("resume")
    assert estate.run_out()["state"] == "finished"


def test_what_is_protected_stopped_or_deleted_before_its_turn_is_left_alone(estate_of):
    estate = estate_of("abcde")
    estate.api.patch("/instances/web-5", {"protected": True})
    estate.roll(wave_size=5)
    estate.api.patch("/instances/web-2", {"protected": True})
    estate.act("stop", "web-3")
    estate.api.delete("/instances/web-4")

    estate.run_out()

    assert estate.reinstalls == [1, 0, 0, 0, 0]
    reasons = [target["message"] for target in estate.targets.values()][1:]
    assert reasons == ["It is protected.", "It is stopped.", "It was deleted.", "It is protected."]


def test_a_skipped_canary_proves_nothing(estate_of):
    estate = estate_of("ab")
    estate.roll()
    estate.api.delete("/instances/web-1")

    assert (estate.run_out()["pause_cause"], estate.reinstalls) == ("canary", [0, 0])


def test_somebody_elses_reinstall_does_not_pass_for_the_canarys(estate_of):
    estate = estate_of("ab")
    estate.broken = {"web-1"}
    estate.roll()
    estate.run(lambda: estate.states[0] == "checking")

    estate.act("reinstall", "web-1", image="debian", force=True)
    estate.broken = set()

    assert (estate.run_out()["pause_cause"], estate.states) == ("canary", ["failed", "waiting"])


def test_of_racing_rollouts_one_gets_the_instances(transactional_db, estate_of):
    estate = estate_of("ab")

    replies = race(6, lambda number: estate.roll(name=f"up-{number}", expect=None))

    assert sorted(reply.get("code", "created") for reply in replies) == ["created", *["held"] * 5]
    with pytest.raises(IntegrityError), transaction.atomic():
        Target.objects.update(instance_id=Instance.objects.first().id)


def test_a_selection_meets_every_condition_and_stays_in_its_project(estate_of, outsider):
    estate = estate_of("aab")
    estate.api.patch("/instances/web-1", {"tags": []})

    def chosen(**selection):
        preview = estate.api.post("/rollout-previews", estate.wish(selection=selection), expect=200)
        return sorted(target["name"] for target in preview.json()["targets"])

    assert chosen(tags=["web"], rack="a") == ["web-2"]
    assert chosen(image="debian@1") == estate.names
    assert chosen(instances=["web-3", estate.show("web-1")["id"].upper()]) == ["web-1", "web-3"]
    estate.next.image.update(visibility="public")
    theirs = estate.wish(selection={"instances": [estate.show("web-1")["id"]]})
    assert "no instance" in outsider.post("/rollouts", theirs, expect=404).json()["detail"]
    assert outsider.post("/rollouts", estate.wish(), expect=422).json()["code"] == "no-match"


def test_a_bad_request_names_its_field_and_begins_nothing(estate_of):
    estate = estate_of("a")
    add_image("huge", size_bytes=5 * GIB)
    for body, status, field, cause in [
        ({"selection": {}}, 422, "selection", "Give a condition"),
        ({"selection": {"tags": []}}, 422, "selection", "Give a condition"),
        ({"selection": {"all": True, "instances": []}}, 422, "selection.instances", "at least 1"),
        ({"selection": {"all": True, "zone": ""}}, 422, "selection.zone", "at least 1"),
        ({"selection": {"instances": ["web-1", "wbe-2"]}}, 404, "selection.instances", "wbe-2"),
        ({"selection": {"image": "debian@0"}}, 422, "selection", "No instance"),
        ({"image": "debian"}, 409, "selection", "It has debian@1 already."),
        ({"image": "huge"}, 409, "selection", "more than the instance's disk has"),
        ({"wave_size": 1, "wave_percent": 5}, 422, "body", "not both"),
        ({"gate": {"kind": "call", "port": 80}}, 422, "gate", "has a port"),
        ({"gate": {"kind": "http", "path": "/a b"}}, 422, "gate.path", "pattern"),
    ]:
        [error] = estate.roll(expect=status, **body)["errors"]
        assert error["field"] == field
        assert cause in error["message"]
    assert not Rollout.objects.exists()
    estate.roll(image="debian", again=True)


def test_a_retry_leaves_accepted_failures_alone(estate_of):
    estate = estate_of("abc")
    estate.broken = {"web-1", "web-2"}
    estate.roll(canary=0)
    estate.time_out("web-1")
    estate.ask("resume")
    estate.time_out("web-2")

    estate.broken = set()
    estate.ask("resume", retry=True)

    assert (estate.run_out()["state"], estate.reinstalls) == ("finished", [1, 2, 1])


def test_a_reinstall_that_replaced_nothing_is_not_taken_for_done(estate_of):
    estate = estate_of("a")
    server = estate.server("web-1")
    server.faults["set_power"] = "The BMC cannot be reached."
    estate.act("reinstall", "web-1", image="next")
    estate.reach("failed", "web-1")
    server.faults.clear()
    estate.act("reboot", "web-1")
    estate.reach("running", "web-1")

    estate.roll(selection={"image": "next"}, expect=422)
    estate.roll(selection={"image": "debian@1"})

    assert (estate.run_out()["state"], estate.reinstalls) == ("finished", [1])
