import pytest

from harness.views import Host


@pytest.fixture(autouse=True)
def _no_rate_limit(settings):
    settings.RATE_LIMIT = 0


@pytest.fixture
def host(db, store):
    host = Host()
    host.sync()
    return host
