"""An instance that is a VM, as tests and benchmarks use it."""

from ipaddress import ip_network
from typing import Any, Self

from falsework.client import Json
from falsework_lab.guest import Guest
from falsework_lab.lab import Lab

DEADLINE = ("--timeout", "600")


class Vm:
    def __init__(self, lab: Lab, instance_id: str) -> None:
        self.lab, self.id = lab, instance_id

    @classmethod
    def create(cls, lab: Lab, name: str, *options: str) -> Self:
        """Does not wait for it."""
        return cls(lab, lab.falsework("instance", "create", name, "--kind", "vm", *options)["id"])

    def show(self) -> Json:
        return self.lab.instance(self.id)

    @property
    def address(self) -> str:
        return str(self.show()["addresses"][0]["address"])

    @property
    def guest(self) -> Guest:
        """On whichever host it is now."""
        return Guest(self.lab.shell(self.id))

    def sh(self, script: str) -> str:
        return self.guest.sh(script)

    def boot_id(self) -> str:
        return self.sh("cat /proc/sys/kernel/random/boot_id").strip()

    def do(self, verb: str, *options: str) -> Any:
        """Runs a command of `falsework instance`, and waits for its end."""
        return self.lab.falsework("instance", verb, self.id, *options, "--wait", *DEADLINE)

    def bring_card_up(self) -> None:
        """What cloud-init would do, in a guest that has none."""
        own = self.show()["addresses"][0]
        subnet = next(self.lab.api.list("subnets", network=own["network"]))
        length = ip_network(subnet["cidr"]).prefixlen
        self.sh(f"ip link set eth0 up; ip address add {own['address']}/{length} dev eth0")
        if subnet["gateway"]:
            self.sh(f"ip route add default via {subnet['gateway']}")
