import json

import pytest
from redis import Redis
from websockets.exceptions import ConnectionClosedError
from websockets.sync.client import connect

from falsework_control.accounts import credentials
from falsework_control.accounts.models import Token
from falsework_control.serial import lines, socket
from falsework_control.serial.models import SerialState

DEADLINE = 60


@pytest.fixture
def attach(live_url, web):
    def open_socket(api=None, **headers):
        if api and api.token:
            headers["Authorization"] = f"Bearer {api.token}"
        url = f"ws{live_url.removeprefix('http')}/api/v1/instances/web/console"
        return connect(url, additional_headers=headers, open_timeout=DEADLINE)

    return open_socket


def refusal(connection):
    """The HTTP status with which the socket is closed, and the bytes that came before."""
    received = b""
    try:
        while True:
            message = connection.recv(DEADLINE)
            received += message if isinstance(message, bytes) else b""
    except ConnectionClosedError as closed:
        return closed.rcvd.code - 4000, received


def test_only_the_projects_members_get_the_console(attach, web, stranger, viewer, outsider, member):
    lines.append(web.id, b"secret")
    cookie = f"{credentials.SESSION_COOKIE}={credentials.open_session(member.user)[1]}"
    for opened, status in [
        (attach(stranger), 401),
        (attach(viewer), 403),
        (attach(outsider), 404),
        (attach(Cookie=cookie), 403),
        (attach(Cookie=cookie, Origin="https://other.example"), 403),
    ]:
        with opened:
            assert refusal(opened) == (status, b"")
    assert not lines.wanted().exists()


def test_a_browser_gets_the_log_then_the_news_and_its_keys_are_passed_on(
    attach, web, member, redis, live_url
):
    lines.append(web.id, b"earlier")
    cookie = f"{credentials.SESSION_COOKIE}={credentials.open_session(member.user)[1]}"
    with (
        Redis.from_url(redis).pubsub() as typed,
        attach(Cookie=cookie, Origin=live_url) as opened,
    ):
        typed.subscribe(f"{lines.INPUT_CHANNELS}{web.id}")
        assert typed.get_message(timeout=DEADLINE)["type"] == "subscribe"
        assert opened.recv(DEADLINE) == b"earlier"
        assert json.loads(opened.recv(DEADLINE))["state"] == "off"
        assert list(lines.wanted()) == [web]

        lines.append(web.id, b"\xff later")
        assert opened.recv(DEADLINE) == b"\xff later"
        lines.set_state(web.id, SerialState.UNAVAILABLE, "bmc.example refused")
        status = json.loads(opened.recv(DEADLINE))
        assert (status["state"], status["detail"]) == ("unavailable", None)

        opened.send(b"ls\r")
        assert typed.get_message(timeout=DEADLINE)["data"] == b"ls\r"
        opened.send(bytes(socket.MOST_INPUT_BYTES + 1))
        assert refusal(opened) == (413, b"")
    events = member.items("/instances/web/timeline")
    assert (events[-1]["type"], events[-1]["actor"]) == (
        "instance.console-opened",
        member.user.name,
    )


def test_a_revoked_token_ends_an_open_console(attach, member, redis, monkeypatch):
    monkeypatch.setattr(socket, "RECHECK_SECONDS", 0.01)
    with attach(member) as opened:
        opened.recv(DEADLINE)
        Token.objects.filter(user=member.user).delete()
        assert refusal(opened) == (401, b"")
