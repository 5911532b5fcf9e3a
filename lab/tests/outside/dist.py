"""The files of `make dist`, which `make test-long` builds first."""

from falsework_lab import programs

FOLDER = programs.REPOSITORY / "dist"


def file(pattern):
    found = list(FOLDER.glob(pattern))
    assert len(found) == 1, f"dist/ has {len(found)} of {pattern}. Run `make dist`."
    return found[0]


def unpacked(folder):
    """The server's archive, as an installation has it."""
    folder.mkdir()
    programs.run("tar", "-xf", file("falsework-server-*"), "--no-same-owner", "-C", folder)
    return folder
