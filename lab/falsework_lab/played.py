"""Servers that exist only as Ironic's fake hardware, and whose VMMs this plays.

A played VMM starts when Ironic has written its boot script. It then makes the calls that an AoE
server would relay for a real one, and moves no data.
"""

import contextlib
import hashlib
import re
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import httpx

from falsework.client import Json
from falsework_lab.lab import Lab

_PREFIX = "52:54:fa"
_DISK_BYTES = 100 << 30
_CALLS_AT_ONCE = 4


def mac(number: int, port: int = 0) -> str:
    return f"{_PREFIX}:{number.to_bytes(2).hex(':')}:{port:02x}"


def enrolment(number: int, groups: tuple[str, ...]) -> Json:
    """Nothing listens at its BMC's address, and nothing is sent there."""
    return {
        "name": f"fake-{number}",
        "mac": mac(number),
        "bmc_address": f"ipmi://127.1.{number // 256}.{number % 256}",
        "bmc_username": "nobody",
        "bmc_password": "nothing",
        "rack": f"rack-{number // 40}",
        "conductor_group": groups[number % len(groups)],
    }


def _inventory(boot_mac: str) -> Json:
    disk = {"path": "Sata(0)", "model": "", "wwn": "", "sector_size": 512, "controller": "ahci"}
    return {
        "vmm_version": "played",
        "cpu": {"model": "played", "count": 64},
        "memory_bytes": 512 << 30,
        "tpm": False,
        "disks": [{**disk, "serial": boot_mac, "size_bytes": _DISK_BYTES}],
        "nics": [{"mac": f"{boot_mac[:-1]}{port}", "model": ""} for port in range(2)],
    }


class Vmms:
    """With `leave`, each fills its disk at once. Otherwise it stays in `streaming`."""

    def __init__(self, lab: Lab, *, leave: bool) -> None:
        env = lab.centre.environment()
        self._scripts = lab.plan.state("boot") / "http" / "pxelinux.cfg"
        self._phases = ("streaming", "bare-metal") if leave else ("streaming",)
        self._played: set[str] = set()
        self._agent = httpx.Client(
            base_url=f"{lab.plan.url}/agent/v1/",
            headers={"Authorization": f"Bearer {env['FALSEWORK_AGENT_TOKEN']}"},
            timeout=120,
            trust_env=False,
        )

    @contextlib.contextmanager
    def playing(self) -> Iterator[None]:
        stop = threading.Event()

        def keep_playing() -> None:
            with ThreadPoolExecutor(_CALLS_AT_ONCE) as pool:
                while not stop.wait(1):
                    with contextlib.suppress(httpx.HTTPError):
                        list(pool.map(self._play, filter(self._has_booted, self.exports())))

        with self._agent, ThreadPoolExecutor(1) as thread:
            played = thread.submit(keep_playing)
            try:
                yield
            finally:
                stop.set()
                played.result()

    def exports(self) -> list[Json]:
        return list(self._agent.get("exports").raise_for_status().json()["exports"])

    def _has_booted(self, export: Json) -> bool:
        if export["id"] in self._played or not export["mac"].startswith(_PREFIX):
            return False
        try:
            script = (self._scripts / export["mac"].replace(":", "-")).read_text()
        except FileNotFoundError:
            return False
        tokens = map(bytes.fromhex, re.findall(r"token=(\w+)", script))
        return export["token_sha256"] in (hashlib.sha256(it).hexdigest() for it in tokens)

    def _play(self, export: Json) -> None:
        """After a call that fails it begins anew, as a server that is restarted would."""

        def call(collection: str, **document: Any) -> Any:
            path = f"exports/{export['id']}/{collection}"
            return self._agent.post(path, json={"version": 1, **document}).raise_for_status().json()

        with contextlib.suppress(httpx.HTTPError):
            match call("orders", **_inventory(export["mac"]))["verb"]:
                case "stream":
                    for phase in self._phases:
                        call("reports", kind="progress", phase=phase)
                case "erase":
                    disk = {"path": "", "serial": export["mac"], "method": "played", "zeroed": True}
                    call("reports", kind="erased", disks=[disk])
            self._played.add(export["id"])
