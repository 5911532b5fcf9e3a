"""Service VMs and their clients, as real guests on one VM host."""

import base64
import hashlib
import random
import sys
from contextlib import ExitStack

import pytest
from outside import suites, tiny, vm_hosts
from outside.belongings import put_file, read_file
from outside.site import imported

from falsework_lab import guest, network, programs, service_vms, services
from falsework_lab import vm_hosts as hosts
from falsework_lab.images import tenant
from falsework_lab.lab import Lab
from falsework_lab.vm import Vm
from falsework_lab.waiting import wait_for

pytestmark = [pytest.mark.long, pytest.mark.timeout(3600)]

OUTSIDE = network.TENANT_ADDRESS
FSX_SETTINGS = """
flen = 1048576
opsize.max = 204800
[weights]
close_open = 2
invalidate = 2
truncate = 3
fsync = 1
fdatasync = 1
sendfile = 2
posix_fadvise = 5
copy_file_range = 2
posix_fallocate = 1
punch_hole = 2
"""
NGINX_SETTINGS = """
user root root; pid /run/nginx.pid; error_log /run/nginx.log; events {}
http {
    access_log off; client_body_temp_path /tmp; proxy_temp_path /tmp; fastcgi_temp_path /tmp;
    uwsgi_temp_path /tmp; scgi_temp_path /tmp;
    server { listen 80; listen 81; root /tmp; location /who { return 200 $remote_addr; } }
}
"""
# Each round makes a file and syncs it, and adds a line to a log that stays open. None may fail.
WRITER = """
set -e; exec 3>>/mnt/log; n=0
while [ ! -e /run/enough ]; do
    n=$((n+1)); mkdir /mnt/lock; echo $n | dd of=/mnt/new conv=fsync status=none
    mv /mnt/new /mnt/file$n; echo $n >&3; rmdir /mnt/lock; echo $n >>/run/count
done
"""


@pytest.fixture(scope="module")
def lab():
    with Lab.temporary(vm_hosts=1, only=services.FOR_VMS) as lab:
        yield lab


@pytest.fixture
def cloud(lab):
    with ExitStack() as stack:
        yield Cloud(lab, stack)


class Cloud:
    """Makes what a test needs, and removes its VMs afterwards."""

    def __init__(self, lab, stack):
        self.lab, self.stack = lab, stack

    def service(self, name, kind, **wish):
        self.lab.api.post("services", json={"name": name, "kind": kind, **wish})
        self.stack.callback(self.lab.api.delete, "services", name, force=True)

    def view(self, name):
        self.lab.falsework("branch", "create", name)
        self.lab.falsework("view", "create", name, "--attach", f"{name}:/ / read-write")

    def vm(self, name, *options):
        image = imported(self.lab, tenant.image({"/bin/fsx": suites.program("fsx")}))
        vm = Vm.create(self.lab, name, "--image", image, *options)
        self.stack.callback(vm.do, "delete")
        return vm

    def kill(self, name):
        """Ends a service's QEMU, and waits for the next."""
        service = service_vms.serving(self.lab, name)
        programs.run("kill", "-KILL", vm_hosts.qemu_status(self.lab, "host1", service["id"])["Pid"])
        service_vms.serving(self.lab, name, service["restarts"] + 1)

    def run(self, name, when_ready, *command):
        """A server on the lab's networks."""
        self.stack.enter_context(
            guest.running(self.lab, name, self.lab.inside(*command), when_ready)
        )

    def python(self, script):
        return self.lab.run(sys.executable, "-c", script)


def mounted(vm, tag):
    service_vms.install_client(vm)
    vm.sh(f"falsework-link mount {tag} /mnt")
    return vm


def landed(lab, name, path):
    lab.api.post("views", name, "flush")
    return read_file(lab.api, name, path)


def fsx(seed, operations):
    options = f"-f /tmp/fsx.toml -P /tmp -S {seed} -N {operations}"
    return f"echo '{FSX_SETTINGS}' >/tmp/fsx.toml; fsx {options} /mnt/fsx{seed}"


