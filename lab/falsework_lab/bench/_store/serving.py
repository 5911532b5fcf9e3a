"""One guest unpacks, walks and reads a Debian tree on each of four servers."""

import os
import shutil
import sys
import tarfile
from pathlib import Path

from falsework.client import Json
from falsework_lab import guest
from falsework_lab.bench._store import peers
from falsework_lab.errors import LabError
from falsework_lab.images import base
from falsework_lab.lab import Lab

STEPS = {
    "unpack": "tar -xf /tree.tar; sync",
    # To know a size, `find` must ask for the file's attributes.
    "walk": "find . -size -1000000 >/tmp/found",
    "read": "find . -type f -exec cat {} + >/dev/null",
}
PEERS = {"nfs": ("nfs", peers.ganesha), "virtiofs": ("virtio-fs", peers.virtiofsd)}


def race(lab: Lab, scratch: Path, *, is_ours_first: bool) -> dict[str, dict[str, float]]:
    """The seconds of each step, on each side."""
    seconds: dict[str, dict[str, float]] = {}
    for name, (protocol, peer) in PEERS.items():
        _empty_the_cache(lab)
        lab.api.post("branches", json={"name": name, "kind": "private"})
        attachment = {"branch": name, "at": "/", "mode": "read-write"}
        lab.api.post("views", json={"name": name, "attachments": [attachment]})
        ours = guest.served(lab.api, name, protocol)
        (scratch / name).mkdir()
        with (
            peer(lab, scratch / name) as theirs,
            guest.started(
                lab, ours, theirs, files={"/tree.tar": base.archive()}, memory_mib=1024
            ) as vm,
        ):
            sides = [(name, ours), (theirs["name"], theirs)]
            for step, command in STEPS.items():
                for side, mount in sides if is_ours_first else reversed(sides):
                    seconds.setdefault(side, {})[step] = _time(vm, mount, command)
                    if step == "walk":
                        _check(side, int(vm.sh("wc -l </tmp/found")))
                    # Neither side is timed while the other's work is still going on.
                    lab.api.post("views", name, "flush")
                    os.sync()
        print({side: seconds[side] for side, _ in sides}, file=sys.stderr)
        lab.api.delete("mounts", ours["name"])
    return seconds


def _time(vm: guest.Guest, mount: Json, command: str) -> float:
    """On a new mount, so that the guest has nothing cached."""
    vm.mount(mount, "/mnt")
    clock = "cut -d' ' -f1 /proc/uptime"
    start, end = map(
        float, vm.sh(f"cd /mnt; {clock}; {command}; {clock}; cd /; umount /mnt").split()
    )
    return round(end - start, 2)


def _check(side: str, found: int) -> None:
    with tarfile.open(base.archive()) as archive:
        if found != (packed := len(archive.getmembers())):
            raise LabError(f"Over {side}, the guest found {found} of {packed} files.")


def _empty_the_cache(lab: Lab) -> None:
    """The host manager would not write again what it holds already."""
    lab.centre.kill_service("views", restart=False)
    shutil.rmtree(lab.plan.state("views") / "log")
    lab.centre.start_service("views")
    lab.wait_for_services()
