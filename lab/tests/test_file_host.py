"""The lab's host manager, as the control plane and the command see it."""

from pathlib import Path


def test_the_host_manager_serves_mounts_and_comes_back_when_it_is_killed(site):
    lab = site.lab
    lab.falsework("branch", "create", "served")
    lab.falsework("view", "create", "served", "--attach", "served:/ / read-write")
    wish = ("--view", "served", "--timeout", "120")

    nfs = lab.falsework("mount", "create", "by-nfs", *wish, "--hoard")
    lab.centre.kill_service("views")
    local = lab.falsework("mount", "create", "by-socket", *wish, "--protocol", "virtio-fs")

    assert (nfs["host"], nfs["hoarded"]) == ("lab", True)
    assert nfs["source"].startswith("10.70.0.1:/")
    assert Path(local["socket"]).is_socket()
    assert lab.falsework("view", "snapshot", "served", "served-then")["is_snapshot"]
    for mount in (nfs, local):
        lab.falsework("mount", "delete", mount["id"])
    for view in ("served", "served-then"):
        lab.falsework("view", "delete", view, "--with-branches")
    lab.falsework("branch", "delete", "served")
