import base64
import subprocess
from datetime import timedelta

from django.utils import timezone

from falsework_control.hosts.models import Host
from falsework_control.instances.models import Instance
from harness import views
from harness.clients import Api
from harness.vms import GIB
from harness.workflows import settle


def join(token, secret, expect):
    body = {"version": 1, "secret": secret * 32}
    Api(token, prefix="/agent/v1").post("/host/join", body, expect=expect)


def test_a_token_works_once_and_a_new_one_replaces_the_secret(vms, operator):
    host = vms.add_host()
    join(host.token, "a", 401)
    token = operator.post("/hosts/host-1/token", expect=200).json()["token"]
    host.sync()
    join(token, "b", 200)
    host.api.post("/host/sync", {}, expect=401)

    late = operator.post("/hosts", {"name": "late"}, expect=201).json()
    join(late["token"], "b", 409)
    Host.objects.update(token_expires_at=timezone.now() - timedelta(seconds=1))
    join(late["token"], "c", 401)
    assert "token" not in operator.get("/hosts/late").json()


def test_a_host_gets_only_what_is_its_own(vms, admin, agent):
    own, other = vms.add_host(), vms.add_host(hardware={"memory_bytes": 3 * GIB})
    views.view(admin, "www", "none / volatile")
    vm = vms.running(user_data="hush", views=[{"view": "www"}])
    seed = f"/host/seeds/{own.order('machines', vm)['seed']}"

    drive = base64.b64decode(own.api.get(seed, expect=200).json()["config_drive"])
    assert b"hush" in drive
    assert b'"192.0.2.2"' in drive
    assert b"vlan" not in drive
    other.api.get(seed, expect=404)
    other.sync(
        machines=[{"id": vm["id"], "start": 1, "state": "off", "trouble": "", "measurement": None}]
    )
    assert (other.orders["machines"], vms.show()["power"]) == ([], "on")

    manager = views.Host(own.orders["file_host"])
    for api, status in ((other.api, 401), (own.api, 200)):
        manager.api = api
        manager.send(expect=status)
    own.api.get("/exports", expect=401)
    agent.post("/host/sync", {}, expect=401)
    assert views.mount(admin, "www", expect=409)["code"] == "no-host"


def test_nothing_is_discarded_for_being_unknown(vms):
    host = vms.add_host()
    vms.running()
    machine, volume = host.orders["machines"][0]["id"], host.orders["volumes"][0]
    host.orders["volumes"].append(volume | {"id": host.id})
    assert host.sync()["discard"] == []

    vms.api.delete("/instances/web", expect=202)
    vms.until(lambda: host.orders["discard"])
    assert set(host.orders["discard"]) == {machine, volume["id"]}
    assert vms.show()["addresses"]
    vms.reach(None)
    assert host.orders["discard"] == []


def test_a_host_in_use_is_not_deleted(vms, operator):
    vms.add_host()
    vms.running()
    assert "VMs" in operator.delete("/hosts/host-1", expect=409).json()["detail"]


def test_a_node_is_turned_into_a_host_by_an_instance(vms, fleet, operator, settings, tmp_path):
    node = fleet.add(zone="north").node
    operator.post("/hosts", {"name": "made"}, expect=201)
    wish = {"node": node.name, "image": "debian", "network": "lan"}
    operator.post("/hosts/made/install", wish, expect=409)
    (tmp_path / "falsework-host").write_bytes(b"program")
    settings.HOST_PROGRAMS_DIR, settings.AGENT_URL = str(tmp_path), "http://a b'c"

    host = operator.post("/hosts/made/install", wish, expect=202).json()

    instance = Instance.objects.get(id=host["instance_id"])
    assert (instance.node, instance.protected, host["zone"]) == (node, True, "north")
    head = b"\n".join(instance.user_data.splitlines()[:3]) + b'\necho "$url"; echo "$token"'
    url, token = subprocess.check_output(["sh"], input=head).decode().splitlines()
    assert url == settings.AGENT_URL
    fetched = Api(token, prefix="/agent/v1").get("/host/programs/falsework-host")
    assert fetched.getvalue() == b"program"


def test_a_vm_on_a_silent_host_keeps_its_address_until_the_host_is_written_off(vms, operator):
    host = vms.add_host()
    vms.running()
    vms.hosts.clear()
    host.fall_silent()
    vms.api.delete("/instances/web", expect=202)
    settle(rounds=2)
    Instance.objects.update(work_began_at=timezone.now() - timedelta(days=1))
    settle(rounds=2)
    assert vms.show()["addresses"]
    operator.delete("/hosts/host-1", expect=204)
    vms.reach(None)
