"""A VM host's side of the sync route, with no QEMU behind it. lab/tests has the real one."""

import secrets
import time
import uuid

from django.utils import timezone

from falsework_control.hosts.models import LONGEST_SILENCE, Host
from falsework_control.images.models import ImageVersion
from falsework_control.services.release import FILES
from harness.clients import Api
from harness.store import add_image, disk
from harness.workflows import settle as settle_at_once

GIB = 1 << 30
HARDWARE = {"cpu_count": 4, "memory_bytes": 9 * GIB, "has_kvm": True}
HARDWARE |= {"disk_bytes": 100 * GIB, "free_disk_bytes": 50 * GIB}
STATES = {"on": "running", "paused": "paused", "shutting-down": "off", "off": "off"}


class VmHost:
    """Carries out each order by its next report. A disk's content is a root in the store."""

    def __init__(self, operator, name, hardware=None, **wish):
        self.name, self.hardware = name, HARDWARE | (hardware or {})
        created = operator.post("/hosts", {"name": name, **wish}, expect=201).json()
        self.id, self.token, secret = created["id"], created["token"], secrets.token_hex(32)
        joining = {"version": 1, "secret": secret}
        Api(self.token, prefix="/agent/v1").post("/host/join", joining, expect=200)
        self.api = Api(secret, prefix="/agent/v1")
        self.orders = {"machines": [], "services": [], "volumes": [], "discard": []}
        # What to say of a machine or a service, whatever its orders are.
        self.said, self.contents, self.seals = {}, {}, {}
        self.firmware = {}
        self.sync()

    def sync(self, **changes):
        orders = self.orders
        report = {
            "version": 1,
            "address": "192.0.2.9",
            "port": 7490,
            "hardware": self.hardware,
            "trouble": "",
            "machines": list(map(self._machine, orders["machines"])),
            "services": list(map(self._service, orders["services"])),
            "volumes": list(map(self._volume, orders["volumes"])),
            "meters": [],
            "discarded": orders["discard"],
        }
        self.orders = self.api.post("/host/sync", report | changes, expect=200).json()
        return self.orders

    def order(self, part, resource):
        return next((one for one in self.orders[part] if one["id"] == resource["id"]), None)

    def fall_silent(self):
        Host.objects.filter(id=self.id).update(seen_at=timezone.now() - LONGEST_SILENCE)

    def _machine(self, order):
        state = STATES[order["power"]]
        if state == "running":
            # Only a boot changes them. A VM that has just arrived has those of its seed.
            self.firmware[order["id"]] = {"variables": f"{self.name} {order['start']}", "tpm": None}
        firmware = self.firmware.get(order["id"])
        said = {"id": order["id"], "start": order["start"], "state": state, "trouble": ""}
        said |= {"measurement": None, "firmware": firmware if state == "off" else None}
        return said | self.said.get(order["id"], {})

    def _service(self, order):
        client = {"is_connected": True, "level": 0, "requests": 0, "trouble": ""}
        said = {"id": order["id"], "start": order["start"], "is_healthy": True, "restarts": 0}
        clients = [{"link": one["link"], **client} for one in order["clients"]]
        said |= {"trouble": "", "clients": clients, "denials": []}
        return said | self.said.get(order["id"], {})

    def _volume(self, order):
        content = self.contents.setdefault(order["id"], order["root"])
        sealed = self.seals.setdefault((order["id"], order["seal"]), content)
        said = {"id": order["id"], "base": order["root"], "sealed": order["seal"]}
        said |= {"root": sealed if order["landed"] < order["seal"] else None}
        return said | {"attempt": order["attempt"], "dirty_bytes": 0, "trouble": ""}


class Vms:
    """Hosts, and a tenant who has the image `debian`."""

    def __init__(self, operator, api, settle=None):
        self.operator, self.api, self.hosts = operator, api, []
        self._settle = settle or self._settle_at_once
        self.jobs = []

    def add_host(self, name=None, **options):
        self.hosts.append(VmHost(self.operator, name or f"host-{len(self.hosts) + 1}", **options))
        return self.hosts[-1]

    def create(self, name="web", expect=201, api=None, **wish):
        wish = {
            "name": name,
            "kind": "vm",
            **({} if "snapshot" in wish else {"image": "debian"}),
            **wish,
        }
        return (api or self.api).post("/instances", wish, expect=expect).json()

    def running(self, name="web", **wish):
        self.create(name, **wish)
        return self.reach("running", name)

    def show(self, name="web"):
        return self.api.get(f"/instances/{name}").json()

    def act(self, action, name="web", expect=202, **wish):
        api = self.operator if action == "move" else self.api
        return api.post(f"/instances/{name}/{action}", wish or None, expect=expect).json()

    def reach(self, state, name="web"):
        """With no state, until it is gone."""
        self.until(lambda: self.show(name).get("state") == state)
        return self.show(name)

    def until(self, holds):
        def after_reports():
            for host in self.hosts:
                host.sync()
            return holds()

        self._settle(until=after_reports, jobs=self.jobs)

    def place(self, name="web"):
        """The host that serves its disk, and the volume there."""
        vm = self.show(name)
        own, far = (
            next(h for h in self.hosts if h.name == vm["vm"][k]) for k in ("host", "disk_host")
        )
        return far, own.order("machines", vm)["disk"]["volume"]

    def content(self, name="web"):
        host, volume = self.place(name)
        return host.contents.get(volume) or host.order("volumes", {"id": volume})["root"]

    def write(self, root, name="web"):
        """Whether the disk took it."""
        host, volume = self.place(name)
        order = host.order("volumes", {"id": volume})
        if order and not order["is_closed"]:
            host.contents[volume] = root
        return bool(order and not order["is_closed"])

    @staticmethod
    def _settle_at_once(until, jobs):
        for _ in range(40):
            if until():
                return
            for job in jobs:
                job()
            settle_at_once(rounds=1)
        raise AssertionError("It never came to that.")


def roots(api, count):
    """Of disks that are in the store. The first is the image `debian`."""
    names = ["debian", *(f"other-{number}" for number in range(1, count))]
    made = [add_image(api, name, disk(seed))["id"] for seed, name in enumerate(names)]
    return [ImageVersion.objects.get(image=image).root for image in made]


def offer_service_image(settings, folder, content=b"first"):
    for name in FILES:
        (folder / name).unlink(missing_ok=True)
        (folder / name).write_bytes(content)
    settings.SERVICE_IMAGE_DIR = str(folder)


def denial(link, **changes):
    said = {"id": str(uuid.uuid4()), "link": link, "unix_seconds": int(time.time()), "count": 1}
    said |= {"tag": "www", "path": "/pay", "label": "secret", "access": "read"}
    return said | {"measurement": "a" * 64, "level": 0, "needed": 2} | changes
