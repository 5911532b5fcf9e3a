from importlib.metadata import version as installed_version
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from falsework import config
from falsework.client import Client, given
from falsework.errors import FalseworkError
from falsework.prompts import secret
from falsework.shell import Noun, Shell
from falsework.text import cell

app = Noun()

SESSION_COOKIE = "falsework_session"

User = Annotated[str | None, Option("--user", help="Default: ask.")]


@app.command()
def login(
    shell: Shell,
    url: Annotated[str | None, Argument(help="The API. Default: the last one.")] = None,
    user: User = None,
    oidc: Annotated[bool, Option("--oidc", help="Use the identity provider.")] = False,
    token: Annotated[bool, Option("--token", help="Ask for a token, and keep that.")] = False,
    ca_file: Annotated[Path | None, Option(help="A private CA's certificate.")] = None,
) -> None:
    """Sign in, and keep the session in the config file."""
    known = config.effective(url)
    if "url" not in known:
        raise FalseworkError("Name the API: falsework login https://HOST")
    ca = str(ca_file.resolve()) if ca_file else known.get("ca_file")
    api = Client(known["url"], ca_file=ca)
    credential = secret("Token").strip() if token else _open_session(shell, api, user, oidc)

    signed_in = Client(api.url, credential, ca_file=ca)
    caller = signed_in.get("caller")
    project = shell.project and signed_in.get("projects", shell.project)["name"]
    config.write(given(url=api.url, token=credential, project=project, ca_file=ca))
    until = f", until {cell(caller['expires_at'], 'expires_at')}" if caller["expires_at"] else ""
    shell.done(caller, f"Signed in to {api.url} as {caller['user']}{until}.")
    if config.effective().get("token") != credential:
        shell.say("warning: FALSEWORK_URL or FALSEWORK_TOKEN is set, and takes precedence.")


def _open_session(shell: Shell, api: Client, user: str | None, oidc: bool) -> str:
    if oidc:
        # Its web server is slow to import, and every other command would pay for that.
        from falsework import browser_sign_in

        browser_sign_in.sign_in(api, shell.say)
    else:
        name = user or typer.prompt("User", err=True)
        api.post("auth", "login", json={"username": name, "password": secret("Password")})
    return api.http.cookies[SESSION_COOKIE]


@app.command()
def logout(shell: Shell) -> None:
    """End the session, and remove it from the config file. A token is only forgotten."""
    stored = config.read()
    if credential := stored.pop("token", None):
        config.write(stored)
        Client(stored.get("url", ""), credential, ca_file=stored.get("ca_file")).post(
            "auth", "logout"
        )
    shell.done(None, "Signed out.")


@app.command()
def passwd(shell: Shell, user: User = None) -> None:
    """Change your password, which ends all of your sessions."""
    body = {
        "username": user or shell.api.get("caller")["user"],
        "password": secret("Present password"),
        "new_password": secret("New password", twice=True),
    }
    shell.done(shell.api.post("auth", "password", json=body), "Changed the password.")


@app.command()
def whoami(shell: Shell) -> None:
    """Show who you are to the API, and your roles."""
    caller = shell.api.get("caller")
    if shell.json:
        return shell.done(caller, "")
    roles = [f"{project['role']} in {project['name']}" for project in caller["projects"]]
    shown = {"roles": "operator" if caller["operator"] else roles}
    shell.show(
        {"url": shell.api.url, "user": caller["user"], **shown, "expires_at": caller["expires_at"]}
    )


@app.command()
def version(shell: Shell) -> None:
    """Show the version of this command, and of the server if one is set."""
    server = shell.api.get("version")["version"] if "url" in config.effective() else None
    shell.show({"client": installed_version("falsework"), "server": server})
