"""Nodes for instances to run on, without Ironic, a store or an emulator.

`Fleet` takes the place of `nodes.steps`, and `Server` plays a VMM against the real agent API.
The same paths run on the real parts in `instances/test_ironic.py` and in the lab's tests.
"""

import functools
import hashlib
import struct
from collections import Counter
from dataclasses import dataclass, field

from django.conf import settings
from django.db import transaction

from falsework_control.accounts.models import Project
from falsework_control.frame import reconcilers
from falsework_control.images import catalog, store
from falsework_control.networks.models import Network
from falsework_control.nodes import documents, hardware, lifecycle, steps
from falsework_control.nodes.models import Export, Node
from harness.clients import Api
from harness.interruptions import point

MIB, GIB = 1 << 20, 1 << 30
JOURNAL = {"offset": 20480, "length": 1028096}
STEPS = ("boot_vmm", "confirm_boot", "boot_from_disk", "deploy_direct", "set_power")
STEPS += ("offer_vmm", "rescue", "unrescue", "end_rescue", "offer_view")


def inventory(number, *, disks=(4 * GIB,), cpus=2, memory=2 * GIB, unsupported=None, tpm=False):
    mac = "52:54:00:{:02x}:{:02x}:{{:02x}}".format(*divmod(number, 256))
    disk = {"model": "disk", "wwn": "", "sector_size": 512, "controller": "ahci"}
    return {
        "vmm_version": "1",
        "cpu": {"model": "cpu", "count": cpus, "unsupported": unsupported},
        "memory_bytes": memory,
        "tpm": tpm,
        "disks": [
            {**disk, "path": f"Sata({port})", "serial": f"S{number}-{port}", "size_bytes": size}
            for port, size in enumerate(disks)
        ],
        "nics": [{"mac": mac.format(port), "model": "8086:10d3"} for port in range(2)],
    }


def read_image(root, offset, length):
    """Every image is an MBR with one EFI partition, and zeros."""
    entry = struct.pack("<4xB3xII", 0xEF, 2048, 4096)
    first_sector = bytes(446) + entry + bytes(48) + b"\x55\xaa"
    return first_sector[offset : offset + length].ljust(length, b"\0")


def add_image(name="debian", project=None, **facts):
    disk = {
        "root": hashlib.sha256(f"{name} {facts}".encode()).hexdigest(),
        **dict.fromkeys(("size_bytes", "export_bytes"), 64 * MIB),
        "data_bytes": MIB,
        "format": "raw",
        "compression": None,
        "partition_table": "mbr",
        "sector_size": 512,
        "streamable": True,
        "warnings": [],
    }
    with transaction.atomic():
        return catalog.add_version(
            project or Project.default(), name, store.Disk(**disk | facts), ""
        )


def add_network(cidr="192.0.2.0/24"):
    network = Network.objects.create(name="default", default=True)
    network.subnets.create(cidr=cidr)
    return network


@dataclass
class Server:
    """What is true of one machine, whatever the control plane believes."""

    name: str
    inventory: dict
    on: bool = False
    boots: str = "nothing"
    job: object = None
    obeys_shutdown: bool = True
    faults: dict = field(default_factory=dict)
    """For a step's name, the cause with which it fails; or None, and it never ends."""
    fills: list = field(default_factory=list)
    """The deployments that have overwritten the disk."""
    orders: dict | None = None
    """What the VMM of this boot was told."""
    calls: Counter = field(default_factory=Counter)

    @property
    def node(self):
        return Node.objects.get(name=self.name)

    def send(self, route, expect=200, **document):
        agent = Api(settings.AGENT_TOKEN, prefix="/agent/v1")
        path = f"/exports/{self.job}/{route}"
        return agent.post(path, {"version": 1, **document}, expect=expect).json()

    def ask(self):
        assert (self.on, self.boots) == (True, "vmm")
        self.orders = self.send("orders", **self.inventory)
        if self.orders.get("fresh"):
            self.fills.append(self.orders["deployment"])
        return self.orders

    def report(self, phase, **counters):
        total = 64 * MIB
        filled = {"filled_bytes": MIB if phase == "streaming" else total, "total_bytes": total}
        return self.send("reports", kind="progress", phase=phase, **filled | counters)

    def convert(self, stage, expect=200, **changes):
        done = {"converted_bytes": MIB if stage == "converting" else GIB, "total_bytes": GIB}
        usual = {"journal": JOURNAL, "bytes_per_second": MIB, **done}
        if "id" not in changes:
            usual["id"] = self.orders["conversion"]["id"]
        return self.send("reports", expect, kind="conversion", stage=stage, **usual | changes)

    def finish_conversion(self):
        self.convert("converted")
        self.convert("settled")

    def beat(self):
        return self.send("reports", kind="encrypted", aes_ni=True)

    def start_guest(self):
        match self.ask():
            case {"verb": "stream", "filled": filled}:
                self.report("bare-metal" if filled else "streaming")
            case {"verb": "cipher", "conversion": {"converted": converted}}:
                self.convert("converted" if converted else "converting")
            case {"verb": "cipher", "key": key}:
                self.beat() if key else self.report("bare-metal")
            case {"verb": "wait"}:
                self.orders = None

    def fail(self, code, message):
        return self.send("reports", kind="failed", code=code, message=message)

    @property
    def is_starting_vmm(self):
        is_exported = Export.objects.filter(id=self.job).exists()
        return self.on and self.boots == "vmm" and not self.orders and is_exported

    def switch(self, on):
        self.on, self.orders = on, self.orders if on else None


