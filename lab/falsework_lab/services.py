"""The product's services, and what they stand on, configured as an operator would."""

import json
import os
import socket
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from urllib.request import ProxyHandler, Request, build_opener

from falsework_lab import network, programs
from falsework_lab.errors import LabError
from falsework_lab.plan import Plan

API_PORT = 8000
BMC_PORT = 8010
STORE_PORT = 8020
IRONIC_PORT = 6385
REDIS_PORT = 6379
NFS_PORT = 2049
PORTMAP_PORT = 111
FILE_HOST = "lab"
BOOT_URL = f"http://{network.PROVISIONING_ADDRESS}:8080"

# PostgreSQL refuses to be root, which is the only user that the lab's namespace has.
AS_POSTGRES = ("unshare", "--map-user=1", "--map-group=1")
POSTGRES_OPTIONS = ("unix_socket_directories=", "dynamic_shared_memory_type=sysv")
# All that branches, views and mounts need.
FOR_FILES = ("postgres", "redis", "store", "api", "worker", "views")
FOR_VMS = ("postgres", "redis", "store", "api", "worker")


@dataclass(frozen=True)
class Service:
    """A program that runs for as long as the lab does."""

    name: str
    command: tuple[str, ...]
    is_ready: Callable[[], bool] = lambda: True
    after: tuple[str, ...] = ()
    prepare: Callable[[], None] = lambda: None
    # Over the environment that all share.
    settings: Mapping[str, str] = field(default_factory=dict)


def environment(plan: Plan) -> dict[str, str]:
    """One environment for all services. The caller's own settings and proxies stay out of it."""
    public_key = programs.run(plan.program("falsework-aoe"), "keygen", plan.state("aoe.key"))
    settings = {
        "AGENT_TOKEN": f"agent-{plan.secret}",
        "AOE_PUBLIC_KEY": public_key.strip(),
        "API_LISTEN": f"127.0.0.1:{API_PORT}",
        "BOOT_DHCP": network.PROVISIONING_DHCP,
        "BOOT_DIR": plan.state("boot"),
        "BOOT_INTERFACE": network.PROVISIONING,
        "BOOT_URL": BOOT_URL,
        "DATABASE_URL": "postgresql://postgres@127.0.0.1/postgres",
        "HOST_PROGRAMS_DIR": plan.product / "bin",
        "IRONIC_DIR": plan.state("ironic"),
        "IRONIC_LISTEN": f"0.0.0.0:{IRONIC_PORT}",
        "IRONIC_SECRET": f"ironic-{plan.secret}",
        "IRONIC_URL": f"http://127.0.0.1:{IRONIC_PORT}",
        "MASTER_KEY": f"master-{plan.secret}",
        "PUBLIC_URL": plan.url,
        "REDIS_URL": f"redis://127.0.0.1:{REDIS_PORT}/0",
        "SECRET_KEY": f"django-{plan.secret}",
        "SERVICE_IMAGE_DIR": plan.product / "services",
        "STORE_DIR": plan.state("store"),
        "STORE_LISTEN": f"0.0.0.0:{STORE_PORT}",
        "STORE_SECRET": f"store-{plan.secret}",
        # Ironic's agent fetches from there too.
        "STORE_URL": f"http://{network.PROVISIONING_ADDRESS}:{STORE_PORT}",
        "URL": f"http://127.0.0.1:{API_PORT}",
        "VIEWS_ADDRESS": network.PROVISIONING_ADDRESS,
        "VIEWS_FOLDER": plan.state("views"),
        "VIEWS_LISTEN": f"0.0.0.0:{NFS_PORT},0.0.0.0:{PORTMAP_PORT}",
        "VIEWS_NAME": FILE_HOST,
        "VMM_FILE": plan.program("falsework-vmm.efi"),
    }
    for name in ("console", "ramdisk"):
        if (plan.product / name).exists():
            settings[f"{name.upper()}_DIR"] = plan.product / name
    return {
        **{name: os.environ[name] for name in ("HOME", "TMPDIR") if name in os.environ},
        "LANG": "C.UTF-8",
        "PATH": f"{plan.product / 'bin'}{os.pathsep}{programs.search_path()}",
        **{f"FALSEWORK_{name}": str(value) for name, value in settings.items()},
        **plan.settings,
    }


