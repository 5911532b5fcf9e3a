from datetime import UTC, datetime
from importlib.metadata import version

from falsework.client import Json
from falsework.errors import FalseworkError
from falsework.shell import Noun, Shell

app = Noun()

CLOCK_TOLERANCE_SECONDS = 30


@app.command()
def doctor(shell: Shell) -> None:
    """Check what usually goes wrong, and say how to mend it. For operators."""
    diagnosis = shell.api.get("diagnosis")
    lines = []
    for finding in diagnosis["findings"]:
        lines.append(f"{finding['status']:9}{finding['subject']:10}{finding['summary']}")
        if finding["remedy"]:
            lines.append(f"{'':19}{finding['remedy']}")
    shell.done(diagnosis, "\n".join(lines))
    _check_this_machine(shell, diagnosis)
    if diagnosis["status"] == "failed":
        raise FalseworkError("Something has failed.")


def _check_this_machine(shell: Shell, diagnosis: Json) -> None:
    if (own := version("falsework")) != diagnosis["version"]:
        shell.say(f"warning: This command is {own}, and the API {diagnosis['version']}.")
    apart = datetime.now(UTC) - datetime.fromisoformat(diagnosis["checked_at"])
    if (seconds := abs(apart.total_seconds())) > CLOCK_TOLERANCE_SECONDS:
        shell.say(f"warning: This machine's clock is {seconds:.0f} s from the API's.")
