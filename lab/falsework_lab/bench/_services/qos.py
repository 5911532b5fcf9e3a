"""What a VM's card delivers of its guarantee, beside a neighbour that floods their host's cable."""

import json
import time

from falsework_lab import guest, images, network, programs, services
from falsework_lab.lab import Lab
from falsework_lab.vm import Vm

CABLE_BYTES = 2_000_000
CAPACITY = 1_900_000
GUARANTEE = 1_330_000
FLOOD_STREAMS = 8
SETTLE_SECONDS = 8
SECONDS = 20
PORT = 9


def measure() -> dict[str, float]:
    with Lab.temporary(vm_hosts=1, only=services.FOR_VMS) as lab:
        lab.falsework("image", "import", images.image("tiny"), "--name", "tiny")
        lab.centre.limit_link("host1", 8 * CABLE_BYTES)
        lab.api.patch("hosts", "host1", json={"network_bytes_per_second": CAPACITY})
        owed, flood = (Vm.create(lab, name, "--image", "tiny") for name in ("owed", "flood"))
        # With these weights, it has next to nothing but its guarantee.
        _set_terms(owed, guarantee_bytes_per_second=GUARANTEE, weight=1)
        _set_terms(flood, weight=1000)
        listen = f"TCP4-LISTEN:{PORT},bind={network.TENANT_ADDRESS},fork,backlog=64"
        sink = lab.inside(programs.find("socat"), "-d", "-d", "-u", listen, "/dev/null")
        with guest.running(lab, "sink", sink, "listening on"):
            for vm, streams in ((owed, 1), (flood, FLOOD_STREAMS)):
                vm.bring_card_up()
                stream = f"nc {network.TENANT_ADDRESS} {PORT} </dev/zero >/dev/null 2>&1 &\n"
                vm.sh(stream * streams)
            (kept, lent), (unkept, _) = (_rates(lab, [owed, flood], qos=on) for on in (True, False))
    return {
        "qos_guarantee_kept": round(kept / GUARANTEE, 3),
        "qos_off_guarantee_kept": round(unkept / GUARANTEE, 3),
        "qos_capacity_used": round((kept + lent) / CAPACITY, 3),
    }


def _set_terms(vm: Vm, **terms: int) -> None:
    vm.lab.api.patch("instances", vm.id, "interfaces", "net0", json=terms)


def _rates(lab: Lab, vms: list[Vm], *, qos: bool) -> list[float]:
    """In IP bytes a second, as the far end of the cable counts them."""
    lab.api.patch("hosts", "host1", json={"qos": qos})
    nft = lab.inside(programs.find("nft"))
    rules = "add table bridge far\ndelete table bridge far\nadd table bridge far\n"
    rules += "add chain bridge far input { type filter hook input priority 0; }\n"
    rules += "".join(f"add rule bridge far input ip saddr {vm.address} counter\n" for vm in vms)
    time.sleep(SETTLE_SECONDS)
    began = time.monotonic()
    programs.run(*nft, "-f", "-", stdin=rules)
    time.sleep(SECONDS)
    listed = json.loads(programs.run(*nft, "--json", "list table bridge far"))["nftables"]
    seconds = time.monotonic() - began
    return [it["rule"]["expr"][-1]["counter"]["bytes"] / seconds for it in listed if "rule" in it]
