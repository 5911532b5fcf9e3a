"""A Redfish BMC on loopback, with no server behind it, that misbehaves on request."""

import base64
import json
import ssl
import threading
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

ROOT = "/redfish/v1"
SYSTEM, MANAGER = f"{ROOT}/Systems/1", f"{ROOT}/Managers/1"
RESET, BIOS, CD = f"{SYSTEM}/Reset", f"{SYSTEM}/Bios", f"{MANAGER}/VirtualMedia/Cd"
POWER_AFTER = {"On": "On", "ForceRestart": "On", "ForceOff": "Off", "GracefulShutdown": "Off"}
NO_OVERRIDE = {"BootSourceOverrideTarget": "None", "BootSourceOverrideEnabled": "Disabled"}
NO_OVERRIDE |= {"HttpBootUri": None}


@dataclass
class Bmc:
    address: str = ""
    password: str = "calvin"
    power: str = "Off"
    override: dict = field(default_factory=lambda: dict(NO_OVERRIDE))
    medium: str | None = None
    bios: dict = field(default_factory=lambda: {"Sriov": "Disabled", "Cores": 0})
    pending_bios: dict = field(default_factory=dict)

    writes: list = field(default_factory=list)
    boots: list = field(default_factory=list)
    """The override's target at each power-on."""
    refusals: int = 0

    status: int | None = None
    """Answers every request with this."""
    forgets_override: bool = False
    awake: threading.Event = field(default_factory=threading.Event)
    """While this is clear, requests hang."""

    def read(self, path):
        link = {"@odata.id": path, "Id": path.rpartition("/")[2], "Name": "Test"}
        document = self._documents().get(path)
        return document and link | document

    def _documents(self):
        def to(path):
            return {"@odata.id": path}

        targets = ["None", "Pxe", "Hdd", "Cd", "UefiHttp"]
        return {
            ROOT: {name: to(f"{ROOT}/{name}") for name in ("Systems", "Managers")}
            | {"RedfishVersion": "1.6.0"},
            f"{ROOT}/Systems": {"Members": [to(SYSTEM)]},
            f"{ROOT}/Managers": {"Members": [to(MANAGER)]},
            SYSTEM: {
                "PowerState": self.power,
                "Boot": self.override
                | {"BootSourceOverrideMode": "UEFI"}
                | {"BootSourceOverrideTarget@Redfish.AllowableValues": targets},
                "Bios": to(BIOS),
                "Links": {"ManagedBy": [to(MANAGER)]},
                "Actions": {
                    "#ComputerSystem.Reset": {
                        "target": RESET,
                        "ResetType@Redfish.AllowableValues": list(POWER_AFTER),
                    }
                },
            },
            BIOS: {
                "Attributes": self.bios,
                "@Redfish.Settings": {"SettingsObject": to(f"{BIOS}/Settings")},
            },
            f"{BIOS}/Settings": {"Attributes": self.pending_bios},
            MANAGER: {"VirtualMedia": to(f"{MANAGER}/VirtualMedia")},
            f"{MANAGER}/VirtualMedia": {"Members": [to(CD)]},
            CD: {
                "MediaTypes": ["CD"],
                "Image": self.medium,
                "Inserted": bool(self.medium),
                "Actions": {
                    f"#VirtualMedia.{verb}Media": {"target": f"{CD}/{verb}"}
                    for verb in ("Insert", "Eject")
                },
            },
        }

    def write(self, path, body):
        """Returns the status."""
        self.writes.append((path, body))
        if path == RESET:
            self.power = POWER_AFTER[body["ResetType"]]
            if self.power == "On":
                self.boots.append(self.override["BootSourceOverrideTarget"])
                self.bios, self.pending_bios = self.bios | self.pending_bios, {}
        elif path == SYSTEM:
            self.override |= {} if self.forgets_override else body["Boot"]
        elif path == f"{BIOS}/Settings" and body["Attributes"].keys() <= self.bios.keys():
            self.pending_bios = body["Attributes"]
        elif path.startswith(CD):
            self.medium = body.get("Image")
        else:
            return 400
        return 204


class Handler(BaseHTTPRequestHandler):
    def answer(self):
        bmc, path = self.server.bmc, self.path.rstrip("/")
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        bmc.awake.wait()
        credentials = base64.b64encode(f"admin:{bmc.password}".encode()).decode()
        document = None
        if bmc.status:
            status = bmc.status
        elif path != ROOT and self.headers.get("Authorization") != f"Basic {credentials}":
            bmc.refusals += 1
            status = 401
        elif self.command == "GET":
            document = bmc.read(path)
            status = 200 if document else 404
        else:
            status = bmc.write(path, json.loads(body or "{}"))
        content = json.dumps(document).encode() if document else b""
        with suppress(OSError):
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", len(content))
            self.end_headers()
            self.wfile.write(content)

    do_GET = do_POST = do_PATCH = answer

    def log_message(self, *_):
        pass


@contextmanager
def serving(certificate=None):
    """With a PEM file of a certificate and its key, it speaks HTTPS."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        if certificate:
            tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            tls.load_cert_chain(certificate)
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        scheme = "https" if certificate else "http"
        server.bmc = Bmc(f"{scheme}://127.0.0.1:{server.server_port}")
        server.bmc.awake.set()
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield server.bmc
        finally:
            server.bmc.awake.set()
            server.shutdown()