def test_fsx_passes_and_two_clients_agree_at_once_and_outlive_their_service(cloud):
    lab = cloud.lab
    cloud.view("work")
    cloud.service("files", "file")
    one = mounted(cloud.vm("one", "--attach", "work,service=files"), "work")
    assert "A-OK" in one.sh(fsx(1, 1000))
    assert hashlib.sha256(landed(lab, "work", "/fsx1")).hexdigest() in one.sh("sha256sum /mnt/fsx1")

    # It is plugged into a running service, and ends the first one's lease.
    two = mounted(cloud.vm("two", "--attach", "work,service=files"), "work")
    assert "A-OK" in two.sh(fsx(2, 500))
    # Each waits for the other's word by looking without a pause.
    rally = (
        "for n in $(seq {} 2 200); do until [ -e /mnt/ball$n ]; do :; done;"
        " echo $n >>/mnt/rally; : >/mnt/ball$((n+1)); done"
    )
    tiny.start(two, "rally", f"sh -c '{rally.format(1)}'")
    one.sh(f": >/mnt/ball0; {rally.format(0)}")
    assert two.sh("cat /mnt/rally").split() == [str(n) for n in range(201)]
    calls = "falsework-link status | cut -f4 | cut -d' ' -f1"
    looks = "for n in $(seq 50); do [ -s /mnt/rally ]; done"
    before, after = two.sh(f"{looks}; {calls}; {looks}; {calls}").split()
    assert int(after) - int(before) < 10

    def count():
        return int(one.sh("cat /run/writer.log >&2; [ -e /run/writer.pid ]; tail -1 /run/count"))

    def goes_on():
        before = count()
        wait_for("more writes", lambda: count() > before + 5, timeout=300)

    one.sh(f"echo 0 >/run/count; cat >/tmp/writer <<'END'\n{WRITER}\nEND")
    tiny.start(one, "writer", "sh /tmp/writer")
    tiny.start(two, "fsx", f'sh -c "{fsx(3, 10**9)}"')
    for _ in range(3):
        goes_on()
        cloud.kill("files")
    goes_on()
    tiny.stop(two, "fsx")
    one.sh("touch /run/enough; while [ -e /run/writer.pid ]; do sleep 1; done")
    numbers = [str(n + 1) for n in range(int(one.sh("tail -1 /run/count")))]
    assert landed(lab, "work", "/log").decode().split() == numbers
    assert two.sh(f"for n in $(seq {len(numbers)}); do cat /mnt/file$n; done").split() == numbers


def test_a_client_that_scribbles_disturbs_no_other(cloud):
    lab = cloud.lab
    cloud.service("desks", "file")
    vms = {}
    for name in ("calm", "wild"):
        cloud.view(name)
        vms[name] = cloud.vm(name, "--attach", f"{name},service=desks")
    calm, wild = (mounted(vm, name) for name, vm in vms.items())

    def client(name):
        clients = lab.api.get("services", "desks")["clients"]
        return next(it for it in clients if it["instance"] == name)

    # From within: the counter of its own ring, and then every other word of both heads.
    words = [64, *(head + word for head in (0, 4096) for word in (0, 8, 16, 64, 128, 192))]
    scribbler = (
        "base=$(sed -n '3s/ .*//p' /sys/bus/pci/devices/0000:00:1e.0/resource); while :; do"
        f" for word in {' '.join(map(str, words))}; do"
        " devmem $((base+word)) 64 $RANDOM$RANDOM; done; done"
    )
    wild.sh(f"cat >/tmp/scribbler <<'END'\n{scribbler}\nEND")
    tiny.start(wild, "scribbler", "sh /tmp/scribbler")
    wait_for("it to be cut off", lambda: client("wild")["trouble"], timeout=120)
    tiny.start(calm, "fsx", f'sh -c "{fsx(4, 10**9)}"')
    # And all of it, faster than a guest could.
    (region,) = (hosts.run_folder(lab.plan, "host1") / wild.id).glob("*.region")
    noise, requests = random.Random(1), client("calm")["requests"]
    with region.open("r+b", buffering=0) as memory:

        def is_served_despite_noise():
            memory.seek(0)
            memory.write(noise.randbytes(region.stat().st_size))
            return client("calm")["requests"] >= requests + 2000

        wait_for("the other's requests", is_served_despite_noise, timeout=1800, interval=0.2)
    tiny.stop(wild, "scribbler")
    tiny.stop(calm, "fsx")

    assert (client("calm")["connected"], client("calm")["trouble"]) == (True, None)
    assert lab.api.get("services", "desks")["restarts"] == 0
    assert wild.sh("echo sober >/mnt/word; cat /mnt/word") == "sober\n"


