"""`instance capture`."""

from typing import Annotated

from typer import Option

from falsework.errors import FalseworkError
from falsework.instances.goals import Goal
from falsework.instances.outcome import Timeout, wait_for
from falsework.shell import Noun, Shell
from falsework.text import size

app = Noun()


@app.command()
def capture(
    shell: Shell,
    name: str,
    image: Annotated[str, Option(help="A name that exists gets a new version.")],
    wait: Annotated[bool, Option(help="Show progress until it is done.")] = True,
    timeout: Timeout = None,
) -> None:
    """Make an image's next version of a stopped or rescued instance's OS disk."""
    instance = shell.api.post("instances", name, "capture", json={"image": image})
    if not wait:
        return shell.done(instance, f"{instance['name']} is being captured.")
    try:
        [instance] = wait_for(shell, [instance], Goal.CAPTURED, timeout)
    except KeyboardInterrupt:
        job = instance["capture"]["image_import"]
        shell.say(f"The capture goes on; `falsework image cancel {job}` ends it.")
        raise
    result = instance["capture"]
    if result["state"] != "done":
        cause = result["error"]["message"] if result["error"] else "Its import was cancelled."
        raise FalseworkError(f"{instance['name']} was not captured. {cause}")
    shell.done(
        instance,
        f"Captured {instance['name']} as {image}, version {result['version']}: "
        f"{size(result['new_bytes'])} of its {size(result['total_bytes'])} are new.",
    )
