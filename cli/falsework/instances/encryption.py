"""The `instance` commands that concern its cipher."""

from pathlib import Path
from typing import Annotated

from typer import Option

from falsework.client import Json, given
from falsework.instances.goals import Goal
from falsework.instances.outcome import Force, Timeout, Wait, finish
from falsework.quantities import parse_rate
from falsework.shell import Noun, Shell

app = Noun()


@app.command()
def encrypt(
    shell: Shell,
    name: str,
    force: Force = False,
    anyway: Annotated[bool, Option("--anyway", help="Although its node seemed unfit.")] = False,
    wait: Wait = False,
    timeout: Timeout = None,
) -> None:
    """Restart once, then encrypt the OS's disk in place. The OS loses the node's boot NIC."""
    instance = shell.api.post("instances", name, "encrypt", json={"force": force, "anyway": anyway})
    finish(shell, instance, Goal.ENCRYPTED if wait else None, timeout)


@app.command()
def decrypt(
    shell: Shell, name: str, force: Force = False, wait: Wait = False, timeout: Timeout = None
) -> None:
    """Restart once, then decrypt the disk in place and return to bare metal."""
    instance = shell.api.post("instances", name, "decrypt", json={"force": force})
    finish(shell, instance, Goal.BARE_METAL if wait else None, timeout)


@app.command()
def rekey(
    shell: Shell, name: str, force: Force = False, wait: Wait = False, timeout: Timeout = None
) -> None:
    """Restart once, then move the disk to a new key. Take a new recovery kit."""
    instance = shell.api.post("instances", name, "rekey", json={"force": force})
    finish(shell, instance, Goal.ENCRYPTED if wait else None, timeout)


@app.command()
def moderate(
    shell: Shell,
    name: str,
    rate: Annotated[str | None, Option(metavar="SIZE|unlimited", help="In a second.")] = None,
    cpu: Annotated[int | None, Option(metavar="PERCENT", help="Of a busy CPU's time.")] = None,
    pause: Annotated[bool | None, Option("--pause/--resume")] = None,
) -> None:
    """Pause, resume or pace the conversion of its disk, now and in future."""
    body: Json = given(cpu_percent=cpu, paused=pause)
    if rate is not None:
        body["bytes_per_second"] = parse_rate(rate)
    instance = shell.api.patch("instances", name, "conversion-limits", json=body)
    shell.done(instance, f"Updated {instance['name']}.")


@app.command("recovery-kit")
def recovery_kit(
    shell: Shell,
    name: str,
    output: Annotated[Path, Option(metavar="DIR", file_okay=False, help="Made if need be.")],
) -> None:
    """Save the disk's keys, and a header for cryptsetup. For admins; it is audited."""
    from falsework.recovery import header
    from falsework.recovery.kit import Kit, save

    document = shell.api.post("instances", name, "recovery-kit")
    kit = Kit.parse(document)
    save(document, output)
    if kit.conversion:
        advice = (
            "The disk is being converted, so there is no header yet. `falsework recover` makes it."
        )
    elif kit.key is None:
        advice = "It holds only spare keys. `falsework recover` finds whether the disk needs one."
    elif not (kit.sector_size and header.find_cryptsetup()):
        advice = "No header was made: that needs cryptsetup, and a disk that the VMM has seen."
    else:
        advice = header.write(kit.key, kit.sector_size, output)
    files = sorted(file.name for file in output.iterdir())
    shell.done({"folder": str(output), "files": files}, f"Saved the kit in {output}. {advice}")
