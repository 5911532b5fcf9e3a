import json
import threading
from datetime import timedelta

import pytest
from django.conf import settings as django_settings
from django.db import connection
from typer.testing import CliRunner

from falsework.main import app
from falsework_control.accounts.models import Project
from falsework_control.frame import reconcilers
from falsework_control.frame.worker import Clock
from falsework_control.server import asgi
from harness import ironic, servers
from harness.ciphers import Verdicts
from harness.clients import Api, api_as
from harness.fleet import Fleet
from harness.mirror import mirroring
from harness.receiver import receiving
from harness.store import Store


@pytest.fixture(scope="session")
def postgres():
    with servers.postgres() as folder:
        yield folder


@pytest.fixture(scope="session")
def django_db_modify_db_settings(postgres):
    for database in (django_settings.DATABASES["default"], connection.settings_dict):
        database.update(HOST=postgres, PORT="", USER="falsework", PASSWORD="")


@pytest.fixture(scope="session")
def django_db_keepdb():
    """The whole server is thrown away."""
    return True


@pytest.fixture
def redis(settings):
    """Without this fixture, a test runs as the product does while Redis is away."""
    with servers.redis() as url:
        settings.REDIS_URL = url
        yield url


@pytest.fixture
def receiver(settings):
    """A tenant's web server, at an address that the operator has allowed."""
    settings.ALLOWED_PRIVATE_TARGETS = ["127.0.0.1"]
    with receiving() as server:
        yield server


@pytest.fixture
def mirror(settings):
    """A web server with files to import, at an address that the operator has allowed."""
    settings.ALLOWED_PRIVATE_TARGETS = ["127.0.0.1"]
    with mirroring() as server:
        yield server


@pytest.fixture
def store(settings, tmp_path_factory):
    """The real image store, empty."""
    with Store(tmp_path_factory.mktemp("store")) as running:
        settings.STORE_URL, settings.STORE_SECRET = running.url, running.secret
        yield running


@pytest.fixture
def project(db):
    return Project.default()


@pytest.fixture
def other_project(db):
    return Project.objects.create(name="other")


@pytest.fixture
def operator(project):
    return api_as("operator")


@pytest.fixture
def admin(project):
    return api_as("admin", project)


@pytest.fixture
def member(project):
    return api_as("member", project)


@pytest.fixture
def terry(project, store):
    return api_as("member", project, "terry")


@pytest.fixture
def sally(project, store):
    return api_as("member", project, "sally")


@pytest.fixture
def viewer(project):
    return api_as("viewer", project)


@pytest.fixture
def outsider(other_project):
    """Another project's admin."""
    return api_as("admin", other_project)


@pytest.fixture
def stranger(db):
    return Api()


@pytest.fixture
def agent(db):
    return Api(django_settings.AGENT_TOKEN, prefix="/agent/v1")


@pytest.fixture(scope="session")
def _api_port():
    with servers.asgi_server(asgi.application()) as port:
        yield port


@pytest.fixture
def live_url(transactional_db, _api_port, settings):
    """The real ASGI server on loopback, over the test's database."""
    settings.PUBLIC_URL = f"http://127.0.0.1:{_api_port}"
    return settings.PUBLIC_URL


@pytest.fixture
def worker(transactional_db):
    """Runs reconcilers and periodic jobs in the background, as falsework-worker does."""
    reconcilers.discover()
    stop = threading.Event()
    clock = threading.Thread(target=Clock(4).run, args=[stop])
    clock.start()
    yield
    stop.set()
    clock.join()


@pytest.fixture
def falsework(live_url, operator, tmp_path):
    """Runs the command as an operator. With --json it returns the parsed output."""

    def run(*arguments, token=operator.token, status=0, input=None):
        env = {
            "FALSEWORK_URL": live_url,
            "FALSEWORK_TOKEN": token,
            "FALSEWORK_PROJECT": None,
            "FALSEWORK_CONFIG": str(tmp_path / "config.toml"),
        }
        words = [str(argument) for argument in arguments]
        result = CliRunner().invoke(
            app(*words[:1]), words, env=env, input=input, catch_exceptions=False
        )
        assert result.exit_code == status, result.output
        return json.loads(result.stdout) if "--json" in words and status == 0 else result

    return run


@pytest.fixture(scope="session")
def real_ironic(tmp_path_factory):
    service = ironic.Ironic(tmp_path_factory.mktemp("ironic"))
    try:
        service.start()
        yield service
    finally:
        service.kill()


@pytest.fixture
def rack(real_ironic, operator, settings, monkeypatch):
    """Servers with Redfish BMCs, which the real Ironic drives."""
    settings.IRONIC_URL, settings.IRONIC_SECRET = real_ironic.url, ironic.SECRET
    settings.AOE_PUBLIC_KEY, settings.RATE_LIMIT = ironic.AOE_PUBLIC_KEY, 0
    monkeypatch.setattr("falsework_control.nodes.ironic.driver.FIRST_PAUSE", timedelta(0))
    with ironic.Rack(real_ironic, operator) as rack:
        yield rack


@pytest.fixture
def fleet(db, monkeypatch):
    return Fleet(monkeypatch)


@pytest.fixture
def verdicts(monkeypatch):
    return Verdicts(monkeypatch)
