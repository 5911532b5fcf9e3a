"""IPMI, and the serial console over it."""

import json

import pytest
from outside.server import DEADLINE
from outside.site import small
from websockets.sync.client import connect

pytestmark = pytest.mark.long


class Terminal:
    def __init__(self, socket):
        self.socket, self.screen, self.state = socket, b"", None

    def until(self, condition):
        while not condition():
            message = self.socket.recv(DEADLINE)
            if isinstance(message, bytes):
                self.screen += message
            else:
                self.state = json.loads(message)["state"]

    def answer(self, keys, expected):
        self.screen = b""
        self.socket.send(keys)
        self.until(lambda: expected in self.screen)


def attach(server):
    lab = server.lab
    url = f"ws{lab.plan.url.removeprefix('http')}/api/v1/instances/{server.name}/console"
    return connect(url, additional_headers={"Authorization": f"Bearer {lab.api.token}"})


def test_a_node_with_only_ipmi_streams_and_its_console_is_shared_and_logged(site):
    server = site.deploy(site.add_node(small(bmc="ipmi")))
    server.wait_until("running")

    def log():
        return site.lab.falsework("instance", "console-log", server.name)["text"]

    server.wait_for("to log its boot unwatched", lambda _: "tiny login:" in log())

    with attach(server) as first, attach(server) as second:
        typist, onlooker = Terminal(first), Terminal(second)
        typist.until(lambda: typist.state == "connected")
        assert b"tiny login:" in typist.screen
        typist.answer(b"root\r", b"# ")
        # Ctrl-D ends a file only if it arrives once the shell has put its line editor away.
        typist.answer(b"echo $((6 * 6))th; cat >/tmp/typed\r", b"36th")
        # At the start of a line, these two would end ipmitool.
        typist.answer(b"~.\r\x04echo $((6 * 7))nd\r", b"42nd")
        onlooker.until(lambda: b"42nd" in onlooker.screen)
        assert server.sh("cat /tmp/typed") == "~."

        site.lab.centre.kill_service("serial")
        typist.until(lambda: typist.state != "connected")
        typist.until(lambda: typist.state == "connected")
        typist.answer(b"echo $((6 * 8))th\r", b"48th")

    assert "42nd" in log()
    server.wait_until("bare-metal")
    assert site.lab.centre.override(server.node.name).target == "Hdd"
    server.power_off()
    assert not site.lab.centre.is_on(server.node.name)
