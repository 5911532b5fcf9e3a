"""What a host is to run and to serve. `agent/host/agent/src/orders.rs` is the other side."""

from collections import defaultdict
from collections.abc import Collection
from typing import Any
from uuid import UUID

from django.conf import settings

from falsework_control.hosts import cards, qos
from falsework_control.hosts.documents import VERSION
from falsework_control.hosts.models import Host, Interface, InterfaceKind, Machine, MachineView
from falsework_control.images import store
from falsework_control.views.models import MountProtocol

Json = dict[str, Any]


def of(host: Host) -> Json:
    discard = sorted(host.remnants.values_list("former_id", flat=True))
    # One that has come back is not run until what it left here is gone.
    machines = host.machines.exclude(volume=None).exclude(id__in=discard)
    rows = list(machines.select_related("volume__host").order_by("id"))
    ids = [machine.id for machine in rows]
    ports, views = cards.ports(ids), views_of(ids, MountProtocol.VIRTIO_FS)
    return {
        "version": VERSION,
        "file_host": host.file_host_name,
        "store_url": settings.STORE_URL.rstrip("/"),
        "grant": store.sign_grant("objects"),
        **{f"{kind}_capacity": _capacity(host, kind) for kind in InterfaceKind},
        "machines": [_machine(it) | {"ports": ports[it.id], "views": views[it.id]} for it in rows],
        "volumes": _volumes(host),
        "discard": discard,
    }


def views_of(machine_ids: Collection[UUID], protocol: str, **lookup: Any) -> dict[UUID, list[Json]]:
    found = defaultdict(list)
    rows = MachineView.objects.filter(machine__in=machine_ids, mount__protocol=protocol, **lookup)
    for machine_id, tag, mount_id in rows.values_list("machine", "tag", "mount"):
        found[machine_id].append({"tag": tag, "mount": mount_id})
    return found


def _capacity(host: Host, kind: str) -> Json:
    return {"bytes_per_second": getattr(host, f"{kind}_bytes_per_second"), "is_enforced": host.qos}


def _machine(machine: Machine) -> Json:
    volume, address = machine.disk, None
    if (far := volume.host).id != machine.host_id:
        name = f"[{far.address}]" if ":" in str(far.address) else far.address
        address = f"{name}:{far.port}"
    same = ("id", "power", "start", "memory_bytes", "is_uefi", "sector_size", "key", "request_id")
    return {
        **{name: getattr(machine, name) for name in same},
        "cpus": machine.cpu_count,
        "seed": machine.seed_id,
        "disk": {"volume": volume.id, "key": volume.key, "address": address},
    }


def _volumes(host: Host) -> list[Json]:
    disks = Interface.objects.filter(kind=InterfaceKind.DISK, machine__volume__host=host)
    same = ("id", "key", "size_bytes", "root", "seal", "landed", "attempt")
    disks = disks.select_related("machine__volume").defer("machine__firmware", "machine__key")
    return [
        {
            **{name: getattr(disk.machine.disk, name) for name in same},
            "is_closed": disk.machine.disk.closed,
            "is_new": not disk.machine.disk.base,
            "share": qos.share(disk),
        }
        for disk in disks.order_by("id")
    ]
