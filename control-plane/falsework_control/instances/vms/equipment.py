"""A VM's views and services. They change only while it is off."""

from collections.abc import Sequence
from dataclasses import dataclass

from falsework_control.accounts.callers import Caller
from falsework_control.accounts.models import Project
from falsework_control.frame.problems import Conflict, Invalid
from falsework_control.hosts.models import Host, InterfaceKind, Machine
from falsework_control.instances.models import Instance
from falsework_control.instances.vms.schemas import VmViewIn
from falsework_control.services.models import Link, Service, ServiceKind
from falsework_control.views import hosts as file_hosts
from falsework_control.views import mounts
from falsework_control.views.models import FileHost, MountProtocol, View

MOST_CLIENTS = 12


@dataclass(frozen=True)
class Wanted:
    tag: str
    view: View
    service: Service | None


def find_views(caller: Caller, project: Project, wishes: Sequence[VmViewIn]) -> list[Wanted]:
    wanted = []
    for index, wish in enumerate(wishes):
        field = f"views.{index}"
        view = caller.refer(View.objects.filter(project=project), wish.view, f"{field}.view")
        service = find_service(caller, project, wish.service, ServiceKind.FILE, f"{field}.service")
        wanted.append(Wanted(wish.tag or view.name[:36], view, service))
    if len({each.tag for each in wanted}) < len(wanted):
        raise Invalid("Two views have the same tag.", field="views")
    return wanted


def find_service(
    caller: Caller, project: Project, reference: str | None, kind: ServiceKind, field: str
) -> Service | None:
    if not reference:
        return None
    service = caller.refer(Service.objects.filter(project=project), reference, field)
    if service.kind != kind:
        raise Invalid(f"{service} is not a {kind} service.", field=field)
    return service


def set_views(caller: Caller, instance: Instance, wanted: Sequence[Wanted]) -> None:
    """One that is there already keeps its mount, and so the rights of whoever attached it."""
    machine = instance.vm
    missing = {(each.tag, each.view.id, _file_host(machine, each).id): each for each in wanted}
    for old in machine.views.select_related("mount"):
        if not missing.pop((old.tag, old.mount.view_id, old.mount.host_id), None):
            old.delete()
            mounts.delete(old.mount)
    for each in missing.values():
        protocol = MountProtocol.LINK if each.service else MountProtocol.VIRTIO_FS
        name = f"vm-{instance.id.hex[:24]}-{each.tag}"[:63]
        mount = mounts.for_machine(caller, name, each.view, _file_host(machine, each), protocol)
        machine.views.create(tag=each.tag, mount=mount)
    _set_links(instance, ServiceKind.FILE, {each.service for each in wanted if each.service})


def set_network_service(instance: Instance, service: Service | None) -> None:
    cards = instance.vm.interfaces.filter(kind=InterfaceKind.NETWORK)
    if service and (cards.count() != 1 or cards.filter(attachment__network__subnets=None).exists()):
        message = "A client of a network service joins exactly one network, which has a subnet."
        raise Invalid(message, field="network_service")
    _set_links(instance, ServiceKind.NETWORK, {service} if service else set())


def _set_links(instance: Instance, kind: ServiceKind, services: set[Service]) -> None:
    machine = instance.vm
    machine.links.filter(service__kind=kind).exclude(service__in=services).delete()
    for service in services - {link.service for link in machine.links.all()}:
        if service.machine.host_id != machine.host_id:
            message = f"{service} is on host {service.machine.host}, and {instance} is not."
            raise Conflict(message, code="other-host")
        if service.machine.next_host_id:
            raise Conflict(f"{service} is moving to another host.", code="wrong-state")
        if service.links.count() >= MOST_CLIENTS:
            raise Conflict(f"{service} has {MOST_CLIENTS} clients, which is all that it takes.")
        Link.objects.create(service=service, machine=machine, client_name=instance.name)


def _file_host(machine: Machine, wanted: Wanted) -> FileHost:
    return (wanted.service and wanted.service.file_host) or file_host_of(machine.host)


def file_host_of(host: Host) -> FileHost:
    if host.file_host is None:
        host.update(file_host=file_hosts.reserve(host.file_host_name, host.secret_sha256))
    assert host.file_host
    return host.file_host


def remove(machine: Machine) -> None:
    for view in machine.views.select_related("mount"):
        view.delete()
        mounts.delete(view.mount)
