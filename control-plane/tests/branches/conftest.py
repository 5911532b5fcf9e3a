import pytest


@pytest.fixture(autouse=True)
def _no_rate_limit(settings):
    settings.RATE_LIMIT = 0
