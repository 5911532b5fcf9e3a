"""Calls from the lab's commands and BMCs to its supervisor, over a private Unix socket."""

from multiprocessing.managers import BaseManager
from typing import TYPE_CHECKING, cast

from falsework_lab.errors import LabError
from falsework_lab.plan import Plan

if TYPE_CHECKING:
    from falsework_lab.data_centre import DataCentre


class NotRunning(LabError):
    """The lab's files are there, but its supervisor is not."""


class _Manager(BaseManager):
    pass


def serve(plan: Plan, centre: "DataCentre") -> None:
    _Manager.register("centre", lambda: centre)
    _Manager(str(plan.control_socket), plan.secret.encode()).get_server().serve_forever()


def connect(plan: Plan) -> "DataCentre":
    """A proxy that has the data centre's public methods."""
    _Manager.register("centre")
    manager = _Manager(str(plan.control_socket), plan.secret.encode())
    try:
        manager.connect()
    except (OSError, EOFError):
        raise NotRunning(
            f"The lab in {plan.folder} is not running. Start it again with `falsework-lab up`."
        ) from None
    return cast("DataCentre", manager.centre())  # type: ignore[attr-defined]
