"""The services' part of a host's report, and of its orders."""

from collections.abc import Collection
from uuid import UUID

from falsework_control.events.timeline import record
from falsework_control.hosts import cards
from falsework_control.hosts.models import Host
from falsework_control.hosts.orders import Json, views_of
from falsework_control.hosts.reports import differs
from falsework_control.services import catalog, denials
from falsework_control.services.documents import ServiceReport
from falsework_control.services.models import Denial, Link, Policy, Service, ServiceKind
from falsework_control.views.models import MountProtocol


def exchange(host: Host, reports: Collection[ServiceReport], orders: Json) -> None:
    """Records the reports, and adds the services and the machines' links to the orders."""
    by_id = {report.id: report for report in reports}
    machines = {machine["id"]: machine for machine in orders["machines"]}
    for machine in machines.values():
        machine["links"] = []
    orders["services"] = []
    here = catalog.services().filter(machine__host=host).exclude(id__in=orders["discard"])
    for service in here.order_by("id"):
        report = by_id.get(service.id)
        links = [link for link in service.links.all() if link.machine_id in machines]
        views = views_of(machines, MountProtocol.LINK, mount__host=service.file_host_id)
        clients = [
            _client(service, it, machines[it.machine_id], views[it.machine_id]) for it in links
        ]
        audited = _note(service, report) if report else []
        orders["services"].append(_order(service) | {"clients": clients, "audited": audited})


def _order(service: Service) -> Json:
    machine, policy = service.machine, service.policy or Policy()
    return {
        **{name: getattr(service, name) for name in ("id", "kind", "release", "firewall")},
        "start": machine.start,
        "cpus": machine.cpu_count,
        "memory_bytes": machine.memory_bytes,
        "file_host": service.file_host.name if service.file_host else "",
        "token": machine.key if service.file_host else "",
        "policy": {"boots": policy.boots, "labels": policy.labels},
    }


def _client(service: Service, link: Link, machine: Json, views: list[Json]) -> Json:
    machine["links"].append({"id": link.id, "service": service.id})
    card = None
    if service.kind == ServiceKind.NETWORK and machine["ports"]:
        [port], machine["ports"] = machine["ports"], []
        card = {"port": port, **cards.settings(link.machine_id)}
    return {"link": link.id, "machine": link.machine_id, "views": views, "card": card}


def _note(service: Service, report: ServiceReport) -> list[UUID]:
    is_healthy = report.is_healthy and report.start == service.machine.start
    values = {"healthy": is_healthy, "restarts": report.restarts, "trouble": report.trouble}
    if is_healthy:
        values["healthy_start"] = report.start
    if differs(service, values):
        if is_healthy and not (service.healthy and service.healthy_start == report.start):
            record(service, "healthy", "It serves.")
        elif service.healthy and not is_healthy and service.healthy_start == service.machine.start:
            record(service, "unhealthy", report.trouble or "It has stopped answering.")
        Service.objects.filter(id=service.id).update(**values)

    links = {link.id: link for link in service.links.all()}
    clients = {client.link: client for client in report.clients}
    for link in links.values():
        said = clients.get(link.id)
        values = said.model_dump(include={"level", "requests", "trouble"}) if said else {}
        values["connected"] = bool(said and said.is_connected and is_healthy)
        if differs(link, values):
            Link.objects.filter(id=link.id).update(**values)

    reported = {denial.id: denial for denial in report.denials}
    kept = set(Denial.objects.filter(id__in=reported).values_list("id", flat=True))
    for denial in reported.values():
        if denial.id not in kept:
            denials.keep(service, links.get(denial.link), denial)
    return list(reported)
