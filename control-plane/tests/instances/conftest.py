import pytest

from harness.cloud import Cloud


@pytest.fixture
def cloud(fleet, member):
    return Cloud(fleet, member)
