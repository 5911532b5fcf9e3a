import gzip

import pytest


@pytest.fixture
def built(settings, tmp_path):
    settings.CONSOLE_DIR = str(tmp_path)
    (tmp_path / "index.html").write_text("STYLE-NONCE")
    (tmp_path / "assets").mkdir()
    (tmp_path / "assets/index-1.js").write_text("script")


def test_each_page_has_a_policy_with_a_nonce_of_its_own(built, client):
    first, second = client.get("/nodes/a"), client.get("/login")
    assert f"'nonce-{first.text}'" in first["Content-Security-Policy"]
    assert first.text != second.text


def test_only_the_assets_are_served_as_files(built, client):
    reply = client.get("/assets/index-1.js", headers={"Accept-Encoding": "gzip"})
    assert gzip.decompress(reply.content) == b"script"
    for path in ("/assets/../index.html", "/assets/..", "/assets/none.js", "/api/v1/nothing"):
        assert client.get(path).status_code == 404
