"""The real falsework-ironic on loopback, and a rack of BMCs for it to drive."""

import hashlib
import itertools
import os
import re
import signal
import sqlite3
import subprocess
import time
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from uuid import UUID

import httpx
from django.conf import settings

from falsework_control.frame import reconcilers
from falsework_control.nodes.ironic import gateway, registration
from harness import bmc, servers
from harness.clients import Api
from harness.workflows import settle

PROGRAM = Path(__file__).parents[3] / "build/ironic/bin/falsework-ironic"
SECRET = "a secret that only the tests use"
BOOT_URL = "http://127.0.0.1:9"
AOE_PUBLIC_KEY = "ab" * 32
BMC_TIMEOUT = 5
DEADLINE_SECONDS = 300


class Ironic:
    def __init__(self, folder):
        self.folder, self.served = folder, folder / "boot/http"
        self.url = f"http://127.0.0.1:{servers.free_port()}"
        self.served.mkdir(parents=True)
        (self.served / "falsework-vmm.efi").write_bytes(b"MZ")

    def start(self):
        variables = {
            "IRONIC_DIR": self.folder,
            "IRONIC_LISTEN": self.url.removeprefix("http://"),
            "IRONIC_SECRET": SECRET,
            "IRONIC_BMC_TIMEOUT": BMC_TIMEOUT,
            "BOOT_DIR": self.served.parent,
            "BOOT_URL": BOOT_URL,
        }
        env = {f"FALSEWORK_{name}": str(value) for name, value in variables.items()}
        with (self.folder / "log").open("a") as log:
            self._process = subprocess.Popen(
                ["setpriv", "--pdeathsig=TERM", PROGRAM],
                env=env | {"PATH": os.environ["PATH"]},
                stderr=log,
                process_group=0,
            )
        servers.wait_for(self._has_drivers, DEADLINE_SECONDS)

    def _has_drivers(self):
        assert self._process.poll() is None, (self.folder / "log").read_text()
        with suppress(httpx.TransportError):
            auth = ("falsework", SECRET)
            reply = httpx.get(f"{self.url}/v1/drivers", auth=auth, trust_env=False, timeout=30)
            return reply.is_success and reply.json()["drivers"]

    def database(self):
        """For what its API hides, or lets nobody write."""
        path = self.folder / "ironic.sqlite"
        return closing(sqlite3.connect(path, timeout=60, isolation_level=None))

    def kill(self):
        os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()


class Rack(ExitStack):
    """Servers that Ironic really drives. The test plays their pre-boot stage."""

    def __init__(self, ironic, operator):
        super().__init__()
        self.ironic, self.operator = ironic, operator
        self.agent = Api(settings.AGENT_TOKEN, prefix="/agent/v1")
        self._numbers = itertools.count(1)
        self.callback(self.clear)

    def clear(self):
        """Empties Ironic, which outlives the test."""
        for node in gateway.call("GET", "nodes")["nodes"]:
            servers.wait_for(lambda node=node: _forgotten(UUID(node["uuid"])))

    def add(self, certificate=None):
        """A server that the product does not know yet."""
        return Server(self, next(self._numbers), self.enter_context(bmc.serving(certificate)))

    def until(self, condition):
        """Runs the reconcilers until the condition has a true value, and returns that."""
        reconcilers.discover()
        deadline = time.monotonic() + DEADLINE_SECONDS
        while not (value := condition()):
            assert time.monotonic() < deadline, self.operator.items("/nodes")
            settle(rounds=1)
            time.sleep(0.2)
        return value


def _forgotten(node_id):
    with suppress(gateway.Busy):
        registration.forget(node_id)
        return True


class Server:
    def __init__(self, rack, number, bmc):
        self.rack, self.bmc = rack, bmc
        self.name, self.mac = f"node-{number}", f"52:54:00:00:{number:02x}:00"
        self.path = f"/nodes/{self.name}"

    @property
    def record(self):
        return self.rack.operator.get(self.path, expect=200).json()

    def enrol(self, **fields):
        access = {"bmc_address": self.bmc.address, "bmc_username": "admin"}
        body = {"name": self.name, "mac": self.mac, "bmc_password": "calvin", **access, **fields}
        self.rack.operator.post("/nodes", body, expect=201)
        return self

    def ask(self, action, expect=202, **body):
        return self.rack.operator.post(f"{self.path}/{action}", body, expect=expect).json()

    def make_available(self, **fields):
        self.enrol(**fields).ask("commission", as_is=True)
        assert self.rest()["state"] == "available"
        return self

    def rest(self):
        """The node, once nothing more will happen to it."""

        def at_rest():
            record = self.record
            return not (record["next_states"] or record["bmc_unchecked"]) and record

        return self.rack.until(at_rest)

    def token(self):
        """What the server would boot with, if it is on and is to boot the VMM."""
        script = self.rack.ironic.served / "pxelinux.cfg" / self.mac.replace(":", "-")
        source = None
        with suppress(FileNotFoundError):
            match self.bmc.power == "On" and self.bmc.boots[-1:]:
                case ["Pxe"]:
                    source = script.read_text()
                case ["UefiHttp"]:
                    source = self.bmc.override["HttpBootUri"]
                case ["Cd"] if self.bmc.medium:
                    medium = self.rack.ironic.served / self.bmc.medium.removeprefix(f"{BOOT_URL}/")
                    source = medium.read_text(encoding="latin-1")
        found = re.search(rf"key={settings.AOE_PUBLIC_KEY}.token=([0-9a-f]{{64}})", source or "")
        return found and bytes.fromhex(found[1])

    def export(self):
        """The path of the export that the AoE server would give this server, if any."""
        token = self.token()
        for export in self.rack.agent.get("/exports", expect=200).json()["exports"]:
            if token and hashlib.sha256(token).hexdigest() == export["token_sha256"]:
                assert export["mac"] == self.mac
                return f"/exports/{export['id']}"

    def send(self, collection, document):
        """Waits until the server has booted the VMM, then speaks for it."""
        path = f"{self.rack.until(self.export)}/{collection}"
        return self.rack.agent.post(path, {"version": 1, **document}, expect=200).json()

    def inventory(self, sizes=(8 << 30,), **changes):
        disk = {"model": "disk", "wwn": "", "sector_size": 512, "controller": "ahci"}
        return {
            "vmm_version": "1",
            "cpu": {"model": "cpu", "count": 8},
            "memory_bytes": 16 << 30,
            "tpm": True,
            "disks": [
                {**disk, "path": f"Sata({port})", "serial": f"D{port}", "size_bytes": size}
                for port, size in enumerate(sizes)
            ],
            "nics": [{"mac": f"{self.mac[:-1]}{port}", "model": "8086:10d3"} for port in (0, 1)],
        } | changes


def erased(*serials):
    disks = [{"path": "", "serial": s, "method": "overwrite", "zeroed": True} for s in serials]
    return {"kind": "erased", "disks": disks}
