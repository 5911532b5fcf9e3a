"""A `Cloud` whose nodes have TPMs, and whose control plane knows its VMM."""

from contextlib import ExitStack, contextmanager

from harness.cloud import Cloud
from trust import preboot


class Site(Cloud):
    def __init__(self, fleet, api, chips):
        super().__init__(fleet, api)
        self.chips, self.machines = chips, {}

    def new_tpm(self):
        return self.chips.enter_context(preboot.tpm())

    def add(self, **columns):
        server = self.fleet.add(**columns)
        self.machines[server.name] = preboot.Machine(server, self.new_tpm())
        return self.machines[server.name]

    def deploying(self, name="web", **columns):
        """The machine of a new encrypted instance, about to boot for the first time."""
        machine = self.add(**columns)
        self.create(name, encrypt=True)
        assert self.booted(name) is machine.server
        return machine

    def encrypted(self, name="web", **columns):
        """The machine of an instance whose disk is whole. Its `key` is what it was sent."""
        machine = self.deploying(name, **columns)
        machine.key = machine.unwrap(machine.boot().ask()["encryption"]["key"])
        machine.server.report("streaming")
        machine.server.report("devirtualizing")
        self.settle()
        return machine


@contextmanager
def opened(fleet, api, settings, folder):
    (folder / "vmm.efi").write_bytes(preboot.VMM)
    settings.VMM_FILE, settings.AOE_PUBLIC_KEY = str(folder / "vmm.efi"), "a0" * 32
    settings.RATE_LIMIT = 0
    with ExitStack() as chips:
        yield Site(fleet, api, chips)
