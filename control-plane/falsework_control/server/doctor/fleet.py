"""Checks of the nodes, the VM hosts and the networks that tenants will want."""

from collections import defaultdict
from collections.abc import Iterator

from django.db.models import Q

from falsework_control.hosts.models import Host, HostState
from falsework_control.networks.models import Network
from falsework_control.nodes.ironic import causes
from falsework_control.nodes.models import Node
from falsework_control.nodes.states import NodeState
from falsework_control.server.doctor.findings import GIB, Finding, listed, ok, see_log, warning
from falsework_control.views.models import FileHost

CAUSES_SHOWN = 5
LEAST_HOST_SPACE = 5 * GIB


def nodes() -> Iterator[Finding]:
    watched = Node.objects.exclude(Q(state=NodeState.RETIRED) | Q(maintenance=True))
    if not Node.objects.exists():
        yield warning("setup", "No node is enrolled.", "Run: falsework node import FILE")
        return
    by_cause = defaultdict(list)
    for name, cause in watched.exclude(bmc_error="").values_list("name", "bmc_error"):
        by_cause[cause].append(name)
    for cause in sorted(by_cause, key=lambda each: -len(by_cause[each]))[:CAUSES_SHOWN]:
        remedy = "Check its address and certificate, then: falsework node verify NAME"
        if cause == causes.REFUSED_PASSWORD:
            remedy = "Give the right one: falsework node credentials NAME"
        yield warning("bmcs", f"{listed(by_cause[cause])}: {cause}", remedy)
    if not by_cause:
        yield ok("bmcs", "No BMC failed its last check.")
    broken = watched.filter(state=NodeState.FAILED, bmc_error="").values_list("name", flat=True)
    if names := list(broken):
        remedy = "See why, with: falsework node show NAME. Then verify or commission it again."
        yield warning("setup", f"Nodes have failed: {listed(names)}.", remedy)


def hosts() -> Iterator[Finding]:
    known = list(Host.objects.order_by("name"))
    ailing = (HostState.UNREACHABLE, HostState.TROUBLED)
    if names := [host.name for host in known if host.state in ailing]:
        remedy = "See why, with: falsework host show NAME"
        yield warning("services", f"VM hosts are silent or troubled: {listed(names)}.", remedy)
    if names := [h.name for h in known if h.reachable and h.free_disk_bytes < LEAST_HOST_SPACE]:
        remedy = "Move or delete VMs. When a disk is full, guests' writes wait."
        yield warning("space", f"VM hosts are short of disk: {listed(names)}.", remedy)
    managers = FileHost.objects.filter(token_sha256="").order_by("name")
    if names := [each.name for each in managers if each.trouble or not each.reachable]:
        summary = f"Host managers are silent or troubled: {listed(names)}."
        yield warning("services", summary, see_log("views"))


def networks() -> Iterator[Finding]:
    if not Network.objects.filter(project=None, default=True).exists():
        summary = "No shared network is the default, so guests ask the site's DHCP server."
        remedy = "Else run: falsework network create NAME --shared --default --subnet CIDR"
        yield warning("setup", summary, remedy)
