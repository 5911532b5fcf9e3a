"""One test's share of a lab."""

import contextlib
import functools
import json
import shutil
import sys
from pathlib import Path

from falsework_lab import images, programs
from falsework_lab.node.hardware import Disk, Hardware
from outside import processes
from outside.disks import MIB, RawDisk
from outside.server import Server

# A fill at this rate outlasts any test, until `Server.release_fill`.
HELD = ("--fill-rate", "64K")


def small(disk_mib=512, controller="ahci", sector_size=512, bad_offset=None, **hardware):
    """A node that is enough for `tiny`, and quick to make, to read and to erase."""
    disk = Disk(
        size_bytes=disk_mib * MIB,
        controller=controller,
        sector_size=sector_size,
        bad_offset=bad_offset,
    )
    return Hardware(**{"memory_mib": 512, "disks": (disk,), **hardware})


class Site:
    """Remembers what a test racked and stopped, so that the next test finds the lab in order."""

    def __init__(self, lab):
        self.lab = lab
        self._earlier_nodes = len(lab.centre.nodes())
        self._stopped = set()

    @property
    def nodes(self):
        return self.lab.centre.nodes()[self._earlier_nodes :]

    def add_node(self, hardware):
        """An available node, whose disks hold stale data."""
        node = self.lab.rack(hardware)
        self.lab.enrol(node)
        return node

    def introduce(self, node):
        """Enrols a node, and does not commission it."""
        self.lab.api.post("nodes", json=self.lab.enrolment(node))
        self.lab.wait_until("node", node.name, "enrolled")

    def boot_plainly(self, hardware, image="tiny", prepare=lambda disk: None):
        """Starts an image from a full disk, on a node that the product does not know."""
        node, file = self.lab.rack(hardware), images.image(image)
        programs.run("dd", f"if={file}", f"of={node.disk_file()}", "bs=1M", "conv=notrunc")
        prepare(RawDisk(node.disk_file()))
        self.lab.centre.power(node.name, "on")
        return Server(self.lab, node, node.name, RawDisk(file))

    def adopt(self, server):
        """Makes an instance of a server that `boot_plainly` has started."""
        self.introduce(server.node)
        server.falsework("adopt", "--node", server.name)

    def deploy(self, node, *options, image="tiny"):
        """Asks for an instance, and does not wait for it. `image` is a lab image, or a raw file."""
        file = images.image(image) if isinstance(image, str) else image
        name = f"on-{node.name}"
        words = ("--image", imported(self.lab, file), "--node", node.name, *options)
        self.lab.falsework("instance", "create", name, *words)
        return Server(self.lab, node, name, RawDisk(file))

    def stop(self, service):
        self._stopped.add(service)
        self.lab.centre.kill_service(service, restart=False)

    def start(self, service):
        self._stopped.discard(service)
        self.lab.centre.start_service(service)

    @contextlib.contextmanager
    def running(self, *command):
        """Runs a program beside the services, with their settings. Its log is `beside`."""
        words, env = self.lab.inside(*command), self.lab.program_environment
        with (
            self.lab.plan.log("beside").open("a") as log,
            processes.running(words, env=env, stdout=log, stderr=log) as process,
        ):
            yield
            assert process.poll() is None

    def keep_logs(self, folder):
        shutil.rmtree(folder, ignore_errors=True)
        shutil.copytree(self.lab.plan.folder / "logs", folder)
        for node in self.nodes:
            for log in node.folder.glob("*.log"):
                shutil.copy(log, folder / f"{node.name}-{log.name}")

    def tidy(self):
        for node in self.nodes:
            self.lab.centre.power(node.name, "unplug")
            for disk in range(len(node.hardware.disks)):
                node.disk_file(disk).unlink()
        self.lab.centre.lose_frames(0)
        for service in list(self._stopped):
            self.start(service)
        self.lab.wait_for_services()


def record(lab, function, **arguments):
    """Calls a function of `no_boot.py` inside the lab."""
    script = Path(__file__).with_name("no_boot.py")
    lab.run(sys.executable, script, function, json.dumps(arguments))


@functools.cache
def imported(lab, file):
    """The id of the image that the file has become in this lab."""
    return lab.falsework("image", "import", file, "--name", f"image-{file.stem}")["id"]
