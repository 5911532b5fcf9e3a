"""What falsework-boot fetches for a node whose root is a view, at each of its boots."""

from typing import Literal

from django.core.handlers.asgi import ASGIRequest
from django.db import connection, transaction
from django.http import HttpRequest, HttpResponse, HttpResponseBase, StreamingHttpResponse
from django.utils import timezone
from ninja import Router

from falsework_control.frame.problems import Conflict, Forbidden, Invalid, NotFound
from falsework_control.frame.streams import piecewise
from falsework_control.instances import finishing, moves
from falsework_control.instances.diskless import roots
from falsework_control.instances.diskless.files import BootFiles
from falsework_control.instances.failures import Failure
from falsework_control.instances.models import Instance
from falsework_control.networks.wiring import WiringError
from falsework_control.views import flushing

CANNOT_BOOT = "view-cannot-boot"

# The names are relative to the script's own URL. UEFI's stub finds the initrd by its argument.
_SCRIPT = """\
#!ipxe
kernel kernel initrd=initrd {arguments}
initrd initrd
boot
"""

router = Router()


@router.get("/view-boots/{mac}/{part}")
def fetch_view_boot(
    request: HttpRequest, mac: str, part: Literal["script", "kernel", "initrd"]
) -> HttpResponseBase:
    booting = Instance.objects.filter(mount__isnull=False, deployment__isnull=False)
    seen = booting.filter(node__mac=mac).first()
    if seen is None:
        raise NotFound("No node with this MAC has a view as its root.")
    assert seen.mount
    if part == "script":
        # The OS may have installed a kernel just before it restarted.
        attached = seen.mount.view.attachments.exclude(branch=None)
        flushing.flush(list(attached.values_list("branch", flat=True)), force=True)
    try:
        kernel, initrd = BootFiles(seen.mount).find(seen.kernel_path, seen.initrd_path)
        if part == "script":
            roots.confine(seen)
            return HttpResponse(_SCRIPT.format(arguments=arguments(seen)), "text/plain")
        length, blocks = (kernel if part == "kernel" else initrd).read()
    except (Conflict, Forbidden, Invalid, WiringError) as refusal:
        _note(seen, Failure(CANNOT_BOOT, str(refusal)))
        raise Conflict(str(refusal), code=CANNOT_BOOT) from None
    if part == "initrd":
        _note(seen, None)
    headers = {"Content-Length": length} if length else {}
    response = StreamingHttpResponse(blocks, "application/octet-stream", headers=headers)
    if isinstance(request, ASGIRequest):
        # A long download must not keep a connection from the pool.
        connection.close()
        response.streaming_content = piecewise(blocks)
    return response


def arguments(instance: Instance) -> str:
    """The kernel's, as its Documentation/admin-guide/nfs/nfsroot.rst has them."""
    mount, held = instance.mount, roots.address(instance)
    assert mount
    assert instance.node
    pool, source = held.subnet.pool, f"{roots.server_address(mount)}:/{mount.key}"
    resolvers = [one for one in held.subnet.dns_servers if ":" not in one][:2]
    own = (held.address, "", pool.gateway or "", pool.cidr.netmask, instance.hostname)
    words = (
        # Without `quiet` the kernel prints this line, and the key in it, on the serial console.
        "console=tty0 console=ttyS0,115200 quiet rw root=/dev/nfs",
        f"nfsroot={source},vers=3,tcp,port={mount.host.port}",
        f"ip={':'.join(map(str, (*own, '', 'off', *resolvers)))}",
        f"BOOTIF=01-{roots.nic(instance, instance.node).replace(':', '-')}",
        instance.kernel_arguments,
    )
    return " ".join(filter(None, words))


@transaction.atomic
def _note(seen: Instance, failure: Failure | None) -> None:
    """That the node has been given all that it boots, or why it cannot be."""
    if (instance := moves.lock(deployment=seen.deployment)) is None:
        return
    deployment, now = instance.deployment, timezone.now()
    if failure and deployment.fresh:
        deployment.update(failure=failure.to_json())
    elif failure:
        finishing.warn(instance, failure)
    elif deployment.fresh:
        deployment.update(started_at=now, bare_metal_at=now)
    else:
        finishing.withdraw_warning(deployment, CANNOT_BOOT)
