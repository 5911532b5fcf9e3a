"""The built collection under real Ansible. Nothing boots here."""

import json

import pytest
from outside import belongings
from outside.ansible import Ansible, converge
from outside.site import imported, record, small

from falsework.client import Client
from falsework_lab import images
from falsework_lab.services import FILE_HOST


@pytest.fixture
def ansible(site, tmp_path):
    return Ansible(site.lab, tmp_path)


@pytest.mark.long
def test_each_module_makes_changes_and_removes_once(site, ansible, tmp_path):
    lab, name = site.lab, belongings.unique_name()
    lab.api.post("users", json={"name": name})
    row = lab.enrolment(lab.rack(small()))
    own, secrets = {"project": name, "name": name}, [lab.plan.bmc_password]
    subnets = [{"cidr": "2001:DB8:0::/64"}, {"cidr": "192.0.2.0/24", "gateway": "192.0.2.1"}]
    spelling = {"mac": row["mac"].upper().replace(":", "-"), "tags": ["z", "a"]}
    made = [
        ("project", {"name": name}),
        ("membership", own | {"role": "viewer"}),
        ("quota", {"project": name, "limits": {"instances": "3"}}),
        ("token", own | {"role": "member"}),
        ("ssh_key", own | {"public_key": belongings.public_key(tmp_path)}),
        (
            "flavor",
            {"name": name, "cpu_count": 4, "node_tags": ["nvme", "fast"], "standby_nodes": 2},
        ),
        ("image", own | {"file": belongings.disk_file(tmp_path)}),
        ("node", row | spelling),
        ("network", own | {"subnets": subnets}),
        ("address", own | {"network": name, "address": "2001:DB8::0:7", "virtual": True}),
        ("approval", {"rack": name, "measurements": [{"pcr": 0, "digest": "AB" * 32}]}),
    ]
    found = converge(ansible, made, secrets)
    assert (found["node"]["state"], found["address"]["address"]) == ("enrolled", "2001:db8::7")
    assert found["token"]["token"]
    assert found["flavor"]["standby_nodes"] == 2

    subnets = [subnets[0] | {"dns_servers": ["2001:DB8::0:53"]}, {"cidr": "198.51.100.0/24"}]
    service = {"state": "available", "commissioning": {"as_is": True}, "maintenance_reason": "Fans"}
    changed = [
        ("project", {"name": name, "description": "<b>é</b>"}),
        ("membership", own | {"role": "admin"}),
        ("quota", {"project": name, "limits": {"instances": None}}),
        ("ssh_key", own | {"public_key": belongings.public_key(tmp_path)}),
        ("flavor", {"name": name, "node_tags": [], "standby_nodes": 0}),
        ("image", own | {"file": belongings.disk_file(tmp_path), "shared_with": ["default"]}),
        ("node", row | service | {"rack": "B2"}),
        ("network", own | {"mtu": 9000, "subnets": subnets}),
    ]
    found = converge(ansible, changed, secrets)
    assert (found["flavor"]["cpu_count"], found["flavor"]["node_tags"]) == (4, [])
    assert found["flavor"]["standby_nodes"] == 0
    assert (found["image"]["version"], found["image"]["shared_with"]) == (2, ["default"])
    assert (found["node"]["state"], found["node"]["maintenance"]) == ("available", True)
    assert {it["cidr"] for it in found["network"]["subnets"]} == {
        "2001:db8::/64",
        "198.51.100.0/24",
    }

    private = next(tmp_path.glob("*.pub")).with_suffix("").read_text()
    refused = [
        ("token", own | {"role": "admin"}),
        ("ssh_key", own | {"public_key": private}),
        ("ssh_key", own | {"public_key": "ssh-ed25519 damaged"}),
    ]
    listing = ("resource_info", own | {"type": "ssh-keys"})
    *refusals, listed = ansible.tasks([*refused, listing], "-vvv", failing=True)
    assert [result["failed"] for result in refusals] == [True] * 3
    assert private.splitlines()[2] not in ansible.output
    assert not listed["changed"]
    assert [key["fingerprint"] for key in listed["resources"]] == [found["ssh_key"]["fingerprint"]]

    absent = [(module, it | {"state": "absent"}) for module, it in made[::-1] if module != "quota"]
    converge(ansible, absent, secrets)
    assert list(lab.api.list("projects", search=name)) == []


