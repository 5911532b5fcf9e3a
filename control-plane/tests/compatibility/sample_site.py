"""A small installation. `make FOLDER` backs it up, and `check FOLDER` restores and reads it."""

import os
import sys

import django
from django.apps import apps
from django.conf import settings
from django.core.management import call_command

os.environ["DJANGO_SETTINGS_MODULE"] = "harness.settings"
django.setup()

from falsework_control.accounts.models import Project, User  # noqa: E402
from falsework_control.keys import volumes  # noqa: E402
from falsework_control.keys.models import VolumeKey  # noqa: E402
from falsework_control.nodes.models import Node  # noqa: E402
from harness import branches  # noqa: E402
from harness.clients import api_as  # noqa: E402
from harness.store import MIB, Store, add_image, disk, exported  # noqa: E402

DISK = disk()[:512].ljust(4 * MIB, b"\0")


def make(folder):
    call_command("migrate", verbosity=0)
    api = api_as("admin", Project.default())
    add_image(api, "os", DISK)
    branches.create(api, "home")
    branches.put(api, "home", "/letter", b"Dear reader")
    Node.objects.create(
        name="node", mac="52:54:00:00:00:01", bmc_password="calvin", state="available"
    )
    api.post("/instances", {"name": "web", "image": "os", "encrypt": True}, expect=201)
    call_command("backup", folder, "--without-ironic")


def check(folder):
    call_command("restore", folder, "--without-ironic")
    for model in apps.get_models():
        # It fails on a column that no migration has added, and on one that does not decrypt.
        list(model._base_manager.all())
    api = api_as("operator", name=f"operator-{User.objects.count()}")
    assert exported(api, "os") == DISK
    assert branches.cat(api, "home", "/letter") == b"Dear reader"
    assert Node.objects.get().bmc_password == "calvin"
    assert len(volumes.reveal(VolumeKey.objects.get())) == volumes.KEY_BYTES
    assert api.get("/instances/web", expect=200).json()["node"] == "node"


settings.STORE_URL, settings.STORE_SECRET = os.environ["SAMPLE_STORE_URL"], Store.secret
{"make": make, "check": check}[sys.argv[1]](sys.argv[2])
