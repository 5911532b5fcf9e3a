from enum import StrEnum
from typing import Annotated

from typer import Option

from falsework.shell import Noun, Shell

app = Noun("member", "Who has which role in a project.")


class Role(StrEnum):
    VIEWER = "viewer"
    MEMBER = "member"
    ADMIN = "admin"


@app.command("list")
def list_members(shell: Shell) -> None:
    """List the project's members."""
    members = shell.api.list("projects", shell.home(), "members")
    shell.table(members, "user", "role", "from_oidc", "created_at")


@app.command("set")
def set_member(shell: Shell, user: str, role: Annotated[Role, Option()]) -> None:
    """Add a user to the project, or change their role."""
    member = shell.api.put("projects", shell.home(), "members", user, json={"role": role})
    shell.done(member, f"{member['user']} has the {role} role in {member['project']}.")


@app.command("remove")
def remove_member(shell: Shell, user: str) -> None:
    """Remove a user from the project, and revoke their tokens for it."""
    project = shell.home()
    shell.api.delete("projects", project, "members", user)
    shell.done(None, f"Removed {user} from {project}.")