@pytest.mark.long
def test_branches_acls_views_and_mounts_change_once(site, ansible):
    lab, name = site.lab, belongings.unique_name()
    project = lab.api.post("projects", json={"name": name})
    base = lab.api.post("branches", json={"name": "base"}, project=name)["id"]
    belongings.put_file(lab.api, base, "/etc/motd", "hello")
    ansible.env["FALSEWORK_PROJECT"] = name
    user = lab.variables["FALSEWORK_USER"]
    motd = {"branch": "web", "path": "/etc/motd"}
    attachments = [
        {"at": "/", "branch": "web", "mode": "read-write"},
        {"at": "/tmp", "mode": "volatile"},
    ]

    made = [
        ("branch", {"name": "web", "source": "base", "retention": {"keep_versions": 5}}),
        ("branch_acl", {"branch": "web", "grants": {f"project:{project['id']}": "own"}}),
        ("file_acl", motd | {"grants": {f"user:{user.upper()}": "cwr"}}),
        ("view", {"name": "web", "attachments": attachments}),
        ("mount", {"name": "web", "view": "web", "host": FILE_HOST, "clients": ["2001:DB8::0:1"]}),
    ]
    found = converge(ansible, made)
    assert (found["branch"]["source"], found["branch"]["kind"]) == ("base", "private")
    assert found["branch_acl"]["grants"] == {f"project:{name}": "nwo"}
    assert found["file_acl"]["grants"] == {f"user:{user}": "rwc"}
    assert (found["mount"]["state"], found["mount"]["host"]) == ("serving", FILE_HOST)

    subtree = {"at": "/old", "branch": base, "path": "/etc", "mode": "read-only"}
    changed = [
        ("branch", {"name": "web", "retention": {}}),
        ("branch", {"name": "monday", "source": "web", "kind": "snapshot", "at": "3"}),
        ("file_acl", motd | {"state": "absent"}),
        ("view", {"name": "web", "attachments": [subtree, *attachments]}),
        ("mount", {"name": "web", "hoard": True, "clients": []}),
    ]
    found = converge(ansible, changed)
    assert (found["branch"]["source_version"], found["mount"]["hoarded"]) == (3, True)

    refused = {
        "another kind": ("branch", {"name": "web", "kind": "shared"}),
        "Give its source": ("branch", {"name": "friday", "kind": "snapshot"}),
        "Put them in quotes": ("branch_acl", {"branch": "web", "grants": {"everyone": False}}),
        "host bits": ("mount", {"name": "web", "clients": ["192.0.2.1/24"]}),
    }
    nowhere = ("file_acl", {"branch": "web", "path": "/nowhere", "state": "absent"})
    *results, missing = ansible.tasks([*refused.values(), nowhere], failing=True)
    assert (missing["failed"], missing["changed"]) == (False, False)
    for cause, result in zip(refused, results, strict=True):
        assert cause in result["msg"]

    absent = {"name": "web", "state": "absent"}
    converge(ansible, [(module, absent) for module in ("mount", "view", "branch")])
    assert [it["name"] for it in lab.api.list("branches", project=name)] == ["base", "monday"]


