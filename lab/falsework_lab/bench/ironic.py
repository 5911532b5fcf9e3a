"""One large image, deployed by streaming and by Ironic's `direct`, each timed from power-on.

The image is Debian with a partition of incompressible data. It is public, so that neither way
encrypts it. `direct` is tuned: the image is raw, and its agent writes it as it arrives.
"""

import tempfile
import time
from pathlib import Path
from typing import Any

from falsework_lab import images, programs
from falsework_lab.bench import _logins
from falsework_lab.bench._padding import data_mib, pad
from falsework_lab.bench._rounds import medians
from falsework_lab.errors import LabError
from falsework_lab.lab import Lab
from falsework_lab.node.hardware import MIB, Disk, Hardware, Node

# OpenSSL's vector code is the slower on an emulated CPU. A deployment may outlast the defaults.
TUNING = f"""
[pxe]
kernel_append_params = nofb quiet console=ttyS0,115200 OPENSSL_ia32cap=0:0
[conductor]
deploy_callback_timeout = {_logins.DEADLINE_SECONDS}
"""


def measure(mib: int = 10 << 10, rounds: int = 1) -> dict[str, Any]:
    """`mib` is the data in the image, and counts Debian's own."""
    if not (programs.PRODUCT.parent / "ramdisk").exists():
        raise LabError("The direct deploy needs Ironic's agent. Build it with `make ramdisk`.")
    image = images.image("debian")
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
        (tuning := Path(folder, "ironic.conf")).write_text(TUNING)
        pad(image, padded := Path(folder, "large"), max(mib - data_mib(image), 1))
        disk = Disk(size_bytes=padded.stat().st_size + 1024 * MIB)
        with Lab.temporary(settings={"FALSEWORK_IRONIC_CONFIG_FILE": str(tuning)}) as lab:
            lab.falsework("image", "import", padded, "--name", "large")
            lab.api.patch("images", "large", json={"visibility": "public"})
            padded.unlink()
            hardware = Hardware(memory_mib=2048, disks=(disk,))
            return medians([_compare(lab, hardware) for _ in range(rounds)])


def _compare(lab: Lab, hardware: Hardware) -> dict[str, float]:
    ours, theirs = lab.rack(hardware), lab.rack(hardware)
    lab.enrol(ours, theirs)
    direct, _ = _deploy(lab, theirs, "direct")
    ready, done = _deploy(lab, ours, "stream")
    return {
        "ready_vs_direct": direct / ready,
        "done_vs_direct": direct / done,
        "ready_seconds": ready,
        "done_seconds": done,
        "direct_seconds": direct,
    }


def _deploy(lab: Lab, node: Node, method: str) -> tuple[float, float]:
    """The seconds to the prompt, and to a full disk as well."""
    _logins.request(lab, node, "large", method=method)
    on_at = _logins.powered_on_at(lab, node)
    _logins.wait_until(lab, node, "running")
    ready = _logins.wait(node, method, on_at)
    _logins.wait_until(lab, node, "bare-metal")
    done = time.monotonic() - on_at
    _logins.scrap(lab, node)
    return ready, done
