"""The VMM's cipher beside dm-crypt, and its conversion beside `cryptsetup reencrypt`.

One node runs `tiny`, first on bare metal with dm-crypt on a spare partition, then over the VMM.
Both use AES-256-XTS on 512-byte sectors. dm-crypt is taken with and without its work queues, and
its better result counts.
"""

import json
import shutil
import statistics
import sys
import time
from datetime import datetime
from pathlib import Path
from typing import Any

from falsework_lab import images, programs
from falsework_lab.errors import LabError
from falsework_lab.lab import BOOT_TIMEOUT, Lab
from falsework_lab.node.hardware import MIB, Disk, Hardware
from falsework_lab.shell import Shell
from falsework_lab.waiting import wait_for

NAME = "bench"
ROUNDS = 3
SPARE, SPARE_MIB = "/dev/sda3", 256
LOADS = {
    "read": "--rw=read --bs=1M",
    "write": "--rw=write --bs=1M",
    "random_read": "--rw=randread --bs=4k",
    "random_write": "--rw=randwrite --bs=4k",
}
FIO = "fio --name=it --direct=1 --ioengine=libaio --iodepth=8 --time_based --runtime=3"
CRYPTSETUP = "DM_DISABLE_UDEV=1 cryptsetup -q --header /tmp/header --key-file /tmp/key"
FORMAT = (
    "--cipher aes-xts-plain64 --key-size 512 --sector-size 512"
    " --pbkdf pbkdf2 --pbkdf-force-iterations 1000"
)
TUNINGS = ("", "--perf-no_read_workqueue --perf-no_write_workqueue")

Rates = dict[str, float]


def measure() -> dict[str, Any]:
    with Lab.temporary() as lab:
        image = _image_with_spare(lab.plan.state("bench.raw"))
        lab.falsework("image", "import", image, "--name", NAME)
        disk = Disk(size_bytes=image.stat().st_size + 32 * MIB)
        node = lab.rack(Hardware(memory_mib=512, disks=(disk,), tpm=True))
        lab.enrol(node)
        lab.falsework("instance", "create", NAME, "--image", NAME, "--node", node.name)
        lab.wait_until("instance", NAME, "bare-metal")
        shell = lab.shell(NAME)
        theirs, their_conversion = _cryptsetup(shell)
        our_conversion = _convert(lab, shell)
        ours = _loads(shell, SPARE)

    ratios = {load: ours[load] / theirs[load] for load in LOADS}
    return {
        "figures": {
            "guest_io_vs_dm_crypt": round(min(ratios["read"], ratios["write"]), 2),
            "background_vs_cryptsetup": round(our_conversion / their_conversion, 2),
            **{f"{load}_vs_dm_crypt": round(ratio, 2) for load, ratio in ratios.items()},
        },
        "mib_per_second": {
            "falsework": _in_mib(ours | {"conversion": our_conversion}),
            "cryptsetup": _in_mib(theirs | {"conversion": their_conversion}),
        },
    }


def _image_with_spare(path: Path) -> Path:
    shutil.copyfile(images.image("tiny"), path)
    start_mib = path.stat().st_size // MIB
    programs.run("truncate", f"--size=+{SPARE_MIB + 1}M", path)
    programs.run("sgdisk", "--move-second-header", f"--new=3:{start_mib}M:+{SPARE_MIB}M", path)
    return path


def _cryptsetup(shell: Shell) -> tuple[Rates, float]:
    """Its header and journal are in memory, which spares it the flushes that the VMM makes."""
    _run(shell, "modprobe -a aesni_intel xts dm_crypt algif_skcipher; mkdir -p /run/cryptsetup")
    _run(shell, "head -c 64 /dev/urandom >/tmp/key")
    _run(shell, f"{CRYPTSETUP} reencrypt --encrypt --init-only {FORMAT} {SPARE} spare")
    began = time.monotonic()
    _run(shell, f"{CRYPTSETUP} reencrypt --resume-only --active-name spare")
    conversion = SPARE_MIB * MIB / (time.monotonic() - began)
    runs = []
    for tuning in TUNINGS:
        _run(
            shell,
            f"DM_DISABLE_UDEV=1 cryptsetup close spare && {CRYPTSETUP} open {tuning} {SPARE} spare",
        )
        runs.append(_loads(shell, "/dev/mapper/spare"))
    return {load: max(run[load] for run in runs) for load in LOADS}, conversion


def _convert(lab: Lab, shell: Shell) -> float:
    """The boundary's speed beneath an idle guest, between the VMM's reports of it."""
    marks: list[tuple[datetime, int]] = []

    def encryption() -> Any:
        return lab.instance(NAME)["encryption"] or {}

    def is_over() -> bool:
        now = encryption()
        progress = now["progress"]
        if progress and MIB < progress["converted_bytes"] < progress["total_bytes"]:
            marks.append((datetime.fromisoformat(now["reported_at"]), progress["converted_bytes"]))
        return now["conversion"] is None

    lab.falsework("instance", "moderate", NAME, "--pause")
    lab.falsework("instance", "encrypt", NAME)
    wait_for("the VMM to start", lambda: encryption().get("progress"), BOOT_TIMEOUT)
    _run(shell, "true")
    lab.falsework("instance", "moderate", NAME, "--resume")
    wait_for("the conversion", is_over, BOOT_TIMEOUT, interval=0.5)
    if len(set(marks)) < 2:
        raise LabError("The conversion ended before the VMM had reported twice.")
    (began, first), (ended, last) = marks[0], marks[-1]
    return (last - first) / (ended - began).total_seconds()


def _loads(shell: Shell, device: str) -> Rates:
    def once(options: str) -> float:
        output = _run(shell, f"{FIO} {options} --filename={device} --output-format=json")
        (job,) = json.loads(output[output.index("{") :])["jobs"]
        return float(job["read"]["bw_bytes"] + job["write"]["bw_bytes"])

    rates = {
        load: statistics.median(once(options) for _ in range(ROUNDS))
        for load, options in LOADS.items()
    }
    print(f"{device}: {_in_mib(rates)}", file=sys.stderr)
    return rates


def _run(shell: Shell, command: str) -> str:
    result = shell.capture(command, BOOT_TIMEOUT)
    if result.status:
        raise LabError(f"{command}: {result.stderr.decode(errors='replace')}")
    return result.stdout.decode()


def _in_mib(rates: Rates) -> Rates:
    return {name: round(rate / MIB, 1) for name, rate in rates.items()}
