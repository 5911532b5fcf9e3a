"""Two API servers, two workers, and two conductors on MariaDB, each of a group of its own."""

import json

import pytest
from outside.site import small

from falsework_lab import images, played, programs, scale
from falsework_lab.plan import Scale
from falsework_lab.waiting import wait_for

pytestmark = pytest.mark.long

SCALE = Scale(api_servers=2, workers=2, conductor_groups=("a", "b"))
SETTINGS = {"FALSEWORK_LOG_FORMAT": "json", "FALSEWORK_AOE_RACKS": "near"}


def sql(lab, statement):
    words = (*scale.MARIADB, "--skip-column-names", f"--execute={statement}", "ironic")
    return lab.run(*words).split()


def lines(lab, *services):
    texts = (lab.plan.log(service).read_text().splitlines() for service in services)
    return [json.loads(line) for text in texts for line in text if line.startswith("{")]


def test_groups_racks_and_a_request_id_reach_where_they_should(own_site, tmp_path):
    site = own_site(scale=SCALE, settings=SETTINGS)
    lab, real = site.lab, site.lab.rack(small())
    lab.enrol(real, rack="near", conductor_group="b")
    fake = lab.api.post("nodes", json=played.enrolment(0, ("a",)))
    lab.api.post("nodes", fake["name"], "commission", json={"as_is": True, "confirm": True})
    lab.wait_until("node", fake["name"], "available")
    lab.falsework("image", "import", images.image("tiny"), "--name", "tiny")

    site.stop("api")
    site.stop("worker")
    with played.Vmms(lab, leave=False).playing():
        lab.api.post("instances", json={"name": "far", "image": "tiny", "node": fake["name"]})
        wish = {"name": "near", "image": "tiny", "node": real.name}
        request_id = lab.api.request("POST", "instances", json=wish).headers["X-Request-Id"]
        for name in ("far", "near"):
            lab.wait_until("instance", name, "running")
    assert lab.shell("near").capture("true", 1800).status == 0
    lab.api.request("POST", "branches", json={"name": "b"}, headers={"X-Request-Id": request_id})

    for service in ("api-2", "aoe", "store"):
        assert request_id in {line["request_id"] for line in lines(lab, service)}, service
    lab.wait_until("instance", "near", "bare-metal")
    conducted = lines(lab, "ironic-2")
    assert request_id in {line["context"].get("global_request_id") for line in conducted}
    exports = [line["message"] for line in lines(lab, "aoe") if "begins" in line["message"]]
    assert [message.split()[-1] for message in exports] == [real.mac(0)]

    def conductor_of(node):
        join = "JOIN conductors ON conductors.id = conductor_affinity"
        return sql(lab, f"SELECT hostname FROM nodes {join} WHERE uuid = '{node['id']}'")

    first, second = ["127.0.0.1"], [f"127.0.0.1:{scale.RPC_PORT + 1}"]
    assert (conductor_of(fake), conductor_of(lab.api.get("nodes", real.name))) == (first, second)
    lab.falsework("node", "update", fake["name"], "--conductor-group", "b")
    wait_for("the other conductor to take it over", lambda: conductor_of(fake) == second)
    stopping = lab.api.request("POST", "instances", "far", "stop").headers["X-Request-Id"]
    lab.wait_until("instance", "far", "stopped")
    assert stopping in {line["request_id"] for line in lines(lab, "worker-2")}

    manage = lab.inside("falsework-manage")
    env = lab.centre.environment() | {"FALSEWORK_IRONIC_DATABASE_URL": scale.IRONIC_DATABASE_URL}
    programs.run(*manage, "backup", tmp_path / "backups", env=env)
    for service in ("api-2", "worker-2", "serial", "ironic", "ironic-2"):
        site.stop(service)
    sql(lab, "DROP DATABASE ironic; CREATE DATABASE ironic")
    wipe = "--command=DROP SCHEMA public CASCADE; CREATE SCHEMA public"
    lab.run("psql", env["FALSEWORK_DATABASE_URL"], wipe)
    programs.run(*manage, "restore", tmp_path / "backups", "--unchanged", env=env)
    assert sql(lab, "SELECT provision_state FROM nodes") == ["active"] * 2
