"""The provider under real Terraform and OpenTofu. Nothing boots here."""

import signal

import pytest
from outside import belongings
from outside.server import DEADLINE
from outside.site import imported, record, small
from outside.terraform import CONFIGURATIONS, EXAMPLES, TOOLS, Terraform

from falsework.client import Client
from falsework_lab import images
from falsework_lab.services import FILE_HOST
from falsework_lab.waiting import wait_for

COLLECTIONS = {
    "address": "addresses",
    "approval": "approvals",
    "image": "images",
    "network": "networks",
    "ssh_key": "ssh-keys",
    "token": "tokens",
    "flavor": "flavors",
    "node": "nodes",
    "project": "projects",
}
KINDS = {*COLLECTIONS, "membership", "quota"}
MOTD = {"path": "/etc/motd"}


def each(action, *kinds):
    return {f"{kind}.it": action for kind in kinds}


def left(api, state):
    """The kinds whose resource the API still has."""
    return [
        kind
        for kind, collection in COLLECTIONS.items()
        if state[f"{kind}.it"]["id"] in (found["id"] for found in api.list(collection))
    ]


@pytest.mark.parametrize("tool", TOOLS)
def test_each_resource_is_created_updated_imported_mended_and_destroyed(site, tmp_path, tool):
    lab, api, name = site.lab, site.lab.api, belongings.unique_name()
    api.post("users", json={"name": name})
    node, key = lab.rack(small()), belongings.public_key(tmp_path)
    given = {"node": lab.enrolment(node), "public_key": key, "file": belongings.disk_file(tmp_path)}
    first = Terraform(tool, lab, tmp_path, CONFIGURATIONS / "resources", name=name, **given)

    def shown(kind):
        return api.get(COLLECTIONS[kind], first.state[f"{kind}.it"]["id"])

    def path(kind):
        return COLLECTIONS[kind], second.state[f"{kind}.it"]["id"]

    def limits():
        return {it["name"]: it["limit"] for it in api.get("projects", name, "quotas")["quotas"]}

    assert first.apply() == each("create", *KINDS)
    assert first.plan(public_key=key.replace("a comment", "another")) == {}
    assert first.output("found") == {
        kind: shown(kind)["id"] for kind in set(COLLECTIONS) - {"token", "approval"}
    }
    assert shown("flavor")["standby_nodes"] == 2
    caller = Client(lab.plan.url, first.state["token.it"]["token"]).get("caller")
    assert [(it["name"], it["role"]) for it in caller["projects"]] == [(name, "viewer")]

    news = {"public_key": belongings.public_key(tmp_path), "file": belongings.disk_file(tmp_path)}
    changes = each("update", *KINDS) | each("replace", "ssh_key", "token", "approval")
    assert first.apply(second=True, **news) == changes
    assert first.plan() == {}
    assert shown("project")["description"] == "${not a template} <b>é</b>"
    assert api.get("projects", name, "members", name)["role"] == "admin"
    assert (limits()["instances"], limits()["webhooks"]) == (5, None)
    assert (shown("flavor")["cpu_count"], shown("flavor")["node_tags"]) == (8, [])
    assert shown("flavor")["standby_nodes"] == 0
    assert (shown("image")["version"], shown("image")["shared_with"]) == (2, ["default"])
    assert (shown("node")["state"], shown("node")["maintenance"]) == ("available", True)
    assert {
        (it["cidr"], it["gateway"], *it["dns_servers"]) for it in shown("network")["subnets"]
    } == {(cidr, None) for cidr in ("192.0.2.0/24", "198.51.100.0/24", "2001:db8::/64")}

    second = Terraform(tool, lab, tmp_path, CONFIGURATIONS / "resources", **first.variables)
    second.plan_imports(
        {f"{kind}.it": f"{name}/{name}" for kind in KINDS}
        | {f"{kind}.it": name for kind in ("project", "quota", "flavor")}
        | {"node.it": node.name}
        | {f"{kind}.it": shown(kind)["id"] for kind in ("address", "approval")}
    )
    # An update records what the API cannot tell, or narrows the quotas to those that are named.
    adopted = each("import", *KINDS) | each("update", "image", "node", "quota")
    assert second.apply() == adopted
    (second.folder / "imports.tf.json").unlink()
    assert second.plan() == {}
    assert left(api, first.state) == left(api, second.state) == list(COLLECTIONS)
    assert shown("image")["version"] == 2

    for kind in ("project", "flavor", "network", "image"):
        api.patch(*path(kind), json={"description": "By hand"})
    api.patch(*path("address"), json={"name": "by-hand"})
    api.patch(*path("node"), json={"rack": "by-hand"})
    api.put("projects", name, "members", name, json={"role": "member"})
    api.patch("projects", name, "quotas", json={"limits": {"instances": 9}})
    for kind in ("ssh_key", "token", "approval"):
        api.delete(*path(kind))
    (second.folder / "lookups.tf").unlink()
    assert second.apply() == each("update", *KINDS) | each("create", "ssh_key", "token", "approval")
    assert second.plan() == {}

    state = second.state
    assert second.destroy() == each("delete", *KINDS)
    assert left(api, state) == []

    # To the first folder, all of it has now been deleted by hand.
    (first.folder / "lookups.tf").unlink()
    assert first.plan() == each("create", *KINDS)
    first.run("destroy", "-auto-approve", "-refresh=false")
    assert first.state == {}


