"""The entry point of falsework-boot. It ends when dnsmasq does, and dnsmasq ends with it."""

import asyncio
import logging.config
import os
import shutil
import signal
import socket
import sys
from asyncio.subprocess import Process
from pathlib import Path

import httpx
import uvicorn
from django.core.exceptions import ImproperlyConfigured

from falsework_control.boot import dnsmasq, report, solicitations, web
from falsework_control.boot.configuration import BIOS_IPXE, UEFI_IPXE, VMM_FILE, Configuration
from falsework_control.boot.hosts import HostList
from falsework_control.frame import logs

log = logging.getLogger(__name__)

POLL_SECONDS = 2


def main() -> None:
    if sys.argv[1:]:
        sys.exit("falsework-boot takes no arguments; see docs/configuration.md.")
    try:
        logging.config.dictConfig(logs.configuration())
        configuration = Configuration.read()
        _publish(configuration.vmm_file, configuration.http_root / VMM_FILE)
        for name in (UEFI_IPXE, BIOS_IPXE):
            _publish(configuration.ipxe_folder / name, configuration.tftp_root / name)
        asyncio.run(_serve(configuration))
    except (ImproperlyConfigured, OSError) as error:
        sys.exit(f"falsework-boot: {error}")
    except KeyboardInterrupt:
        pass


def _publish(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    partial = target.with_suffix(".partial")
    shutil.copyfile(source, partial)
    partial.replace(target)


async def _serve(configuration: Configuration) -> None:
    listener = socket.create_server((configuration.listen, configuration.port), backlog=1024)
    hosts = HostList(configuration)
    # Before dnsmasq starts, since a SIGHUP that came too early would end it.
    await _refresh(hosts, complain=True)
    child = await _start_dnsmasq(configuration)
    if configuration.owns_link:
        for interface in configuration.interfaces:
            solicitations.answer_on(interface)
    options = uvicorn.Config(
        web.application(configuration),
        lifespan="off",
        log_config=None,
        access_log=False,
        # The client's address decides which script it gets, so no header may stand in for it.
        proxy_headers=False,
        server_header=False,
        timeout_graceful_shutdown=2,
    )
    serving = uvicorn.Server(options).serve([listener])
    work = (serving, _follow(hosts, child), report.keep_sending(configuration), child.wait())
    done, _ = await asyncio.wait(map(asyncio.create_task, work), return_when="FIRST_COMPLETED")
    for task in done:
        task.result()
    if child.returncode is not None:
        raise ChildProcessError(f"dnsmasq ended with status {child.returncode}.")


async def _start_dnsmasq(configuration: Configuration) -> Process:
    path = os.pathsep.join((os.environ.get("PATH", os.defpath), "/usr/sbin"))
    if (program := shutil.which("dnsmasq", path=path)) is None:
        raise ImproperlyConfigured("dnsmasq is not installed; Debian has it in dnsmasq-base.")
    command = ("setpriv", "--pdeathsig=TERM", program, *dnsmasq.arguments(configuration))
    child = await asyncio.create_subprocess_exec(*command, stdin=asyncio.subprocess.PIPE)
    assert child.stdin
    child.stdin.write(dnsmasq.standard_input(configuration))
    child.stdin.close()
    return child


async def _follow(hosts: HostList, child: Process) -> None:
    reachable = True
    while True:
        await asyncio.sleep(POLL_SECONDS)
        changed = await _refresh(hosts, complain=reachable)
        reachable = changed is not None
        if changed:
            child.send_signal(signal.SIGHUP)


async def _refresh(hosts: HostList, *, complain: bool) -> bool | None:
    try:
        return await hosts.refresh()
    except (httpx.HTTPError, ValueError) as error:
        if complain:
            log.warning("Keeping the last list of nodes; the control plane gave none: %r", error)
        return None
