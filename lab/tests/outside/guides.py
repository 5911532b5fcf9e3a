"""The commands in the README and the guides. A block's fence names where it runs: ```sh api."""

import re
import subprocess

from falsework_lab import programs

PAGES = (
    "README.md",
    *(f"docs/{name}.md" for name in ("first-rack", "tenant-guide", "operations")),
    *(f"docs/{name}.md" for name in ("troubleshooting", "contributing")),
)
# docs/contributing.md says which test runs each.
PLACES = ("checkout", "ansible", "host", "api", "tenant")


def fences(page):
    """Each block's label and text."""
    text = (programs.REPOSITORY / page).read_text()
    return re.findall(r"^ *```(.*)\n((?s:.*?))^ *```$", text, re.MULTILINE)


def blocks(page, label):
    return [text for found, text in fences(page) if found == label]


def commands(place):
    """The blocks for one place, in the order in which a new operator meets them."""
    return [text for page in PAGES for text in blocks(page, f"sh {place}")]


def run(script, folder, env, through=(), stdin=""):
    """Runs a block as a user's shell would, and returns what it printed."""
    command = [*through, "bash", "-euo", "pipefail", "-c", script]
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    done = subprocess.run(command, cwd=folder, env=env, input=stdin, text=True, **streams)
    assert done.returncode == 0, f"{script}\n{done.stdout}"
    return done.stdout
