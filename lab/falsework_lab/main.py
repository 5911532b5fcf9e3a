"""The `falsework-lab` command."""

import json
import os
import re
import shlex
import signal
import sys
from pathlib import Path
from typing import Annotated, Any, Literal, NoReturn

import pydantic
import typer
from rich.console import Console
from typer import Argument, Option

from falsework.errors import FalseworkError
from falsework.quantities import parse_size
from falsework_lab import bench, images, network, programs, ssh
from falsework_lab import lab as labs
from falsework_lab.errors import LabError
from falsework_lab.lab import BOOT_TIMEOUT, Lab
from falsework_lab.node.hardware import (
    MOST_NODES,
    BmcProtocol,
    Controller,
    Disk,
    Hardware,
    IommuMaker,
    NicModel,
)
from falsework_lab.plan import default_folder
from falsework_lab.vm_hosts import MOST_HOSTS

app = typer.Typer(
    help="An emulated data centre. FALSEWORK_LAB_DIR names its folder.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
fault = typer.Typer(help="Break something.", no_args_is_help=True)
app.add_typer(fault, name="fault")

AsJson = Annotated[bool, Option("--json", help="Print JSON.")]
Words = Annotated[list[str], Argument(metavar="-- COMMAND")]
stderr = Console(stderr=True, markup=False, highlight=False, soft_wrap=True)


@app.command()
def up(
    nodes: Annotated[int, Option(min=0, max=MOST_NODES)] = 1,
    disk: Annotated[Controller, Option(help="The disks' controller; ide is Intel's.")] = "ahci",
    sector: Annotated[Literal["512", "4096"], Option(help="The disks' sector size.")] = "512",
    disk_size: Annotated[str, Option(metavar="SIZE")] = "4G",
    disks: Annotated[int, Option(min=1, max=5, help="Disks in each node.")] = 1,
    cpus: Annotated[int, Option(min=1, max=16)] = 1,
    memory: Annotated[str, Option(metavar="SIZE")] = "1G",
    nic: NicModel = "e1000e",
    nics: Annotated[int, Option(min=1, max=4, help="The first provisions.")] = 2,
    svm: Annotated[bool, Option(help="Whether the CPUs can virtualize.")] = True,
    iommu: Annotated[IommuMaker | None, Option(help="Gives nodes an IOMMU.")] = None,
    tpm: Annotated[bool, Option(help="A TPM 2.0, enrolled by one boot of the node.")] = True,
    bmc: Annotated[BmcProtocol, Option(help="What the nodes are enrolled by.")] = "redfish",
    vm_hosts: Annotated[int, Option(min=0, max=MOST_HOSTS, help="Named host1 and so on.")] = 0,
    link: Annotated[str, Option(metavar="RATE", help="Such as 100mbit.")] = "unlimited",
    port: Annotated[int, Option(min=0, max=65535, help="The API's; 0 takes any.")] = 0,
    setting: Annotated[
        list[str] | None, Option("--set", metavar="FALSEWORK_NAME=VALUE", help="For the services.")
    ] = None,
) -> None:
    """Start the lab, and return when its nodes are available."""
    whole_sectors = parse_size(disk_size) // 4096 * 4096
    drive = Disk.model_validate(
        {"size_bytes": whole_sectors, "controller": disk, "sector_size": int(sector)}
    )
    hardware = Hardware(
        cpus=cpus,
        memory_mib=parse_size(memory) >> 20,
        disks=(drive,) * disks,
        nic=nic,
        nics=nics,
        svm=svm,
        intel=disk == "ide",
        iommu=iommu,
        tpm=tpm,
        bmc=bmc,
        serial_over_lan=True,
    )
    rate, settings = network.parse_rate(link), dict(map(_parse_setting, setting or ()))
    with stderr.status("Starting the lab") as status:
        lab = Lab.up(
            default_folder(),
            [hardware] * nodes,
            vm_hosts=vm_hosts,
            link=rate,
            port=port,
            settings=settings,
            # Only Ironic's agent sees the disks behind a MegaRAID card.
            inspect=tpm and disk != "megaraid",
            report=status.update,
        )
    stderr.print(f'The lab is up at {lab.plan.url}. Use it after: eval "$(falsework-lab env)"')


@app.command()
def down() -> None:
    """End the lab's processes and remove its files."""
    labs.down(default_folder())


@app.command()
def demo() -> None:
    """Start a lab, stream Debian onto a blank node, and log in by SSH."""
    from falsework_lab.demo import stream_debian

    stream_debian(default_folder(), stderr)


@app.command()
def env() -> None:
    """Print the shell exports that aim `falsework` at the lab."""
    for name, value in _lab().variables.items():
        print(f"export {name}={shlex.quote(value)}")


@app.command()
def image(
    name: Annotated[str, Argument(metavar="debian|tiny")],
    output: Annotated[Path, Option(metavar="FILE", dir_okay=False, readable=False)],
) -> None:
    """Write a raw GPT disk image. It is built once, and cached."""
    if not output.parent.is_dir():
        raise LabError(f"The folder {output.parent} does not exist.")
    with stderr.status(f"Building {name} from Debian's packages"):
        programs.run("cp", "--sparse=always", "--", images.image(name), output)


@app.command()
def run(
    instance: Annotated[str, Argument(help="An instance, or a node.")],
    command: Words,
    timeout: Annotated[float, Option(min=0, help="Seconds to wait for the shell.")] = BOOT_TIMEOUT,
) -> None:
    """Wait for the guest's shell, and run a command in it as root."""
    script = command[0] if len(command) == 1 else shlex.join(command)
    try:
        status = _lab().shell(instance).run(script, sys.stdout.buffer, sys.stderr.buffer, timeout)
    except (LabError, FalseworkError) as error:
        stderr.print(str(error))
        status = ssh.FAILED
    raise typer.Exit(status)


@app.command("ssh")
def log_in(
    instance: str,
    command: Annotated[list[str] | None, Argument(metavar="[-- COMMAND]")] = None,
    user: str = ssh.USER,
) -> None:
    """Log in to an instance that has the lab's key, as the default project's do."""
    _become([*ssh.command(_lab(), instance, user), *(command or ())])


@app.command()
def console(node: Annotated[str, Argument(help="A node, or an instance.")]) -> None:
    """Attach to a node's serial console. Ctrl-] leaves it."""
    port = _lab().node_of(node).console_socket
    terminal = "-,rawer,escape=0x1d" if sys.stdin.isatty() else "-"
    _become([programs.find("socat"), terminal, f"UNIX-CONNECT:{port}"])


@app.command("exec")
def execute(command: Words) -> None:
    """Run a program of the host's on the lab's networks, with the services' settings."""
    lab = _lab()
    os.environ.update(lab.centre.environment() | lab.variables)
    os.environ["FALSEWORK_URL"] = lab.centre.environment()["FALSEWORK_URL"]
    _become(lab.inside(*command))


@app.command()
def show(node: str, as_json: AsJson = False) -> None:
    """Show where a node's disk, monitor and serial log are, and how to enrol it."""
    lab = _lab()
    found = lab.node_of(node)
    facts = {
        **lab.enrolment(found),
        "power": "on" if lab.centre.is_on(found.name) else "off",
        "boot_override": lab.centre.override(found.name).target,
        "disk": str(found.disk_file()),
        "disks": [str(found.disk_file(index)) for index in range(len(found.hardware.disks))],
        "qmp": str(found.qmp_socket),
        "serial_log": str(found.serial_log),
    }
    _print(facts, as_json)


@app.command("link")
def set_link(rate: Annotated[str, Argument(help="Such as 100mbit, or unlimited.")]) -> None:
    """Change the speed at which the provisioning network delivers to each node."""
    bits_per_second, centre = network.parse_rate(rate), _lab().centre
    for node in centre.nodes():
        centre.limit_link(node.name, bits_per_second)


@app.command("bench")
def measure(
    name: Annotated[str | None, Argument(help="All of them, if left out.")] = None,
    sizes: Annotated[
        list[str] | None, Option("--size", metavar="NAME=N", help="Such as rounds=1.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Run a benchmark, in a lab of its own."""
    results = [bench.measure(each, sizes or ()) for each in ([name] if name else bench.names())]
    if as_json:
        print(json.dumps(results[0] if name else results, indent=2))
    else:
        _print({key: value for each in results for key, value in each["figures"].items()}, False)


@fault.command()
def power_cut(node: str) -> None:
    """Cut a node's power. It comes back at once."""
    lab = _lab()
    lab.centre.power(lab.node_of(node).name, "cycle")


@fault.command()
def loss(percent: Annotated[float, Argument(min=0, max=100)]) -> None:
    """Drop this share of the provisioning network's frames. 0 mends it."""
    _lab().centre.lose_frames(percent)


@fault.command()
def kill(service: str) -> None:
    """Kill a service. It restarts a second later."""
    _lab().centre.kill_service(service)


@fault.command()
def stop(service: str) -> None:
    """Kill a service, and keep it down until `fault start`."""
    _lab().centre.kill_service(service, restart=False)


@fault.command()
def start(service: str) -> None:
    """Start a service that was stopped."""
    _lab().centre.start_service(service)


def _lab() -> Lab:
    return Lab(default_folder())


def _become(command: list[str]) -> NoReturn:
    os.execv(command[0], command)


def _parse_setting(text: str) -> tuple[str, str]:
    if not (match := re.fullmatch(r"(FALSEWORK_[A-Z0-9_]+)=(.*)", text, re.DOTALL)):
        raise LabError(f"{text!r} is not a setting. Write FALSEWORK_NAME=VALUE.")
    return match[1], match[2]


def _print(facts: dict[str, Any], as_json: bool) -> None:
    if as_json:
        print(json.dumps(facts, indent=2))
        return
    width = max(map(len, facts))
    for key, value in facts.items():
        print(f"{key:{width}}  {' '.join(value) if isinstance(value, list) else value}")


def main() -> None:
    # So that a command that is told to end cleans up as it does after Ctrl-C.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        app()
    except (LabError, FalseworkError, OSError) as error:
        sys.exit(str(error))
    except pydantic.ValidationError as error:
        faults = (" ".join([*map(str, fault["loc"]), fault["msg"]]) for fault in error.errors())
        sys.exit(f"The lab cannot build such a node: {'; '.join(faults)}.")
