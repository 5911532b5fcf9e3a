"""Real guests on the lab's VM hosts."""

import hashlib
import subprocess

import pytest
from outside import tiny, vm_hosts
from outside.site import imported, small

from falsework_lab import images, network, services, ssh
from falsework_lab.node.hardware import Hardware
from falsework_lab.vm import DEADLINE, Vm
from falsework_lab.waiting import wait_for

COLD = "sync; echo 3 >/proc/sys/vm/drop_caches"
# Block N of a file, beside the page cache, is the number N. The count is of writes that returned.
COUNTER = (
    "sh -c 'n=0; while printf %4096d $n | dd of=/root/count bs=4096 seek=$n iflag=fullblock"
    " oflag=direct conv=notrunc status=none; do n=$((n+1)); echo $n >>/run/count; done'"
)
EXTEND_PCR_9 = (
    r"{ printf '\200\2\0\0\0\101\0\0\1\202\0\0\0\11\0\0\0\11\100\0\0\11\0\0\0\0\0\0\0\0\1\0\13';"
    " head -c 32 /dev/zero; } >/tmp/extend; exec 3<>/dev/tpm0; cat /tmp/extend >&3; head -c 10 <&3"
    " | od -An -tx1"
)


@pytest.fixture
def lab(own_site):
    return own_site(vm_hosts=2, only=(*services.FOR_VMS, "serial")).lab


def create(lab, name, *options):
    return Vm.create(lab, name, "--image", imported(lab, images.image("tiny")), *options)


def count(vm):
    return int(vm.sh("tail -1 /run/count 2>/dev/null || echo 0"))


def reaches(vm, address, *options):
    return vm.guest.attempt(f"ping -c 1 -w 4 {' '.join(options)} {address}").status == 0


def test_a_vm_outlives_what_serves_it_and_moves_with_its_data(lab):
    vm = create(lab, "web", "--host", "host1")
    boot_id, written = vm.boot_id(), tiny.write_file(vm, "/root/data")
    qemu = vm_hosts.qemu_status(lab, "host1", vm.id)
    assert (int(qemu["CapEff"], 16), qemu["NoNewPrivs"], qemu["Seccomp"]) == (0, "1", "2")
    measurement = wait_for("a measurement", lambda: vm.show()["vm"]["measurement"])
    wait_for(
        "its login", lambda: "login:" in lab.api.get("instances", vm.id, "console-log")["text"]
    )
    vm.bring_card_up()
    tiny.start(vm, "counter", COUNTER)

    def goes_on():
        before = count(vm)
        wait_for("more writes", lambda: count(vm) > before + 2, timeout=120)
        assert reaches(vm, network.TENANT_ADDRESS)

    guest = vm.guest
    for service in ("host1", "api"):
        lab.centre.kill_service(service, restart=False)
    guest.sh(f"{COLD}; cat /usr/bin/fio >/dev/null; ping -c 1 {network.TENANT_ADDRESS}")
    for service in ("host1", "api"):
        lab.centre.start_service(service)
    lab.wait_for_services()
    for lock in ("disks.lock", "switch.lock"):
        vm_hosts.kill(lab, "host1", lock)
    goes_on()
    for host in ("host2", "host1"):
        moved = vm.do("move", "--disk-host", host)["vm"]
        assert (moved["host"], moved["disk_host"]) == ("host1", host)
        vm_hosts.kill(lab, host, "disks.lock")
        goes_on()
    tiny.stop(vm, "counter")
    assert vm.boot_id() == boot_id
    blocks = count(vm)

    moved = vm.do("move", "--host", "host2")
    assert (moved["state"], moved["vm"]["host"], moved["vm"]["disk_host"]) == (
        "running",
        *["host2"] * 2,
    )
    assert tiny.read_files(vm, written) == written
    counted = hashlib.sha256(b"".join(b"%4096d" % n for n in range(blocks))).hexdigest()
    assert vm.sh(f"head -c {4096 * blocks} /root/count | sha256sum").split()[0] == counted
    wait_for("the same measurement", lambda: vm.show()["vm"]["measurement"] == measurement, 30)
    assert vm.sh(EXTEND_PCR_9).split()[-4:] == ["00"] * 4
    wait_for("another one", lambda: vm.show()["vm"]["measurement"] not in (None, measurement), 30)

    vm.do("delete")
    assert vm_hosts.kept(lab, "host1") | vm_hosts.kept(lab, "host2") == set()


@pytest.mark.long
def test_debian_boots_as_a_vm_and_takes_ssh(lab):
    image, key = imported(lab, images.image("debian")), f"{ssh.key_file(lab)}.pub"
    vm = Vm.create(lab, "web", "--image", image, "--ssh-key", key)
    ssh.wait(lab, vm.id)

    assert subprocess.check_output([*ssh.command(lab, vm.id), "hostname"], text=True) == "web\n"
    assert int(vm.sh("df --output=size -B1 / | tail -1")) > 0.9 * vm.show()["vm"]["disk_bytes"]
    cached = sum(file.stat().st_size for file in lab.plan.state("host1").glob("cache/*/*"))
    assert 0 < cached < 0.7 * lab.api.get("images", image, "versions", "1")["data_bytes"]

    vm.sh("systemd-run --on-active=1 poweroff")
    lab.falsework("instance", "wait", vm.id, "--until", "stopped", *DEADLINE)


