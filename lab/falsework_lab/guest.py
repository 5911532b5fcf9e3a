"""Light guests: Linux VMs that boot in seconds, as clients of file servers. They are not nodes."""

import contextlib
import secrets
import subprocess
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from falsework.client import Client, Json
from falsework_lab import network, programs
from falsework_lab.errors import LabError
from falsework_lab.images import disk, light
from falsework_lab.lab import Lab
from falsework_lab.shell import Result, Shell
from falsework_lab.waiting import wait_for

# The hosts of the provisioning network that DHCP leaves alone.
NUMBERS = range(2, 10)
TIMEOUT = 1800
# All but the first three save an emulated CPU time.
KERNEL_OPTIONS = (
    "console=ttyS0 quiet panic=-1 mitigations=off cryptomgr.notests init_on_alloc=0"
    " rodata=off nowatchdog no_timer_check ipv6.disable=1 lsm=capability"
)


class Guest:
    """A running guest, with a root shell."""

    def __init__(self, shell: Shell) -> None:
        self._shell = shell

    def attempt(self, command: str) -> Result:
        return self._shell.capture(command, TIMEOUT)

    def sh(self, script: str) -> str:
        """The output of a script, every command of which must succeed."""
        result = self.attempt(f"set -e\n{script}")
        if result.status != 0:
            said = (result.stdout + result.stderr)[-2000:].decode(errors="replace")
            raise LabError(f"The guest failed with status {result.status} at:\n{script}\n{said}")
        return result.stdout.decode()

    def mount(self, mount: Json, at: str, *options: str) -> None:
        """Mounts what the API describes. For virtio-fs, `started` must have been given it."""
        kind, source = "virtiofs", mount["name"]
        if mount["source"]:
            kind, source, options = "nfs", mount["source"], (mount["options"], *options)
        self.sh(f"mkdir -p {at}; mount -t {kind} -o {','.join(('rw', *options))} {source} {at}")


def served(api: Client, view: str, protocol: str, *, hoard: bool = False) -> Json:
    """A new mount of a view, once a guest can use it."""
    wish = {"name": f"m{secrets.token_hex(4)}", "view": view, "protocol": protocol, "hoard": hoard}
    name = api.post("mounts", json=wish)["name"]

    def ready() -> Json | None:
        mount: Json = api.get("mounts", name)
        return mount if mount["state"] == "serving" and mount["hoarded"] >= hoard else None

    return wait_for(f"a mount of {view} to be served", ready)


@contextlib.contextmanager
def started(
    lab: Lab,
    *mounts: Json,
    files: Mapping[str, Path] | None = None,
    memory_mib: int = 256,
    kernel_options: str = KERNEL_OPTIONS,
    qemu_options: Sequence[str] = (),
) -> Iterator[Guest]:
    """A guest with a device for each mount that has a socket, and with `files` at their paths."""
    with (
        tempfile.TemporaryDirectory(dir=lab.plan.socket_folder) as name,
        _tap(lab) as (tap, number),
    ):
        folder = Path(name)
        port, gateway = folder / "shell", network.PROVISIONING_ADDRESS
        address = f"address={gateway.rpartition('.')[0]}.{number}/24 gateway={gateway}"
        command = [
            *(programs.find("qemu-system-x86_64"), "-nodefaults", "-no-user-config", "-no-reboot"),
            *("-display", "none", "-accel", "tcg", "-bios", "qboot.rom", "-m", str(memory_mib)),
            *("-machine", "q35,memory-backend=memory,i8042=off,sata=off,smbus=off"),
            *("-object", f"memory-backend-memfd,id=memory,size={memory_mib}M,share=on"),
            *("-kernel", str(light.folder() / "kernel"), "-initrd", str(_initramfs(files, folder))),
            *("-append", f"{kernel_options} {address}", "-serial", "stdio"),
            *("-chardev", f"socket,id=shell,path={port},server=on,wait=off"),
            *("-device", "isa-serial,index=3,chardev=shell"),
            *("-netdev", f"tap,id=nic,ifname={tap},script=no,downscript=no"),
            *("-device", f"virtio-net-pci,netdev=nic,mac=52:54:00:fb:00:{number:02x},romfile="),
            *(word for mount in mounts if mount["socket"] for word in _virtio_fs(mount)),
            *qemu_options,
        ]
        with running(lab, f"guest-{folder.name}", lab.inside(*command), "lab-shell starts"):
            yield Guest(Shell(port))


@contextlib.contextmanager
def running(lab: Lab, name: str, command: list[str], when_ready: str) -> Iterator[None]:
    """Waits for a program to say `when_ready`. It ends with the block, or with this process."""
    tied, log = [programs.find("setpriv"), "--pdeathsig=KILL", *command], lab.plan.log(name)
    with (
        log.open("wb") as output,
        subprocess.Popen(
            tied, stdin=subprocess.DEVNULL, stdout=output, stderr=output, start_new_session=True
        ) as process,
    ):

        def is_ready() -> bool:
            if process.poll() is not None:
                raise LabError(f"{name} could not start:\n{lab.plan.log_tail(name)}")
            return when_ready.encode() in log.read_bytes()

        try:
            wait_for(f"{name} to start", is_ready, interval=0.1)
            yield
        finally:
            process.kill()


def _virtio_fs(mount: Json) -> Iterator[str]:
    name = mount["name"]
    yield from ("-chardev", f"socket,id=fs-{name},path={mount['socket']}")
    yield from ("-device", f"vhost-user-fs-pci,chardev=fs-{name},tag={name},queue-size=1024")


def _initramfs(files: Mapping[str, Path] | None, scratch: Path) -> Path:
    """The kernel unpacks one archive after another."""
    root, extra, whole = (scratch / name for name in ("root", "extra", "initramfs"))
    root.mkdir()
    for path, source in (files or {}).items():
        disk.install(source, root / path.lstrip("/"))
    light.pack(root, extra)
    whole.write_bytes((light.folder() / "initramfs").read_bytes() + extra.read_bytes())
    return whole


@contextlib.contextmanager
def _tap(lab: Lab) -> Iterator[tuple[str, int]]:
    """A port of the provisioning switch, and its number."""

    def ip(words: str) -> str:
        return programs.run(*lab.inside(programs.find("ip"), *words.split()))

    taken = ip("link show")
    number = next((number for number in NUMBERS if f"guest{number}:" not in taken), None)
    if number is None:
        raise LabError(f"A lab has room for {len(NUMBERS)} light guests.")
    tap = f"guest{number}"
    ip(f"tuntap add {tap} mode tap")
    try:
        ip(f"link set {tap} mtu {network.MTU} master {network.PROVISIONING} up")
        yield tap, number
    finally:
        ip(f"link delete {tap}")
