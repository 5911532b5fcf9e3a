from falsework.shell import Noun, Shell

app = Noun("project", "Projects own instances, images and networks.")


@app.command("list")
def list_projects(shell: Shell) -> None:
    """List the projects that you belong to."""
    shell.table(shell.api.list("projects"), "name", "description", "id")