@pytest.mark.parametrize("tool", TOOLS)
def test_an_instance_is_planned_and_is_never_lost(site, tmp_path, tool):
    lab, api, name = site.lab, site.lab.api, belongings.unique_name()
    image, zone = imported(lab, images.image("tiny")), belongings.zone_of(site, 3)
    given = {
        "name": name,
        "image": image,
        "zone": zone,
        "user_data": "a secret",
        "latency_bound": 20,
        "wait_for": "none",
    }
    # Without a worker an instance has its node and its address, and gets no further.
    site.stop("worker")
    first = Terraform(tool, lab, tmp_path, CONFIGURATIONS / "instance", **given)

    assert "a secret" not in first.run("apply", "-auto-approve")
    assert first.output("address") == lab.instance(name)["addresses"][0]["address"]
    assert first.plan(image="{name}@{version}".format_map(api.get("images", image))) == {}
    assert first.plan(user_data="another") == each("replace", "instance")
    assert first.plan(user_data="another", reinstall=True) == each("update", "instance")
    assert lab.instance(name)["latency_bound_ms"] == 20
    first.apply(tags=["b", "a"], fill_rate=65536, latency_bound=50)
    assert lab.instance(name)["fill_bytes_per_second"] == 65536
    first.apply(fill_rate=None, latency_bound=None)
    assert lab.instance(name)["fill_bytes_per_second"] is None
    assert lab.instance(name)["latency_bound_ms"] == 50

    second = Terraform(tool, lab, tmp_path, CONFIGURATIONS / "instance", **first.variables)
    second.plan_imports({"instance.it": f"default/{name}"})
    second.apply()
    assert second.state["instance.it"] | {"image": image} == first.state["instance.it"]

    api.patch("instances", name, json={"tags": ["by-hand"]})
    assert first.apply()["instance.it"] == "update"
    assert sorted(lab.instance(name)["tags"]) == ["a", "b"]
    api.delete("instances", name)
    assert first.plan() == each("create", "instance")
    first.destroy()

    first.variables |= {"name": f"{name}-late", "wait_for": "running", "timeout": "5s"}
    assert "timeouts.create (5s) ran out" in first.run("apply", "-auto-approve", fails=True)
    assert first.state["instance.it"]["id"] == lab.instance(f"{name}-late")["id"]
    assert first.plan() == each("replace", "instance")
    api.delete("instances", f"{name}-late")

    first.variables |= {"name": f"{name}-cut", "timeout": "10m"}
    with first.start("apply", "-auto-approve") as process:
        (made,) = wait_for(
            "the instance", lambda: list(api.list("instances", search=f"{name}-cut")), DEADLINE
        )
        process.send_signal(signal.SIGINT)
        process.communicate()
    assert first.state["instance.it"]["id"] == made["id"]
    api.delete("instances", made["id"])


