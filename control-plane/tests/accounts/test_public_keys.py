import base64
import subprocess
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from falsework_control.accounts.public_keys import PublicKeyError, parse
from harness.keys import public_key

LINE = public_key()


def keygen(*arguments):
    return subprocess.check_output(["ssh-keygen", *map(str, arguments)], text=True)


@pytest.mark.parametrize("kind", [["ed25519"], ["ecdsa", "-b", 384], ["rsa", "-b", 2048]])
def test_it_agrees_with_openssh(kind, tmp_path):
    keygen("-q", "-N", "", "-C", "ada at home", "-f", tmp_path / "id", "-t", *kind)
    line = (tmp_path / "id.pub").read_text()
    fingerprint = keygen("-l", "-f", tmp_path / "id").split()[1]

    assert (parse(line).line, parse(line).fingerprint) == (line.strip(), fingerprint)
    assert parse(keygen("-e", "-f", tmp_path / "id")).fingerprint == fingerprint
    with pytest.raises(PublicKeyError, match="private key"):
        parse((tmp_path / "id").read_text())


def test_a_weak_key_is_refused(tmp_path):
    keygen("-q", "-N", "", "-f", tmp_path / "id", "-t", "rsa", "-b", 1024)
    with pytest.raises(PublicKeyError, match="2048 bits"):
        parse((tmp_path / "id.pub").read_text())


@pytest.mark.parametrize("pasted", [f"\ufeff{LINE}\r\n", f"# mine\n\n  {LINE}  \n"])
def test_it_takes_a_key_as_people_paste_it(pasted):
    assert parse(pasted).line == LINE


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (f"{LINE}\n{LINE}", "one key"),
        (LINE[:-8], "cut short"),
        (f'command="sh" {LINE}', "must begin with"),
        (LINE.replace("ssh-ed25519", "ssh-rsa"), "not of the type"),
    ],
)
def test_a_refusal_names_its_cause(text, cause):
    with pytest.raises(PublicKeyError, match=cause):
        parse(text)


@settings(derandomize=True, deadline=None, database=None)
@given(st.integers(0, 51), st.binary(max_size=8), st.text(max_size=8))
def test_any_damage_gives_one_printable_line_or_a_refusal(cut, noise, comment):
    blob = base64.b64decode(LINE.split()[1])
    damaged = base64.b64encode(blob[:cut] + noise + blob[cut + len(noise) :]).decode()
    with suppress(PublicKeyError):
        assert parse(f"ssh-ed25519 {damaged} {comment}").line.isprintable()
