import secrets
from enum import StrEnum
from functools import partial
from typing import Annotated

from typer import Option

from falsework.client import Json, given
from falsework.instances import capture, encryption, seed, vm
from falsework.instances.goals import Goal
from falsework.instances.outcome import (
    Force,
    Timeout,
    Wait,
    addresses_of,
    finish,
    place_of,
    summary,
    wait_for,
)
from falsework.quantities import parse_rate
from falsework.shell import Noun, Shell

app = Noun("instance", "Servers and VMs, with an OS on them.")
app.add_typer(capture.app)
app.add_typer(encryption.app)
app.add_typer(vm.app)


class Kind(StrEnum):
    METAL = "metal"
    VM = "vm"


class Method(StrEnum):
    AUTO = "auto"
    STREAM = "stream"
    DIRECT = "direct"


class SpreadBy(StrEnum):
    RACK = "rack"
    ZONE = "zone"


class SpreadPolicy(StrEnum):
    STRICT = "strict"
    BALANCED = "balanced"


Flavor = Annotated[str | None, Option(help="The class of hardware.")]
Zone = Annotated[str | None, Option(help="Use a node in this zone.")]
NodeTags = Annotated[list[str] | None, Option("--node-tag", help="Use a node with this tag.")]
Tags = Annotated[list[str] | None, Option("--tag", help="A tag to find the instance by.")]
FillRate = Annotated[
    str | None,
    Option(metavar="SIZE|unlimited", help="The most to copy in the background each second."),
]
LatencyBound = Annotated[
    int | None,
    Option(metavar="MS", help="The copy yields to keep the guest's mean disk latency within this."),
]
UserData = Annotated[str | None, Option(metavar="FILE", help="For cloud-init; - reads stdin.")]
SshKeys = Annotated[
    list[str] | None,
    Option("--ssh-key", metavar="NAME|FILE", help="One of the project's keys, or a .pub file."),
]


@app.command()
def create(
    shell: Shell,
    name: str,
    image: Annotated[str | None, Option(help="A name or an id; NAME@N for a version.")] = None,
    view: Annotated[
        str | None, Option(help="Boot with this view as its root, and no disk.")
    ] = None,
    kernel: Annotated[str | None, Option(metavar="PATH", help="The view's kernel.")] = None,
    initrd: Annotated[str | None, Option(metavar="PATH", help="The view's initrd.")] = None,
    kernel_arguments: Annotated[str | None, Option(help="More, for the view's kernel.")] = None,
    kind: Kind = Kind.METAL,
    snapshot: Annotated[str | None, Option(help="Clone this, in place of an image.")] = None,
    attached: vm.Views = None,
    network_service: vm.NetworkService = None,
    host: vm.Host = None,
    disk_host: vm.DiskHost = None,
    count: Annotated[int | None, Option(help="Create NAME-1 to NAME-count, or none.")] = None,
    flavor: Flavor = None,
    zone: Zone = None,
    node_tags: NodeTags = None,
    node: Annotated[str | None, Option(help="Use this node. For operators.")] = None,
    spread_group: Annotated[str | None, Option(help="Keep this group's members apart.")] = None,
    spread_by: SpreadBy | None = None,
    spread_policy: SpreadPolicy | None = None,
    method: Method = Method.AUTO,
    networks: Annotated[list[str] | None, Option("--network", help="A network to join.")] = None,
    addresses: Annotated[list[str] | None, Option("--address", help="A reserved address.")] = None,
    ssh_keys: SshKeys = None,
    user_data: UserData = None,
    fill_rate: FillRate = None,
    latency_bound: LatencyBound = None,
    encrypt: Annotated[bool, Option("--encrypt", help="Put only ciphertext on its disk.")] = False,
    require_trust: Annotated[bool, Option("--require-trust", help="Use a trusted node.")] = False,
    tags: Tags = None,
    protect: Annotated[bool, Option("--protect", help="Refuse delete and reinstall.")] = False,
    wait: Annotated[bool, Option("--wait", help="Show progress until the OS runs.")] = False,
    timeout: Timeout = None,
) -> None:
    """Start an OS on a free node, or as a VM. Without --ssh-key it gets all the project's keys."""
    body = _seed(shell, ssh_keys, user_data) | given(
        name=name,
        image=image,
        view=view,
        kernel=kernel,
        initrd=initrd,
        kernel_arguments=kernel_arguments,
        kind=kind,
        snapshot=snapshot,
        views=vm.views(attached),
        network_service=network_service,
        host=host,
        disk_host=disk_host,
        count=count,
        flavor=flavor,
        zone=zone,
        node_tags=node_tags or None,
        node=node,
        spread=given(group=spread_group, by=spread_by, policy=spread_policy) or None,
        method=method,
        networks=networks or None,
        addresses=addresses or None,
        **_fill_rate(fill_rate),
        latency_bound_ms=latency_bound,
        tags=tags or None,
        protected=protect,
        encrypt=encrypt,
        require_trust=require_trust,
    )
    if count is None:
        created = [shell.api.post("instances", json=body)]
    else:
        created = shell.api.post("instance-batches", json=body)["instances"]
    if wait:
        created = wait_for(shell, created, Goal.RUNNING, timeout)
    shell.done(created[0] if count is None else created, "\n".join(map(summary, created)))
    if not wait and not shell.json:
        shell.say(f"Follow it with: falsework instance wait {created[0]['name']} --until running")