@pytest.mark.parametrize("tool", TOOLS)
def test_branches_acls_views_and_mounts_and_no_fork_is_lost(site, tmp_path, tool):
    lab, name = site.lab, belongings.unique_name()
    project = lab.api.post("projects", json={"name": name})
    api = Client(lab.plan.url, lab.api.token, project=name)
    api.post("branches", json={"name": "base"})
    for text in ("old", "new"):
        belongings.put_file(api, "base", "/etc/motd", text)
    kinds = ("branch", "branch_acl", "file_acl", "view", "mount")
    others = {"branch.empty", "branch.snapshot"}

    def start(**variables):
        terraform = Terraform(tool, lab, tmp_path, CONFIGURATIONS / "branches", **variables)
        terraform.env["FALSEWORK_PROJECT"] = name
        return terraform

    def grants(*route, **query):
        return {it["principal"]: it["rights"] for it in api.get(*route, **query)["acl"]}

    first = start(project_id=project["id"], host=FILE_HOST)
    assert first.apply() == each("create", *kinds) | dict.fromkeys(others, "create")
    assert first.plan() == {}
    mount, fork = api.get("mounts", "web-1"), api.get("branches", "web")
    assert (mount["state"], mount["source"]) == ("serving", first.state["mount.it"]["source"])
    assert first.output("found") == [fork["id"], mount["view_id"], mount["options"]]
    assert belongings.read_file(api, "web", "/etc/motd") == b"old"
    assert fork["retention"] == {"keep_versions": 5, "keep_days": None}
    assert grants("branches", "web", "acl") == {f"project:{name}": "nwo"}

    (first.folder / "lookups.tf").unlink()
    api.delete("branches", "base")
    assert first.apply(second=True) == each("update", *kinds)
    assert first.plan() == {}
    renamed = api.get("branches", fork["id"])
    assert (renamed["name"], renamed["retention"]["keep_versions"]) == ("site", None)
    assert grants("branches", "site", "file-acl", **MOTD)["everyone"] == "r"
    assert len(api.get("views", "web")["attachments"]) == 3
    assert first.state["mount.it"]["source"] == mount["source"]
    assert api.get("mounts", "web-1")["hoarded"]

    second = start(**first.variables)
    (second.folder / "lookups.tf").unlink()
    second.plan_imports(
        {"branch.it": f"{name}/site", "branch.empty": "empty", "branch.snapshot": "monday"}
        | {"branch_acl.it": f"{name}/site", "file_acl.it": "site:/etc/motd"}
        | {"view.it": "web", "mount.it": mount["id"]}
    )
    # An update records a source, which the API tells only while it exists.
    adopted = {"branch.it": "update", "branch.snapshot": "update", "branch.empty": "import"}
    assert second.apply() == each("import", *kinds) | adopted
    (second.folder / "imports.tf.json").unlink()

    api.put("branches", "site", "acl", json={"acl": []})
    api.put("branches", "site", "file-acl", json={"acl": None}, **MOTD)
    api.patch("views", "web", json={"attachments": []})
    api.delete("mounts", "web-1")
    mended = each("update", "branch_acl", "view") | each("create", "file_acl", "mount")
    assert second.apply() == mended
    api.post("branches", "site", "edits", json={"edits": [{"op": "remove", **MOTD}]})
    assert second.destroy().keys() == each("delete", *kinds).keys() - {"file_acl.it"} | others

    assert [list(api.list(one)) for one in ("branches", "views", "mounts")] == [[], [], []]
    assert first.plan().keys() == each("create", *kinds).keys() | others


def test_a_node_that_is_held_since_a_restore_stays_so(site, tmp_path):
    lab, node = site.lab, site.lab.enrolment(site.lab.rack(small()))
    source = CONFIGURATIONS / "node"
    terraform = Terraform("terraform", lab, tmp_path, source, node=node, reason="Fans")

    def shown(*names):
        return [lab.api.get("nodes", node["name"])[name] for name in names]

    terraform.apply()
    terraform.variables |= {"reason": None, "rack": "A1"}
    terraform.run("plan", "-out=earlier")
    record(lab, "doubt", name=node["name"])

    terraform.run("apply", "earlier")
    assert shown("in_doubt", "rack") == [True, "A1"]
    assert "is held since a restore" in terraform.run("plan", "-detailed-exitcode")
    assert terraform.apply(reason="Disks", rack="B2") == each("update", "node")
    assert shown("in_doubt", "rack") == [True, "B2"]

    lab.falsework("node", "maintenance", node["name"], "--end")
    terraform.apply()
    assert shown("in_doubt", "maintenance_reason") == [False, "Disks"]


