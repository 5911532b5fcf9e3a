"""Programs that a test starts, and those that it finds."""

import contextlib
import subprocess
from pathlib import Path

GRACE_SECONDS = 30


@contextlib.contextmanager
def running(command, **options):
    """A `Popen` that ends with the block. Alone, that would wait for ever after a failure."""
    with subprocess.Popen(command, **options) as process:
        try:
            yield process
        finally:
            process.terminate()
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(GRACE_SECONDS)
            process.kill()


def beside(pid, name):
    """That file of each process in the network namespace of this one, by its folder in /proc."""
    found, namespace = {}, Path(f"/proc/{pid}/ns/net").readlink()
    for folder in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if (folder / "ns/net").readlink() == namespace:
                found[folder] = (folder / name).read_text(errors="replace")
    return found
