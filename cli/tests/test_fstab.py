import contextlib
import random

import pytest

from falsework.branches import places
from falsework.errors import FalseworkError
from falsework.views import fstab
from falsework.views.fstab import Line

TEXT = """\
# Carl's VM
carl-debian:/ / private
common:/etc/passwd\t/etc/passwd\tshared,ro  # Alice's

home:/café/ //home/c#\\040d read-write
none /tmp non-persistent
"""
LINES = [
    Line("carl-debian", "/", "/", "read-write", "private"),
    Line("common", "/etc/passwd", "/etc/passwd", "read-only", "shared"),
    Line("home", "/café", "/home/c# d", "read-write"),
    Line(None, "/", "/tmp", "non-persistent"),
]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_the_text_is_read_as_editors_save_it(encoding, ending):
    assert fstab.parse(TEXT.replace("\n", ending).encode(encoding)) == LINES


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("os:/ /my files ro", r"A space in a path is \\040"),
        ("os:/ /usr", "and a mode"),
        ("os:/ usr ro", "must begin with /"),
        ("os:/a/../b /usr ro", "may not hold"),
        ("os:/ /a\\b ro", "A backslash begins"),
        ("os:/ /a\\000 ro", "A backslash begins"),
        ("os:/ /café ro", "not UTF-8"),
        ("os:/ /usr readonly", "'readonly' is none of"),
        ("os:/ /usr ro,rw", "contradict"),
        ("os@3:/ /usr ro", "'os@3' is not a branch's name"),
        ("none /usr ro", "non-persistent or volatile"),
        ("os:/ /tmp/ ro", "already attached at /tmp"),
    ],
)
def test_a_bad_line_is_named(line, cause):
    with pytest.raises(FalseworkError, match=f"^Line 2: .*{cause}"):
        fstab.parse(f"none /tmp volatile\n{line}\n".encode("cp1252"))


def test_any_path_is_printed_so_that_it_reads_back():
    rng = random.Random(0)
    pieces = [bytes([byte]) for byte in range(1, 256)] + [
        c.encode() for c in "/#é\u2028\xa0界"
    ] * 20
    for _ in range(2000):
        path = places.absolute(b"".join(rng.choices(pieces, k=8)))
        lines = [Line("none", path, path, "volatile")]
        assert fstab.parse(fstab.text(lines).encode()) == lines


def test_damaged_text_is_read_or_refused():
    rng = random.Random(0)
    accepted = 0
    for _ in range(3000):
        text = bytearray(TEXT.encode(rng.choice(["utf-8", "utf-16"])))
        for _ in range(rng.randint(1, 3)):
            text[rng.randrange(len(text))] = rng.choice([rng.randrange(256), *b"\\ #:,\n"])
        with contextlib.suppress(FalseworkError):
            lines = fstab.parse(bytes(text))
            assert fstab.parse(fstab.text(lines).encode()) == lines
            accepted += 1
    assert 0 < accepted < 3000
