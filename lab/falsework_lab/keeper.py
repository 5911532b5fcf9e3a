"""Keeps one service running."""

import contextlib
import os
import signal
import subprocess
import threading
import time
from collections.abc import Mapping, Sequence

from falsework_lab import programs, usage
from falsework_lab.errors import LabError
from falsework_lab.plan import Plan
from falsework_lab.services import Service

RESTART_DELAY = 1


class Keeper(threading.Thread):
    """Starts a service once those before it are ready, and again whenever it ends."""

    def __init__(
        self, plan: Plan, service: Service, env: Mapping[str, str], after: Sequence["Keeper"]
    ) -> None:
        super().__init__(name=service.name, daemon=True)
        self.ready = threading.Event()
        self.failure: str | None = None
        self._plan, self._service, self._env, self._after = plan, service, env, after
        self._wanted = True
        self._process: subprocess.Popen[bytes] | None = None
        self._changed = threading.Condition()

    def run(self) -> None:
        try:
            programs.find(self._service.command[0])
            for keeper in self._after:
                keeper.ready.wait()
            self._service.prepare()
            self._run_once()
            while self.failure is None:
                time.sleep(RESTART_DELAY)
                self._run_once(again=True)
        except (LabError, OSError) as error:
            self.failure = f"The service {self.name} could not start. {error}"

    def kill(self, *, restart: bool) -> None:
        """Returns once the service is gone."""
        with self._changed:
            self._wanted = restart
            if process := self._process:
                _kill_group(process)
                self._changed.wait_for(lambda: self._process is not process)

    def freeze(self, *, frozen: bool) -> None:
        if process := self._process:
            os.killpg(process.pid, signal.SIGSTOP if frozen else signal.SIGCONT)

    def cost(self) -> usage.Usage | None:
        return usage.of(process.pid) if (process := self._process) else None

    def resume(self) -> None:
        with self._changed:
            self._wanted = True
            self._changed.notify_all()

    def _run_once(self, *, again: bool = False) -> None:
        with self._changed, self._plan.log(self.name).open("ab") as log:
            self._changed.wait_for(lambda: self._wanted)
            self._process = process = subprocess.Popen(
                self._service.command,
                env={**self._env, **self._service.settings},
                cwd=self._plan.state("."),
                stdout=log,
                stderr=log,
                process_group=0,
            )
        while process.poll() is None and not self._service.is_ready():
            time.sleep(0.2)
        if process.returncode is None:
            self.ready.set()
        elif not again:
            raise LabError(f"Its log ends:\n{self._plan.log_tail(self.name)}")
        process.wait()
        _kill_group(process)
        with self._changed:
            self.ready.clear()
            self._process = None
            self._changed.notify_all()


def _kill_group(process: subprocess.Popen[bytes]) -> None:
    with contextlib.suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
