"""What any release has stored is opened by this one."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from django.db import connection

from falsework.recovery.kit import Kit
from falsework_control.branches.models import BranchVersion
from falsework_control.images import store as gateway
from falsework_control.images.models import ImageVersion
from harness import branches, samples, views
from harness.ciphers import CipherCloud
from harness.store import Store, add_image

DISK = b"".join(b"%015d\n" % (line // 64) for line in range(8192)) + bytes(1 << 17)


def test_a_stores_folder_serves_its_disk_and_its_tree(admin, store, settings):
    def make(folder):
        add_image(admin, "os", DISK)
        branches.create(admin, "home")
        branches.put(admin, "home", "/letter", b"Dear reader")
        disk, tree = ImageVersion.objects.get(), BranchVersion.objects.latest("number")
        (folder / "roots.json").write_text(json.dumps([disk.root, tree.root]))
        shutil.copytree(store.folder, folder / "store")

    for folder in samples.of("store", make):
        disk, tree = json.loads((folder / "roots.json").read_text())
        with Store(folder / "store") as old:
            settings.STORE_URL = old.url
            assert gateway.read(disk, 0, len(DISK)) == DISK
            assert views.content(tree, "/letter") == b"Dear reader"


def test_a_recovery_kit_gives_its_keys(fleet, admin, verdicts):
    def make(folder):
        CipherCloud(fleet, admin).midway("rekey")
        kit = admin.post("/instances/web/recovery-kit", expect=200).json()
        (folder / "kit.json").write_text(json.dumps(kit, indent=1) + "\n")

    for folder in samples.of("recovery-kit", make):
        kit, written = Kit.load(folder), json.loads((folder / "kit.json").read_text())
        keys = [written["key"], written["conversion"]["new_key"]]
        assert [kit.key.hex(), kit.conversion.new_key.hex()] == keys


@pytest.mark.long
def test_a_backup_is_restored_and_migrated(transactional_db, postgres, tmp_path_factory):
    """In databases of their own, since the tests' has had no migrations."""

    def site(verb, folder):
        place = tmp_path_factory.mktemp("site")
        with connection.cursor() as cursor:
            cursor.execute(f"CREATE DATABASE {place.name}")
        with Store(place) as store:
            env = {
                "PATH": os.environ["PATH"],
                "PYTHONPATH": str(Path(__file__).parents[1]),
                "FALSEWORK_DATABASE_URL": f"postgresql://falsework@/{place.name}?host={postgres}",
                "SAMPLE_STORE_URL": store.url,
            }
            script = Path(__file__).with_name("sample_site.py")
            subprocess.run([sys.executable, script, verb, folder], env=env, check=True)

    for folder in samples.of("backup", lambda folder: site("make", folder)):
        site("check", folder)
