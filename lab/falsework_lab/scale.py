"""The services of a lab that is scaled out, as docs/scaling.md lays a site out."""

import socket
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from falsework_lab import programs
from falsework_lab.plan import Plan
from falsework_lab.services import API_PORT, IRONIC_PORT, Service, answers

MARIADB_PORT = 3306
RPC_PORT = 8089
IRONIC_DATABASE_URL = f"mysql+pymysql://root@127.0.0.1:{MARIADB_PORT}/ironic?charset=utf8mb4"
MARIADB = ("mariadb", "--no-defaults", "--host=127.0.0.1", "--user=root")
# By SQL, so that watching costs Ironic nothing.
COUNT_ACTIVE = (
    *(*MARIADB, "--skip-column-names", "ironic"),
    "--execute=SELECT count(*) FROM nodes WHERE provision_state = 'active'",
)

_FAKE_HARDWARE = """\
[DEFAULT]
enabled_power_interfaces = redfish,fake
enabled_management_interfaces = redfish,fake
"""


def api_ports(plan: Plan) -> list[int]:
    """Several API servers leave the usual port to the supervisor, which shares out its clients."""
    return [API_PORT + 1 + n for n in range(plan.scale.api_servers)] if plan.scale else [API_PORT]


def spread(plan: Plan, services: list[Service]) -> Iterator[Service]:
    """The second of a kind is named like `api-2`, and starts after the first."""
    if plan.scale is None:
        yield from services
        return
    yield _mariadb(plan)
    for service in services:
        match service.name:
            case "api":
                copies = [_api(service, port) for port in api_ports(plan)]
            case "worker":
                copies = [service] * plan.scale.workers
            case "ironic":
                copies = [
                    _conductor(plan, number, group)
                    for number, group in enumerate(plan.scale.conductor_groups)
                ]
            case _:
                copies = [service]
        yield copies[0]
        for number, copy in enumerate(copies[1:], 2):
            name, after = f"{service.name}-{number}", (service.name,)
            yield replace(copy, name=name, after=after, prepare=lambda: None)


def _api(service: Service, port: int) -> Service:
    address = f"127.0.0.1:{port}"
    is_ready = answers(f"http://{address}/api/v1/ready")
    return replace(service, is_ready=is_ready, settings={"FALSEWORK_API_LISTEN": address})


def _conductor(plan: Plan, number: int, group: str) -> Service:
    own_file, port = plan.state("fake-hardware.conf"), IRONIC_PORT + number
    settings = {
        "CONFIG_FILE": own_file,
        "DATABASE_URL": IRONIC_DATABASE_URL,
        "DIR": plan.state(f"ironic-{number + 1}"),
        "GROUP": group,
        "LISTEN": f"0.0.0.0:{port}",
        "RPC_ADDRESS": f"127.0.0.1:{RPC_PORT + number}",
    }

    def prepare() -> None:
        own_file.write_text(_FAKE_HARDWARE)
        programs.run(*MARIADB, "--execute=CREATE DATABASE ironic CHARACTER SET utf8mb4")

    python = Path(plan.program("falsework-ironic")).resolve().with_name("python")
    return Service(
        "ironic",
        (str(python), "-P", str(Path(__file__).with_name("fake_ironic.py"))),
        answers(f"http://127.0.0.1:{port}"),
        after=("mariadb",),
        prepare=prepare,
        settings={f"FALSEWORK_IRONIC_{name}": str(value) for name, value in settings.items()},
    )


def _mariadb(plan: Plan) -> Service:
    folder = plan.state("mariadb")
    options = {
        "datadir": folder,
        "socket": plan.socket_folder / "mariadb",
        "bind-address": "127.0.0.1",
        "user": "root",
        # Without syncs, the data still outlives a killed server.
        "innodb-flush-log-at-trx-commit": 1 if plan.is_durable else 2,
    }
    # With no tables of rights, an empty folder is a whole installation.
    command = ("mariadbd", "--no-defaults", "--skip-grant-tables")

    def greets() -> bool:
        try:
            with socket.create_connection(("127.0.0.1", MARIADB_PORT), timeout=10) as client:
                return bool(client.recv(1))
        except OSError:
            return False

    def prepare() -> None:
        """InnoDB recovers from a kill only once it has written its first pages."""
        folder.mkdir()
        programs.run(*command, *words, "--bootstrap", stdin="SELECT 1;\n")

    words = [f"--{name}={value}" for name, value in options.items()]
    return Service("mariadb", (*command, *words), greets, prepare=prepare)
