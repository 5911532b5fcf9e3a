"""falsework-manage, falsework-api and falsework-worker, as an operator starts them."""

import json
import re
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import psycopg
import pytest

from falsework.client import Client
from falsework.errors import FalseworkError
from falsework_control import settings
from harness import servers

BIN = Path(sys.executable).parent
ROOT = Path(__file__).parents[3]
KEY = {"FALSEWORK_SECRET_KEY": "k" * 32}


def run(program, *arguments, env):
    return subprocess.run([BIN / program, *arguments], env=env, capture_output=True, text=True)


def test_from_an_empty_database_to_a_delivered_webhook(postgres, redis, receiver):
    server = f"host={postgres} user=falsework"
    with psycopg.connect(server, dbname="postgres", autocommit=True) as connection:
        connection.execute("CREATE DATABASE programs")
    listen = f"127.0.0.1:{servers.free_port()}"
    env = KEY | {
        "FALSEWORK_DATABASE_URL": f"{server} dbname=programs",
        "FALSEWORK_REDIS_URL": redis,
        "FALSEWORK_API_LISTEN": listen,
        "FALSEWORK_ALLOWED_PRIVATE_TARGETS": "127.0.0.1",
    }
    for words in (["migrate"], ["makemigrations", "--check"], ["bootstrap"]):
        result = run("falsework-manage", *words, env=env)
        assert result.returncode == 0, result.stdout + result.stderr
    api = Client(f"http://{listen}", json.loads(result.stdout)["token"], attempts=1)

    def readiness():
        with suppress(FalseworkError):
            return api.get("ready")

    with (
        servers.running([BIN / "falsework-api"], env=env),
        servers.running([BIN / "falsework-worker"], env=env),
    ):
        assert servers.wait_for(readiness)["redis"]
        api.post("webhooks", json={"name": "hook", "url": receiver.url})
        assert servers.wait_for(lambda: receiver.requests)[0].json["type"] == "webhook.created"


@pytest.mark.parametrize(
    ("env", "complaint"),
    [
        ({}, "Set FALSEWORK_SECRET_KEY and FALSEWORK_REDIS_URL"),
        ({"FALSEWORK_RATE_LIMIT": "many"}, "FALSEWORK_RATE_LIMIT must be a whole number"),
        ({"FALSEWORK_SECRET_KEY_FILE": "/nothing"}, "FALSEWORK_SECRET_KEY_FILE cannot be read"),
        ({"FALSEWORK_DATABASE_URL": "mysql://a:hush@b"}, "FALSEWORK_DATABASE_URL is not"),
        ({"FALSEWORK_LOG_LEVEL": "loud"}, "FALSEWORK_LOG_LEVEL must be"),
        ({"FALSEWORK_OIDC_ROLES": "dev=web:boss"}, "FALSEWORK_OIDC_ROLES: 'dev=web:boss'"),
    ],
)
def test_a_bad_setting_stops_the_program_with_one_line(env, complaint):
    result = run("falsework-api", env=env)
    assert (result.returncode, result.stderr.count("\n")) == (1, 1)
    assert complaint in result.stderr
    assert "hush" not in result.stderr


def test_every_setting_is_documented():
    names = re.findall(r'env\.\w+\(\s*"(\w+)"', Path(settings.__file__).read_text())
    manual = (ROOT / "docs/configuration.md").read_text()
    assert [name for name in names if f"`FALSEWORK_{name}`" not in manual] == []