def test_a_changed_kernel_is_refused_a_labelled_file(cloud):
    lab = cloud.lab
    cloud.view("vault")
    for name in ("plan", "menu"):
        put_file(lab.api, "vault", f"/{name}", "dawn\n")
    lab.falsework("branch", "label", "secret", "vault:/plan")
    rule = {"label": "secret", "read": 2, "write": 2}
    lab.api.post("policies", json={"name": "strict", "labels": [rule]})
    cloud.service("safe", "file", policy="strict")
    vm = mounted(cloud.vm("clerk", "--attach", "vault,service=safe"), "vault")
    measurement = wait_for("a measurement", lambda: vm.show()["vm"]["measurement"])

    def trust(level):
        boots = [{"measurement": measurement, "level": level}]
        lab.api.patch("policies", "strict", json={"boots": boots})
        wait_for(
            "the level", lambda: lab.api.get("services", "safe")["clients"][0]["level"] == level
        )

    def is_refused():
        assert vm.sh("cat /mnt/menu") == "dawn\n"
        return b"Permission denied" in vm.guest.attempt("cat /mnt/plan").stderr

    assert is_refused()
    trust(2)
    assert vm.sh("cat /mnt/plan") == "dawn\n"

    holder = "exec 3</mnt/plan; head -c 1 <&3; until [ -e /run/go ]; do sleep 1; done; cat <&3"
    tiny.start(vm, "holder", f"sh -c '{holder}'")
    wait_for("it to be open", lambda: vm.sh("cat /run/holder.log") == "d")
    trust(1)
    trust(2)
    said = vm.sh(
        "touch /run/go; while [ -e /run/holder.pid ]; do sleep 1; done; cat /run/holder.log"
    )
    assert "Permission denied" in said

    # The same kernel is trusted again, and one with another byte in its boot sector is not.
    change = "printf X | dd of=/mnt/vmlinuz bs=1 seek=80 conv=notrunc"
    for script in (":", f"mount /dev/vda1 /mnt; {change}; umount /mnt"):
        assert not is_refused()
        vm.sh(f"umount /mnt; {script}; sync")
        vm.do("reboot", "--force")
        mounted(vm, "vault")
    assert is_refused()
    changed = vm.show()["vm"]["measurement"]
    assert changed not in (None, measurement)

    def audited():
        return [it for it in lab.api.list("denials") if it["measurement"] == changed]

    (denial,) = wait_for("the denial", audited, timeout=60)
    wanted = {
        "instance": "clerk",
        "path": "/plan",
        "label": "secret",
        "level": 0,
        "needed_level": 2,
    }
    assert denial | wanted == denial