@pytest.mark.long
def test_disks_are_apart_and_so_are_projects_while_a_project_meets_its_servers(own_site):
    site = own_site(vm_hosts=2, only=services.FOR_VMS)
    lab = site.lab
    lab.falsework("project", "create", "other")
    lab.api.patch("images", imported(lab, images.image("tiny")), json={"visibility": "public"})
    lab.falsework("network", "create", "own", "--vlan", "7", "--subnet", "10.72.0.0/24")
    both = ("--network", "default", "--network", "own")
    one, two = (create(lab, name, "--host", name, *both) for name in ("host1", "host2"))
    for vm in (one, two):
        vm.bring_card_up()
        own = vm.show()["addresses"][1]["address"]
        vm.sh(f"ip link set eth1 up; ip address add {own}/24 dev eth1")
    stranger = create(lab, "stranger", "--host", "host1", "--project", "other")
    server = site.boot_plainly(small())
    stranger.bring_card_up()
    server.sh(
        "ip link set eth1 up; ip address add 10.71.0.200/24 dev eth1; modprobe 8021q;"
        "ip link add link eth1 name own type vlan id 7; ip link set own up;"
        "ip address add 10.72.0.200/24 dev own"
    )

    written = {vm: tiny.write_file(vm, "/root/data") for vm in (one, two, stranger)}
    for vm, files in written.items():
        vm.sh(COLD)
        assert tiny.read_files(vm, files) == files
    for address in (
        two.address,
        two.show()["addresses"][1]["address"],
        "10.71.0.200",
        "10.72.0.200",
    ):
        assert reaches(one, address), address
    for vm in (one, stranger):
        assert reaches(vm, network.PROVISIONING_ADDRESS)
    for vm, other in ((stranger, one), (stranger, two), (one, stranger), (two, stranger)):
        mac = lab.api.get("instances", other.id, "interfaces", "net0")["mac"]
        vm.sh(f"arp -s {other.address} {mac}")
    for vm in (one, two):
        assert not reaches(stranger, vm.address)
        assert not reaches(vm, stranger.address)

    one.sh("ip address add 10.71.0.99/24 dev eth0")
    assert not reaches(one, "10.71.0.200", "-I", "10.71.0.99")
    lab.falsework(
        "address", "create", "floating", "--virtual", "--ip", "10.71.0.99", "--network", "default"
    )
    wait_for("the virtual IP to pass", lambda: reaches(one, "10.71.0.200", "-I", "10.71.0.99"), 60)


@pytest.mark.long
def test_disk_and_views_are_snapshotted_cloned_rolled_back_and_drained_together(lab):
    lab.falsework("branch", "create", "site", "--kind", "private")
    lab.falsework("view", "create", "www", "--attach", "site:/ / read-write")
    lab.falsework("flavor", "create", "large", "--cpus", "2", "--memory", "768M", "--disk", "11G")
    vm = create(lab, "web", "--host", "host1", "--attach", "www")

    def mounted(vm):
        vm.sh("modprobe virtiofs; mount -t virtiofs www /mnt")
        return vm

    def put(vm, word):
        vm.sh(f"echo {word} >/root/word; echo {word} >/mnt/word; sync; sync /mnt/word")

    def words(vm):
        return vm.sh("cat /root/word /mnt/word").split()

    put(mounted(vm), "monday")
    lab.falsework("snapshot", "create", "monday", "--instance", vm.id, "--wait", *DEADLINE)
    put(vm, "tuesday")
    clone = Vm.create(lab, "clone", "--snapshot", "monday", "--host", "host1")
    assert words(mounted(clone)) == ["monday"] * 2
    put(clone, "cloned")
    assert words(vm) == ["tuesday"] * 2

    vm.do("stop")
    vm.do("roll-back", "monday")
    lab.falsework("instance", "resize", vm.id, "--flavor", "large")
    lab.falsework("snapshot", "delete", "monday")
    lab.falsework("host", "drain", "host1", "--wait", *DEADLINE)
    vm.do("start")

    assert words(mounted(vm)) == ["monday"] * 2
    assert words(mounted(clone)) == ["cloned"] * 2
    assert vm.sh("nproc; blockdev --getsize64 /dev/vda").split() == ["2", str(11 << 30)]
    assert vm_hosts.kept(lab, "host1") == set()
    lab.falsework("host", "delete", "host1")


@pytest.mark.long
def test_a_node_becomes_a_host(own_site):
    everywhere = {
        "FALSEWORK_API_LISTEN": f"0.0.0.0:{services.API_PORT}",
        "FALSEWORK_AGENT_URL": f"http://{network.TENANT_ADDRESS}:{services.API_PORT}",
    }
    site = own_site(settings=everywhere)
    lab, node = site.lab, site.add_node(Hardware())
    lab.falsework("host", "create", "made")
    image = imported(lab, images.image("debian"))
    lab.falsework("host", "install", "made", "--node", node.name, "--image", image)

    def has_joined():
        # The lab's guests have no uplink, and so no QEMU.
        return "lacks qemu-system-x86_64" in (lab.api.get("hosts", "made")["trouble"] or "")

    wait_for("the node to join", has_joined, timeout=1200)
    assert (
        lab.api.get("hosts", "made")["address"] == lab.instance("made")["addresses"][0]["address"]
    )
    bridged = lab.shell("made").capture(
        "ls /sys/class/net/trunk/brif; cat /sys/class/net/uplink/carrier", 60
    )
    assert bridged.stdout.split()[1:] == [b"uplink", b"1"]
