"""Neither half of a volume key is left anywhere."""

import base64
import logging
import subprocess

import pytest
from django.db import connection

from falsework_control.keys.models import VolumeKey


def spellings(key):
    """Base64 depends on where in a text the key begins."""
    for half in (key[:32], key[32:]):
        yield from (half.hex(), half.hex().upper(), repr(half)[2:-1])
        yield from (base64.b64encode(half[skip : skip + 30]).decode() for skip in range(3))


@pytest.mark.parametrize("source", ["file", "vault"])
def test_no_log_or_database_dump_holds_a_key(
    transactional_db, site, operator, postgres, settings, request, caplog, capfd, source
):
    if source == "vault":
        request.getfixturevalue("use_vault")()
    for name in (None, "django", "httpx", "httpcore", "falsework_control"):
        caplog.set_level(logging.DEBUG, name)
    machine = site.encrypted()
    site.act("rekey")
    once = {"Idempotency-Key": "once"}
    kit = site.api.post("/instances/web/recovery-kit", headers=once, expect=200).json()
    operator.post("/master-key/rewrap", expect=200)

    dump = ["pg_dump", "-h", postgres, "-U", "falsework", connection.settings_dict["NAME"]]
    stored = subprocess.check_output(dump, text=True)

    assert VolumeKey.objects.first().wrapped in stored
    assert "recovery-kit" in stored
    everything = "".join([stored, caplog.text, *capfd.readouterr()])
    keys = (machine.key, bytes.fromhex(kit["conversion"]["new_key"]))
    secrets = [settings.MASTER_KEY, settings.VAULT_TOKEN, *(s for k in keys for s in spellings(k))]
    assert [secret for secret in secrets if secret and secret in everything] == []
