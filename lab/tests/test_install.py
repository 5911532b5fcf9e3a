"""The role, on a clean Debian guest, by the commands of the README and the guides."""

import json
import os
import re
import shutil
import sys

import pytest
import yaml
from outside import clean_host, dist, guides

from falsework_lab import programs

pytestmark = [pytest.mark.long, pytest.mark.timeout(3 * clean_host.PATIENCE)]

USERS = {
    **dict.fromkeys(("api", "worker", "serial"), "falsework"),
    **{name: f"falsework-{name}" for name in ("aoe", "boot", "ironic", "store", "views")},
}
# It connects to the guest, and checks the certificate against the inventory's name.
FETCH = """
import http.client, json, socket, ssl, sys
address, name, certificate, token, *paths = sys.argv[1:]
context, answers = ssl.create_default_context(cadata=certificate), {}
for path in paths:
    link = http.client.HTTPConnection(name)
    link.sock = context.wrap_socket(socket.create_connection((address, 443)), server_hostname=name)
    link.request("GET", path, headers={"Authorization": f"Bearer {token}"})
    answer = link.getresponse()
    answers[path] = answer.status, answer.read().decode()
print(json.dumps(answers))
"""


def check_api(lab, host, name, token):
    expected = {"/": 200, "/api/v1/nodes": 200, "/agent/v1/exports": 404, "/api/v1/metrics": 404}
    certificate = host.sh("cat /etc/falsework/tls/certificate.pem")
    words = (clean_host.ADDRESS, name, certificate, token, "/api/v1/ready", *expected)
    answers = json.loads(programs.run(*lab.inside(sys.executable, "-c", FETCH, *words)))

    assert json.loads(answers.pop("/api/v1/ready")[1]) == {"status": "ok", "redis": True}
    assert {path: status for path, (status, _) in answers.items()} == expected
    assert "/assets/" in answers["/"][1]


def processes(host):
    """Each service's process, by its id and owner."""
    lines = host.sh(
        f"for name in {' '.join(USERS)}; do"
        " pid=$(systemctl show --value --property MainPID falsework@$name);"
        " echo $name $pid $(stat --format %U /proc/$pid); done"
    )
    return {name: (pid, user) for name, pid, user in map(str.split, lines.splitlines())}


def test_the_role_installs_into_a_clean_debian_and_a_second_run_changes_nothing(own_site, tmp_path):
    (inventory,) = guides.blocks("README.md", "yaml")
    ((name, variables),) = yaml.safe_load(inventory)["falsework"]["hosts"].items()
    (install, *again), typed = guides.commands("ansible"), guides.commands("host")
    site = own_site(only=("postgres", "redis", "api"))
    for service in ("api", "redis", "postgres"):
        site.stop(service)
    shutil.copytree(dist.file("SHA256SUMS").parent, tmp_path / "dist")
    (tmp_path / "build").symlink_to(programs.PRODUCT.parent)
    (tmp_path / "inventory.yml").write_text(inventory)
    (tmp_path / "host_vars").mkdir()
    env = {"HOME": str(tmp_path), "PATH": os.defpath, "LC_ALL": "C.UTF-8"}
    env["ANSIBLE_LOG_PATH"] = str(site.lab.plan.log("ansible"))

    def play(block):
        """How many tasks have changed something."""
        output = guides.run(block, tmp_path, env, through=site.lab.inside())
        return int(re.findall(r" changed=(\d+) ", output)[-1])

    with clean_host.started(site, name, variables) as host:
        (tmp_path / "host_vars" / f"{name}.json").write_text(json.dumps(host.variables))

        assert play(install) > 0

        operator = json.loads(host.sh("cat /etc/falsework/first-operator.json"))
        check_api(site.lab, host, name, operator["token"])
        running = processes(host)
        assert {name: user for name, (_, user) in running.items()} == USERS
        secrets = host.sh("cd /etc/falsework; grep -rh . secrets").splitlines()
        assert len(set(secrets)) == 7
        readable = host.sh("find /etc/falsework /var/lib/falsework -maxdepth 1 -type f -perm /077")
        assert readable == ""

        assert {play(block) for block in again} == {0}
        assert processes(host) == running

        for block in typed:
            host.type_in(block, stdin=f"{operator['password']}\n")