def test_an_instance_has_a_view_as_its_root(site, tmp_path):
    lab, wish = site.lab, belongings.diskless_wish(site)
    site.stop("worker")
    terraform = Terraform("terraform", lab, tmp_path, CONFIGURATIONS / "instance", **wish)

    terraform.apply()

    made = lab.instance(wish["name"])
    assert (made["view"], made["kernel_arguments"], made["image"]) == (wish["view"], "a=1", None)
    assert terraform.plan() == {}
    assert terraform.plan(kernel_arguments=None) == each("replace", "instance")
    lab.api.delete("instances", made["id"])


def test_a_tenants_instance_outlives_renames_new_addresses_and_a_wrong_token(site, tmp_path):
    lab, api, name = site.lab, site.lab.api, belongings.unique_name()
    api.post("projects", json={"name": name})
    own, foreign = (
        api.post("tokens", json={"role": "member"}, project=project)["token"]
        for project in ("default", name)
    )
    api.post("flavors", json={"name": name})
    spare = api.post("addresses", json={"name": name})["address"]
    given = {"name": name, "flavor": name, "zone": belongings.zone_of(site, 1), "wait_for": "none"}
    given["image"] = imported(lab, images.image("tiny"))
    site.stop("worker")
    terraform = Terraform("terraform", lab, tmp_path, CONFIGURATIONS / "instance", **given)
    terraform.env["FALSEWORK_TOKEN"] = own
    terraform.apply()

    terraform.variables |= {"flavor": f"{name}-new", "user_data": ""}
    assert "Refer to it by its id" in terraform.run("plan", fails=True)
    api.patch("flavors", name, json={"name": f"{name}-new"})
    assert terraform.apply(reserved=[name]) == each("update", "instance")
    assert spare in terraform.state["instance.it"]["addresses"]
    assert terraform.apply(reserved=None) == each("update", "instance")
    assert api.get("addresses", name)["instance_id"] is None

    terraform.env["FALSEWORK_TOKEN"] = foreign
    terraform.run("destroy", "-auto-approve", fails=True)
    assert "instance.it" in terraform.state

    terraform.env["FALSEWORK_TOKEN"] = own
    with terraform.start("destroy", "-auto-approve") as process:
        wait_for("the delete", lambda: lab.instance(name)["state"] == "deleting", DEADLINE)
        site.start("worker")
        assert "1 destroyed" in process.communicate()[0]
    assert list(api.list("instances", search=name)) == []
    api.delete("addresses", name)
    api.delete("flavors", f"{name}-new")


def test_an_adopted_server_is_imported_and_encrypted_in_place(site, tmp_path):
    lab, name, node = site.lab, belongings.unique_name(), site.lab.rack(small(tpm=True))
    site.introduce(node)
    adopted = lab.api.post("instance-adoptions", json={"name": name, "node": node.name})
    # Without a worker the restart is asked for, and never comes.
    site.stop("worker")
    given = {"name": name, "image": None, "zone": None, "wait_for": "none"}
    terraform = Terraform("terraform", lab, tmp_path, CONFIGURATIONS / "instance", **given)
    terraform.plan_imports({"instance.it": name})
    terraform.apply()
    replacing = terraform.run("plan", "-replace=falsework_instance.it", fails=True)
    assert "image is needed to create or replace it" in replacing

    assert terraform.apply(encrypted=True) == each("update", "instance")

    found = lab.instance(name)
    assert (found["id"], found["image"], found["state"]) == (adopted["id"], None, "rebooting")
    assert found["encryption"]["conversion"] == "encrypt"
    assert terraform.plan(encrypted=None) == {}
    assert terraform.plan(encrypted=False) == each("update", "instance")


def test_the_site_example_applies(site, tmp_path):
    lab, name = site.lab, belongings.unique_name()
    rows = [lab.enrolment(lab.rack(small())) for _ in range(2)]
    file = belongings.node_file(tmp_path, rows)
    given = {"node_file": file, "bmc_password": lab.plan.bmc_password, "project": name}
    terraform = Terraform("terraform", lab, tmp_path, EXAMPLES / "site", **given)

    assert lab.plan.bmc_password not in terraform.run("apply", "-auto-approve")
    assert terraform.plan() == {}
    assert [lab.api.get("nodes", row["name"])["state"] for row in rows] == ["enrolled"] * 2
    tenant = Client(lab.plan.url, terraform.output("ci_token"))
    assert tenant.get("networks", "lan")["vlan"] == 100
    assert len(terraform.destroy()) == 7
