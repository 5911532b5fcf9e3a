"""The collection's hosts, VMs, snapshots, QoS, services and policies, under real Ansible."""

import json

import pytest
from outside import belongings, tiny
from outside.ansible import Ansible, converge
from outside.disks import MIB
from outside.site import imported, small

from falsework_lab import images
from falsework_lab.vm import Vm

pytestmark = pytest.mark.long


def test_a_host_is_installed_once(site, tmp_path):
    lab, name, node = site.lab, belongings.unique_name(), site.add_node(small())
    ansible = Ansible(lab, tmp_path)
    install = {"node": node.name, "image": imported(lab, images.image("tiny"))}
    # Without a worker the instance has its node, and gets no further.
    site.stop("worker")
    found = converge(ansible, [("host", {"name": name, "install": install})])
    assert lab.api.get("instances", found["host"]["instance_id"])["node"] == node.name
    lab.api.patch("instances", name, json={"protected": False})
    lab.api.delete("instances", name)
    converge(ansible, [("host", {"name": name, "state": "absent", "force": True})])


def test_a_vm_and_all_around_it_change_once(own_site, tmp_path):
    lab, image = belongings.vm_site(own_site)
    ansible, web = Ansible(lab, tmp_path), {"name": "web", "force": True}
    rule = {"action": "allow", "direction": "in", "ports": "80", "peer": "2001:DB8:0::7"}
    boots = [{"measurement": letter * 64, "level": 1} for letter in "ba"]
    disk = {"instance": "web", "interface": "disk"}
    wish = {"kind": "vm", "image": image, "flavor": "small", "host": "host1"}
    made = [
        ("host", {"name": "spare", "rack": "a1", "cpu_ratio": 1.1, "draining": True}),
        ("policy", {"name": "strict", "boots": boots, "labels": [{"label": "pay", "read": 1}]}),
        ("service", {"name": "files", "kind": "file", "host": "host2", "policy": "strict"}),
        ("service", {"name": "net", "kind": "network", "beside": "files", "firewall": [rule]}),
        ("instance", web | wish | {"views": [{"view": "data"}], "network_service": ""}),
        ("qos", disk | {"guarantee_bytes_per_second": MIB, "limit_bytes_per_second": 64 * MIB}),
        ("snapshot", {"name": "monday", "instance": "web"}),
    ]
    found = converge(ansible, made)
    assert (found["host"]["token"][:4], found["host"]["draining"]) == ("fwh_", True)
    assert (found["service"]["state"], found["snapshot"]["state"]) == ("healthy", "ready")
    vm = Vm(lab, found["instance"]["id"])
    written = tiny.write_file(vm, "/root/data")

    view = {"view": lab.api.get("views", "data")["id"], "tag": "www", "service": "files"}
    served = {"flavor": "large", "host": "host2", "views": [view], "network_service": "net"}
    clone = {"name": "clone", "kind": "vm", "snapshot": "monday", "flavor": "small"}
    changed = [
        ("host", {"name": "spare", "rack": "", "draining": False}),
        ("policy", {"name": "strict", "boots": boots[::-1], "labels": []}),
        ("service", {"name": "files", "policy": ""}),
        ("qos", disk | {"limit_bytes_per_second": 0, "weight": 7}),
        ("instance", clone | {"state": "stopped", "force": True}),
        ("instance", web | served),
    ]
    found = converge(ansible, changed)
    assert (found["host"]["rack"], found["service"]["policy"]) == (None, None)
    assert (found["qos"]["guarantee_bytes_per_second"], found["qos"]["weight"]) == (MIB, 7)
    assert (found["instance"]["state"], found["instance"]["flavor"]) == ("running", "large")
    assert tiny.read_files(vm, written) == written

    boot_id = vm.boot_id()
    found = converge(ansible, [("instance", web | {"disk_host": "host1"})])
    assert found["instance"]["vm"]["disk_host"] == "host1"
    converge(ansible, [("host", {"name": "host1", "draining": True, "wait": True})])
    assert vm.show()["vm"]["disk_host"] == "host2"
    assert vm.boot_id() == boot_id

    (tmp_path / "falsework.yml").write_text(json.dumps({"plugin": "falsework.cloud.instances"}))
    ansible.run("inventory", "-i", "falsework.yml", "--list", "--output", "hosts.json")
    inventory = json.loads((tmp_path / "hosts.json").read_text())
    assert sorted(inventory["kind_vm"]["hosts"]) == ["clone", "web"]
    assert inventory["service_files"]["hosts"] == inventory["service_net"]["hosts"] == ["web"]
    assert "web" in inventory["host_host2"]["hosts"]

    lab.api.post("flavors", json={"name": "huge", "memory_bytes": 1 << 40})
    refused = {
        "another kind": ("instance", web | {"kind": "metal"}),
        "never be bare-metal": ("instance", web | {"wait_for": "bare-metal"}),
        "another instance": ("snapshot", {"name": "monday", "instance": "clone"}),
        "not a port": ("service", {"name": "net", "firewall": [rule | {"ports": "80,443"}]}),
        "still uses it": ("service", {"name": "net", "state": "absent"}),
        "can guarantee it at most": ("qos", disk | {"guarantee_bytes_per_second": 1 << 39}),
        "memory": ("instance", web | {"flavor": "huge"}),
    }
    results = ansible.tasks(list(refused.values()), failing=True)
    for cause, result in zip(refused, results, strict=True):
        assert cause in result["msg"]
    assert vm.show()["state"] in ("starting", "running")

    named = [("instance", clone), *(task for task in made[::-1] if task[0] != "qos")]
    converge(ansible, [(module, {"name": it["name"], "state": "absent"}) for module, it in named])
