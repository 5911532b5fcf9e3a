"""An agent or a VMM of any release can talk to this control plane."""

import json
import shutil

import pytest
from pydantic import TypeAdapter

from falsework_control.hosts import documents as host_documents
from falsework_control.nodes import documents
from falsework_control.views import documents as view_documents
from harness import branches, samples, views
from harness.ciphers import CipherCloud
from harness.clients import Api
from harness.vms import Vms, roots

READERS = {
    "inventory": documents.Petition,
    "petition": documents.Petition,
    "report": documents.Report,
    "host": host_documents.HostReport,
    "file-hosts": view_documents.Report,
}


def with_additions(value):
    """As a later release might send it."""
    if isinstance(value, dict):
        return {name: with_additions(it) for name, it in value.items()} | {"added_later": [1]}
    return list(map(with_additions, value)) if isinstance(value, list) else value


def assert_is_read(kind, document):
    reader = TypeAdapter(READERS[kind])
    assert reader.validate_python(with_additions(document)) == reader.validate_python(document)


def members(value, path=""):
    """Each member's path and type."""
    if isinstance(value, dict):
        return {it for name in value for it in members(value[name], f"{path}.{name}")}
    if isinstance(value, list):
        return {it for item in value for it in members(item, f"{path}[]")}
    return {path} if value is None else {path, f"{path}: {type(value).__name__}"}


@pytest.fixture
def exchanges(monkeypatch):
    """The last request and answer of each route of the agents' API."""
    seen, request = {}, Api.request

    def recording(api, method, path, /, json=None, **options):
        response = request(api, method, path, json, **options)
        if api.prefix == "/agent/v1":
            collection, *rest = path.split("/")[1:]
            seen[" ".join([collection, *rest[-1:]])] = {"request": json, "answer": response.json()}
        return response

    monkeypatch.setattr(Api, "request", recording)
    return seen


def check(format, exchanges):
    def make(folder):
        (folder / "exchanges.json").write_text(json.dumps(exchanges, indent=1) + "\n")

    for folder in samples.of(format, make):
        for route, old in json.loads((folder / "exchanges.json").read_text()).items():
            assert members(old["answer"]) - members(exchanges[route]["answer"]) == set(), route
            assert exchanges[route]["answer"]["version"] == old["answer"]["version"]
            if route.endswith("sync"):
                assert_is_read(route.split()[0], old["request"])


def test_what_a_vmm_sends_is_read():
    def make(folder):
        # The VMM's own tests show that it writes exactly these.
        shutil.copytree(samples.ROOT / "agent/vmm-image/orders/samples", folder, dirs_exist_ok=True)

    for folder in samples.of("vmm-documents", make):
        for file in folder.iterdir():
            if (kind := file.stem.partition("-")[0]) in READERS:
                assert_is_read(kind, json.loads(file.read_text()))


def test_the_boot_services_and_the_vmm_get_all_that_they_did(
    fleet, member, verdicts, agent, exchanges
):
    site = CipherCloud(fleet, member)
    site.add_node()
    site.streaming(encrypt=True)
    for path in ("/exports", "/boot-hosts"):
        agent.get(path, expect=200)
    # Only its form matters here.
    for patch in exchanges["exports orders"]["answer"]["overlay"]:
        patch["data"] = patch["data"][:16]
    check("node-agents", exchanges)


def test_hosts_get_all_that_they_did_and_are_understood(operator, admin, store, exchanges):
    roots(admin, 1)
    lan = {"name": "lan", "shared": True, "default": True, "subnets": [{"cidr": "192.0.2.0/24"}]}
    operator.post("/networks", lan, expect=201)
    vms = Vms(operator, admin)
    vms.add_host()
    vms.running()
    manager = views.Host()
    manager.send()
    branches.create(admin, "home")
    views.mount(admin, "home", "home:/ / read-write")
    manager.send()
    check("host-agents", exchanges)
