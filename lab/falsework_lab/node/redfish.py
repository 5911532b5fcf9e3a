"""The nodes' Redfish BMCs: sushy-tools, with a driver that works the lab's power supplies."""

import json
import sys
from pathlib import Path
from typing import Any

import bcrypt
import flask
from pydantic import ValidationError
from sushy_tools import error
from sushy_tools.emulator import main as emulator
from sushy_tools.emulator.resources.systems.base import AbstractSystemsDriver

from falsework_lab import control
from falsework_lab.data_centre import DataCentre, PowerAction
from falsework_lab.node.firmware import Override
from falsework_lab.node.hardware import BMC_USERNAME, Node
from falsework_lab.plan import Plan
from falsework_lab.services import BMC_PORT

RESET_TYPES: dict[str, PowerAction] = {
    "On": "on",
    "ForceOn": "on",
    "ForceOff": "off",
    "GracefulShutdown": "button",
    "ForceRestart": "cycle",
    "GracefulRestart": "cycle",
}
OVERRIDE_FIELDS = {
    "BootSourceOverrideTarget": "target",
    "BootSourceOverrideEnabled": "enabled",
    "BootSourceOverrideMode": "mode",
    "HttpBootUri": "http_uri",
}


class Driver(AbstractSystemsDriver):  # type: ignore[misc]
    """Holds no state, so that a BMC that is killed forgets nothing."""

    driver = "<falsework-lab>"

    def __init__(self, centre: DataCentre) -> None:
        self._centre = centre

    @property
    def systems(self) -> list[str]:
        return [node.uuid for node in self._centre.nodes()]

    def uuid(self, identity: str) -> str:
        return self._node(identity).uuid

    def name(self, identity: str) -> str:
        return self._node(identity).name

    def get_power_state(self, identity: str) -> str:
        return "On" if self._centre.is_on(self.name(identity)) else "Off"

    def set_power_state(self, identity: str, state: str) -> None:
        if state not in RESET_TYPES:
            raise error.BadRequest(f"The reset type {state} is not supported.")
        self._centre.power(self.name(identity), RESET_TYPES[state])

    def get_boot_device(self, identity: str) -> str:
        return self._centre.override(self.name(identity)).target

    def set_boot_device(self, identity: str, boot_source: str) -> None:
        self.change_override(identity, {"BootSourceOverrideTarget": boot_source})

    def get_boot_mode(self, identity: str) -> str:
        return self._centre.override(self.name(identity)).mode

    def get_secure_boot(self, identity: str) -> bool:
        return False

    def get_total_cpus(self, identity: str) -> int:
        return self._node(identity).hardware.cpus

    def get_nics(self, identity: str) -> list[dict[str, str]]:
        node = self._node(identity)
        return [{"id": mac, "mac": mac} for mac in map(node.mac, range(node.hardware.nics))]

    def set_boot_image(
        self,
        identity: str,
        device: str,
        boot_image: str | None = None,
        write_protected: bool = True,
    ) -> None:
        self._centre.set_medium(self.name(identity), Path(boot_image) if boot_image else None)

    def describe_override(self, identity: str) -> dict[str, Any]:
        override = self._centre.override(self.name(identity))
        return {key: getattr(override, field) for key, field in OVERRIDE_FIELDS.items()}

    def change_override(self, identity: str, changes: dict[str, Any]) -> None:
        boot = self.describe_override(identity) | changes
        try:
            override = Override(**{field: boot[key] for key, field in OVERRIDE_FIELDS.items()})
        except ValidationError as invalid:
            raise error.BadRequest(str(invalid)) from None
        self._centre.set_override(self.name(identity), override)

    def _node(self, identity: str) -> Node:
        for node in self._centre.nodes():
            if identity in (node.uuid, node.name):
                return node
        raise error.NotFound(f"No system is named {identity}.")


def application(plan: Plan) -> flask.Flask:
    driver = Driver(control.connect(plan))
    passwords = plan.state("bmc.htpasswd")
    digest = bcrypt.hashpw(plan.bmc_password.encode(), bcrypt.gensalt(rounds=4))
    passwords.write_text(f"{BMC_USERNAME}:{digest.decode()}\n")

    emulator.Application.systems = driver
    emulator.app.configure(
        extra_config={
            "SUSHY_EMULATOR_AUTH_FILE": str(passwords),
            "SUSHY_EMULATOR_STATE_DIR": str(plan.state("bmc")),
        }
    )
    app: flask.Flask = emulator.app
    stock_system = app.view_functions["system_resource"]

    def system(identity: str) -> Any:
        """sushy-tools makes every override continuous, and turns HTTP boot into a CD."""
        if flask.request.method == "PATCH" and "Boot" in flask.request.get_json():
            driver.change_override(identity, flask.request.get_json()["Boot"])
            return "", 204
        response = flask.make_response(stock_system(identity=identity))
        if flask.request.method == "GET":
            document = response.get_json()
            document["Boot"] |= driver.describe_override(identity)
            response.set_data(json.dumps(document))
        return response

    app.view_functions["system_resource"] = system
    return app


if __name__ == "__main__":
    application(Plan.load(Path(sys.argv[1]))).run("127.0.0.1", BMC_PORT)
