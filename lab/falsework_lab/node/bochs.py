"""A node under Bochs, the one emulator here that has Intel VT-x.

It has one IDE disk, 82540EM cards, and firmware that keeps no settings. A card has no room for a
UEFI boot ROM, so a network boot starts iPXE from a CD on the other IDE channel.
"""

import contextlib
import os
import re
import select
import signal
import socket
import subprocess
import threading
import tty
from collections.abc import Callable
from pathlib import Path
from typing import BinaryIO

from falsework_lab import cache, programs
from falsework_lab.errors import LabError
from falsework_lab.node import multiprocessor
from falsework_lab.node.firmware import Override
from falsework_lab.node.hardware import Node

FIRMWARE = Path("/usr/share/ovmf/OVMF.fd")
IPXE = Path("/usr/lib/ipxe/ipxe.iso")
# Later models tell the OS a clock rate that their emulated counter does not have.
CPU = "corei7_haswell_4770"
# In an emulated second. The card takes 1,000 frames in as long.
INSTRUCTIONS = 20_000_000
# OVMF takes the APIC's timer to count at 1 GHz, and here it counts instructions. This UEFI program
# sets it to 100 ticks a second, and then fails so that firmware goes on to the next device.
TIMER_PROGRAM = f"""
    mov $0xfee00380, %eax
    movl ${INSTRUCTIONS // 100}, (%rax)
    movabs $0x8000000000000003, %rax
    ret
"""
PROMPT = re.compile(rb"<bochs:\d+> $")
CR4_VMX = 1 << 13
PATIENCE = 120


def start(node: Node, override: Override) -> subprocess.Popen[bytes]:
    """Threads carry its serial ports and its debugger for as long as it runs."""
    # On a terminal, Bochs would take input faster than a busy guest reads it. On a socket it waits.
    console, shell = (socket.create_server(("127.0.0.1", 0)) for _ in range(2))
    debugger = os.openpty()
    tty.setraw(debugger[1])
    firmware = multiprocessor.add_table(FIRMWARE.read_bytes(), node.hardware.cpus)
    (node.folder / "firmware.fd").write_bytes(firmware)
    settings = _settings(node, override, console.getsockname()[1], shell.getsockname()[1])
    (node.folder / "bochsrc").write_text("\n".join(settings) + "\n")
    process = subprocess.Popen(
        [programs.find("bochs-bin"), "-q", "-unlock", "-f", "bochsrc"],
        cwd=node.folder,
        env={"TERM": "dumb"},
        stdin=debugger[1],
        stdout=debugger[1],
        stderr=debugger[1],
        # An interrupt stops the emulation, and so must come from nobody else.
        start_new_session=True,
    )

    def pause_or_resume(is_attended: bool) -> None:
        if is_attended:
            process.send_signal(signal.SIGINT)
        else:
            os.write(debugger[0], b"continue\n")

    pause_or_resume(False)
    for line in (
        _Line(process, _accept(node, console), node.console_socket, node.serial_log),
        _Line(process, _accept(node, shell), node.shell_socket, Path(os.devnull)),
        _Line(
            process, debugger, node.debugger_socket, node.folder / "debugger.log", pause_or_resume
        ),
    ):
        threading.Thread(target=line.carry, daemon=True).start()
    return process


def ask(node: Node, *commands: str) -> list[str]:
    """Stops the node for as long as its debugger takes to answer."""
    with socket.socket(socket.AF_UNIX) as debugger:
        debugger.settimeout(PATIENCE)
        debugger.connect(str(node.debugger_socket))

        def until_prompt() -> str:
            text = b""
            while not PROMPT.search(text):
                if not (more := debugger.recv(4096)):
                    raise LabError(f"Bochs has ended. See {node.folder / 'bochs.log'}.")
                text += more
            return text.decode(errors="replace")

        until_prompt()
        answers = []
        for command in commands:
            debugger.sendall(f"{command}\n".encode())
            answers.append(until_prompt())
        return answers


def vmx(node: Node) -> list[bool]:
    """Whether VT-x may be on, for each CPU. The real CR4's bit cannot be cleared before VMXOFF."""
    cpus = range(node.hardware.cpus)
    answers = ask(node, *(line for cpu in cpus for line in (f"set $cpu = {cpu}", "creg")))
    return [bool(int(cr4, 16) & CR4_VMX) for cr4 in re.findall(r"CR4=(\w+)", "".join(answers))]