def _step(effect):
    """Like a real step, it takes more than one call, and may be cut off on either side."""

    @functools.wraps(effect)
    def step(fleet, node, *arguments, **options):
        server, name = fleet.servers[node.name], effect.__name__
        server.calls[name] += 1
        if cause := server.faults.get(name):
            raise steps.NodeFault(cause)
        if name in server.faults or server.calls[name] % 2:
            return False
        point()
        done = effect(fleet, server, *arguments, **options)
        point()
        node.update(power="on" if server.on else "off")
        return done

    return step


class Fleet:
    def __init__(self, monkeypatch):
        self.servers = {}
        reconcilers.discover()
        monkeypatch.delitem(reconcilers.RECONCILERS, "nodes.node", raising=False)
        monkeypatch.setattr(store, "read", read_image)
        for name in STEPS:
            monkeypatch.setattr(steps, name, getattr(self, name))

    def reset(self):
        self.servers.clear()

    def add(self, name=None, *, inspected=True, hardware_has=None, **columns):
        number = len(self.servers) + 1
        server = Server(name or f"node-{number}", inventory(number, **hardware_has or {}))
        self.servers[server.name] = server
        node = Node.objects.create(
            name=server.name,
            mac=server.inventory["nics"][0]["mac"],
            bmc_password="secret",
            **{"state": "available", "power": "off", **columns},
        )
        if inspected:
            hardware.record_inventory(node, documents.Inventory(**server.inventory))
        return server

    def start_vmms(self):
        """Each VMM that has just been booted takes its orders, and starts its guest."""
        for server in self.servers.values():
            if server.is_starting_vmm:
                server.start_guest()

    def finish_erase(self, server):
        with lifecycle.locked(server.node) as node:
            node.update(needs_erase=False, zeroed_disks=[node.root_disk_identity])
            lifecycle.advance(node)

    @_step
    def boot_vmm(self, server, export):
        if server.job != export.id:
            server.switch(on=False)
            server.job, server.boots, server.on = export.id, "vmm", True
        return server.orders is not None

    @_step
    def confirm_boot(self, server):
        return True

    @_step
    def offer_vmm(self, server, just_booted=False):
        return True

    @_step
    def offer_view(self, server, job):
        server.job, server.boots = job, "view"
        return True

    @_step
    def boot_from_disk(self, server):
        server.boots = "disk"
        return True

    @_step
    def deploy_direct(self, server, job, root, config_drive, bios_boot):
        if server.job != job:
            server.job, server.boots, server.on = job, "disk", True
            server.fills.append(job.hex)
        return True

    @_step
    def set_power(self, server, on, soft=False):
        if server.obeys_shutdown or not soft:
            server.switch(on)
        return server.on == on

    @_step
    def rescue(self, server, password):
        server.boots, server.on = "rescue", True
        return True

    @_step
    def end_rescue(self, server):
        server.boots, server.on = "disk", False
        return True

    @_step
    def unrescue(self, server):
        server.boots = "disk"
        return True
