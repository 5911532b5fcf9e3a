"""Everything inside a running lab, as its supervisor holds it."""

import threading
from pathlib import Path
from typing import Literal

from falsework_lab import network, scale, services, vm_hosts
from falsework_lab.errors import LabError
from falsework_lab.keeper import Keeper
from falsework_lab.node.firmware import Override
from falsework_lab.node.hardware import MOST_NODES, Hardware, Node
from falsework_lab.node.machine import Machine
from falsework_lab.plan import Plan
from falsework_lab.usage import Usage

PowerAction = Literal["on", "off", "cycle", "button", "unplug"]
# The names of what a service is made of also find it.
ALIASES = {"celery": "worker", "postgresql": "postgres", "dnsmasq": "boot", "host-manager": "views"}


class DataCentre:
    """Other processes call its public methods through `control.connect`."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._machines: dict[str, Machine] = {}
        self._racking = threading.Lock()
        self._keepers: dict[str, Keeper] = {}
        network.create()
        self._env = services.environment(plan)
        for service in scale.spread(plan, services.services(plan, self._env)):
            if plan.only is not None and service.name not in plan.only:
                continue
            after = [self._keepers[name] for name in service.after]
            self._keepers[service.name] = Keeper(plan, service, self._env, after)
            self._keepers[service.name].start()

    def environment(self) -> dict[str, str]:
        """What the services were started with."""
        return self._env

    def unready_services(self) -> list[str]:
        """Raises if one of them will never be ready."""
        for keeper in self._keepers.values():
            if keeper.failure:
                raise LabError(keeper.failure)
        return [name for name, keeper in self._keepers.items() if not keeper.ready.is_set()]

    def kill_service(self, name: str, restart: bool = True) -> None:
        self._keeper(name).kill(restart=restart)

    def start_service(self, name: str) -> None:
        self._keeper(name).resume()

    def freeze_service(self, name: str, frozen: bool = True) -> None:
        """It keeps its memory and its connections, as on a host that sleeps."""
        self._keeper(name).freeze(frozen=frozen)

    def usage(self) -> dict[str, Usage]:
        """Of each service that runs, since it last started."""
        return {name: use for name, keeper in self._keepers.items() if (use := keeper.cost())}

    def rack(self, hardware: Hardware) -> Node:
        """Adds a node that is switched off, and that the product does not know yet."""
        with self._racking:
            if len(self._machines) == MOST_NODES:
                raise LabError(f"A lab has room for {MOST_NODES} nodes.")
            node = self._plan.node(len(self._machines) + 1, hardware)
            network.plug(node)
            self._machines[node.name] = Machine(node)
        return node

    def rack_host(self, number: int, token: str) -> None:
        """Starts a VM host's agent, as a service of the host's name."""
        name = vm_hosts.name(number)
        network.plug_host(name)
        env = {name: self._env[name] for name in ("PATH", "FALSEWORK_URL")}
        service = services.Service(name, vm_hosts.command(self._plan, number))
        self._keepers[name] = Keeper(self._plan, service, env | {"FALSEWORK_HOST_TOKEN": token}, ())
        self._keepers[name].start()

    def nodes(self) -> list[Node]:
        return [machine.node for machine in list(self._machines.values())]

    def node(self, name: str) -> Node:
        return self._machine(name).node

    def is_on(self, name: str) -> bool:
        return self._machine(name).is_on

    def powered_on_at(self, name: str) -> float | None:
        """When the node's latest boot began, by the monotonic clock."""
        return self._machine(name).powered_on_at

    def power(self, name: str, action: PowerAction) -> None:
        machine = self._machine(name)
        {
            "on": machine.power_on,
            "off": machine.power_off,
            "cycle": machine.power_cycle,
            "button": machine.press_power_button,
            "unplug": machine.unplug,
        }[action]()

    def override(self, name: str) -> Override:
        return self._machine(name).override

    def set_override(self, name: str, override: Override) -> None:
        self._machine(name).override = override

    def set_medium(self, name: str, medium: Path | None) -> None:
        self._machine(name).medium = medium

    def limit_link(self, name: str, bits_per_second: int | None) -> None:
        """What the provisioning network delivers to a node, or what a VM host can send."""
        is_host = name in self._keepers
        network.limit(f"{name}-nic" if is_host else self.node(name).tap(0), bits_per_second)

    def lose_frames(self, percent: float) -> None:
        network.lose(percent)

    def _machine(self, name: str) -> Machine:
        if name not in self._machines:
            known = ", ".join(self._machines) or "none"
            raise LabError(f"The lab has no node named {name}. It has {known}.")
        return self._machines[name]

    def _keeper(self, name: str) -> Keeper:
        short = name.removeprefix("falsework-")
        if not (keeper := self._keepers.get(ALIASES.get(short, short))):
            known = ", ".join(self._keepers)
            raise LabError(f"The lab has no service named {name}. It has {known}.")
        return keeper
