import pytest

from harness.clients import api_as
from harness.views import Host


@pytest.fixture(autouse=True)
def _no_rate_limit(settings):
    settings.RATE_LIMIT = 0


@pytest.fixture
def terry(project, store):
    return api_as("member", project, "terry")


@pytest.fixture
def sally(project, store):
    return api_as("member", project, "sally")


@pytest.fixture
def host(db, store):
    host = Host()
    host.sync()
    return host
