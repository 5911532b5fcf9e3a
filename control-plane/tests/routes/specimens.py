"""One of everything that a path can name, in the default project."""

from contextlib import contextmanager

from django.db import connection, transaction

from harness.branches import acl, put
from harness.cloud import Cloud
from harness.keys import public_key
from harness.store import add_image
from harness.views import Host
from harness.vms import Vms, denial
from harness.workflows import settle

HIDDEN = "hush-hush"
"""In each secret that no reply may hold."""
COMMON = {"file_host", "flavor", "number"}
"""The specimens that belong to no project, and that anyone may see."""


def _settle(until=None):
    """The import waits for its upload, so not everything comes to rest."""
    settle(until=until) if until else settle(rounds=3)


class Collection:
    def __init__(self, fleet, operator):
        self.cloud, self.operator = Cloud(fleet, operator, _settle), operator
        self.count = 0

    def add(self):
        """Gives the ids of a new set, by path parameter. Each name holds `specimen`."""
        self.count += 1
        name = f"specimen-{self.count}"

        def create(path, **body):
            return self.operator.post(path, {"name": name, **body}, expect=201).json()["id"]

        bmc = {"bmc_address": f"https://bmc-{name}.example", "bmc_username": f"bmc-{name}"}
        server = self.cloud.fleet.add(name, **bmc)
        server.node.update(bmc_password=HIDDEN)
        ids = {
            "project": self.operator.get("/projects/default").json()["id"],
            "user": create("/users", password=f"{HIDDEN} password"),
            "key": create("/ssh-keys", public_key=public_key()),
            "webhook": create("/webhooks", url="https://hooks.example/", types=["no.such"]),
            "image": add_image(self.operator, name)["id"],
            "number": 1,
            "image_import": create("/image-imports", file_bytes=1),
            "network": create("/networks", subnets=[{"cidr": "198.51.100.0/24"}]),
            "flavor": create("/flavors", name=f"flavor-{self.count}"),
        }
        self.operator.put(f"/projects/default/members/{name}", {"role": "member"}, expect=200)
        ids["token"] = create("/tokens", role="member", user=name)
        ids["subnet"] = self.operator.items("/subnets", network=ids["network"])[0]["id"]
        ids["address"] = create("/addresses", network=ids["network"])
        self.cloud.streaming(name, user_data=HIDDEN, flavor=ids["flavor"], networks=[name])
        ids["instance"] = self.cloud.show(name)["id"]
        wish = {"selection": {"instances": [name]}, "gate": {"kind": "call"}, "user_data": HIDDEN}
        ids["rollout"] = create("/rollouts", image=name, **wish)
        self.operator.post(f"/rollouts/{name}/pause", expect=200)
        ids["node"] = str(self.cloud.fleet.add(f"{name}-spare", **bmc).node.id)
        approval = {"node": ids["node"], "measurements": [{"pcr": 0, "digest": "0" * 64}]}
        ids["approval"] = self.operator.post("/approvals", approval, expect=201).json()["id"]
        ids |= self._branch(name)
        host = Host(f"host-{self.count}")
        host.sync(trouble="The specimen's secret.")
        ids["file_host"] = self.operator.get(f"/file-hosts/{host.name}").json()["id"]
        attachments = [{"at": "/", "branch": name, "mode": "read-only"}]
        ids["view"] = create("/views", attachments=attachments)
        ids["mount"] = create("/mounts", view=name, host=host.name)
        return ids | self._vm(name, create)

    def _vm(self, name, create):
        vms = Vms(self.operator, self.operator)
        host = vms.add_host(f"vm-host-{self.count}", hardware={"cpu_count": 64})
        ids = {"host": host.id, "policy": create("/policies")}
        ids["service"] = create("/services", kind="file", policy=name, host=host.name)
        wish = {"image": name, "networks": [name], "views": [{"view": name, "service": name}]}
        ids["vm"] = vms.running(f"{name}-vm", user_data=HIDDEN, **wish)["id"]
        ids["interface"] = self.operator.items(f"/instances/{ids['vm']}/interfaces")[0]["id"]
        taken = self.operator.post("/snapshots", {"name": name, "instance": ids["vm"]}, expect=202)
        ids["snapshot"] = taken.json()["id"]
        refused = denial(host.orders["services"][0]["clients"][0]["link"], path="/specimen")
        host.said[ids["service"]] = {"denials": [refused]}
        vms.reach("running", ids["vm"])
        return ids | {"denial": refused["id"]}

    def _branch(self, name):
        """Its ACLs grant the project all, so that roles alone tell the callers apart."""
        wish = {"name": name, "acl": acl({"project:default": "nwoc"})}
        branch = self.operator.post("/branches", wish, expect=201).json()["id"]
        put(self.operator, branch, "/specimen", b"specimen")
        grants = {"acl": acl({"project:default": "rc"})}
        self.operator.put(f"/branches/{branch}/version-acl", grants, path="/specimen", expect=200)
        job = self.operator.post(f"/branches/{branch}/imports", {"format": "tar"}, expect=201)
        return {"branch": branch, "branch_import": job.json()["id"]}


@contextmanager
def undone():
    """Whatever a request does, the next one finds the same specimens."""
    with transaction.atomic():
        yield
        connection.check_constraints()
        transaction.set_rollback(True)
