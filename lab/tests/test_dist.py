"""The files of `make dist`, and installing from a git URL. test_guides.py streams with them."""

import json
import zipfile

import pytest
from outside import dist

from falsework_lab import programs

pytestmark = pytest.mark.long

CONSOLE = """
from falsework_control import settings
print(open(f"{settings.CONSOLE_DIR}/index.html").read())
"""


def test_the_checksums_cover_every_file():
    checked = programs.run("sha256sum", "--check", "--strict", "SHA256SUMS", cwd=dist.FOLDER)

    names = {line.removesuffix(": OK") for line in checked.splitlines()}
    assert names == {file.name for file in dist.FOLDER.iterdir()} - {"SHA256SUMS"}


def test_the_bill_of_materials_has_each_languages_packages():
    bill = json.loads(dist.file("*.cdx.json").read_text())
    packages = {each["purl"].partition("@")[0] for each in bill["components"]}

    assert bill["bomFormat"] == "CycloneDX"
    assert {"pkg:pypi/django", "pkg:pypi/ironic", "pkg:cargo/uefi", "pkg:npm/react"} <= packages
    assert "pkg:golang/github.com/hashicorp/terraform-plugin-framework" in packages


def test_the_providers_archive_holds_the_program():
    with zipfile.ZipFile(dist.file("terraform-provider-*.zip")) as archive:
        (member,) = archive.infolist()

        assert member.external_attr >> 16 & 0o111
        assert archive.read(member).startswith(b"\x7fELF")


@pytest.mark.parametrize("source", ["wheels", "git"])
def test_the_command_and_the_control_plane_install_with_the_console(source, tmp_path):
    url = f"git+{programs.REPOSITORY.as_uri()}"
    wanted = {
        "wheels": [dist.file("falsework-*.whl"), dist.file("falsework_control-*.whl")],
        "git": [f"{url}#subdirectory={folder}" for folder in ("cli", "control-plane")],
    }[source]
    pins = ("--constraint", programs.REPOSITORY / "requirements.txt")
    programs.run("uv", "venv", "venv", cwd=tmp_path)
    programs.run("uv", "pip", "install", "--python", "venv", *pins, *wanted, cwd=tmp_path)

    def run(program, *arguments):
        env = {"HOME": str(tmp_path), "FALSEWORK_SECRET_KEY": "x" * 32}
        return programs.run(str(tmp_path / "venv/bin" / program), *arguments, cwd=tmp_path, env=env)

    assert json.loads(run("falsework", "version", "--json"))["client"]
    assert "/api/v1/instances" in json.loads(run("falsework-manage", "openapi"))["paths"]
    assert "/assets/" in run("python", "-c", CONSOLE)
