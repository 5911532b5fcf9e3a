"""Two guests with both a link and virtio-net between them, and one program that uses either."""

import tempfile
from collections import defaultdict
from pathlib import Path

from falsework_lab import guest, network, programs
from falsework_lab.images import tenant
from falsework_lab.lab import Lab

PROGRAM = programs.REPOSITORY / "build" / "guest" / "falsework-race"
REGION_BYTES = 4 << 20
ROUNDS = 5
# How many messages, of how many bytes, and after how many an answer comes.
LOADS = {"rtt": "1000 64 1", "bulk": "2048 65536 2048"}


def measure(lab: Lab) -> dict[str, list[float]]:
    seconds: dict[str, list[float]] = defaultdict(list)
    files = {**tenant.peer_files(), "/bin/race": PROGRAM}
    with (
        tempfile.TemporaryDirectory(dir="/dev/shm") as name,
        guest.started(lab, files=files, qemu_options=_link(name, ",server=on,wait=off")) as server,
        guest.started(lab, files=files, qemu_options=_link(name, "")) as client,
    ):
        for one in (server, client):
            one.sh("modprobe virtio_console")
        address, _ = tune_card(server), tune_card(client)
        for number in range(ROUNDS):
            for load, words in LOADS.items():
                ways = [("link", "link"), ("tcp", f"{address}:{7000 + number}")]
                for way, place in ways if number % 2 else reversed(ways):
                    server.sh(f"race serve {place} {words} >/dev/null 2>/tmp/log & sleep 0.3")
                    seconds[f"{way} {load}"].append(
                        round(float(client.sh(f"race ask {place} {words}")), 4)
                    )
    return seconds


def tune_card(one: guest.Guest) -> str:
    """Gives it jumbo frames beside the offloads that it has, and returns its address."""
    said = one.sh(f"ip link set eth0 mtu {network.MTU}; ip -4 -o address show eth0")
    return said.split()[3].partition("/")[0]


def _link(folder: str, role: str) -> list[str]:
    """The devices that a VM host gives each end."""
    region, bell = Path(folder, "region"), Path(folder, "bell")
    return [
        *(
            "-object",
            f"memory-backend-file,id=region,share=on,size={REGION_BYTES},mem-path={region}",
        ),
        *("-device", "ivshmem-plain,memdev=region,addr=1e", "-device", "virtio-serial-pci"),
        *("-chardev", f"socket,id=bell,path={bell}{role}"),
        *("-device", "virtserialport,chardev=bell,name=falsework.link.30"),
    ]
