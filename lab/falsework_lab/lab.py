"""A lab as seen from outside: what its commands, its tests and its benchmarks all use."""

import contextlib
import json
import os
import shutil
import socket
import subprocess
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from falsework.client import Client, Json
from falsework_lab import control, network, programs, services, supervisor
from falsework_lab import vm_hosts as hosts
from falsework_lab.errors import LabError
from falsework_lab.node.hardware import BMC_USERNAME, Hardware, Node
from falsework_lab.plan import CONTENTS, PLAN_FILE, Plan, Scale
from falsework_lab.shell import Shell
from falsework_lab.waiting import wait_for

# Long enough for an emulated Debian on a starved host.
BOOT_TIMEOUT = 1800


class Lab:
    """A running lab. `centre` works its hardware and services; `api` is an operator's client."""

    def __init__(self, folder: Path) -> None:
        self.plan = Plan.load(folder)
        self.centre = control.connect(self.plan)

    @classmethod
    def up(
        cls,
        folder: Path,
        nodes: Sequence[Hardware] = (),
        *,
        vm_hosts: int = 0,
        link: int | None = None,
        port: int = 0,
        settings: Mapping[str, str] | None = None,
        product: Path = programs.PRODUCT.parent,
        only: tuple[str, ...] | None = None,
        is_durable: bool = False,
        scale: Scale | None = None,
        detach: bool = True,
        inspect: bool = False,
        report: Callable[[str], None] = lambda _: None,
    ) -> Self:
        """Returns when the nodes are available. A failure leaves nothing behind."""
        _make_way(folder)
        try:
            listener = socket.create_server(("127.0.0.1", port), backlog=1024)
        except OSError as error:
            raise LabError(f"The API cannot listen on port {port}: {error.strerror}.") from None
        folder.mkdir(parents=True, exist_ok=True)
        plan = Plan(
            folder=folder,
            socket_folder=Path(tempfile.mkdtemp(prefix="falsework-lab-", dir="/tmp")),
            api_port=listener.getsockname()[1],
            settings=dict(settings or {}),
            product=product,
            only=only,
            is_durable=is_durable,
            scale=scale,
        )
        plan.save()
        try:
            for name in ("logs", "services"):
                (folder / name).mkdir(mode=0o700)
            with listener:
                process = supervisor.start(plan, listener, detach=detach)
            lab = wait_for("the lab's supervisor", lambda: cls._reach(plan, process), interval=0.1)
            racked = [lab.rack(hardware, link) for hardware in nodes]
            lab.wait_for_services(report)
            report("Enrolling the nodes")
            lab._create_network()
            lab.join_hosts(vm_hosts)
            lab.enrol(*racked, inspect=inspect)
        except BaseException:
            down(folder)
            raise
        return lab

    @classmethod
    @contextlib.contextmanager
    def temporary(cls, nodes: Sequence[Hardware] = (), **options: Any) -> Iterator[Self]:
        """A lab that ends with the `with` block, or with this process."""
        with tempfile.TemporaryDirectory(prefix="falsework-", dir="/var/tmp") as folder:
            try:
                yield cls.up(Path(folder), nodes, detach=False, **options)
            finally:
                down(Path(folder))

    @classmethod
    def _reach(cls, plan: Plan, process: subprocess.Popen[bytes]) -> Self | None:
        if process.poll() is not None:
            raise LabError(f"The lab could not start:\n{plan.log_tail('supervisor')}")
        try:
            return cls(plan.folder)
        except control.NotRunning:
            return None

    def wait_for_services(self, report: Callable[[str], None] = lambda _: None) -> None:
        def all_ready() -> bool:
            if unready := self.centre.unready_services():
                report(f"Starting {', '.join(unready)}")
            return not unready

        wait_for("the lab's services", all_ready)

    @cached_property
    def variables(self) -> dict[str, str]:
        """What `falsework` needs to use this lab as its operator."""
        wait_for("the API to start", self.plan.operator_file.exists, timeout=120)
        operator = json.loads(self.plan.operator_file.read_text())
        return {
            "FALSEWORK_URL": self.plan.url,
            **{f"FALSEWORK_{key.upper()}": operator[key] for key in ("token", "user", "password")},
        }

    @cached_property
    def api(self) -> Client:
        return Client(self.plan.url, self.variables["FALSEWORK_TOKEN"])

    @property
    def client_environment(self) -> dict[str, str]:
        """The caller's environment, aimed at this lab and at nothing else."""
        kept = {name: value for name, value in os.environ.items() if name != "FALSEWORK_PROJECT"}
        return {**kept, **self.variables, "FALSEWORK_LAB_DIR": str(self.plan.folder)}

    @property
    def program_environment(self) -> dict[str, str]:
        """The services' settings, and what a script needs to load the control plane."""
        return self.centre.environment() | {"DJANGO_SETTINGS_MODULE": "falsework_control.settings"}

    def falsework(self, *arguments: str | Path) -> Any:
        """Runs the product's command, and returns what it prints for `--json`."""
        command = self.plan.program("falsework")
        output = programs.run(command, *arguments, "--json", env=self.client_environment)
        return json.loads(output) if output.strip() else None

    def wait_until(self, noun: str, name: str, goal: str, timeout: int = BOOT_TIMEOUT) -> None:
        """For a node or an instance. By itself, the command would wait for ever."""
        self.falsework(noun, "wait", name, "--until", goal, "--timeout", str(timeout))

    def rack(self, hardware: Hardware, link: int | None = None) -> Node:
        """Adds a server that the product does not know yet."""
        node = self.centre.rack(hardware)
        if link:
            self.centre.limit_link(node.name, link)
        return node

    def enrolment(self, node: Node) -> Json:
        """The node's row of a node file."""
        addresses = {
            "redfish": f"http://127.0.0.1:{services.BMC_PORT}/redfish/v1/Systems/{node.uuid}",
            "ipmi": f"ipmi://127.0.0.1:{node.ipmi_port}",
        }
        return {
            "name": node.name,
            "bmc_address": addresses[node.hardware.bmc],
            **({"console_address": addresses["ipmi"]} if node.hardware.serial_over_lan else {}),
            "bmc_username": BMC_USERNAME,
            "bmc_password": self.plan.bmc_password,
            "mac": node.mac(0),
        }

    def enrol(self, *nodes: Node, inspect: bool = False, **fields: Any) -> None:
        """Makes nodes available, and erases none. Inspecting boots them, and enrols their TPMs."""
        how = {"erase": False} if inspect else {"as_is": True}
        for node in nodes:
            several_disks = len(node.hardware.disks) > 1
            hint = {"root_disk": {"serial": node.disk_serial(0)}} if several_disks else {}
            self.api.post("nodes", json=self.enrolment(node) | hint | fields)
            self.api.post("nodes", node.name, "commission", json=how)

        def all_available() -> bool:
            names = {node.name for node in nodes}
            records = [record for record in self.api.list("nodes") if record["name"] in names]
            for record in records:
                if record["state"] == "failed":
                    raise LabError(f"{record['name']} could not be enrolled: {record['error']}")
            return all(record["state"] == "available" for record in records)

        if nodes:
            wait_for("the nodes to become available", all_available, BOOT_TIMEOUT)

    def join_hosts(self, count: int) -> None:
        for number in range(1, count + 1):
            host = self.api.post("hosts", json={"name": hosts.name(number)})
            self.centre.rack_host(number, host["token"])

        def all_ready() -> bool:
            records = list(self.api.list("hosts"))
            if troubled := next((record for record in records if record["trouble"]), None):
                raise LabError(f"{troubled['name']} cannot run VMs: {troubled['trouble']}")
            return all(record["state"] == "ready" for record in records)

        if count:
            wait_for("the VM hosts to join", all_ready, timeout=120)

    def instance(self, reference: str) -> Json:
        """An instance of any project, by name or id."""
        found = [i for i in self.api.list("instances") if reference in (i["name"], i["id"])]
        if len(found) > 1:
            raise LabError(f"Several projects have an instance named {reference}. Give its id.")
        if not found:
            raise LabError(f"The lab has no instance named {reference}.")
        return found[0]

    def node_of(self, reference: str) -> Node:
        """The node of that name, or else the node that an instance has or is about to get."""
        for node in self.centre.nodes():
            if node.name == reference:
                return node

        def placed() -> str | None:
            instance = self.instance(reference)
            if instance["kind"] == "vm":
                raise LabError(f"The instance {reference} is a VM, so it has no node.")
            if instance["state"] == "failed":
                raise LabError(f"The instance {reference} has failed: {instance['error']}")
            return None if instance["state"] == "scheduling" else instance["node"]

        return self.centre.node(wait_for(f"{reference} to get a node", placed, BOOT_TIMEOUT))

    def shell(self, reference: str) -> Shell:
        is_node = any(node.name == reference for node in self.centre.nodes())
        if not is_node and (instance := self.instance(reference))["vm"]:
            return Shell(
                hosts.run_folder(self.plan, instance["vm"]["host"]) / instance["id"] / "com4"
            )
        return Shell(self.node_of(reference).shell_socket)

    def inside(self, *command: str) -> list[str]:
        """The command line that runs `command` on the lab's networks, as their root."""
        pid = supervisor.first_process(self.plan)
        enter = ("--user", "--net", "--preserve-credentials", f"--target={pid}")
        return [programs.find("nsenter"), *enter, "--", *command]

    def run(self, *command: str | Path) -> str:
        """Runs a program to its end on the lab's networks, with the services' settings."""
        return programs.run(*self.inside(*map(str, command)), env=self.program_environment)

    def _create_network(self) -> None:
        subnet = {"cidr": network.TENANT_SUBNET, "gateway": network.TENANT_ADDRESS}
        default = {"name": "default", "shared": True, "default": True, "subnets": [subnet]}
        self.api.post("networks", json=default)


def is_up(folder: Path) -> bool:
    return (folder / PLAN_FILE).exists() and bool(supervisor.first_process(Plan.load(folder)))


def down(folder: Path) -> None:
    """Ends every process of the lab in `folder`, if there is one, and removes its files."""
    if not (folder / PLAN_FILE).exists():
        return
    plan = Plan.load(folder)
    supervisor.stop(plan)
    shutil.rmtree(plan.socket_folder, ignore_errors=True)
    for name in CONTENTS:
        if (folder / name).exists():
            shutil.rmtree(folder / name)
    (folder / PLAN_FILE).unlink()
    with contextlib.suppress(OSError):  # It also holds files of the user's.
        folder.rmdir()


def _make_way(folder: Path) -> None:
    if is_up(folder):
        raise LabError(f"A lab is already up in {folder}. End it with `falsework-lab down`.")
    down(folder)
    for name in CONTENTS:
        if (folder / name).exists():
            raise LabError(f"{folder / name} is in the way. Set FALSEWORK_LAB_DIR to a new folder.")