@app.command()
def adopt(
    shell: Shell,
    name: str,
    node: Annotated[str, Option(help="An enrolled or adopted node.")],
    addresses: Annotated[
        list[str] | None, Option("--address", help="A reserved address that its OS has.")
    ] = None,
    tags: Tags = None,
) -> None:
    """Make an instance of a server that runs its own OS, without touching it. For operators."""
    body = given(name=name, node=node, addresses=addresses or None, tags=tags or None)
    finish(shell, shell.api.post("instance-adoptions", json=body), None, None)


@app.command()
def disown(shell: Shell, name: str) -> None:
    """Remove an adopted instance, and leave its server running. For operators."""
    shell.done(shell.api.post("instances", name, "disown"), f"{name} is disowned.")


@app.command("list")
def list_instances(
    shell: Shell,
    kind: Kind | None = None,
    host: str | None = None,
    state: str | None = None,
    phase: str | None = None,
    image: str | None = None,
    flavor: str | None = None,
    node: str | None = None,
    zone: str | None = None,
    tag: str | None = None,
    spread_group: str | None = None,
    attention: Annotated[bool, Option("--attention", help="Failed, or with a warning.")] = False,
    search: Annotated[str | None, Option(help="Part of a name.")] = None,
) -> None:
    """List instances."""
    where = given(node=node, zone=zone, tag=tag, spread_group=spread_group, search=search)
    what = given(state=state, phase=phase, image=image, flavor=flavor, attention=attention)
    found = shell.api.list("instances", **what, **where, kind=kind, host=host)
    columns = ("name", "project", "state", "phase", ("filled", _filled), ("on", place_of), "image")
    shell.table(found, *columns, ("addresses", addresses_of))


@app.command()
def show(shell: Shell, name: str) -> None:
    """Show one instance."""
    instance = shell.api.get("instances", name)
    if not shell.json and instance["progress"]:
        del instance["progress"]["map"], instance["progress"]["map_fill"]
    shell.show(instance)


@app.command("wait")
def wait_until(
    shell: Shell,
    name: str,
    until: Annotated[
        Goal, Option(help="A state, a phase, or the OS's call of its ready URL.")
    ] = Goal.RUNNING,
    timeout: Timeout = None,
) -> None:
    """Show progress until the instance gets there. Fails at once if it fails."""
    from falsework.instances.waiting import fetch

    instance = fetch(shell.api, name) if until is Goal.DELETED else shell.api.get("instances", name)
    if instance is None:
        return shell.done(None, f"{name} is deleted.")
    finish(shell, instance, until, timeout)


@app.command()
def stop(
    shell: Shell, name: str, force: Force = False, wait: Wait = False, timeout: Timeout = None
) -> None:
    """Shut the OS down and power off. The instance keeps its node."""
    instance = shell.api.post("instances", name, "stop", json={"force": force})
    finish(shell, instance, Goal.STOPPED if wait else None, timeout)


@app.command()
def start(shell: Shell, name: str, wait: Wait = False, timeout: Timeout = None) -> None:
    """Power on. A disk that is half filled goes on filling."""
    instance = shell.api.post("instances", name, "start")
    finish(shell, instance, Goal.RUNNING if wait else None, timeout)


@app.command()
def reboot(
    shell: Shell, name: str, force: Force = False, wait: Wait = False, timeout: Timeout = None
) -> None:
    """Stop, then start."""
    instance = shell.api.post("instances", name, "reboot", json={"force": force})
    finish(shell, instance, Goal.RUNNING if wait else None, timeout)


@app.command()
def reinstall(
    shell: Shell,
    name: str,
    image: Annotated[str | None, Option(help="Else the version that it has.")] = None,
    method: Method | None = None,
    ssh_keys: SshKeys = None,
    user_data: UserData = None,
    force: Force = False,
    wait: Wait = False,
    timeout: Timeout = None,
) -> None:
    """Replace everything on the OS disk. The node, addresses and other disks are kept."""
    body = _seed(shell, ssh_keys, user_data) | given(image=image, method=method, force=force)
    instance = shell.api.post("instances", name, "reinstall", json=body)
    finish(shell, instance, Goal.RUNNING if wait else None, timeout)


