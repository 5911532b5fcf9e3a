import pytest

from falsework_control.instances.models import Instance
from harness.cloud import Cloud


@pytest.fixture
def web(fleet, member):
    """An instance whose OS runs."""
    cloud = Cloud(fleet, member)
    fleet.add()
    cloud.streaming("web")
    return Instance.objects.get(name="web")
