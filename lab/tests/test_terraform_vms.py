"""The provider's hosts, VMs, snapshots, QoS, services and policies, under real Terraform."""

import pytest
from outside import belongings, tiny
from outside.disks import MIB
from outside.terraform import CONFIGURATIONS, TOOLS, Terraform

from falsework_lab.vm import Vm

ALL = (
    *("instance.it", "instance.clone", "qos.it", "snapshot.it", "snapshot.twin"),
    *("policy.it", "service.files", "service.net"),
)


def each(action, *addresses):
    return dict.fromkeys(addresses, action)


@pytest.mark.parametrize("tool", TOOLS)
def test_a_host_and_a_policy_are_created_updated_imported_and_destroyed(site, tmp_path, tool):
    lab, api, name = site.lab, site.lab.api, belongings.unique_name()
    both = ("host.it", "policy.it")
    first = Terraform(tool, lab, tmp_path, CONFIGURATIONS / "hosts", name=name)
    assert first.apply() == each("create", *both)
    assert first.plan() == {}
    assert first.state["host.it"]["token"].startswith("fwh_")
    assert {"label": "secret", "read": 2, "write": None} in api.get("policies", name)["labels"]

    assert first.apply(second=True) == each("update", *both)
    assert first.output("found") == [1.1, 1]
    host = api.get("hosts", name)
    assert (host["rack"], host["disk_bytes_per_second"], host["draining"]) == (None, None, True)
    assert api.get("policies", name)["labels"] == []

    second = Terraform(tool, lab, tmp_path, CONFIGURATIONS / "hosts", **first.variables)
    second.plan_imports({"host.it": name, "policy.it": f"default/{name}"})
    assert second.plan() == each("import", *both)
    assert first.destroy() == each("delete", *both)
    assert not [*api.list("hosts", search=name), *api.list("policies", search=name)]


@pytest.mark.long
def test_a_vm_is_resized_equipped_and_moved_with_its_disk(own_site, tmp_path):
    lab, image = belongings.vm_site(own_site)
    api = lab.api
    first = Terraform("terraform", lab, tmp_path, CONFIGURATIONS / "vms", image=image)

    def fitted():
        found = lab.instance("web")
        vm = found["vm"]
        return found["state"], found["flavor"], vm["host"], vm["disk_host"], vm["network_service"]

    assert first.apply() == each("create", *ALL)
    api.post("instances", "clone", "stop", json={"force": True})
    assert first.plan() == {}
    assert first.output("found") == ["80-80", "ready", 7]
    assert api.get("services", "files")["state"] == "healthy"
    assert api.get("instances", "web", "interfaces", "disk")["guarantee_bytes_per_second"] == MIB
    assert lab.instance("clone")["vm"]["views"][0]["view"].startswith("clone-data-")
    (first.folder / "lookups.tf").unlink()
    vm = Vm(lab, lab.instance("web")["id"])
    written = tiny.write_file(vm, "/root/data")
    boot_id = vm.boot_id()

    # Neither a disk that moves nor a flavor's new name restarts it.
    api.patch("flavors", "small", json={"name": "little"})
    changes = each("update", "instance.it", "qos.it", "service.files", "service.net")
    assert first.apply(second=True, disk_host="host2", flavor="little", small="little") == changes
    assert fitted() == ("running", "little", "host1", "host2", None)
    assert vm.boot_id() == boot_id
    assert api.get("services", "files")["policy"] is None
    assert [rule["peer"] for rule in api.get("services", "net")["firewall"]] == [
        "2001:db8::7/128",
        None,
    ]

    api.post("flavors", json={"name": "huge", "memory_bytes": 1 << 40})
    assert "memory" in first.run("apply", "-auto-approve", "-var=flavor=huge", fails=True)
    assert fitted()[:2] in (("starting", "little"), ("running", "little"))

    resized = {"flavor": "large", "served": True, "disk_host": "host1"}
    assert first.apply(**resized) == each("update", "instance.it")
    assert fitted() == ("running", "large", "host1", "host1", "net")
    assert first.plan() == {}
    assert first.apply(served=False, host="host2", disk_host=None) == each("update", "instance.it")
    assert fitted() == ("running", "large", "host2", "host2", None)
    assert tiny.read_files(vm, written) == written
    vm.do("stop", "--force")
    assert first.apply(flavor="little") == each("update", "instance.it")
    assert fitted()[:2] == ("stopped", "little")

    # Its snapshots and its clone outlast a replacement.
    assert first.plan(user_data="another") == (
        each("replace", "instance.it", "qos.it") | each("update", "snapshot.it", "snapshot.twin")
    )

    second = Terraform("terraform", lab, tmp_path, CONFIGURATIONS / "vms", **first.variables)
    ids = {address: first.state[address].get("name") for address in ALL}
    second.plan_imports(ids | {"qos.it": "default/web:disk"})
    # An update records what the API cannot tell.
    adopted = each("update", "instance.it", "instance.clone", "service.net")
    assert second.apply() == each("import", *ALL) | adopted
    (second.folder / "imports.tf.json").unlink()
    assert second.plan() == {}
    assert second.destroy() == each("delete", *ALL)
    assert not [it for kind in ("instances", "snapshots", "services") for it in api.list(kind)]
