from typing import Annotated

from typer import Option

from falsework.client import given
from falsework.prompts import secret
from falsework.shell import Noun, Shell

app = Noun("user", "Accounts. For operators.")

Password = Annotated[
    bool, Option("--password", help="Ask for a password, or read one from standard input.")
]


@app.command("create")
def create_user(
    shell: Shell,
    name: str,
    password: Password = False,
    email: str | None = None,
    operator: Annotated[bool, Option("--operator", help="Stands above all projects.")] = False,
) -> None:
    """Create a user. Without a password it can only hold tokens."""
    body = given(name=name, email=email, operator=operator, password=_new_password(password))
    shell.done(shell.api.post("users", json=body), f"Created user {name}.")


@app.command("list")
def list_users(shell: Shell, search: str | None = None) -> None:
    """List users."""
    users = shell.api.list("users", search=search)
    shell.table(users, "name", "email", "operator", "disabled", "oidc_issuer")


@app.command("show")
def show_user(shell: Shell, name: str) -> None:
    """Show a user."""
    shell.show(shell.api.get("users", name))


@app.command("update")
def update_user(
    shell: Shell,
    name: str,
    password: Password = False,
    email: str | None = None,
    operator: bool | None = None,
    disabled: Annotated[bool | None, Option("--disable/--enable")] = None,
) -> None:
    """Change a user. A new password ends their sessions, and disabling stops their tokens too."""
    body = given(
        email=email, operator=operator, disabled=disabled, password=_new_password(password)
    )
    user = shell.api.patch("users", name, json=body)
    shell.done(user, f"Updated user {user['name']}.")


@app.command("delete")
def delete_user(shell: Shell, name: str) -> None:
    """Delete a user and their tokens. What they made stays with its project."""
    shell.done(shell.api.delete("users", name), f"Deleted user {name}.")


def _new_password(wanted: bool) -> str | None:
    return secret("New password", twice=True) if wanted else None
