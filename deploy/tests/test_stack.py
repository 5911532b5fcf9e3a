"""The production stack as Compose reads it, and the scripts that start it. No container is run."""

import json
import os
import re
import shutil
import socket
import subprocess
import sysconfig
from pathlib import Path

import pytest

REPOSITORY = Path(__file__).parents[2]
DEPLOY = REPOSITORY / "deploy"
ONE_SHOT = {"migrate", "secrets"}


@pytest.fixture(scope="module")
def compose():
    """Docker's own plug-in, or else the same program from conda-forge."""
    if subprocess.run("docker compose version", shell=True, capture_output=True).returncode == 0:
        return ["docker", "compose"]
    cache = os.environ.get("FALSEWORK_CACHE") or Path.home() / ".cache/falsework"
    prefix = Path(cache, "docker-compose")
    if not (program := prefix / "bin/docker-compose").exists():
        assert shutil.which("micromamba"), "Install Docker with Compose, or micromamba."
        install = ["micromamba", "create", "-qy", "-p", prefix, "-c", "conda-forge"]
        subprocess.run([*install, "docker-compose"], check=True)
    return [program]


@pytest.fixture
def config(compose, tmp_path):
    """Reads the stack in a fresh folder, with this `.env` or else with the example's values."""
    shutil.copy(REPOSITORY / "docker-compose.yml", tmp_path)

    def read(dot_env=None):
        example = ["--env-file", REPOSITORY / ".env.example"] if dot_env is None else []
        if dot_env is not None:
            (tmp_path / ".env").write_text(dot_env)
        command = [*compose, *example, "config", "--format", "json"]
        env = {name: os.environ[name] for name in ("HOME", "PATH")}
        return subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)

    return read


@pytest.fixture
def services(config):
    result = config()
    assert (result.returncode, result.stderr) == (0, "")
    return json.loads(result.stdout)["services"]


def test_every_lasting_service_restarts_and_has_a_health_check(services):
    lasting = {name for name, it in services.items() if it["restart"] == "unless-stopped"}

    assert lasting == services.keys() - ONE_SHOT
    assert lasting == {name for name, it in services.items() if "healthcheck" in it}


def test_the_host_managers_health_check_tries_its_first_address(services):
    command = [word.replace("$$", "$") for word in services["views"]["healthcheck"]["test"][1:]]
    with socket.socket() as server:
        server.bind(("127.0.0.1", 0))
        listen = f"127.0.0.1:{server.getsockname()[1]},[::]:111"
        env = {"PATH": os.defpath, "FALSEWORK_VIEWS_LISTEN": listen}

        assert subprocess.run(command, env=env, capture_output=True).returncode != 0
        server.listen()
        assert subprocess.run(command, env=env).returncode == 0


def test_every_image_of_ours_is_a_target_of_the_dockerfile(services):
    built = {it["image"]: it["build"]["target"] for it in services.values() if "build" in it}
    targets = re.findall(r"^FROM \S+ AS (\S+)$", (DEPLOY / "Dockerfile").read_text(), re.MULTILINE)

    assert set(built.values()) <= set(targets)
    assert set(built) == {it["image"] for it in services.values() if "falsework" in it["image"]}


def test_the_control_image_has_each_library_that_the_tpm_bindings_link():
    stage = (DEPLOY / "Dockerfile").read_text().partition(" AS control\n")[2].partition("\nFROM")[0]
    (extension,) = Path(sysconfig.get_path("platlib"), "tpm2_pytss").glob("*.so")
    headers = subprocess.check_output(["objdump", "--private-headers", extension], text=True)
    linked = set(re.findall(r"NEEDED\s+(libtss2-[a-z]+)", headers))

    assert linked
    assert linked <= set(re.findall(r"libtss2-[a-z]+", stage))


def test_every_setting_is_one_that_a_program_reads(services):
    patterns = (
        "control-plane/**/*.py",
        "agent/aoe/**/*.rs",
        "agent/log/**/*.rs",
        "agent/views/**/*.rs",
        "image-store/**/*.rs",
    )
    source = "".join(file.read_text() for each in patterns for file in REPOSITORY.glob(each))
    names = {name for it in services.values() for name in it.get("environment", {})}
    names |= set(re.findall(r"FALSEWORK_\w+", (REPOSITORY / ".env.example").read_text()))

    for name in names:
        if name.startswith("FALSEWORK_"):
            assert f'"{name}"' in source or f'"{name.removeprefix("FALSEWORK_")}"' in source, name


def test_what_tenants_can_reach_has_neither_the_database_nor_its_secrets(config):
    dot_env = (REPOSITORY / ".env.example").read_text() + "FALSEWORK_OIDC_CLIENT_SECRET=hunter2\n"
    services = json.loads(config(dot_env).stdout)["services"]

    assert services["api"]["environment"]["FALSEWORK_OIDC_CLIENT_SECRET"] == "hunter2"
    for name in ("aoe", "boot", "ironic", "store", "views"):
        for word in ("hunter2", "control-secrets", "postgres-socket", "redis-socket"):
            assert word not in json.dumps(services[name]), (name, word)


def test_a_backup_runs_only_when_asked_and_reaches_ironics_database(config, services):
    asked = (REPOSITORY / ".env.example").read_text() + "COMPOSE_PROFILES=backup\n"
    backup = json.loads(config(asked).stdout)["services"]["backup"]

    assert "backup" not in services
    mounted = {volume["target"] for volume in backup["volumes"]}
    assert {backup["command"][-1], backup["environment"]["FALSEWORK_IRONIC_DIR"]} <= mounted


def test_without_a_provisioning_network_it_says_what_to_do(config):
    result = config("")

    assert result.returncode != 0
    assert "copy .env.example to .env" in result.stderr


def test_secrets_are_made_once_and_reach_the_programs(tmp_path):
    for folder in ("agent", "control", "ironic", "store"):
        (tmp_path / "secrets" / folder).mkdir(parents=True)
    env = {
        "PATH": f"{REPOSITORY / 'build/bin'}:{os.defpath}",
        "SECRETS_DIR": str(tmp_path / "secrets"),
    }

    def start(**given):
        key = {"FALSEWORK_AOE_KEY_FILE": str(tmp_path / "key")}
        subprocess.run([DEPLOY / "make-secrets"], env=env | key, check=True)
        lines = subprocess.check_output([DEPLOY / "entrypoint", "env"], env=env | given, text=True)
        return dict(re.findall(r"^FALSEWORK_(\w+)=(.*)$", lines, re.MULTILINE))

    first = start()

    names = {"AGENT_TOKEN", "AOE_PUBLIC_KEY", "IRONIC_SECRET", "SECRET_KEY", "STORE_SECRET"}
    assert first.keys() == names | {"MASTER_KEY"}
    assert len({value for value in first.values() if re.fullmatch("[0-9a-f]{64}", value)}) == 6
    assert start(FALSEWORK_SECRET_KEY="my own") == first | {"SECRET_KEY": "my own"}
    assert "MASTER_KEY" not in start(FALSEWORK_MASTER_KEY_FILE="/site/master-key")