@pytest.mark.long
def test_an_expired_token_is_replaced_and_its_mounts_stay(site, ansible):
    lab, name = site.lab, belongings.unique_name()
    task = ("token", {"name": name, "role": "member"})
    old = ansible.tasks([task])[0]["token"]
    holder = Client(lab.plan.url, old["token"])
    holder.post("views", json={"name": name, "attachments": [{"at": "/", "mode": "volatile"}]})
    mount = holder.post("mounts", json={"name": name, "view": name})
    expire = f"--command=UPDATE accounts_token SET expires_at = now() WHERE id = '{old['id']}'"
    lab.run("psql", lab.centre.environment()["FALSEWORK_DATABASE_URL"], expire)

    assert converge(ansible, [task])["token"]["id"] != old["id"]

    assert lab.api.get("mounts", mount["id"])["attachments"][0]["access"] == "write"


def test_instances_their_rollout_and_their_inventory(site, ansible, tmp_path):
    lab, name, zone = site.lab, belongings.unique_name(), belongings.zone_of(site, 1)
    image = imported(lab, images.image("tiny"))
    # Without a worker an instance has its node and its address, and gets no further.
    site.stop("worker")
    instance = {"name": name, "image": image, "zone": zone, "wait_for": "none"}
    rollout = {"name": name, "image": image, "selection": {"zone": zone}, "again": True}
    rollout |= {"wait": False, "user_data": "a secret"}
    description = "{{ 6 * 7 }}"
    lab.api.patch("nodes", site.nodes[0].name, json={"rack": description})

    first = instance | {"user_data": "a secret", "latency_bound_ms": 20}
    converge(ansible, [("instance", first)], ["a secret"])
    assert lab.instance(name)["latency_bound_ms"] == 20
    instance["latency_bound_ms"] = 50
    version = lab.api.get("images", image, "versions", "1")["id"]
    tagged = ("instance", instance | {"image": version, "tags": ["web-tier", "a"]})
    attached = ("address", {"name": name, "instance": name})
    found = converge(ansible, [tagged, attached, ("rollout", rollout)], ["a secret"])
    assert found["address"]["instance_id"] == found["instance"]["id"]
    assert found["instance"]["latency_bound_ms"] == 50
    assert found["rollout"]["counts"]["waiting"] == 1

    source = {"plugin": "falsework.cloud.instances", "filters": {"zone": zone}}
    source["compose"] = {"place": "falsework_instance.rack"}
    (tmp_path / "falsework.yml").write_text(json.dumps(source))
    ansible.run("inventory", "-i", "falsework.yml", "--list", "--output", "hosts.json")
    text = (tmp_path / "hosts.json").read_text()
    inventory = json.loads(text, object_hook=lambda it: it.get("__ansible_unsafe", it))
    groups = {"project_default", f"zone_{zone}", "tag_web_tier", "tag_a", "phase_initializing"}
    groups.add("kind_metal")
    assert set(inventory["all"]["children"]) == {
        "ungrouped",
        "falsework",
        "rack____6___7___",
        *groups,
    }
    assert all(inventory[group]["hosts"] == [name] for group in groups)
    variables = inventory["_meta"]["hostvars"][name]
    assert variables["ansible_host"] == found["instance"]["addresses"][0]["address"]
    assert variables["place"] == description

    for state in ("paused", "cancelled"):
        found = converge(ansible, [("rollout", rollout | {"state": state})])
        assert found["rollout"]["state"] == state
    absent = {"state": "absent"}
    converge(ansible, [("rollout", rollout | absent), ("instance", instance | absent)])


@pytest.mark.long
def test_an_instance_gets_a_view_as_its_root_once(site, ansible):
    wish = belongings.diskless_wish(site)
    site.stop("worker")

    made = converge(ansible, [("instance", wish)])["instance"]

    assert (made["view"], made["kernel_arguments"]) == (wish["view"], "a=1")
    site.lab.api.delete("instances", made["id"])


