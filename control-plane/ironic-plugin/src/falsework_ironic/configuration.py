"""Turns FALSEWORK_* variables into ironic.conf."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self
from urllib.parse import urlsplit

USER = "falsework"
MIN_SECRET_LENGTH = 16


class ConfigurationError(Exception):
    """A variable is missing or wrong."""


@dataclass(frozen=True)
class Configuration:
    state_dir: Path
    host: str
    port: int
    secret: str = field(repr=False)
    database_url: str = field(repr=False)
    boot_dir: Path
    boot_url: str
    media_url: str
    agent_url: str
    ramdisk_dir: Path | None
    console_host: str
    bmc_timeout: int
    rpc_address: str
    """`HOST:PORT`, where the others reach this conductor. Empty if it is the only one."""
    group: str
    logs_json: bool
    own_file: Path | None

    @classmethod
    def read(cls, environment: Mapping[str, str]) -> Self:
        def get(name: str, default: str | None = None) -> str:
            value = environment.get(f"FALSEWORK_{name}") or default
            if value is None:
                raise ConfigurationError(f"FALSEWORK_{name} is not set")
            if "\n" in value:
                raise ConfigurationError(f"FALSEWORK_{name} holds a line break")
            return value

        host, _, port = get("IRONIC_LISTEN", "127.0.0.1:6385").rpartition(":")
        if not (host and port.isdecimal()):
            raise ConfigurationError("FALSEWORK_IRONIC_LISTEN is not HOST:PORT")
        if len(secret := get("IRONIC_SECRET")) < MIN_SECRET_LENGTH:
            raise ConfigurationError(
                f"FALSEWORK_IRONIC_SECRET is shorter than {MIN_SECRET_LENGTH} characters"
            )
        boot_url = get("BOOT_URL").rstrip("/")
        if not (boot_host := urlsplit(boot_url).hostname):
            raise ConfigurationError("FALSEWORK_BOOT_URL is not a URL, like http://10.0.0.1:8080")
        if not (bmc_timeout := get("IRONIC_BMC_TIMEOUT", "60")).isdecimal():
            raise ConfigurationError("FALSEWORK_IRONIC_BMC_TIMEOUT is not a number of seconds")
        state_dir = Path(get("IRONIC_DIR")).absolute()
        database_url = get("IRONIC_DATABASE_URL", f"sqlite:///{state_dir}/ironic.sqlite")
        if rpc_address := get("IRONIC_RPC_ADDRESS", ""):
            if not re.fullmatch(r"[\w.-]+:[0-9]{1,5}", rpc_address, re.ASCII):
                raise ConfigurationError("FALSEWORK_IRONIC_RPC_ADDRESS is not HOST:PORT")
            if database_url.startswith("sqlite"):
                raise ConfigurationError(
                    "several conductors share MariaDB, so set FALSEWORK_IRONIC_DATABASE_URL"
                )
        if not re.fullmatch(r"[a-z0-9_.-]{0,63}", group := get("IRONIC_GROUP", "")):
            raise ConfigurationError(
                "FALSEWORK_IRONIC_GROUP may have only lower-case letters, digits and . _ -"
            )
        own_file = get("IRONIC_CONFIG_FILE", "")
        ramdisk_dir = get("RAMDISK_DIR", "")
        return cls(
            state_dir=state_dir,
            host=host.strip("[]"),
            port=int(port),
            secret=secret,
            database_url=database_url,
            boot_dir=Path(get("BOOT_DIR")).absolute(),
            boot_url=boot_url,
            media_url=get("BOOT_MEDIA_URL", boot_url).rstrip("/"),
            agent_url=get("IRONIC_RAMDISK_URL", f"http://{boot_host}:{port}"),
            ramdisk_dir=Path(ramdisk_dir).absolute() if ramdisk_dir else None,
            console_host=get("IRONIC_CONSOLE_HOST", "127.0.0.1"),
            bmc_timeout=int(bmc_timeout),
            rpc_address=rpc_address,
            group=group,
            logs_json=get("LOG_FORMAT", "text").lower() == "json",
            own_file=Path(own_file).absolute() if own_file else None,
        )

    @property
    def password_file(self) -> Path:
        return self.state_dir / "htpasswd"

    def render(self) -> str:
        lines = []
        for name, options in self._sections().items():
            lines.append(f"[{name}]")
            # oslo.config would take `$word` for another option's value.
            lines += [f"{key} = {str(value).replace('$', '$$')}" for key, value in options.items()]
        return "\n".join(lines) + "\n"

    def _sections(self) -> dict[str, dict[str, object]]:
        kernel_arguments = "nofb console=tty0 console=ttyS0,115200"
        return {
            "DEFAULT": {
                # Locks are held in this name, and only their holder breaks them after a restart.
                "host": self.rpc_address.partition(":")[0] or "falsework",
                "state_path": self.state_dir,
                "tempdir": self.state_dir / "tmp",
                "use_stderr": True,
                "use_json": self.logs_json,
                "rpc_transport": "json-rpc" if self.rpc_address else "none",
                "auth_strategy": "http_basic",
                "http_basic_auth_user_file": self.password_file,
                "enabled_hardware_types": "falsework-redfish,falsework-ipmi",
                "enabled_bios_interfaces": "redfish,no-bios",
                "enabled_boot_interfaces": "falsework-ipxe,falsework-http,falsework-virtual-media",
                "enabled_console_interfaces": "no-console,ipmitool-socat",
                "enabled_deploy_interfaces": "falsework,direct",
                "enabled_firmware_interfaces": "no-firmware",
                "enabled_inspect_interfaces": "agent",
                "enabled_management_interfaces": "redfish,ipmitool",
                "enabled_network_interfaces": "noop",
                "enabled_power_interfaces": "redfish,ipmitool",
                "enabled_raid_interfaces": "no-raid",
                "enabled_rescue_interfaces": "agent",
                "enabled_storage_interfaces": "noop",
                "enabled_vendor_interfaces": "falsework",
                "default_network_interface": "noop",
            },
            "api": {"host_ip": self.host, "port": self.port},
            **self._rpc(),
            "database": {"connection": self.database_url},
            "oslo_concurrency": {"lock_path": self.state_dir / "tmp"},
            "service_catalog": {"endpoint_override": self.agent_url},
            "dhcp": {"dhcp_provider": "none"},
            "conductor": {
                "conductor_group": self.group,
                "enable_mdns": False,
                "graceful_shutdown_timeout": 5,
                # The control plane decides when to erase, and keeps the VMM's deadlines.
                "automated_clean": False,
                # A guest that shuts itself down stays down, and an adopted server is left alone.
                "force_power_state_during_sync": False,
                "power_failure_recovery_interval": 60,
                # A busy node is answered at once; the control plane asks again.
                "node_locked_retry_attempts": 1,
                "max_concurrent_deploy": 10_000,
                "max_concurrent_clean": 10_000,
                # The control plane writes the config drive, and it must arrive as written.
                "disable_configdrive_check": True,
                **self._ramdisk(),
            },
            "deploy": {
                "http_root": self.boot_dir / "http",
                "http_url": self.boot_url,
                "external_http_url": self.media_url,
                "default_boot_mode": "uefi",
                "continue_if_disk_secure_erase_fails": True,
                "shred_random_overwrite_iterations": 0,
                "shred_final_overwrite_with_zeros": True,
            },
            "agent": {
                "image_download_source": "http",
                "deploy_logs_local_path": self.state_dir / "agent-logs",
            },
            "inspector": {
                "hooks": "ramdisk-error,architecture",
                "require_managed_boot": True,
                "power_off": True,
            },
            "pxe": {
                "tftp_root": self.boot_dir / "tftp",
                "images_path": self.state_dir / "images",
                "instance_master_path": self.state_dir / "images" / "masters",
                "tftp_master_path": self.boot_dir / "masters",
                "kernel_append_params": kernel_arguments,
            },
            "redfish": {
                "use_swift": False,
                "kernel_append_params": kernel_arguments,
                "connection_attempts": 1,
                "connect_timeout": min(self.bmc_timeout, 10),
                "read_timeout": self.bmc_timeout,
            },
            "ipmi": {"command_retry_timeout": self.bmc_timeout, "min_command_interval": 1},
            "console": {
                "socat_address": self.console_host,
                "port_range": "16000:18000",
                "terminal_pid_dir": self.state_dir / "tmp",
                "terminal_timeout": 0,
            },
        }

    def _rpc(self) -> dict[str, dict[str, object]]:
        if not self.rpc_address:
            return {}
        host, _, port = self.rpc_address.rpartition(":")
        options: dict[str, object] = {
            "host_ip": host,
            "port": port,
            "http_basic_auth_user_file": self.password_file,
            "auth_type": "http_basic",
            "username": USER,
            "password": self.secret,
        }
        return {"json_rpc": options}

    def _ramdisk(self) -> dict[str, object]:
        if self.ramdisk_dir is None:
            return {}
        kernel, initramfs = (f"file://{self.ramdisk_dir}/{n}" for n in ("kernel", "initramfs"))
        return {
            "deploy_kernel": kernel,
            "deploy_ramdisk": initramfs,
            "rescue_kernel": kernel,
            "rescue_ramdisk": initramfs,
            "bootloader": f"file://{self.ramdisk_dir}/esp.img",
            "file_url_allowed_paths": self.ramdisk_dir,
            # Or Ironic would unpack the initramfs, and serve four times as much.
            "disable_zstandard_decompression": True,
        }
