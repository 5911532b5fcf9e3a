from falsework import config
from falsework.client import given
from falsework.shell import Noun, Shell

app = Noun("project", "Projects own instances, images and networks.")


@app.command("create")
def create_project(shell: Shell, name: str, description: str | None = None) -> None:
    """Create a project. For operators."""
    project = shell.api.post("projects", json=given(name=name, description=description))
    shell.done(project, f"Created project {name}.")


@app.command("list")
def list_projects(shell: Shell) -> None:
    """List the projects that you belong to."""
    shell.table(shell.api.list("projects"), "name", "description", "id")


@app.command("show")
def show_project(shell: Shell, name: str) -> None:
    """Show a project."""
    shell.show(shell.api.get("projects", name))


@app.command("update")
def update_project(shell: Shell, name: str, description: str | None = None) -> None:
    """Change a project's description."""
    project = shell.api.patch("projects", name, json=given(description=description))
    shell.done(project, f"Updated project {project['name']}.")


@app.command("use")
def use_project(shell: Shell, name: str) -> None:
    """Work in this project from now on, unless --project says otherwise."""
    shell.api.project = None
    project = shell.api.get("projects", name)
    config.write(config.stored_for(shell.api.url) | {"project": project["name"]})
    shell.done(project, f"Now working in project {project['name']}.")


@app.command("delete")
def delete_project(shell: Shell, name: str) -> None:
    """Delete an empty project, with its members, tokens and webhooks. For operators."""
    shell.done(shell.api.delete("projects", name), f"Deleted project {name}.")