def test_an_adopted_server_is_asked_once_to_encrypt(site, ansible):
    lab, name = site.lab, belongings.unique_name()
    node = lab.rack(small(tpm=True))
    site.introduce(node)
    # Without a worker the restart is asked for, and never comes.
    site.stop("worker")
    instance = {"name": name, "wait_for": "none"}
    ansible.tasks([("adoption", {"name": name, "node": node.name, "tags": [name]})])

    preflight = {"rollout": {"name": name, "selection": {"tags": [name]}, "gate": {"kind": "none"}}}
    words = ("falsework.cloud.encrypt_fleet", "--check", "-e", json.dumps(preflight))
    assert f'"{name}": "{node.mac(0)}"' in ansible.run("playbook", *words)

    found = converge(ansible, [("instance", instance | {"encrypted": True})])["instance"]
    assert (found["state"], found["encryption"]["conversion"]) == ("rebooting", "encrypt")

    refused = {
        "was adopted with its own OS": {"image": "any"},
        "another require_trust": {"require_trust": True},
        "must run while": {"encrypted": False, "state": "stopped"},
        "never be bare-metal": {"wait_for": "bare-metal"},
    }
    tasks = [("instance", instance | wish) for wish in refused.values()]
    for cause, result in zip(refused, ansible.tasks(tasks, failing=True), strict=True):
        assert cause in result["msg"]


@pytest.mark.long
def test_adoption_and_encryption_at_create_happen_once(site, ansible):
    lab, name = site.lab, belongings.unique_name()
    image, zone = imported(lab, images.image("tiny")), belongings.zone_of(site, 1, small(tpm=True))
    node = lab.rack(small())
    site.introduce(node)
    site.stop("worker")
    adoption = {"name": node.name, "node": node.name, "tags": [name]}
    instance = {"name": name, "image": image, "zone": zone, "encrypted": True, "wait_for": "none"}

    found = converge(ansible, [("adoption", adoption), ("instance", instance)])
    assert found["instance"]["encrypted"]
    assert lab.instance(node.name)["image"] is None

    source = {"plugin": "falsework.cloud.instances"}
    source["keyed_groups"] = [{"key": "falsework_instance.image or 'none'", "prefix": "image"}]
    (ansible.folder / "falsework.yml").write_text(json.dumps(source))
    for group, host in (("encrypted", name), ("image_none", node.name)):
        assert host in ansible.run("inventory", "-i", "falsework.yml", "--graph", group)

    absent = {"state": "absent"}
    converge(ansible, [("adoption", adoption | absent), ("instance", instance | absent)])
    assert lab.api.get("nodes", node.name)["state"] == "adopted"


def test_a_node_that_is_held_since_a_restore_stays_so(site, ansible):
    lab = site.lab
    name = lab.api.post("nodes", json=lab.enrolment(lab.rack(small())))["name"]
    record(lab, "doubt", name=name)
    ending = {"name": name, "maintenance_reason": ""}
    replacing = {"name": name, "maintenance_reason": "Fans", "rack": "B2"}

    results = ansible.tasks([("node", ending), ("node", replacing)])

    assert [result["changed"] for result in results] == [False, True]
    assert f"{name} is held since a restore" in ansible.output
    assert lab.api.get("nodes", name).items() >= {"in_doubt": True, "rack": "B2"}.items()


def test_the_playbook_enrols_a_rack_once(site, ansible, tmp_path):
    lab = site.lab
    rows = [lab.enrolment(lab.rack(small())) for _ in range(2)]
    file = belongings.node_file(tmp_path, rows)
    wish = {"node_file": file.name, "commission": True, "commissioning": {"as_is": True}}
    enrol = ("playbook", "falsework.cloud.enrol_rack", "-e", json.dumps(wish))

    def states():
        names = [row["name"] for row in rows]
        return [node["state"] for node in lab.api.list("nodes") if node["name"] in names]

    ansible.run(*enrol, "--check")
    assert states() == []
    assert ansible.changes(*enrol) == 2
    assert states() == ["available"] * 2

    lab.api.post("nodes", rows[0]["name"], "retire")
    lab.wait_until("node", rows[0]["name"], "retired")
    assert ansible.changes(*enrol) == 0
    assert sorted(states()) == ["available", "retired"]
