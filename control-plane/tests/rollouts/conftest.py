from functools import partial

import pytest

from harness.rollouts import Estate


@pytest.fixture
def estate_of(fleet, member):
    return partial(Estate, fleet, member)
