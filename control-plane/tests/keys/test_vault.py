"""Volume keys under the transit key of a real Vault."""

import socket
from uuid import uuid4

import pytest

from falsework_control.keys import volumes
from falsework_control.keys.models import VolumeKey


def test_keys_move_from_a_file_to_vault_and_through_a_rotation(
    falsework, site, use_vault, vault_server, settings
):
    machine = site.encrypted()
    use_vault()
    assert (
        falsework("master-key", "rewrap").stdout
        == "Every key is under vault:transit/falsework:v1.\n"
    )
    settings.MASTER_KEY = ""

    assert falsework("master-key", "rotate", "--json")["keys"] == {"vault:transit/falsework:v2": 1}
    retire = {"min_decryption_version": 2}
    vault_server.post("/transit/keys/falsework/config", json=retire).raise_for_status()

    assert machine.unwrap(machine.boot().ask()["key"]) == machine.key


def test_a_sealed_vault_holds_boots_and_new_keys_back_until_it_opens(
    site, use_vault, vault_server, operator
):
    use_vault()
    machine = site.encrypted()
    vault_server.post("/sys/seal").raise_for_status()
    try:
        assert machine.boot().ask()["verb"] == "wait"
        assert "Vault is sealed" in operator.get("/instances/web").json()["warning"]["detail"]
        assert "Vault is sealed" in site.act("rekey", expect=503)["detail"]
        assert (site.show()["state"], VolumeKey.objects.count()) == ("running", 1)
    finally:
        vault_server.post("/sys/unseal", json={"key": vault_server.unseal_key}).raise_for_status()

    assert machine.unwrap(machine.ask()["key"]) == machine.key


def test_an_instance_that_is_created_while_vault_is_away_gets_no_half_made_key(site, settings):
    site.add()
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        settings.VAULT_URL = f"http://127.0.0.1:{closed.getsockname()[1]}"
        assert "Vault cannot be reached" in site.create(encrypt=True, expect=503)["detail"]

    assert (site.api.items("/instances"), VolumeKey.objects.count()) == ([], 0)


@pytest.mark.parametrize(
    ("setting", "value", "cause"),
    [
        ("VAULT_TOKEN", "hvs.wrong", "refuses FALSEWORK_VAULT_TOKEN"),
        ("VAULT_TOKEN", "\ufeffhvs.wrong", "has characters that no token has"),
        ("VAULT_KEY", "other", "transit/encrypt/other"),
        ("VAULT_MOUNT", "other", "other/encrypt/falsework"),
        ("VAULT_CA", "/etc/ssl/ca.pem", "A path goes in FALSEWORK_VAULT_CA_FILE"),
    ],
)
def test_a_wrong_setting_is_named(operator, use_vault, settings, setting, value, cause):
    use_vault()
    setattr(settings, setting, value)
    problem = operator.get("/master-key", expect=503)
    assert cause in problem.json()["detail"]
    assert "hvs." not in problem.text


def test_a_version_that_was_retired_too_early_is_named(operator, use_vault, vault_server):
    use_vault()
    volumes.create(uuid4())
    assert operator.post("/master-key/rotate", expect=200).json()["stale_keys"] == 1
    retire = {"min_decryption_version": 2}
    vault_server.post("/transit/keys/falsework/config", json=retire).raise_for_status()

    assert "Vault cannot use the key" in operator.post("/master-key/rewrap", expect=409).text
    assert list(operator.get("/master-key").json()["unreadable"]) == ["vault:transit/falsework:v1"]


@pytest.mark.parametrize(("mount", "name"), [("transit", "next"), ("site/disks", "falsework")])
def test_keys_move_to_another_transit_key_of_the_same_version(
    falsework, use_vault, vault_server, mount, name
):
    use_vault()
    key = volumes.create(uuid4())
    secret = volumes.reveal(key)

    use_vault(mount, name, keep_mount=mount == "transit")

    assert (volumes.reveal(key), falsework("master-key", "show", "--json")["stale_keys"]) == (
        secret,
        1,
    )
    assert falsework("master-key", "rewrap", "--json")["keys"] == {f"vault:{mount}/{name}:v1": 1}
    old = "/transit/keys/falsework"
    vault_server.post(f"{old}/config", json={"deletion_allowed": True}).raise_for_status()
    vault_server.delete(old).raise_for_status()
    assert volumes.reveal(VolumeKey.objects.get()) == secret


def test_another_key_of_the_same_name_is_found_out(falsework, use_vault):
    use_vault()
    volumes.create(uuid4())
    use_vault()
    volumes.create(uuid4())

    assert "Vault cannot use the key" in falsework("master-key", "show", status=1).stderr
    assert "destroy no earlier master key" in falsework("master-key", "rewrap", status=1).stderr
