"""Users of branches and views, each with a token of their own."""

import json

from falsework.client import Client
from falsework_lab import programs
from falsework_lab.guest import served
from outside.belongings import unique_name


class Person:
    def __init__(self, lab, name, project, role):
        self.lab, self.name, self.project = lab, name, project
        self.user = f"user:{name}"
        lab.api.post("users", json={"name": name})
        lab.api.put("projects", project, "members", name, json={"role": role})
        self._token = lab.api.post("tokens", json={"user": name, "role": role}, project=project)
        self.api = Client(lab.plan.url, self._token["token"])

    def falsework(self, *arguments, stdin=""):
        """Runs the product's command as this user, and returns what it prints for `--json`."""
        env = self.lab.client_environment | {"FALSEWORK_TOKEN": self._token["token"]}
        return json.loads(programs.run("falsework", *arguments, "--json", env=env, stdin=stdin))

    def branch(self, name, kind="shared"):
        return self.api.post("branches", json={"name": name, "kind": kind})

    def fork(self, source, name, **wish):
        self.api.post("branches", source, "fork", json={"name": name, **wish})

    def grant(self, kind, branch, rights, **query):
        """Replaces an `acl`, a `file-acl` or a `version-acl`."""
        acl = [{"principal": who, "rights": letters} for who, letters in rights.items()]
        self.api.put("branches", branch, kind, json={"acl": acl}, **query)

    def put(self, branch, path, text, **query):
        """Returns the number of the version that it makes."""
        route, query = ("branches", branch, "file"), {"path": path, **query}
        return self.api.request("PUT", *route, params=query, content=text.encode()).json()["number"]

    def cat(self, branch, path, at=None):
        query = {"path": path, "at": at}
        return self.api.request("GET", "branches", branch, "content", params=query).text

    def view(self, name, *attachments):
        """Each attachment is a branch, where it appears, and a mode."""
        attached = [dict(zip(("branch", "at", "mode"), one, strict=True)) for one in attachments]
        self.api.post("views", json={"name": name, "attachments": attached})

    def mount(self, view, protocol="nfs", **wish):
        return served(self.api, view, protocol, **wish)

    def flush(self, view):
        self.api.post("views", view, "flush")


def team(lab, **roles):
    """People with these names and roles, in a project of their own."""
    project = unique_name()
    lab.api.post("projects", json={"name": project})
    return [Person(lab, f"{name}-{project}", project, role) for name, role in roles.items()]
