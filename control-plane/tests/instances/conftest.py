import pytest

from harness.ciphers import CipherCloud
from harness.cloud import Cloud


@pytest.fixture
def cloud(fleet, member):
    return Cloud(fleet, member)


@pytest.fixture
def site(fleet, member, verdicts):
    return CipherCloud(fleet, member)
