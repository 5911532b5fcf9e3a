"""Probes, of servers that these tests start at web-1's address, 127.0.0.1."""

import socket
import threading
from contextlib import suppress

import pytest

from falsework_control.instances.models import Instance
from falsework_control.networks.models import Address
from falsework_control.rollouts import gates
from harness.receiver import receiving


@pytest.fixture
def estate(estate_of):
    return estate_of("a")


@pytest.fixture
def port():
    """A socket that holds its port, and refuses connections until it listens."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield held


def message(estate):
    return estate.targets["web-1"]["message"]


def test_a_tcp_gate_passes_once_the_port_accepts(estate, port):
    estate.roll(gate={"kind": "tcp", "port": port.getsockname()[1]})
    estate.run(lambda: message(estate).endswith("of 127.0.0.1: connection refused."))

    port.listen()
    # The deadline passed while no worker ran.
    estate.age_checks(10_000)

    assert estate.run_out()["counts"]["healthy"] == 1


def test_an_http_gate_needs_a_success_that_lasts(estate):
    with receiving() as server:
        gate = {"kind": "http", "port": server.server_port, "path": "/ok?a=b", "stable_seconds": 60}
        server.statuses = [200, 503]
        estate.roll(gate=gate)
        estate.run(lambda: "go on passing" in message(estate))
        estate.age_checks(61)
        estate.run(lambda: "answered 503" in message(estate))
        estate.run(lambda: len(server.requests) > 4)
        assert estate.states == ["checking"]

        estate.age_checks(61)

        assert estate.run_out()["state"] == "finished"
        assert {request.path for request in server.requests} == {"/ok?a=b"}


def probe(**gate):
    instance_id = Instance.objects.get().id
    return gates.probe(gates.HealthGate(**gate), [instance_id])[instance_id]


def test_a_redirect_is_not_followed(estate):
    with receiving() as server:
        found = probe(kind="http", port=server.server_port, path="/?to=/elsewhere")
    assert (found.endswith("answered 302."), len(server.requests)) == (True, 1)


@pytest.mark.parametrize(
    ("start", "cause"), [(b"SSH-2.0\r\n\r\n", "in HTTP."), (b"HTTP/1.1 200 OK\r\n", "not answer.")]
)
def test_an_answer_that_is_no_http_or_never_ends_does_not_pass(estate, port, start, cause):
    def drip():
        with suppress(OSError), port.accept()[0] as client:
            client.sendall(start)
            while not over.wait(0.1):
                client.sendall(b"a")

    over = threading.Event()
    port.listen()
    threading.Thread(target=drip, daemon=True).start()
    found = probe(kind="http", port=port.getsockname()[1])
    over.set()
    assert found.endswith(cause)


def test_a_range_that_the_tenant_chose_is_probed_only_if_the_operator_allows(
    estate, project, port, settings
):
    gate = {"kind": "tcp", "port": port.getsockname()[1]}
    port.listen()
    estate.network.update(project=project)

    assert "ALLOWED_PRIVATE_TARGETS" in estate.roll(gate=gate, expect=422)["detail"]
    assert "cannot be probed" in probe(**gate)

    settings.ALLOWED_PRIVATE_TARGETS = ["127.0.0.1"]
    assert probe(**gate) is None
    Address.objects.all().delete()
    assert "it has no address" in estate.roll(gate=gate, expect=422)["detail"]


def test_without_a_choice_the_gate_is_ssh():
    assert gates.HealthGate().model_dump(include={"kind", "port"}) == {"kind": "tcp", "port": 22}
