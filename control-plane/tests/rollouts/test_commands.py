import pytest

from falsework.errors import FalseworkError
from falsework.rollouts import options

CREATE = ("rollout", "create", "up", "--image", "next", "--tag", "web", "--gate", "call", "--force")


def test_a_rollout_from_preview_to_delete(falsework, estate_of):
    estate = estate_of("aab")
    table = falsework(*CREATE, "--wave-size", "100%", "--dry-run").stdout.splitlines()
    assert [row.split()[:2] for row in table[1:]] == [
        ["1", "web-1"],
        ["2", "web-3"],
        ["2", "web-2"],
    ]

    created = falsework(*CREATE, "--wave-size", 2, "--pause-after", "canary")
    assert created.stdout == "up is running, at wave 1 of 2.\n"
    assert "After 0 s" in falsework("rollout", "wait", "up", "--timeout", 0, status=1).stderr
    estate.run_out()
    assert falsework("rollout", "wait", "up", "--json")["pause_cause"] == "planned"

    estate.broken = {"web-2"}
    falsework("rollout", "resume", "up")
    estate.time_out("web-2")
    failed = falsework("rollout", "wait", "up", status=1)
    assert "web-3: It passed the gate." in failed.stderr
    assert "error: up is paused. 1 failed, and the budget is 0." in failed.stderr
    [target] = falsework("rollout", "targets", "up", "--state", "failed", "--json")
    assert target["name"] == "web-2"

    estate.broken = set()
    falsework("rollout", "resume", "up", "--retry")
    estate.run_out()
    assert falsework("rollout", "wait", "up").stdout == "up is finished: 3 healthy.\n"
    assert "finished" in falsework("rollout", "list").stdout
    falsework("rollout", "delete", "up")
    assert falsework("rollout", "list", "--json") == []


def test_gates_as_people_type_them():
    assert options.gate("tcp:5432") == {"kind": "tcp", "port": 5432}
    assert options.gate("http:8080/ok?a") == {"kind": "http", "port": 8080, "path": "/ok?a"}
    assert options.gate("http:/ok") == options.gate("http/ok") == {"kind": "http", "path": "/ok"}
    for text in ("", "22", "tcp:ssh", "http://example.org/ok"):
        with pytest.raises(FalseworkError, match="is not a gate"):
            options.gate(text)
