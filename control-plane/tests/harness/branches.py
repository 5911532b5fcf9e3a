"""Short ways to use branches through the API."""

import io
import tarfile

from harness.workflows import settle


def acl(grants):
    return [{"principal": principal, "rights": rights} for principal, rights in grants.items()]


def create(api, name, **wish):
    return api.post("/branches", {"name": name, **wish}, expect=201).json()


def fork(api, source, name, expect=201, **wish):
    return api.post(f"/branches/{source}/fork", {"name": name, **wish}, expect=expect).json()


def merge(api, source, target, expect=200, **wish):
    return api.post(f"/branches/{target}/merge", {"source": source, **wish}, expect=expect).json()


def roll_back(api, branch, to, expect=200, **wish):
    return api.post(f"/branches/{branch}/roll-back", {"to": str(to), **wish}, expect=expect).json()


def put(api, branch, path, content, expect=200, **query):
    route = f"/branches/{branch}/file"
    return api.put(route, content=content, path=path, expect=expect, **query).json()


def edit(api, branch, *edits, expect=200):
    return api.post(f"/branches/{branch}/edits", {"edits": edits}, expect=expect).json()


def grant(api, branch, grants, kind="acl", expect=200, **query):
    return api.put(
        f"/branches/{branch}/{kind}", {"acl": acl(grants)}, expect=expect, **query
    ).json()


def cat(api, branch, path, **query):
    """The file's bytes, or the status of the refusal."""
    reply = api.get(f"/branches/{branch}/content", path=path, **query)
    return reply.getvalue() if reply.status_code == 200 else reply.status_code


def files(api, branch, **query):
    """The content of every regular file, by path."""
    reply = api.get(f"/branches/{branch}/archive", **query)
    assert reply.status_code == 200, reply.content
    with tarfile.open(fileobj=io.BytesIO(reply.getvalue())) as archive:
        regular = [member for member in archive if member.isreg()]
        return {
            "/" + member.name.removeprefix("./"): archive.extractfile(member).read()
            for member in regular
        }


def log(api, branch):
    return [version["number"] for version in api.items(f"/branches/{branch}/versions")]


def pages(api, route, /, **query):
    """The items of all pages."""
    items, cursor = [], ""
    while cursor is not None:
        page = api.get(route, cursor=cursor, expect=200, **query).json()
        items, cursor = items + page["items"], page["next_cursor"]
    return items


def search(api, **query):
    """The name of the branch and the path of each match."""
    return sorted(
        (branch["name"], file["path"])
        for finding in pages(api, "/branch-findings", **query)
        for branch in finding["branches"]
        for file in finding["files"]
    )


def tar(contents):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for name, content in contents.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return buffer.getvalue()


def upload(api, branch, content, **wish):
    """Sends an archive in one piece, and returns its import's route."""
    job = api.post(f"/branches/{branch}/imports", {"format": "tar", **wish}, expect=201).json()
    route = f"/branches/{branch}/imports/{job['id']}"
    api.put(f"{route}/content", content=content, offset=0, last=True, expect=200)
    return route


def outcome(api, route):
    settle(rounds=3)
    return api.get(route, expect=200).json()
