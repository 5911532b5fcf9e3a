import pytest

from trust.site import opened


@pytest.fixture
def site(fleet, admin, settings, tmp_path):
    with opened(fleet, admin, settings, tmp_path) as site:
        yield site
