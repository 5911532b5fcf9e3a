"""The two commands, on the real PostgreSQL and the real store. The lab's test boots a server."""

import random
import sqlite3
import threading
from contextlib import closing
from io import StringIO
from pathlib import Path

import pytest
from django.core.management import CommandError, call_command
from django.db import connection

from falsework_control.backups import aftermath, database, marker
from falsework_control.backups.models import Backup
from falsework_control.frame.locks import BusyError
from falsework_control.images import collection
from falsework_control.images import store as gateway
from falsework_control.keys import volumes
from harness.branches import cat, create, put
from harness.store import Store, add_image, disk, exported
from harness.workflows import settle

pytestmark = pytest.mark.django_db(transaction=True)
NOISE = random.Random(7).randbytes(1 << 20)


def manage(*words):
    output = StringIO()
    call_command(*map(str, words), stdout=output, stderr=output)
    return output.getvalue()


def ironic_sql(folder, statement):
    with closing(sqlite3.connect(folder / "ironic.sqlite", isolation_level=None)) as records:
        return records.execute(statement).fetchall()


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("FALSEWORK_IRONIC_DIR", str(tmp_path))
    ironic_sql(tmp_path, "CREATE TABLE nodes AS SELECT 'node-1' AS name")
    return tmp_path / "backups"


@pytest.fixture
def lose_everything(settings, tmp_path_factory, monkeypatch):
    with Store(tmp_path_factory.mktemp("empty")) as empty:

        def lose():
            call_command("flush", interactive=False)
            with connection.cursor() as cursor:
                # Those that threads of earlier tests have left open.
                cursor.execute(
                    "SELECT pg_terminate_backend(pid, 60000) FROM pg_stat_activity"
                    " WHERE datname = current_database() AND pid <> pg_backend_pid()"
                )
            settings.STORE_URL, ironic = empty.url, tmp_path_factory.mktemp("ironic")
            monkeypatch.setenv("FALSEWORK_IRONIC_DIR", str(ironic))
            return ironic

        yield lose


def test_a_backup_keeps_what_is_deleted_and_collected_while_it_is_taken(
    terry, folder, lose_everything, monkeypatch
):
    add_image(terry, "os")
    create(terry, "web")
    put(terry, "web", "/noise", NOISE)
    key = volumes.create(terry.user.id)
    secret, list_packs, refusals = volumes.reveal(key), gateway.packs, []

    def worker():
        for work in (collection.run, collection.combine):
            with pytest.raises(BusyError) as refusal:
                work()
            refusals.append(refusal)
        connection.close()

    def after_the_dump():
        terry.delete("/images/os", expect=204)
        settle()
        (thread := threading.Thread(target=worker)).start()
        thread.join()
        return list_packs()

    monkeypatch.setattr(gateway, "packs", after_the_dump)
    manage("backup", folder)
    assert len(refusals) == 2
    assert collection.run() > 0
    ironic = lose_everything()

    manage("restore", folder)

    assert exported(terry, "os") == disk()
    assert cat(terry, "web", "/noise") == NOISE
    key.refresh_from_db()
    assert volumes.reveal(key) == secret
    assert ironic_sql(ironic, "SELECT name FROM nodes") == [("node-1",)]
    assert Backup.objects.get().finished


def test_a_later_backup_fetches_only_new_packs_and_old_ones_can_go(terry, folder):
    add_image(terry, "os")
    first = Path(manage("backup", folder).split()[-1])
    old_packs = set(folder.glob("packs/*"))
    assert "of which 0 were new" in manage("backup", folder)

    terry.delete("/images/os", expect=204)
    add_image(terry, "other", disk(seed=1))
    collection.run()
    manage("backup", folder, "--keep", 3)
    manage("restore", first, "--check")
    manage("backup", folder, "--keep", 1)

    assert len(list(folder.glob("*Z"))) == 1
    assert not old_packs & set(folder.glob("packs/*"))
    manage("restore", folder, "--check")


