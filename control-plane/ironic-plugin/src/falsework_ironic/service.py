"""`falsework-ironic`: configures Ironic, brings its database up to date, and runs it."""

import os
import sys

import bcrypt

from falsework_ironic.configuration import USER, Configuration, ConfigurationError

_BCRYPT_MAX_BYTES = 72


def main() -> None:
    if sys.argv[1:]:
        sys.exit("falsework-ironic takes no arguments; see docs/configuration.md")
    try:
        configuration = Configuration.read(os.environ)
        if len(configuration.secret.encode()) > _BCRYPT_MAX_BYTES:
            raise ConfigurationError(
                f"FALSEWORK_IRONIC_SECRET is longer than {_BCRYPT_MAX_BYTES} bytes"
            )
        sys.argv[1:] = ["--config-file", _write_files(configuration)]
        if configuration.own_file:
            sys.argv += ["--config-file", str(configuration.own_file.resolve(strict=True))]
    except (ConfigurationError, OSError) as error:
        sys.exit(f"falsework-ironic: {error}")

    # Ironic's packages set up threading and logging as they load, so they load last.
    from ironic.command import singleprocess

    _migrate_in_child()
    singleprocess.main()


def _write_files(configuration: Configuration) -> str:
    state = configuration.state_dir
    state.mkdir(mode=0o700, parents=True, exist_ok=True)
    for folder in (state / "tmp", *(configuration.boot_dir / n for n in ("http", "tftp"))):
        folder.mkdir(parents=True, exist_ok=True)
    # The secret is random, not a word to guess, and every process checks it once.
    hashed = bcrypt.hashpw(configuration.secret.encode(), bcrypt.gensalt(rounds=4))
    configuration.password_file.write_text(f"{USER}:{hashed.decode()}\n")
    path = state / "ironic.conf"
    path.touch(mode=0o600)
    path.write_text(configuration.render())
    return str(path)


def _migrate_in_child() -> None:
    """Ironic parses its options once in a process. A fork saves loading it a second time."""
    if (child := os.fork()) == 0:
        from ironic.common import service
        from ironic.db import migration

        service.prepare_command(sys.argv)
        if migration.version() is None:
            migration.create_schema()
        else:
            migration.upgrade("head")
        sys.exit(0)
    if os.waitpid(child, 0)[1] != 0:
        sys.exit("falsework-ironic: Ironic's database could not be migrated")