@app.command()
def rescue(shell: Shell, name: str, wait: Wait = False, timeout: Timeout = None) -> None:
    """Restart into a system that runs from memory. Its password is printed on standard error."""
    password = secrets.token_urlsafe(15)
    instance = shell.api.post("instances", name, "rescue", json={"password": password})
    shell.say(f"Log in as user rescue, with the password {password}")
    finish(shell, instance, Goal.RESCUED if wait else None, timeout)


@app.command()
def unrescue(shell: Shell, name: str, wait: Wait = False, timeout: Timeout = None) -> None:
    """Leave rescue, and boot the instance's own OS."""
    instance = shell.api.post("instances", name, "unrescue")
    finish(shell, instance, Goal.RUNNING if wait else None, timeout)


@app.command()
def update(
    shell: Shell,
    name: str,
    new_name: Annotated[str | None, Option("--name")] = None,
    tags: Tags = None,
    protect: Annotated[bool | None, Option("--protect/--no-protect")] = None,
    fill_rate: FillRate = None,
    latency_bound: LatencyBound = None,
) -> None:
    """Rename, tag, protect or pace. The tags given replace the old ones; --tag '' removes them."""
    kept = [tag for tag in tags if tag] if tags else None
    body = given(name=new_name, tags=kept, protected=protect, latency_bound_ms=latency_bound)
    instance = shell.api.patch("instances", name, json=body | _fill_rate(fill_rate))
    shell.done(instance, f"Updated {instance['name']}.")


@app.command()
def delete(shell: Shell, name: str, wait: Wait = False, timeout: Timeout = None) -> None:
    """Power off, release the node and erase all of its disks."""
    finish(shell, shell.api.delete("instances", name), Goal.DELETED if wait else None, timeout)


@app.command()
def timeline(shell: Shell, name: str) -> None:
    """List what has happened to an instance."""
    events = shell.api.list("instances", name, "timeline")
    shell.table(events, "created_at", "type", "actor", "message")


@app.command()
def capacity(
    shell: Shell,
    kind: Kind = Kind.METAL,
    flavor: Flavor = None,
    image: Annotated[str | None, Option(help="Count only the disks that hold it.")] = None,
    zone: Zone = None,
    node_tags: NodeTags = None,
) -> None:
    """Count the nodes or hosts that a new instance could get, filter by filter."""
    found = shell.api.get(
        "capacity", kind=kind, flavor=flavor, image=image, zone=zone, node_tag=node_tags or None
    )
    lines = (f"{step['nodes']:>6}  {step['description']}" for step in found["filters"])
    shell.done(found, "\n".join(lines))


@app.command()
def samples(shell: Shell, name: str) -> None:
    """List the VMM's reports on the fill, oldest first."""
    columns = ("filled_bytes", "bytes_per_second", "demand_reads", "demand_latency_us")
    rows = shell.api.list("instances", name, "samples")
    shell.table(rows, "reported_at", *columns, "guest_latency_us")


@app.command()
def statistics(shell: Shell, days: int = 14) -> None:
    """Show how long instances took on each day, from the request."""
    found = shell.api.get("instance-statistics", days=days)
    if shell.json:
        return shell.done(found, "")
    times = ((goal, partial(_times, goal)) for goal in ("running", "bare_metal"))
    shell.table(found["days"], "date", *times)


def _times(goal: str, day: Json) -> str | None:
    form = "{count} in {median_seconds:.0f} s (median), {p95_seconds:.0f} s (95%)"
    return form.format(**day[goal]) if day[goal] else None


def _seed(shell: Shell, ssh_keys: list[str] | None, user_data: str | None) -> Json:
    return (seed.ssh_keys(ssh_keys) if ssh_keys else {}) | seed.user_data(user_data, shell.say)


def _fill_rate(text: str | None) -> Json:
    return {} if text is None else {"fill_bytes_per_second": parse_rate(text)}


def _filled(instance: Json) -> str | None:
    progress = instance["progress"]
    if not progress or not progress["total_bytes"]:
        return None
    return f"{100 * progress['filled_bytes'] // progress['total_bytes']}%"


@app.command()
def console(shell: Shell, name: str) -> None:
    """Attach to the serial console. Ctrl-] leaves it."""
    from falsework.instances.terminal import attach

    attach(shell.api, shell.api.get("instances", name)["id"])


@app.command("console-log")
def console_log(shell: Shell, name: str) -> None:
    """Print the end of what the serial port has printed."""
    from falsework.instances.terminal import plain

    log = shell.api.get("instances", name, "console-log")
    shell.done(log, plain(log["text"]) or log["message"])
