"""`falsework-serial`: keeps the wanted serial lines connected, and logs what they print."""

import asyncio
import logging
from contextlib import closing, suppress
from uuid import UUID

from django.db import Error
from django.db.models.functions import Coalesce

from falsework_control.frame import heartbeat
from falsework_control.hosts.models import Machine
from falsework_control.instances.models import Instance
from falsework_control.nodes import steps
from falsework_control.nodes.models import Node
from falsework_control.serial import lines
from falsework_control.serial.bridges import listen, query
from falsework_control.serial.models import SerialState
from falsework_control.serial.session import HostSession, Session, SessionError

log = logging.getLogger(__name__)

TICK_SECONDS = 1.0
FIRST_PAUSE_SECONDS = 2
LONGEST_PAUSE_SECONDS = 600
GATHER_SECONDS = 0.03
"""Output arrives a few bytes at a time, and is stored in larger pieces."""
CALLS_TO_IRONIC = 3
"""Each holds a thread and a database connection for as long as a BMC takes."""

Line = tuple[UUID, UUID]
"""An instance, and its node or its host."""


class Recorder:
    def __init__(self) -> None:
        self._tasks: dict[Line, asyncio.Task[None]] = {}
        self._sessions: dict[str, Session] = {}
        self._ironic = asyncio.Semaphore(CALLS_TO_IRONIC)

    async def run(self) -> None:
        async with asyncio.TaskGroup() as group:
            group.create_task(self._pass_input())
            while True:
                await self._tick(group)
                await asyncio.sleep(TICK_SECONDS)

    async def _tick(self, group: asyncio.TaskGroup) -> None:
        try:
            wanted, unwanted = await query(_survey)
            heartbeat.beat()
        except Error as error:
            # Nobody can tell whose the nodes are now, so none stays connected.
            log.warning("PostgreSQL failed: %s", str(error).partition("\n")[0])
            wanted, unwanted = set(), set()
        for line, task in list(self._tasks.items()):
            if task.done():
                del self._tasks[line]
            elif task.get_name() == "record" and line not in wanted:
                task.cancel()
        for line in (wanted | unwanted) - self._tasks.keys():
            name = "record" if line in wanted else "close"
            self._tasks[line] = group.create_task(
                self._attend(line, record=line in wanted), name=name
            )

    async def _attend(self, line: Line, *, record: bool) -> None:
        try:
            await (self._record if record else self._close)(*line)
        except (Error, Node.DoesNotExist):
            pass  # The next tick sees what has become of it.
        except Exception:
            log.exception("The serial line of instance %s failed.", line[0])

    async def _record(self, instance_id: UUID, place_id: UUID) -> None:
        await query(lines.set_state, instance_id, SerialState.CONNECTING)
        pause = FIRST_PAUSE_SECONDS
        while True:
            try:
                with closing(await self._open(instance_id, place_id)) as session:
                    pause = FIRST_PAUSE_SECONDS
                    await self._copy(instance_id, session)
            except (SessionError, steps.NodeFault) as error:
                await query(lines.set_state, instance_id, SerialState.UNAVAILABLE, str(error))
            await asyncio.sleep(pause)
            pause = min(2 * pause, LONGEST_PAUSE_SECONDS)

    async def _open(self, instance_id: UUID, place_id: UUID) -> Session:
        if machine := await query(_machine, instance_id):
            return await HostSession.greet(machine)
        while True:
            async with self._ironic:
                if address := await query(
                    lambda: steps.open_console(Node.objects.get(id=place_id))
                ):
                    break
            await asyncio.sleep(TICK_SECONDS)
        return await Session.open(*address)

    async def _copy(self, instance_id: UUID, session: Session) -> None:
        channel = f"{lines.INPUT_CHANNELS}{instance_id}"
        self._sessions[channel] = session
        try:
            await query(lines.set_state, instance_id, SerialState.CONNECTED)
            while True:
                await query(lines.append, instance_id, await session.read())
                await asyncio.sleep(GATHER_SECONDS)
        finally:
            del self._sessions[channel]

    async def _close(self, instance_id: UUID, place_id: UUID) -> None:
        """Ironic does this by itself when it takes a node back."""
        if node := await query(Node.objects.filter(id=place_id).first):
            async with self._ironic:
                with suppress(steps.NodeFault):
                    if not await query(steps.close_console, node):
                        return
        await query(lines.set_state, instance_id, SerialState.OFF)

    async def _pass_input(self) -> None:
        async for channel, keys in listen(f"{lines.INPUT_CHANNELS}*"):
            if session := self._sessions.get(channel):
                session.type(keys)


def _survey() -> tuple[set[Line], set[Line]]:
    """The lines that are wanted, and those that are open and no longer are."""
    place = Coalesce("node_id", "machine__host_id")
    wanted = set(lines.wanted().values_list("id", place))
    used = Instance.objects.filter(serial_line__state__in=set(SerialState) - {SerialState.OFF})
    return wanted, {line for line in used.values_list("id", place) if line[1]} - wanted


def _machine(instance_id: UUID) -> Machine | None:
    return Machine.objects.select_related("host").filter(id=instance_id).first()
