"""Live progress on standard error: bars on a terminal, and a line for each change elsewhere."""

import time
from datetime import datetime
from typing import Self

from rich.console import Group
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from falsework.client import Json
from falsework.shell import Shell
from falsework.text import inert, size

# The map's letters, with a look and a meaning for each. The glyphs differ, for want of colour.
_CELLS = {
    "d": ("█", "magenta", "on demand"),
    "g": ("▓", "yellow", "written by the guest"),
    "b": ("▒", "green", "copied"),
    "0": ("░", "blue", "empty"),
    ".": ("·", "dim", "missing"),
}
_MAP_ROWS = 4


def status(instance: Json) -> str:
    state, phase = instance["state"], instance["phase"]
    return state if phase == "initializing" else f"{state}, {phase}"


class Board:
    def __init__(self, shell: Shell) -> None:
        self._shell = shell
        self._instances: dict[str, Json] = {}
        self._said: dict[str, str] = {}
        self._started = time.monotonic()
        self._live = None
        if shell.console.is_terminal:
            self._live = Live(
                console=shell.console, get_renderable=self._draw, redirect_stdout=False
            )

    def __enter__(self) -> Self:
        if self._live:
            self._live.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self._live:
            self._live.stop()

    def show(self, instance: Json) -> None:
        self._instances = {**self._instances, instance["id"]: instance}
        if warning := instance["warning"]:
            self.note(f"{instance['name']}: {warning['message']}", f"warning {instance['id']}")
        if not self._live and not self._shell.json:
            progress = instance["progress"]
            filled = f", {int(_fraction(progress) * 10) * 10}% filled" if progress else ""
            if conversion := _conversion(instance):
                filled = f", {int(_converted(conversion) * 10) * 10}% converted"
            if capture := _capture(instance):
                filled = f", {int(_captured(capture) * 10) * 10}% read"
            self.note(f"{instance['name']}: {status(instance)}{filled}", instance["id"])

    def note(self, message: str, subject: str = "") -> None:
        """Says it, unless it is the last thing said on the subject."""
        if self._said.get(subject) != message:
            self._said[subject] = message
            self._shell.console.print(inert(message), soft_wrap=True)

    def _draw(self) -> Group:
        instances = list(self._instances.values())
        table = Table.grid(padding=(0, 2))
        for instance in instances:
            progress = instance["progress"]
            is_whole = instance["phase"] in ("bare-metal", "encrypted")
            done, figures = 1 if is_whole else progress and _fraction(progress), _figures(progress)
            if conversion := _conversion(instance):
                pause = f", resting: {conversion['pause']}" if conversion["pause"] else ""
                done = _converted(conversion)
                figures = f"{size(conversion['bytes_per_second'])}/s{pause}"
            if capture := _capture(instance):
                done, figures = _captured(capture), f"{size(capture['new_bytes'])} new"
            bar = ProgressBar(total=None if done is None else 1, completed=done or 0, width=20)
            table.add_row(Text(instance["name"], "bold"), status(instance), bar, figures)
        parts: list[Table | Text] = [table]
        if len(instances) == 1:
            parts.append(_phase_times(instances[0]))
            if progress := instances[0]["progress"]:
                parts.append(_disk_map(progress["map"], min(self._shell.console.width, 128)))
        parts.append(Text(f"waited {time.monotonic() - self._started:.0f} s", "dim"))
        return Group(*parts)


def _fraction(progress: Json) -> float:
    return float(progress["filled_bytes"] / max(progress["total_bytes"], 1))


def _conversion(instance: Json) -> Json | None:
    return dict(instance["encryption"] or {}).get("progress")


def _converted(conversion: Json) -> float:
    return float(conversion["converted_bytes"] / max(conversion["total_bytes"], 1))


def _capture(instance: Json) -> Json | None:
    return instance["capture"] if instance["state"] == "capturing" else None


def _captured(capture: Json) -> float:
    return float(capture["read_bytes"] / (capture["total_bytes"] or 1))


def _figures(progress: Json | None) -> str:
    if not progress:
        return ""
    return (
        f"{size(progress['filled_bytes'])} of {size(progress['total_bytes'])}, "
        f"{size(progress['bytes_per_second'])}/s, {progress['demand_reads']:,} demand reads"
    )


def _phase_times(instance: Json) -> Text:
    first, *later = (datetime.fromisoformat(phase["began_at"]) for phase in instance["phases"])
    times = (
        f"{phase['phase']} after {(began - first).total_seconds():.0f} s"
        for phase, began in zip(instance["phases"][1:], later, strict=True)
    )
    return Text(", ".join([f"node {instance['node'] or 'not chosen yet'}", *times]), "dim")


def _disk_map(cells: str, width: int) -> Text:
    """Shrinks the map to a few rows. Of the cells behind a glyph, the most telling one shows."""
    text = Text()
    count = min(len(cells), width * _MAP_ROWS)
    for index in range(count):
        behind = cells[index * len(cells) // count : (index + 1) * len(cells) // count]
        glyph, style, _ = _CELLS[next((letter for letter in "dg.b0" if letter in behind), ".")]
        text.append(glyph + ("\n" if (index + 1) % width == 0 or index + 1 == count else ""), style)
    for glyph, style, meaning in _CELLS.values():
        text.append(glyph, style).append(f" {meaning}  ", "dim")
    return text
