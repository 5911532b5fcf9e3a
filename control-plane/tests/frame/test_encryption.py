import io

import pytest
from django.core.management import call_command

from falsework_control.accounts import sealed
from falsework_control.frame.encryption import DecryptionError, decrypt, encrypt


def test_any_changed_or_missing_byte_is_noticed():
    stored = encrypt(b"secret")
    assert decrypt(stored) == b"secret"
    assert stored != encrypt(b"secret")
    for at in range(len(stored)):
        for damaged in (stored[:at], stored[:at] + bytes([stored[at] ^ 1]) + stored[at + 1 :]):
            with pytest.raises(DecryptionError):
                decrypt(damaged)


def test_a_sealed_value_serves_one_purpose_for_a_time():
    assert sealed.unseal("a", sealed.seal("a", [1], 600)) == [1]
    assert sealed.unseal("b", sealed.seal("a", [1], 600)) is None
    assert sealed.unseal("a", sealed.seal("a", [1], -1)) is None
    assert sealed.unseal("a", "é") is None


def test_after_a_rekey_the_old_key_can_go(admin, settings):
    url = "https://hooks.example/"
    admin.post("/webhooks", {"name": "hook", "url": url}, expect=201)
    settings.SECRET_KEY_FALLBACKS = [settings.SECRET_KEY]
    settings.SECRET_KEY = "the new secret key"
    before = admin.get("/webhooks/hook").json()

    call_command("rekey", stdout=io.StringIO())

    settings.SECRET_KEY_FALLBACKS = []
    assert admin.get("/webhooks/hook", expect=200).json() == before
    assert before["url"] == url
