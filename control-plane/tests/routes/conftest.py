import socket
from urllib.parse import urlsplit

import pytest

from falsework_control.accounts import egress
from harness.vms import offer_service_image
from routes.specimens import Collection


@pytest.fixture(autouse=True)
def _no_request_reaches_out(monkeypatch, settings):
    """A request only records intent. Whatever URL it is given, it dials none but the store's."""
    connect = socket.create_connection

    def to_the_store_alone(address, *arguments, **options):
        store = urlsplit(settings.STORE_URL)
        assert address == (store.hostname, store.port)
        return connect(address, *arguments, **options)

    monkeypatch.setattr(socket, "create_connection", to_the_store_alone)
    monkeypatch.setattr(egress.GuardedTransport, "handle_request", None)


@pytest.fixture
def collection(fleet, store, operator, settings, tmp_path):
    offer_service_image(settings, tmp_path)
    settings.RATE_LIMIT = 0
    settings.PROJECT_VLANS = "100-199"
    return Collection(fleet, operator)
