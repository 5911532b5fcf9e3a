import time

from falsework_control.nodes.ironic import gateway
from falsework_control.nodes.models import Node
from harness.interruptions import point, workflow
from harness.ironic import erased
from harness.servers import wait_for


@workflow(Node)
def commission_and_forget(settle, rack, monkeypatch):
    rack.clear()
    server = rack.add()
    server.bmc.power = "On"
    node_id = server.enrol().ask("commission", confirm=True)["id"]
    verbs, call = [], gateway.call

    def interruptible(method, *arguments, **query):
        answer = call(method, *arguments, **query)
        if method != "GET":
            point()
        return answer

    def ironic_is_idle():
        busy = (view := gateway.view(node_id)) and view.reservation
        time.sleep(0.2 if busy else 0)
        return not busy

    def is_available():
        wait_for(ironic_is_idle)
        if server.export() and server.token() not in (token for token, _ in verbs):
            verbs.append((server.token(), server.send("orders", server.inventory())["verb"]))
            if verbs[-1][1] == "erase":
                server.send("reports", erased("D0"))
        return server.record["state"] == "available"

    with monkeypatch.context() as patch:
        patch.setattr(gateway, "call", interruptible)
        settle(until=is_available)
        assert [verb for _, verb in verbs] == ["inspect", "erase"]
        assert (server.bmc.boots, server.bmc.power) == (["Pxe", "Pxe"], "Off")

        rack.operator.delete(server.path, expect=202)
        settle(until=lambda: wait_for(ironic_is_idle) and not Node.objects.exists())
    assert gateway.view(node_id) is None
