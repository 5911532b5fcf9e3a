"""What a lab consists of, and where its files lie."""

import os
import secrets
from pathlib import Path
from typing import Literal, Self

from pydantic import BaseModel, Field, ValidationError

from falsework_lab import programs
from falsework_lab.errors import LabError
from falsework_lab.node.hardware import Hardware, Node

PLAN_FILE = "lab.json"
# All that a lab puts in its folder beside the plan, and so all that `down` removes.
CONTENTS = ("logs", "nodes", "services", "ssh")


def default_folder() -> Path:
    state = os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state"
    return Path(os.environ.get("FALSEWORK_LAB_DIR") or Path(state) / "falsework-lab").resolve()


class Scale(BaseModel, frozen=True):
    """Several of each service. Ironic then has MariaDB, and fake hardware behind `ipmi://`."""

    api_servers: int
    workers: int
    # One conductor for each.
    conductor_groups: tuple[str, ...]


class Plan(BaseModel, frozen=True):
    """Written once by `up`; every other command finds the lab through it."""

    version: Literal[1] = 1
    folder: Path
    # Apart from the lab's folder, since a socket's path may have only 107 bytes.
    socket_folder: Path
    api_port: int
    # FALSEWORK_* variables for the services, over the lab's own.
    settings: dict[str, str] = {}
    # Where the product lies: a checkout's build/, or a release's unpacked archive.
    product: Path = programs.PRODUCT.parent
    # The services to run, if not all.
    only: tuple[str, ...] | None = None
    # Whether the database's commits outlive the host, which only a benchmark needs.
    is_durable: bool = False
    scale: Scale | None = None
    # Guards everything that listens only inside the lab's namespace.
    secret: str = Field(default_factory=lambda: secrets.token_hex(32))

    @classmethod
    def load(cls, folder: Path) -> Self:
        try:
            return cls.model_validate_json((folder / PLAN_FILE).read_bytes())
        except (FileNotFoundError, NotADirectoryError):
            raise LabError(f"No lab is in {folder}. Start one with `falsework-lab up`.") from None
        except ValidationError:
            raise LabError(f"{folder / PLAN_FILE} is not a lab of this version.") from None

    def save(self) -> None:
        descriptor = os.open(self.folder / PLAN_FILE, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
        with os.fdopen(descriptor, "w") as file:
            file.write(self.model_dump_json(indent=2))

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.api_port}"

    @property
    def bmc_password(self) -> str:
        """IPMI allows 20 bytes."""
        return self.secret[:16]

    @property
    def control_socket(self) -> Path:
        return self.socket_folder / "control"

    @property
    def operator_file(self) -> Path:
        return self.state("operator.json")

    def program(self, name: str) -> str:
        """The path of one of the product's programs."""
        return str(self.product / "bin" / name)

    def log(self, name: str) -> Path:
        return self.folder / "logs" / f"{name}.log"

    def log_tail(self, name: str) -> str:
        return "\n".join(self.log(name).read_text(errors="replace").splitlines()[-20:])

    def state(self, name: str) -> Path:
        """A file or folder of a service's."""
        return self.folder / "services" / name

    def node(self, number: int, hardware: Hardware) -> Node:
        return Node(
            number=number,
            hardware=hardware,
            parent_folder=self.folder / "nodes",
            socket_folder=self.socket_folder,
        )
