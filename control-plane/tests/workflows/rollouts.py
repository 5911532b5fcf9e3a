from falsework_control.rollouts.models import Rollout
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