def test_a_restore_that_cannot_end_well_writes_nothing(terry, folder, lose_everything, settings):
    def refused(words, *options):
        with pytest.raises(CommandError, match=words):
            manage("restore", folder, *options)

    add_image(terry, "os")
    volumes.create(terry.user.id)
    manage("backup", folder)
    refused("has images")
    ironic = lose_everything()
    with closing(connection.copy()) as client:
        client.ensure_connection()
        refused("database is in use")
    lose_everything()
    for name, words in (
        ("SECRET_KEY", "another FALSEWORK_SECRET_KEY"),
        ("MASTER_KEY", "disk keys do not open"),
        ("IRONIC_SECRET", "another FALSEWORK_IRONIC_SECRET"),
    ):
        right = getattr(settings, name)
        setattr(settings, name, "a secret that is some other installation's")
        refused(words)
        setattr(settings, name, right)
    (pack,) = folder.glob("packs/*")
    pack.write_bytes(pack.read_bytes()[:-1] + b"?")
    refused("is damaged")
    refused("is damaged", "--check")
    pack.unlink()
    refused("is missing")

    assert (gateway.packs(), list(ironic.iterdir()), Backup.objects.count()) == ([], [], 0)


def test_a_restore_that_was_interrupted_can_be_run_again(
    terry, folder, lose_everything, monkeypatch
):
    add_image(terry, "os")
    manage("backup", folder)
    lose_everything()
    with monkeypatch.context() as broken:
        broken.setattr(aftermath, "make_safe", lambda _: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            manage("restore", folder)
    with pytest.raises(SystemExit, match="restore has not ended"):
        marker.exit_if_set(wait=True)

    manage("restore", folder)
    marker.exit_if_set(wait=True)
    manage("backup", folder)

    assert exported(terry, "os") == disk()
    with pytest.raises(CommandError, match="has images"):
        manage("restore", folder)


def test_an_empty_store_or_installation_replaces_no_backup(
    terry, folder, lose_everything, settings, tmp_path_factory
):
    add_image(terry, "os")
    manage("backup", folder)
    before = sorted(folder.rglob("*"))
    with Store(tmp_path_factory.mktemp("new")) as empty:
        settings.STORE_URL = empty.url
        with pytest.raises(CommandError, match="store lacks"):
            manage("backup", folder, "--keep", 1)
    lose_everything()
    with pytest.raises(CommandError, match="another installation's"):
        manage("backup", folder, "--keep", 1, "--without-ironic")
    assert sorted(folder.rglob("*")) == before


def test_a_rotten_pack_is_fetched_again_and_costs_a_restore_only_what_it_held(
    terry, folder, lose_everything
):
    add_image(terry, "os")
    manage("backup", folder)
    (pack,) = folder.glob("packs/*")
    pack.write_bytes(bytes(pack.stat().st_size))
    create(terry, "web")
    put(terry, "web", "/noise", NOISE)
    manage("backup", folder)
    manage("restore", folder, "--check")

    pack.write_bytes(bytes(pack.stat().st_size))
    lose_everything()
    with pytest.raises(CommandError, match="1 disks or trees lack objects"):
        manage("restore", folder, "--despite-damage")
    assert cat(terry, "web", "/noise") == NOISE


def test_a_backup_that_fails_leaves_the_others_as_they_were(terry, store, folder, monkeypatch):
    with pytest.raises(CommandError, match="neither empty nor"):
        manage("backup", folder.parent)
    manage("backup", folder)
    before = sorted(folder.rglob("*"))
    store.kill()
    with pytest.raises(CommandError, match="store cannot be reached"):
        manage("backup", folder, "--keep", 1)
    assert sorted(folder.rglob("*")) == before

    monkeypatch.setattr(database, "applied_migrations", lambda: [("nodes", "9999_future")])
    store.start()
    manage("backup", folder)
    with pytest.raises(CommandError, match="needs a later Falsework"):
        manage("restore", folder, "--check")
