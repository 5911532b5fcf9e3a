from falsework_control.rollouts.models import Rollout
from harness.ciphers import stored_keys
from harness.interruptions import workflow
from harness.rollouts import Estate


@workflow(Rollout)
def roll_past_a_failed_canary(settle, fleet, member):
    estate = Estate(fleet, member, "ab", settle=settle)
    estate.broken = {"web-1"}

    estate.roll()
    estate.time_out("web-1")
    assert (estate.run_out()["pause_cause"], estate.reinstalls) == ("canary", [1, 0])
    estate.ask("resume")

    assert (estate.run_out()["state"], estate.states) == ("finished", ["failed", "healthy"])
    assert estate.reinstalls == [1, 1]
    assert [estate.events(name).count("reinstalling") for name in estate.names] == [1, 1]


@workflow(Rollout)
def encrypt_in_waves(settle, fleet, member, verdicts):
    estate = Estate(fleet, member, "ab", settle=settle)
    estate.leave_vmms()

    estate.roll(action="encrypt", image=None)

    assert (estate.convert_all()["state"], estate.states) == ("finished", ["healthy"] * 2)
    assert [estate.events(name).count("rebooting") for name in estate.names] == [1, 1]
    assert len(stored_keys()) == 2
