import contextlib
import os
import random

import pytest

from falsework_control.images import checksums
from falsework_control.images.checksums import ChecksumError

MD5, SHA1, SHA256, SHA512 = "a1" * 16, "b2" * 20, "c3" * 32, "d4" * 64
OTHER = "e5" * 32
PATH = "/releases/12/amd64/disk.qcow2"

SIGNED = f"""-----BEGIN PGP SIGNED MESSAGE-----
Hash: SHA256

# other.qcow2: 10 bytes
SHA256 (other.qcow2) = {OTHER}
# disk.qcow2: 20 bytes
SHA256 (disk.qcow2) = {SHA256}
-----BEGIN PGP SIGNATURE-----

{"f" * 64}
=abcd
-----END PGP SIGNATURE-----
"""

FORMS = {
    "bare": SHA256,
    "upper case": f" {SHA256.upper()}\n",
    "prefixed": f"sha256:{SHA256}",
    "prefixed with a dash": f"SHA-256={SHA256}",
    "from standard input": f"{SHA256}  -\n",
    "GNU": f"{OTHER}  disk.qcow2.xz\n{SHA256}  disk.qcow2\n{OTHER}  my-disk.qcow2\n",
    "GNU, binary": f"{OTHER} *other.img\n{SHA256} *disk.qcow2\n",
    "tabs and CRLF": f"{OTHER}\tother.img\r\n{SHA256}\tdisk.qcow2\r\n",
    "BOM": f"\ufeff{SHA256}  disk.qcow2\n{OTHER}  other.img\n",
    "paths": f"{OTHER}  ./arm64/disk.qcow2\n{SHA256}  ./amd64/disk.qcow2\n",
    "renamed": f"{SHA256}  published-name.qcow2\n",
    "BSD": f"SHA256 (other (1).img) = {OTHER}\nSHA256 (disk.qcow2) = {SHA256}\n",
    "OpenSSL": f"SHA2-256(disk.qcow2)= {SHA256}\n",
    "clear-signed": SIGNED,
    "several algorithms": (
        f"MD5 (disk.qcow2) = {MD5}\nSHA256 (disk.qcow2) = {SHA256}\n"
        f"SHA1 (disk.qcow2) = {SHA1}\nBLAKE2b (disk.qcow2) = {SHA512}\n"
    ),
    "headings": f"# BLAKE2B HASH\n{SHA512}  disk.qcow2\n# SHA256 HASH\n{SHA256}  disk.qcow2\n",
    "certutil": f"SHA256 hash of disk.qcow2:\r\n{SHA256}\r\nCertUtil: completed.\r\n",
    "PowerShell": f"Algorithm Hash Path\n--------- ---- ----\nSHA256  {SHA256}  C:\\a\\disk.qcow2",
}


@pytest.mark.parametrize("text", FORMS.values(), ids=FORMS)
def test_finds_the_digest(text):
    assert str(checksums.find(text, PATH)) == f"sha256:{SHA256}"


@pytest.mark.parametrize(("digest", "name"), [(MD5, "md5"), (SHA1, "sha1"), (SHA512, "sha512")])
def test_tells_the_algorithm_by_length(digest, name):
    assert checksums.find(digest).algorithm == name


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_reads_files_saved_on_windows(encoding):
    assert checksums.find(checksums.decode(SIGNED.encode(encoding)), PATH).digest == SHA256


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "empty"),
        ("<!DOCTYPE html><title>404</title>", "web page"),
        (SIGNED[SIGNED.index("-----BEGIN PGP SIGNATURE") :], "only a signature"),
        ("SHA256SUMS", "holds no digest"),
        (SHA256[:-1], "63 hex digits"),
        (f"sha512:{SHA256}", "has 128 hex digits"),
        (f"SHA3-256 (disk.qcow2) = {SHA256}", "sha3256 cannot be checked"),
        (f"{SHA256}  a.img\n{OTHER}  b.img", "no line for disk.qcow2: it lists a.img, b.img"),
        (f"{SHA256}  a/disk.qcow2\n{OTHER}  b/disk.qcow2", "2 different sha256 digests"),
    ],
)
def test_refuses_with_the_cause(text, cause):
    with pytest.raises(ChecksumError, match=cause):
        checksums.find(text, PATH)


def test_mangled_files_give_a_digest_of_theirs_or_a_refusal():
    rng = random.Random(1)
    for _ in range(int(os.environ.get("FALSEWORK_FUZZ_ROUNDS", "2000"))):
        content = bytearray(rng.choice(list(FORMS.values())).encode())
        for _ in range(rng.randint(1, 4)):
            at = rng.randrange(len(content) + 1)
            content[at : at + rng.randint(0, 8)] = rng.randbytes(rng.randint(0, 3))
        text = checksums.decode(bytes(content))
        with contextlib.suppress(ChecksumError):
            assert checksums.find(text, PATH).digest in text.lower()