def services(plan: Plan, env: Mapping[str, str]) -> list[Service]:
    database = str(plan.state("postgres"))
    # Without fsync, the data still outlives a killed server.
    tuning = (*POSTGRES_OPTIONS, f"fsync={plan.is_durable}")

    def create_database() -> None:
        options = ("--username=postgres", "--auth=trust", "--encoding=UTF8", "--no-sync")
        programs.run(*AS_POSTGRES, "initdb", *options, database, env=env)

    def install_control_plane() -> None:
        manage = plan.program("falsework-manage")
        programs.run(manage, "migrate", env=env)
        partial = plan.operator_file.with_suffix(".partial")
        partial.write_text(programs.run(manage, "bootstrap", env=env))
        partial.rename(plan.operator_file)

    def shorten_socket_paths() -> None:
        (plan.socket_folder / "views").mkdir(mode=0o700)
        plan.state("views").mkdir(mode=0o700)
        (plan.state("views") / "sockets").symlink_to(plan.socket_folder / "views")

    def file_host_is_known() -> bool:
        token = json.loads(plan.operator_file.read_text())["token"]
        url = f"{env['FALSEWORK_URL']}/api/v1/file-hosts/{env['FALSEWORK_VIEWS_NAME']}"
        asked = Request(url, headers={"Authorization": f"Bearer {token}"})
        return _open(NFS_PORT)() and answers(asked)()

    return [
        Service(
            "postgres",
            (*AS_POSTGRES, "postgres", "-D", database, *(f"--{o}" for o in tuning)),
            _succeeds("pg_isready", "--host=127.0.0.1", "--port=5432", "--username=postgres"),
            prepare=create_database,
        ),
        Service("redis", ("redis-server", "--bind", "127.0.0.1", "--save", ""), _open(REDIS_PORT)),
        Service("store", ("falsework-store", "serve"), _open(STORE_PORT)),
        Service("ironic", ("falsework-ironic",), answers(env["FALSEWORK_IRONIC_URL"])),
        Service(
            "bmc",
            (sys.executable, "-m", "falsework_lab.node.redfish", str(plan.folder)),
            _open(BMC_PORT),
        ),
        Service("ipmi", (sys.executable, "-m", "falsework_lab.node.ipmi", str(plan.folder))),
        Service(
            "api",
            ("falsework-api",),
            answers(f"{env['FALSEWORK_URL']}/api/v1/ready"),
            after=("postgres", "redis"),
            prepare=install_control_plane,
        ),
        Service("worker", ("falsework-worker",), after=("api",)),
        Service("serial", ("falsework-serial",), after=("api",)),
        Service("boot", ("falsework-boot",), answers(f"{BOOT_URL}/health"), after=("api",)),
        Service(
            "aoe",
            (
                *("falsework-aoe", "agent", "--interface", network.PROVISIONING),
                *("--key", str(plan.state("aoe.key"))),
            ),
            after=("api", "store"),
        ),
        Service(
            "views",
            ("falsework-views",),
            file_host_is_known,
            after=("api", "store"),
            prepare=shorten_socket_paths,
        ),
    ]


def _open(port: int) -> Callable[[], bool]:
    def probe() -> bool:
        with socket.socket() as client:
            return client.connect_ex(("127.0.0.1", port)) == 0

    return probe


def answers(url: str | Request) -> Callable[[], bool]:
    def probe() -> bool:
        try:
            build_opener(ProxyHandler({})).open(url, timeout=10).close()
        except OSError:
            return False
        return True

    return probe


def _succeeds(*command: str) -> Callable[[], bool]:
    def probe() -> bool:
        try:
            programs.run(*command)
        except LabError:
            return False
        return True

    return probe
