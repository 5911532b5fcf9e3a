import pytest

from falsework import config
from falsework.errors import FalseworkError


@pytest.fixture(autouse=True)
def file(tmp_path, monkeypatch):
    for key in config.KEYS:
        monkeypatch.delenv(f"FALSEWORK_{key.upper()}", raising=False)
    monkeypatch.setenv("FALSEWORK_CONFIG", str(tmp_path / "config.toml"))
    return tmp_path / "config.toml"


def test_a_token_goes_only_to_the_server_that_it_was_kept_for(monkeypatch):
    config.write({"url": "https://one.example", "token": "secret"})
    monkeypatch.setenv("FALSEWORK_URL", "https://one.example/api/v1/")
    assert config.effective()["token"] == "secret"
    monkeypatch.setenv("FALSEWORK_URL", "https://two.example")
    assert config.effective() == {"url": "https://two.example"}


def test_a_file_that_windows_saved_is_read(file):
    values = {"url": "https://one.example", "ca_file": 'C:\\Zoë\\"ca".pem'}
    config.write(values)
    file.write_text(file.read_text(), "utf-8-sig", newline="\r\n")
    assert config.read() == values


@pytest.mark.parametrize(
    ("text", "cause"),
    [("url = ", "cannot be read"), ("tokn = 'a'", "must be one of"), ("version = 2", "newer")],
)
def test_a_bad_file_is_named_with_its_fault(file, text, cause):
    file.write_text(text)
    with pytest.raises(FalseworkError, match=cause):
        config.read()
