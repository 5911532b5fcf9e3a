"""Changes how Ironic connects to BMCs, which none of its interfaces can override.

Passwords arrive sealed. A Redfish BMC may be trusted by a CA that is given as text, or by a pinned
certificate. And the key of a cached Redfish session is cheap: Ironic's own runs 600,000 rounds of
PBKDF2 before every request, a dozen times between a deploy's start and the power-on.
"""

import hashlib
import hmac
import secrets
import tempfile
import threading
from pathlib import Path
from typing import Any

import sushy
from ironic.conf import CONF
from ironic.drivers.modules import ipmitool
from ironic.drivers.modules.redfish import utils as redfish
from ironic.objects.node import Node
from requests.adapters import HTTPAdapter
from sushy.connector import Connector

from falsework_ironic.sealing import unseal

_parse_redfish = redfish.parse_driver_info
_parse_ipmi = ipmitool._parse_driver_info
_SESSION_KEY_SECRET = secrets.token_bytes(32)
_KEYED_BY = ("address", "username", "password", "verify_ca", "certificate_sha256")


def install() -> None:
    redfish.parse_driver_info = _redfish_settings
    redfish.SessionCache = _Sessions
    ipmitool._parse_driver_info = _ipmi_settings


def _ipmi_settings(node: Node) -> dict[str, Any]:
    settings: dict[str, Any] = _parse_ipmi(node)
    return settings | {"password": unseal(settings["password"])}


def _redfish_settings(node: Node) -> dict[str, Any]:
    settings: dict[str, Any] = _parse_redfish(node)
    settings["password"] = unseal(settings["password"] or "")
    if authority := node.driver_info.get("falsework_ca"):
        settings["verify_ca"] = str(_authority_file(authority))
    if fingerprint := node.driver_info.get("falsework_certificate_sha256"):
        # The pin replaces the chain and the host name, which a self-signed certificate fails.
        settings |= {"verify_ca": False, "certificate_sha256": fingerprint}
    return settings


def _authority_file(pem: str) -> Path:
    path = Path(CONF.state_path, "authorities", hashlib.sha256(pem.encode()).hexdigest())
    if not path.exists():
        path.parent.mkdir(exist_ok=True)
        with tempfile.NamedTemporaryFile("w", dir=path.parent, delete=False) as partial:
            partial.write(pem)
        Path(partial.name).replace(path)
    return path


class _PinnedAdapter(HTTPAdapter):
    def __init__(self, fingerprint: str) -> None:
        self._fingerprint = fingerprint
        super().__init__()

    def init_poolmanager(self, *args: Any, **options: Any) -> None:
        super().init_poolmanager(*args, **options, assert_fingerprint=self._fingerprint)


class _Sessions(redfish.SessionCache):
    """Ironic's cache of sessions. Its `__exit__` drops a session that has gone bad."""

    _lock = threading.Lock()

    def __init__(self, settings: dict[str, Any]) -> None:
        self._settings = settings
        identity = repr([settings.get(name) for name in _KEYED_BY]).encode()
        self._session_key = hmac.digest(_SESSION_KEY_SECRET, identity, hashlib.sha256)

    def __enter__(self) -> sushy.Sushy:
        if (session := self._sessions.get(self._session_key)) is None:
            session = self._connect()
            with self._lock:
                self._sessions[self._session_key] = session
                if len(self._sessions) > CONF.redfish.connection_cache_size:
                    self._expire_oldest_session()
        return session

    def _connect(self) -> sushy.Sushy:
        settings = self._settings
        connector = Connector(
            settings["address"],
            verify=settings["verify_ca"],
            # The control plane retries too, and meanwhile shows the operator the cause.
            server_side_retries=2,
            server_side_retries_delay=1,
            default_request_timeout=CONF.redfish.read_timeout,
            connect_timeout=CONF.redfish.connect_timeout,
        )
        # A proxy from the environment would bypass the pin.
        connector._session.trust_env = False
        if fingerprint := settings.get("certificate_sha256"):
            connector._session.mount("https://", _PinnedAdapter(fingerprint))
        sign_in = self.AUTH_CLASSES[settings["auth_type"]]
        return sushy.Sushy(
            settings["address"],
            auth=sign_in(username=settings["username"], password=settings["password"]),
            connector=connector,
        )
