"""falsework-boot without its network. The lab's tests have DHCP and real boots."""

import asyncio
import shutil
import subprocess
from dataclasses import replace

import httpx
import pytest
from django.core.exceptions import ImproperlyConfigured

from falsework_control.boot import dnsmasq, hosts, web
from falsework_control.boot.configuration import Configuration
from falsework_control.nodes.models import Node

MAC, SCRIPT = "52:54:00:00:01:00", "pxelinux.cfg/52-54-00-00-01-00"
NODE = "0b0c7a1e-5d0e-4d5e-9c36-0123456789ab"
DHCP = (
    "192.0.2.0/24 range=192.0.2.10-192.0.2.99, 203.0.113.0/25 proxy, 203.0.113.128/25 external,"
    " 198.51.100.0/24 range=198.51.100.10-198.51.100.99 router=198.51.100.1"
)


@pytest.fixture
def configuration(monkeypatch, tmp_path, settings):
    variables = {
        "BOOT_DIR": tmp_path,
        "BOOT_INTERFACE": "boot0",
        "BOOT_URL": "http://192.0.2.1:8080",
        "BOOT_DHCP": DHCP,
        "VMM_FILE": tmp_path / "vmm.efi",
        "URL": "http://127.0.0.1:9",
        "AGENT_TOKEN": settings.AGENT_TOKEN,
    }
    for name, value in variables.items():
        monkeypatch.setenv(f"FALSEWORK_{name}", str(value))
    return Configuration.read()


@pytest.fixture
def fetch(configuration, monkeypatch, tmp_path):
    """Asks the application directly, as a client at some address would."""
    for name in ("falsework-vmm.efi", SCRIPT, f"{SCRIPT}.partial", f"media/{NODE}/a.iso"):
        (configuration.http_root / name).parent.mkdir(parents=True, exist_ok=True)
        (configuration.http_root / name).write_text(name)
    configuration.leases_file.write_text(f"0 {MAC} 198.51.100.10 * *\n")
    neighbours = f"192.0.2.10 0x1 0x2 {MAC} * boot0\n192.0.2.11 0x1 0x2 52:54:00:00:02:00 * boot0\n"
    monkeypatch.setattr(hosts, "NEIGHBOURS", tmp_path / "arp")
    hosts.NEIGHBOURS.write_text(neighbours)

    def get(path, client="192.0.2.11", **headers):
        transport = httpx.ASGITransport(web.application(configuration), client=(client, 1))
        browser = httpx.AsyncClient(transport=transport)
        return asyncio.run(browser.get(f"http://boot/{path}", headers=headers))

    return get


@pytest.mark.parametrize(
    ("client", "status"),
    [
        *(("192.0.2.10", 200), ("192.0.2.11", 404), ("198.51.100.10", 200)),
        *(("198.51.100.11", 404), ("203.0.113.5", 200), ("10.0.0.1", 404)),
    ],
)
def test_a_script_goes_only_to_what_can_be_its_node(fetch, client, status):
    assert fetch(SCRIPT, client).status_code == status


def test_a_views_files_are_asked_for_only_on_behalf_of_its_node(fetch):
    node = SCRIPT.replace("pxelinux.cfg", "views")
    for part in ("script", "kernel", "initrd"):
        assert fetch(f"{node}/{part}", "192.0.2.11").status_code == 404
    assert fetch(f"{node}/exports", "192.0.2.10").status_code == 404


@pytest.mark.parametrize(
    "path",
    [f"/{SCRIPT}", f"{SCRIPT}.partial", f"redfish/%2e%2e/{SCRIPT}", "redfish/%2e%2e", "media", ""],
)
def test_nothing_else_leads_to_a_script_or_lists_a_folder(fetch, path):
    assert fetch(path).status_code == 404


def test_firmware_gets_the_vmm_and_a_bmc_gets_ranges_of_a_medium(fetch):
    vmm = fetch("vmm/key=ab/token=cd/falsework-vmm.efi")
    assert (vmm.text, vmm.headers["Content-Type"]) == ("falsework-vmm.efi", "application/efi")
    assert fetch(f"media/{NODE}/a.iso", Range="bytes=1-4").text == "edia"


def test_dnsmasq_takes_the_options_of_every_mode(configuration):
    program = shutil.which("dnsmasq") or "/usr/sbin/dnsmasq"

    subprocess.run([program, "--test", *dnsmasq.arguments(configuration)], check=True)


@pytest.mark.parametrize(
    ("name", "value", "cause"),
    [
        ("BOOT_DHCP", "192.0.2.0/24", "needs range="),
        ("BOOT_DHCP", "192.0.2.0/24 proxy range=192.0.2.5-192.0.2.9", "needs range="),
        ("BOOT_DHCP", "192.0.2.0/24 range=192.0.2.9-192.0.2.5", "backwards"),
        ("BOOT_DHCP", "192.0.2.0/24 range=192.0.2.9-192.0.3.5", "not a host of"),
        ("BOOT_DHCP", "192.0.2.0/24 range=192.0.2.1-192.0.2.5", "our own address"),
        ("BOOT_DHCP", "198.51.100.0/24 range=198.51.100.5-198.51.100.9", "need router="),
        ("BOOT_DHCP", "192.0.2.0/24 proxy, 192.0.2.0/25 proxy", "overlaps"),
        ("BOOT_URL", "http://boot.test", "IPv4 address"),
        ("BOOT_INTERFACE", "", "must name"),
    ],
)
def test_a_wrong_setting_is_named(configuration, monkeypatch, name, value, cause):
    monkeypatch.setenv(f"FALSEWORK_{name}", value)

    with pytest.raises(ImproperlyConfigured, match=f"FALSEWORK_{name}.*{cause}"):
        Configuration.read()


def test_the_list_of_hosts_follows_the_control_plane_and_outlasts_it(configuration, live_url):
    Node.objects.create(name="ours", mac=MAC, bmc_password="", state="available")
    Node.objects.create(name="theirs", mac="52:54:00:00:02:00", bmc_password="", state="adopted")
    configuration = replace(configuration, api_url=live_url)

    async def refresh_twice(configuration):
        listed = hosts.HostList(configuration)
        return await listed.refresh(), await listed.refresh()

    assert asyncio.run(refresh_twice(configuration)) == (True, False)
    with pytest.raises(httpx.HTTPError):
        asyncio.run(refresh_twice(replace(configuration, token="wrong")))
    assert configuration.hosts_file.read_text() == f"{MAC}\n"