def test_curl_and_nginx_run_in_a_vm_with_no_card(cloud, tmp_path):
    lab, content = cloud.lab, random.Random(1).randbytes(5 << 20)
    digest = hashlib.sha256(content).hexdigest()
    (tmp_path / "big").write_bytes(content)
    web = ("-u", "-m", "http.server", "8000", "--bind", OUTSIDE, "--directory", str(tmp_path))
    cloud.run("web", "Serving", sys.executable, *web)
    cloud.run(
        *("dns", "started", programs.find("dnsmasq"), "--no-daemon", "--conf-file=/dev/null"),
        *("--no-resolv", "--no-hosts", "--bind-interfaces", f"--listen-address={OUTSIDE}"),
        *(f"--address=/web.test/{OUTSIDE}", "--local=/test/"),
    )
    lab.api.patch("subnets", next(lab.api.list("subnets"))["id"], json={"dns_servers": [OUTSIDE]})
    opened = [
        {
            "action": "allow",
            "direction": "in",
            "protocol": "tcp",
            "first_port": 80,
            "last_port": 80,
        },
        {"action": "allow", "direction": "in", "protocol": "udp", "peer": f"{OUTSIDE}/32"},
    ]
    cloud.service("net", "network", firewall=opened)
    vm = cloud.vm("bare", "--network-service", "net")
    address = vm.address
    assert address in service_vms.install_client(vm)
    assert vm.sh("ls /sys/class/net").split() == ["falsework0", "lo"]

    def curl(url):
        return vm.guest.attempt(f"curl -sS --max-time 120 -o /tmp/big {url}").status

    def fetch(path, port=80):
        patience = 120 if port == 80 else 5
        return cloud.python(f"""if True:
            import hashlib, http.client
            try:
                link = http.client.HTTPConnection("{address}", {port}, timeout={patience})
                link.request("GET", "{path}")
                body = link.getresponse().read()
                print(body.decode() if len(body) < 99 else hashlib.sha256(body).hexdigest())
            except OSError as error:
                print(type(error).__name__)
        """).strip()

    def stray_datagrams():
        return int(vm.sh("grep ^Udp: /proc/net/snmp | tail -1").split()[2])

    assert curl("http://web.test:8000/big") == 0
    assert digest in vm.sh("sha256sum /tmp/big")
    assert curl(f"http://{OUTSIDE}:9/") == 7, "A refusal must fail the connect itself."
    settings = base64.b64encode(NGINX_SETTINGS.encode()).decode()
    vm.sh(
        f"echo {settings} | base64 -d >/tmp/nginx.conf; nginx -e /run/nginx.log -c /tmp/nginx.conf"
    )
    assert (fetch("/big"), fetch("/who"), fetch("/who", 81)) == (digest, OUTSIDE, "TimeoutError")
    before = stray_datagrams()
    cloud.python(
        f"from socket import *; socket(type=SOCK_DGRAM).sendto(bytes(5000), ('{address}', 7))"
    )
    wait_for("the datagram", lambda: stray_datagrams() > before, timeout=60)

    # A download that the service's end cuts short must fail, and not pass for a whole one.
    download = "curl -sS -o /tmp/load http://web.test:8000/big && sha256sum </tmp/load >>/run/sums"
    vm.sh(": >/run/sums")
    tiny.start(vm, "downloads", f"sh -c 'while :; do {download} || sleep 1; done'")

    def sums():
        return [line.split()[0] for line in vm.sh("cat /run/sums").splitlines()]

    wait_for("a download", sums, timeout=300)
    cloud.kill("net")
    done = len(sums())
    wait_for("more downloads", lambda: len(sums()) > done + 1, timeout=300)
    tiny.stop(vm, "downloads")
    assert set(sums()) == {digest}
    assert fetch("/big") == digest

    closed = {"action": "deny", "direction": "out", "first_port": 8000, "last_port": 8000}
    lab.api.patch("services", "net", json={"firewall": [*opened, closed]})
    wait_for("the new rule", lambda: curl(f"http://{OUTSIDE}:8000/") == 7, timeout=60)

    vm.do("reboot")
    assert address in service_vms.install_client(vm)
    lab.api.patch("services", "net", json={"firewall": []})
    wait_for("the next boot's network", lambda: curl("http://web.test:8000/big") == 0, timeout=60)
    assert lab.api.get("services", "net")["restarts"] == 1
