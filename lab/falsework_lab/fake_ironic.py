"""`falsework-ironic`, with Ironic's own fake power and management in the place of ipmitool's.

Ironic's Python runs this file. A node with an `ipmi://` address then needs no server and no BMC,
and all else that Ironic and the plug-in do for it is real.
"""

from typing import Any

import ironic.command  # noqa: F401  It sets up threading, so it must load first.
from falsework_ironic import hardware, service
from ironic.drivers.modules import fake


def _set_boot_device(self: Any, task: Any, device: str, persistent: bool = False) -> None:
    """Ironic's fake knows only PXE. The plug-in's next note saves this."""
    task.node.set_driver_internal_info("fake_boot_device", device)


def _get_boot_device(self: Any, task: Any) -> dict[str, Any]:
    device = task.node.driver_internal_info.get("fake_boot_device")
    return {"boot_device": device, "persistent": True}


# Ironic's server is a spawned process, which runs these lines again.
fake.FakeManagement.set_boot_device = _set_boot_device
fake.FakeManagement.get_boot_device = _get_boot_device
hardware.IpmiHardware.supported_power_interfaces = (fake.FakePower,)
hardware.IpmiHardware.supported_management_interfaces = (fake.FakeManagement,)

if __name__ == "__main__":
    service.main()
