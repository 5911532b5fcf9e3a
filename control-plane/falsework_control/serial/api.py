from ninja import Schema

from falsework_control.accounts.callers import Caller, Request
from falsework_control.accounts.roles import Role
from falsework_control.accounts.routing import Router
from falsework_control.instances.models import Instance
from falsework_control.serial import lines
from falsework_control.serial.models import SerialLine, SerialState

router = Router(tags=["instances"], read=Role.MEMBER)


class SerialStatusOut(Schema):
    state: SerialState
    message: str
    detail: str | None
    """Why the port cannot be reached. Only operators get it."""


class SerialLogOut(SerialStatusOut):
    text: str


def status(line: SerialLine, caller: Caller) -> SerialStatusOut:
    state = SerialState(line.state)
    detail = line.detail if caller.is_operator else ""
    return SerialStatusOut(state=state, message=lines.MESSAGES[state], detail=detail or None)


def find(caller: Caller, reference: str) -> Instance:
    """A console may show secrets, so a viewer is refused."""
    instance = caller.find(Instance, reference)
    caller.require(Role.MEMBER, instance.project_id)
    return instance


@router.get("/instances/{instance}/console-log", response=SerialLogOut)
def show_instance_console_log(request: Request, instance: str) -> SerialLogOut:
    """The last 256 KiB that the serial port printed while it was being read.

    The console itself is a WebSocket at `/instances/{instance}/console`.
    """
    line = lines.of(find(request.caller, instance).id)
    text = lines.read(line).decode(errors="replace").replace("\0", "")
    return SerialLogOut(**status(line, request.caller).model_dump(), text=text)
