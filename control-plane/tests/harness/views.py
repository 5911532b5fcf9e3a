"""Short ways to use views, and a host manager's side of the sync route."""

import base64
import threading
from contextlib import contextmanager

from django.conf import settings
from django.db import connection
from django.utils import timezone

from falsework_control.branches import trees
from falsework_control.views.models import LONGEST_SILENCE, FileHost
from harness.clients import Api

ANYONE = trees.Actor(id="guest", principals=[], revoked=[], unrestricted=True)


def attachment(line):
    source, at, mode = line.split()
    branch, _, path = source.partition(":")
    named = None if branch == "none" else branch
    return {"at": at, "branch": named, "path": path or "/", "mode": mode}


def view(api, name, *lines, expect=201):
    wish = {"name": name, "attachments": list(map(attachment, lines))}
    return api.post("/views", wish, expect=expect).json()


def mount(api, name, *lines, expect=201, **wish):
    """With lines, it makes a view of the same name first."""
    if lines:
        view(api, name, *lines)
    return api.post("/mounts", {"name": name, "view": name, **wish}, expect=expect).json()


def content(root, path):
    return b"".join(trees.read(ANYONE, root, path, 0, None)[1])


def silence(host):
    FileHost.objects.filter(name=host.name).update(seen_at=timezone.now() - LONGEST_SILENCE)


def names(api):
    return [branch["name"] for branch in api.items("/branches")]


class Host:
    """Keeps what a host manager does. Its clients' writes are made by the store's edit route."""

    def __init__(self, name="alpha"):
        self.name, self.api = name, Api(settings.AGENT_TOKEN, prefix="/agent/v1")
        self.known, self.flush, self.mounts, self.trees, self.held = "", 0, {}, {}, {}

    def send(self, expect=200, **changes):
        """A request whose answer is lost."""
        report = {
            "version": 1,
            "address": "192.0.2.5",
            "port": 2049,
            "known": self.known,
            "flushed": self.flush,
            "trouble": "",
            "mounts": [{"id": one, "hoarded": False, "socket": None} for one in self.mounts],
            "trees": list(self.held.values()),
        }
        route = f"/file-hosts/{self.name}/sync"
        return self.api.post(route, report | changes, expect=expect).json()

    def sync(self, **changes):
        answer = self.send(**changes)
        self.known, self.flush = answer["digest"], answer["flush"]
        if answer["mounts"] is not None:
            self.mounts = {one["id"]: one for one in answer["mounts"]}
        self.trees = {tree["id"]: tree for tree in answer["trees"]}
        self.held = {
            one: {"id": one, "base": tree["root"], "root": None, "writers": [], "was_away": False}
            for one, tree in self.trees.items()
        } | {one: self.held[one] for one in answer["waiting"]}
        return answer

    def attached(self, mount):
        return {one["at"]: one for one in self.mounts[mount["id"]]["attachments"]}

    def tree(self, mount, at="/"):
        return self.trees[self.attached(mount)[at]["tree"]]

    def write(self, mount, files, at="/", *, was_away=False):
        """Paths are the tree's, and None removes one. Returns the new root."""
        held = self.held[self.attached(mount)[at]["tree"]]
        edits = [
            {"op": "remove", "path": path}
            if data is None
            else {"op": "put", "path": path, "content": base64.b64encode(data).decode()}
            for path, data in files.items()
        ]
        held["root"] = trees.edit(ANYONE, held["root"] or held["base"], edits).root
        held["writers"].append(self.mounts[mount["id"]]["writer"])
        held["was_away"] = was_away
        return held["root"]

    @contextmanager
    def running(self, turn=None):
        """Takes turns on a thread, by default syncs. It needs a database that commits."""
        stop, failures = threading.Event(), []

        def loop():
            try:
                while not stop.wait(0.05):
                    (turn or self.sync)()
            except Exception as error:
                failures.append(error)
            finally:
                connection.close()

        thread = threading.Thread(target=loop)
        thread.start()
        try:
            yield
        finally:
            stop.set()
            thread.join()
        assert failures == []
