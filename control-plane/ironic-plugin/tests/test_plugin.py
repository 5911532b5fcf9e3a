"""The parts that need no conductor. control-plane/tests/nodes drives the rest through Ironic."""

import io
import subprocess
from types import SimpleNamespace

import pycdlib
import pytest
from falsework_ironic.boot import medium
from falsework_ironic.configuration import Configuration, ConfigurationError
from falsework_ironic.job import Job, redact
from ironic.common import exception
from oslo_config import cfg

ENVIRONMENT = {
    "FALSEWORK_IRONIC_DIR": "/var/lib/ironic",
    "FALSEWORK_IRONIC_SECRET": "sixteen characters",
    "FALSEWORK_BOOT_DIR": "/var/lib/boot",
    "FALSEWORK_BOOT_URL": "http://192.0.2.1:8080",
}
REQUEST = {"version": 1, "job": "one", "key": "ab" * 32, "token": "cd" * 32}


def test_ironic_reads_back_what_was_configured(tmp_path):
    url = "postgresql://ironic:pa$word@db/ironic"
    configuration = Configuration.read(ENVIRONMENT | {"FALSEWORK_IRONIC_DATABASE_URL": url})
    (tmp_path / "ironic.conf").write_text(configuration.render())

    options = cfg.ConfigOpts()
    options.register_opt(cfg.StrOpt("connection"), "database")
    options(["--config-file", str(tmp_path / "ironic.conf")])

    assert options.database.connection == url


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("IRONIC_DIR", ""),
        ("IRONIC_SECRET", "short"),
        ("IRONIC_LISTEN", "6385"),
        ("BOOT_URL", "192.0.2.1"),
        ("BOOT_DIR", "/a\n[api]"),
    ],
)
def test_a_wrong_setting_is_named(name, value):
    with pytest.raises(ConfigurationError, match=f"FALSEWORK_{name}"):
        Configuration.read(ENVIRONMENT | {f"FALSEWORK_{name}": value})


@pytest.mark.parametrize("change", [{"version": 2}, {"key": "ab\nshell"}, {"token": "sealed:v1:x"}])
def test_only_hex_digits_reach_a_boot_script(monkeypatch, change):
    monkeypatch.setenv("FALSEWORK_IRONIC_SECRET", "sixteen characters")

    with pytest.raises(exception.InvalidParameterValue):
        Job.of(SimpleNamespace(instance_info={"falsework": REQUEST | change}))


def test_no_token_is_shown():
    job = Job.of(SimpleNamespace(instance_info={"falsework": REQUEST}))

    assert job.token not in repr(job) + redact(f"The BMC refused {job.arguments('/')}.")


def test_a_medium_boots_the_vmm_and_holds_its_arguments(tmp_path):
    vmm = bytes(range(256)) * 5000
    (tmp_path / "vmm.efi").write_bytes(vmm)

    medium.build(tmp_path / "vmm.efi", "key=ab token=cd", tmp_path / "medium.iso")

    iso = pycdlib.PyCdlib()
    iso.open_fp(io.BytesIO((tmp_path / "medium.iso").read_bytes()))
    assert iso.eltorito_boot_catalog.validation_entry.platform_id == 0xEF
    iso.get_file_from_iso(str(tmp_path / "esp.img"), iso_path="/ESP.IMG;1")
    for name, content in (("EFI/BOOT/BOOTX64.EFI", vmm), ("falsework.args", b"key=ab token=cd")):
        assert (
            subprocess.check_output(["mtype", "-i", tmp_path / "esp.img", f"::{name}"]) == content
        )
