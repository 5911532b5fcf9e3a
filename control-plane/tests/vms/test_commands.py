"""The commands for hosts, VMs, QoS, services and policies, against a real server."""

import shlex

from harness import views


def test_each_command_does_what_it_says(falsework, vms, admin):
    def run(line):
        return falsework(*shlex.split(line), "--json")

    host = vms.add_host()
    assert falsework("host", "create", "new").stdout.startswith("FALSEWORK_HOST_TOKEN=fwh_")
    assert run("host update host-1 --disk-rate 1GB --zone north")["disk_bytes_per_second"] == 10**9
    assert run("host update host-1 --zone ''")["zone"] is None
    assert run("host drain new --wait")["draining"]
    assert not run("host resume new")["draining"]

    run("policy create strict")
    run("policy rule strict secret --read 2")
    run("service create files --kind file --policy strict --memory 1G")
    assert len(run("service create net --kind network --rule 'allow in tcp 80'")["firewall"]) == 1
    assert run("service update net --rule ''")["firewall"] == []
    views.view(admin, "www", "none / volatile")
    vm = run("instance create web --kind vm --image debian --attach www,tag=t,service=files")
    host.said[vm["id"]] = {"measurement": "a" * 64}
    assert vms.reach("running")["vm"]["views"][0]["service"] == "files"
    assert not run("policy why strict web secret")["allowed"]
    run("policy trust strict web --level 2")
    assert run("policy why strict web secret")["allowed"]

    terms = run("qos set web disk --guarantee 1MB --limit 2MB/s --weight 7")
    assert (terms["guarantee_bytes_per_second"], terms["limit_bytes_per_second"]) == (
        10**6,
        2 * 10**6,
    )
    run("snapshot create monday --instance web")
    vms.reach("running")
    vms.act("stop")
    vms.reach("stopped")
    assert run("instance equip web --attach '' --network-service net")["vm"]["views"] == []
    assert (
        "never bare-metal"
        in falsework("instance", "wait", "web", "--until", "bare-metal", status=1).stderr
    )

    for line, word in (
        ("host list", "host-1"),
        ("instance list --kind vm", "host-1"),
        ("service list", "web"),
        ("policy list", "secret"),
        ("policy denials", "REASON"),
        ("qos list web", "net0"),
        ("qos samples web disk", "BREACHED"),
        ("snapshot list", "monday"),
    ):
        assert word in falsework(*line.split()).stdout
