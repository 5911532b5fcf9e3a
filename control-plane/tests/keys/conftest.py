import os
import subprocess
from pathlib import Path

import httpx
import pytest

from harness import servers
from trust.site import opened

VAULT = Path(__file__).parents[3] / "build" / "tools" / "vault"


@pytest.fixture
def site(fleet, admin, settings, tmp_path):
    with opened(fleet, admin, settings, tmp_path) as site:
        yield site


@pytest.fixture(scope="module")
def vault_server(tmp_path_factory):
    """A client with the root token, of a real Vault in memory."""
    folder, address = tmp_path_factory.mktemp("vault"), f"127.0.0.1:{servers.free_port()}"
    serve = [VAULT, "server", "-dev", "-dev-no-store-token", "-dev-root-token-id=root"]
    serve += [f"-dev-listen-address={address}"]
    options = {"env": {"HOME": str(folder), "PATH": os.defpath}, "stderr": subprocess.STDOUT}
    log, headers = folder / "log", {"X-Vault-Token": "root"}
    with (
        log.open("wb") as output,
        servers.running(serve, stdout=output, **options) as process,
        httpx.Client(
            base_url=f"http://{address}/v1", headers=headers, timeout=60, trust_env=False
        ) as client,
    ):
        servers.wait_for(lambda: "Root Token" in log.read_text() or process.poll())
        assert process.poll() is None, log.read_text()
        client.unseal_key = log.read_text().partition("Unseal Key:")[2].split()[0]
        yield client


@pytest.fixture
def use_vault(vault_server, settings):
    """Makes a transit key, and a token with no more rights than the control plane needs."""

    def post(path, **body):
        return vault_server.post(path, json=body).raise_for_status()

    rules = []

    def use(mount="transit", key="falsework", *, keep_mount=False):
        if not keep_mount:
            vault_server.delete(f"/sys/mounts/{mount}").raise_for_status()
            post(f"/sys/mounts/{mount}", type="transit")
        post(f"/{mount}/keys/{key}")
        paths = (f"encrypt/{key}", f"decrypt/{key}", f"keys/{key}/rotate")
        rules.extend(f'path "{mount}/{path}" {{ capabilities = ["update"] }}' for path in paths)
        post("/sys/policies/acl/falsework", policy="\n".join(rules))
        token = post("/auth/token/create", policies=["falsework"]).json()["auth"]["client_token"]
        settings.VAULT_URL = f"http://127.0.0.1:{vault_server.base_url.port}"
        settings.VAULT_TOKEN, settings.VAULT_MOUNT, settings.VAULT_KEY = token, mount, key

    return use
