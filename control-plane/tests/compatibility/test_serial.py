"""A client and a server of any two releases can share a serial console."""

import json
import threading

import pytest
from redis import Redis
from websockets.exceptions import ConnectionClosedError
from websockets.sync.client import connect

from falsework.errors import FalseworkError
from falsework.instances import terminal
from falsework_control.instances.models import Instance
from falsework_control.serial import lines
from falsework_control.serial.models import SerialState
from harness import samples
from harness.cloud import Cloud

DEADLINE = 60
LOG, NEWS, KEYS = b"\xff\x1b[1mlogin: ", b"root\r\n", b"root\r"
CAUSE = "The BMC refused."


@pytest.fixture
def session(live_url, redis, fleet, operator):
    """What the server sends an operator, in each state, and how it refuses a stranger."""
    cloud = Cloud(fleet, operator)
    fleet.add()
    cloud.streaming("web")
    web = Instance.objects.get().id
    lines.append(web, LOG)
    path = "/api/v1/instances/web/console?project=default"
    url = f"ws{live_url.removeprefix('http')}{path}"
    headers = {"Authorization": f"Bearer {operator.token}"}
    with (
        Redis.from_url(redis).pubsub() as typed,
        connect(url, additional_headers=headers, open_timeout=DEADLINE) as socket,
    ):
        typed.subscribe(f"{lines.INPUT_CHANNELS}{web}")
        assert typed.get_message(timeout=DEADLINE)["type"] == "subscribe"
        frames = [socket.recv(DEADLINE), socket.recv(DEADLINE)]
        for state in (SerialState.CONNECTING, SerialState.UNAVAILABLE, SerialState.CONNECTED):
            lines.set_state(web, state, CAUSE if state is SerialState.UNAVAILABLE else "")
            frames.append(socket.recv(DEADLINE))
        socket.send(KEYS)
        keys = typed.get_message(timeout=DEADLINE)["data"]
        lines.append(web, NEWS)
        frames.append(socket.recv(DEADLINE))
    with connect(url, open_timeout=DEADLINE) as socket, pytest.raises(ConnectionClosedError) as end:
        socket.recv(DEADLINE)
    return {
        "path": path,
        "keys": keys.hex(),
        "frames": [{"text": it} if isinstance(it, str) else {"binary": it.hex()} for it in frames],
        "code_without_token": end.value.rcvd.code,
    }


def frames_of(session):
    return [it.get("text") or bytes.fromhex(it["binary"]) for it in session["frames"]]


def test_the_server_says_all_that_it_did_and_the_command_reads_that(session, capsysbinary):
    def make(folder):
        (folder / "session.json").write_text(json.dumps(session, indent=1) + "\n")

    for folder in samples.of("serial-socket", make):
        old = json.loads((folder / "session.json").read_text())
        assert old | {"frames": None} == session | {"frames": None}
        for was, now in zip(frames_of(old), frames_of(session), strict=True):
            if isinstance(was, bytes):
                assert now == was
            else:
                # A message may be worded anew.
                was, now = json.loads(was), json.loads(now)
                assert (was | {"message": now["message"]}).items() <= now.items()

        capsysbinary.readouterr()
        terminal.pass_output(frames_of(old), connected := threading.Event())
        output, notes = capsysbinary.readouterr()
        assert (output, CAUSE.encode() in notes, connected.is_set()) == (LOG + NEWS, True, True)


def test_the_command_refuses_a_later_version():
    with pytest.raises(FalseworkError, match="version 2"):
        terminal.pass_output(['{"version": 2}'], threading.Event())