def _accept(node: Node, listener: socket.socket) -> tuple[int]:
    with listener:
        listener.settimeout(PATIENCE)
        try:
            return (listener.accept()[0].detach(),)
        except TimeoutError:
            raise LabError(f"Bochs could not start. See {node.folder / 'bochs.log'}.") from None


def _make_timer_cd(output: Path) -> None:
    code, program = output.with_name("timer.o"), output.with_name("BOOTX64.EFI")
    programs.run("as", "-o", code, stdin=f".globl start\nstart:{TIMER_PROGRAM}")
    programs.run(
        "ld", "-m", "i386pep", "--subsystem=10", "--entry=start", "-s", "-o", program, code
    )
    programs.run("mkfs.fat", "-C", output, 1024)
    programs.run("mmd", "-i", output, "::EFI", "::EFI/BOOT")
    programs.run("mcopy", "-i", output, program, "::EFI/BOOT")


def _settings(node: Node, override: Override, console: int, shell: int) -> list[str]:
    hardware = node.hardware
    from_network = override.enabled != "Disabled" and override.target == "Pxe"
    timer_cd = cache.cached("timer.fat", [TIMER_PROGRAM], _make_timer_cd)
    return [
        "display_library: term, options=hideIPS",
        "log: bochs.log",
        "panic: action=fatal",
        "romimage: file=firmware.fd, address=0xffe00000",
        f"cpu: model={CPU}, count={hardware.cpus}, ips={INSTRUCTIONS}",
        f"memory: guest={hardware.memory_mib}, host={hardware.memory_mib}",
        # Or an idle node's time would race ahead of the server's.
        "clock: sync=slowdown, time0=utc",
        "sound: driver=dummy",
        "speaker: enabled=0",
        "pci: enabled=1, chipset=i440fx",
        f"ata0-master: type=disk, mode=flat, path={node.disk_file().name}",
        f"ata1-master: type=cdrom, status=inserted, path={timer_cd}",
        *([f"ata1-slave: type=cdrom, status=inserted, path={IPXE}"] if from_network else []),
        *(
            f"e1000: card={nic}, enabled=1, mac={node.mac(nic)},"
            f" ethmod=tuntap, ethdev=/dev/net/tun:{node.tap(nic)}"
            for nic in range(hardware.nics)
        ),
        f"com1: enabled=1, mode=socket-client, dev=127.0.0.1:{console}",
        f"com4: enabled=1, mode=socket-client, dev=127.0.0.1:{shell}",
    ]


class _Line:
    """Joins a descriptor to one client of a socket at a time, and logs all that Bochs says on it.

    It is the first of `terminal`, and all of those are closed when Bochs ends.
    """

    def __init__(
        self,
        process: subprocess.Popen[bytes],
        terminal: tuple[int, ...],
        path: Path,
        log: Path,
        attended: Callable[[bool], None] = lambda _: None,
    ) -> None:
        self._process, self._terminal, self._log, self._attended = process, terminal, log, attended
        path.unlink(missing_ok=True)
        self._listener = socket.create_server(str(path), family=socket.AF_UNIX)

    def carry(self) -> None:
        with self._listener, self._log.open("ab", buffering=0) as log, contextlib.suppress(OSError):
            while self._process.poll() is None:
                if self._wait(self._listener, log) is None:
                    with self._listener.accept()[0] as client:
                        self._attended(True)
                        with contextlib.suppress(OSError):
                            self._serve(client, log)
                        self._attended(False)
        for end in self._terminal:
            os.close(end)

    def _serve(self, client: socket.socket, log: BinaryIO) -> None:
        while self._process.poll() is None:
            if (said := self._wait(client, log)) is not None:
                client.sendall(said)
            elif heard := client.recv(4096):
                os.write(self._terminal[0], heard)
            else:
                return

    def _wait(self, peer: socket.socket, log: BinaryIO) -> bytes | None:
        """What Bochs says within a second, or None if it is the peer that has something."""
        ready = select.select([self._terminal[0], peer.fileno()], [], [], 1)[0]
        if ready == [peer.fileno()]:
            return None
        said = os.read(self._terminal[0], 4096) if ready else b""
        log.write(said)
        return said
