"""Making, changing and deleting mounts."""

import secrets

from falsework_control.accounts.callers import Caller
from falsework_control.accounts.models import Project, Token
from falsework_control.branches import trees
from falsework_control.branches.access import Person
from falsework_control.events.timeline import record
from falsework_control.frame.problems import Conflict, Forbidden, Invalid
from falsework_control.images import collection
from falsework_control.views import access, hosts
from falsework_control.views.models import FileHost, Mandate, Mount, MountProtocol, View
from falsework_control.views.quotas import MOUNTS
from falsework_control.views.schemas import MountChange, MountIn


def create(caller: Caller, wish: MountIn, token: Token | None = None) -> Mount:
    view = _view(caller, caller.project(), wish.view)
    _check_clients(wish.protocol, wish.clients)
    if wish.protocol == MountProtocol.LINK:
        raise Invalid("Only a VM's view is served over a link.", field="protocol")
    host = _host(caller, wish.host) if wish.host else hosts.least_loaded()
    return _add(caller, view, host, wish, token)


def for_machine(
    caller: Caller, name: str, view: View, host: FileHost, protocol: MountProtocol
) -> Mount:
    wish = MountIn(name=name, view=str(view.id), host=None, protocol=protocol, hoard=False)
    return _add(caller, _view(caller, view.project, wish.view), host, wish, None)


def _add(caller: Caller, view: View, host: FileHost, wish: MountIn, token: Token | None) -> Mount:
    project, person = view.project, Person.of(caller)
    collection.hold_off()
    MOUNTS.claim(project)
    mount = Mount.objects.create(
        project=project,
        view=view,
        host=host,
        mandate=Mandate.of(person),
        token=token,
        key=secrets.token_hex(16),
        empty_root=_empty_root(person),
        **wish.model_dump(exclude={"view", "host"}),
    )
    record(mount, "created", f"It was created, for {view} on {host}.")
    return access.mounts().get(id=mount.id)


def update(caller: Caller, mount: Mount, wish: MountChange) -> Mount:
    values = wish.changes()
    _check_clients(mount.protocol, wish.clients or [])
    if wish.view:
        values["view"] = _view(caller, mount.project, wish.view)
    if wish.host:
        if mount.host.token_sha256:
            raise Conflict(f"{mount} is a VM's, and moves with that.", field="host")
        values["host"] = _host(caller, wish.host)
    if any(value != getattr(mount, name) for name, value in values.items() if name != "name"):
        if not (caller.is_operator or access.is_makers(caller, mount)):
            raise Forbidden(f"{mount} has its maker's rights, so others may only rename it.")
        values |= {"served": False, "hoarded": False, "socket": ""}
    mount.update(**values)
    record(mount, "updated", "It was updated.")
    return access.mounts().get(id=mount.id)


def delete(mount: Mount) -> None:
    """What its host has yet to send of its branches still lands."""
    record(mount, "deleted", "It was deleted.")
    mount.delete()


def end_with(sender: Token, **_: object) -> None:
    """The mounts stay, with nobody's rights. What their hosts have yet to send still lands."""
    for mount in Mount.objects.filter(token=sender).order_by("id"):
        mount.update(mandate=None)
        record(mount, "updated", "It lost its rights, since the token that made it was revoked.")


def _view(caller: Caller, project: Project, reference: str) -> View:
    view = caller.refer(access.views().filter(project=project), reference, "view")
    for attachment in view.attachments.all():
        if attachment.branch_id and not attachment.branch:
            detail = f"The branch at {attachment.at!r} was deleted."
            raise Conflict(detail, code="branch-gone", field="view")
        if access.through(attachment, Person.of(caller)) == "none":
            raise Forbidden(f"You may not read the branch at {attachment.at!r}.", field="view")
    return view


def _host(caller: Caller, reference: str) -> FileHost:
    return caller.refer(FileHost.objects.filter(token_sha256=""), reference, "host")


def _check_clients(protocol: str, clients: list[str]) -> None:
    if clients and protocol != MountProtocol.NFS:
        raise Invalid("Only an NFS mount has clients with addresses.", field="clients")


def _empty_root(person: Person) -> str:
    actor = person.actor()
    like_tmp = {"op": "set", "path": "/", "mode": 0o1777}
    return trees.edit(actor, trees.empty(actor).root, [like_tmp]).root
