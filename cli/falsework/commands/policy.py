import re
from enum import StrEnum
from typing import Annotated

from typer import Argument, Option

from falsework.client import Json, given
from falsework.errors import FalseworkError
from falsework.shell import Noun, Shell

app = Noun("policy", "Which boots may read and write which labelled files.")


class Access(StrEnum):
    READ = "read"
    WRITE = "write"


Boot = Annotated[str, Argument(metavar="INSTANCE|MEASUREMENT", help="A VM's present boot.")]
Least = Annotated[int | None, Option(metavar="LEVEL", help="The least level. Else nobody may.")]


@app.command()
def create(shell: Shell, name: str, description: str | None = None) -> None:
    """Add a policy that trusts no boot, and opens no label."""
    policy = shell.api.post("policies", json=given(name=name, description=description))
    shell.done(policy, f"Created policy {name}.")


@app.command("list")
def list_policies(shell: Shell) -> None:
    """List policies."""
    labels = ("labels", lambda policy: [rule["label"] for rule in policy["labels"]])
    shell.table(shell.api.list("policies"), "name", "project", labels, "services", "description")


@app.command()
def show(shell: Shell, name: str) -> None:
    """Show one policy."""
    shell.show(shell.api.get("policies", name))


@app.command()
def update(
    shell: Shell,
    name: str,
    new_name: Annotated[str | None, Option("--name")] = None,
    description: str | None = None,
) -> None:
    """Rename or describe a policy."""
    policy = shell.api.patch("policies", name, json=given(name=new_name, description=description))
    shell.done(policy, f"Updated policy {policy['name']}.")


@app.command()
def trust(
    shell: Shell,
    name: str,
    boot: Boot,
    level: Annotated[int, Option(help="From 1 to 9. With 0, it is trusted no more.")] = 1,
    description: str = "",
) -> None:
    """Give a level to every VM that boots as this one did."""
    measurement = _measurement(shell, boot)
    entry = {"measurement": measurement, "level": level, "description": description}
    policy = _replace(shell, name, "boots", "measurement", entry, keep=level != 0)
    shell.done(policy, f"The boot {measurement[:12]} has level {level}.")


@app.command()
def rule(shell: Shell, name: str, label: str, read: Least = None, write: Least = None) -> None:
    """Say who may use the files with a label."""
    entry = {"label": label, "read": read, "write": write}
    policy = _replace(shell, name, "labels", "label", entry, keep=(read, write) != (None, None))
    shell.done(policy, f"Updated the rule for {label}.")


@app.command()
def why(shell: Shell, name: str, boot: Boot, label: str, access: Access = Access.READ) -> None:
    """Say what the policy decides for a boot and a label, and why."""
    question = {"measurement": _measurement(shell, boot), "label": label, "access": access}
    verdict = shell.api.get("policies", name, "verdict", **question)
    shell.done(verdict, f"{'Allowed' if verdict['allowed'] else 'Denied'}. {verdict['reason']}")


@app.command()
def denials(
    shell: Shell, service: str | None = None, instance: str | None = None, label: str | None = None
) -> None:
    """List what file services have refused, newest first."""
    found = shell.api.list("denials", service=service, instance=instance, label=label)
    shell.table(found, "created_at", "instance", "access", "tag", "path", "reason")


@app.command()
def delete(shell: Shell, name: str) -> None:
    """Delete a policy that no service has."""
    shell.done(shell.api.delete("policies", name), f"Deleted policy {name}.")


def _measurement(shell: Shell, boot: str) -> str:
    if re.fullmatch(r"[0-9a-f]{64}", boot):
        return boot
    if measurement := (shell.api.get("instances", boot)["vm"] or {}).get("measurement"):
        return str(measurement)
    raise FalseworkError(
        f"{boot} has no measurement. Only a running VM that boots by UEFI has one."
    )


def _replace(shell: Shell, name: str, part: str, key: str, entry: Json, *, keep: bool) -> Json:
    policy = shell.api.get("policies", name)
    others = [each for each in policy[part] if each[key] != entry[key]]
    return dict(shell.api.patch("policies", policy["id"], json={part: others + [entry] * keep}))
