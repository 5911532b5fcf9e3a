"""Volume keys under a master key from a file."""

import base64
from uuid import uuid4

import pytest

from falsework_control.keys import api, master, volumes
from falsework_control.keys.master import MasterKeyError
from falsework_control.keys.models import VolumeKey

NEXT = "the master key that comes after the first"
pytestmark = pytest.mark.django_db


def secrets():
    return {key.id: volumes.reveal(key) for key in VolumeKey.objects.all()}


def test_rotation_keeps_every_key_and_frees_the_old_secret(falsework, settings, monkeypatch):
    monkeypatch.setattr(api, "KEYS_IN_A_REWRAP", 2)
    for _ in range(3):
        volumes.create(uuid4())
    before = secrets()
    assert len(set(before.values())) == 3
    assert "Put a new secret in" in falsework("master-key", "rotate", status=1).stderr

    settings.MASTER_KEY, settings.OLD_MASTER_KEYS = NEXT, [settings.MASTER_KEY]
    assert secrets() == before
    assert falsework("master-key", "show", "--json")["stale_keys"] == 3
    assert falsework("master-key", "rewrap").stderr == "1 keys to go.\n"

    settings.OLD_MASTER_KEYS = []
    shown = falsework("master-key", "show", "--json")
    assert (shown["source"], shown["keys"], secrets()) == ("file", {shown["name"]: 3}, before)


def test_a_key_that_does_not_open_holds_no_other_back(operator, settings):
    *_, lost = keys = sorted((volumes.create(uuid4()) for _ in range(3)), key=lambda k: -k.id.int)
    lost.update(wrapped=f"{lost.master}:AAAA")
    settings.MASTER_KEY, settings.OLD_MASTER_KEYS = NEXT, [settings.MASTER_KEY]

    problem = operator.post("/master-key/rewrap", expect=409).json()

    assert str(lost.id) in problem["detail"]
    assert "damaged" in problem["detail"]
    assert VolumeKey.objects.filter(master=master.current_name()).count() == len(keys) - 1


def test_a_node_waits_while_the_master_key_is_wrong(site, settings, operator):
    machine, right = site.encrypted(), settings.MASTER_KEY
    settings.MASTER_KEY = NEXT

    assert machine.boot().ask()["verb"] == "wait"
    warning = operator.get("/instances/web").json()["warning"]
    assert "is in neither FALSEWORK_MASTER_KEY nor" in warning["detail"]
    assert "is in neither" in str(operator.get("/master-key").json()["unreadable"])
    assert site.act("recovery-kit", expect=503)["code"] == "master-key-unavailable"

    settings.MASTER_KEY = f"{right}\r"
    assert machine.unwrap(machine.ask()["key"]) == machine.key
    assert site.show()["warning"] is None


def test_nothing_is_encrypted_without_a_master_key(site, settings, operator):
    settings.MASTER_KEY = ""
    site.add()

    assert site.create(encrypt=True, expect=409)["code"] == "no-master-key"
    assert operator.get("/master-key", expect=200).json()["source"] is None


@pytest.mark.parametrize(
    ("secret", "cause"),
    [("short", "fewer than 32"), ("short" + " " * 40, "fewer than 32"), (f"{NEXT},", "a comma")],
)
def test_a_master_key_that_is_unfit_wraps_nothing(settings, secret, cause):
    settings.MASTER_KEY = secret
    with pytest.raises(MasterKeyError, match=cause):
        volumes.create(uuid4())


def test_a_stored_key_cannot_be_swapped_altered_or_planted(settings):
    key, other = volumes.create(uuid4()), volumes.create(uuid4())
    flipped = bytearray(base64.b64decode(key.wrapped.rpartition(":")[2]))
    flipped[40] ^= 1
    unset, cipher = master._file_key("")
    planted = bytes(12) + cipher.encrypt(bytes(12), key.id.bytes + bytes(64), None)
    settings.MASTER_KEY, settings.OLD_MASTER_KEYS = "", [settings.MASTER_KEY]

    for wrapped, cause in {
        other.wrapped: "another disk's",
        f"{key.master}:{base64.b64encode(flipped).decode()}": "damaged",
        f"{unset}:{base64.b64encode(planted).decode()}": "is in neither",
        "vault:transit/falsework:v1:AAAA": "FALSEWORK_VAULT_URL is not set",
    }.items():
        key.wrapped = wrapped
        with pytest.raises(MasterKeyError, match=cause):
            volumes.reveal(key)
