from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from falsework.errors import FalseworkError
from falsework.shell import Noun, Shell

app = Noun()


@app.command()
def recover(
    shell: Shell,
    disk: Annotated[Path, Argument(help="The whole disk, or a raw copy. Nothing may be using it.")],
    kit: Annotated[
        Path, Option(metavar="DIR", file_okay=False, help="From `instance recovery-kit`.")
    ],
    sector_size: Annotated[int | None, Option(help="If the kit does not know it.")] = None,
) -> None:
    """Finish a disk's interrupted conversion offline, and put its header in the kit."""
    from rich.progress import Progress

    from falsework.recovery import finishing, header
    from falsework.recovery.disk import SECTOR_SIZES, opened
    from falsework.recovery.kit import Kit

    loaded = Kit.load(kit)
    if sector_size and loaded.sector_size not in (None, sector_size):
        raise FalseworkError(f"The kit is for sectors of {loaded.sector_size} bytes.")
    if (sector_size := loaded.sector_size or sector_size) not in SECTOR_SIZES:
        raise FalseworkError(
            "The kit is older than the VMM's start. Give --sector-size 512 or 4096."
        )
    assert sector_size
    progress = Progress(console=shell.console, disable=not shell.console.is_terminal)
    with opened(disk, sector_size) as raw, progress:
        bar = progress.add_task("Converting")
        key = finishing.finish(
            loaded, raw, lambda done, total: progress.update(bar, completed=done, total=total)
        )
    shell.done({"encrypted": key is not None}, header.write(key, sector_size, kit))
