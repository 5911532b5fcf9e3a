"""The README and the guides, as a new operator and a new tenant follow them."""

import csv
import os
import re

import pytest
from outside import dist, guides, processes
from outside.server import Server
from outside.site import small

from falsework_lab import images, programs, supervisor

PASSWORD = "a password for the guide"


def services_of(lab):
    """What each of the product's processes has mapped into its memory."""
    found = processes.beside(supervisor.first_process(lab.plan), "maps")
    return [maps for maps in found.values() if str(lab.plan.product) in maps]


@pytest.mark.parametrize("page", guides.PAGES)
def test_every_shell_block_says_where_it_runs(page):
    labels = {label for label, _ in guides.fences(page)} - {"csv", "yaml"}

    assert labels
    assert labels <= {f"sh {place}" for place in guides.PLACES}


def test_the_checkouts_commands_are_targets_that_make_knows():
    lines = "".join(guides.commands("checkout")).splitlines()
    targets = [re.fullmatch(r"make ([\w-]+) *(#.*)?", line)[1] for line in lines]

    assert "deploy/build-dist" in programs.run(
        "make", "--dry-run", *targets, cwd=programs.REPOSITORY
    )


@pytest.mark.long
def test_the_release_outside_the_checkout_takes_a_new_user_through_the_guides(own_site, tmp_path):
    release, home = dist.unpacked(tmp_path / "release"), tmp_path / "home"
    site = own_site(product=release)
    lab, node = site.lab, site.lab.rack(small())
    lab.api.delete("networks", "default")
    (home / ".ssh").mkdir(parents=True)
    programs.run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", home / ".ssh/id_ed25519")
    programs.run("qemu-img", "convert", "-O", "qcow2", images.image("tiny"), home / "debian.qcow2")
    (example,) = guides.blocks("README.md", "csv")
    with (home / "rack.csv").open("w") as file:
        columns = example.splitlines()[0].split(",")
        csv.writer(file).writerows([columns, map(lab.enrolment(node).get, columns)])
    env = {"HOME": str(home), "PATH": f"{release / 'bin'}:{os.defpath}", **lab.variables}
    as_tenant = {**env, "FALSEWORK_TOKEN": ""}
    fences = [fence for page in guides.PAGES for fence in guides.fences(page)]
    first, *others = (fence for fence in fences if fence[0] in ("sh api", "sh tenant"))

    guides.run(first[1], home, env)

    server = Server(lab, node, "web", None)
    assert server.sh("uname") == "Linux"
    assert (server.record["method"], server.record["state"]) == ("stream", "running")
    ailing = {each["subject"] for each in lab.falsework("doctor")["findings"] if each["remedy"]}
    assert ailing <= {"space"}
    assert "/assets/" in lab.api.http.get(lab.plan.url).text
    running = services_of(lab)
    assert len(running) >= 8
    assert [maps for maps in running if str(programs.REPOSITORY) in maps] == []

    for label, block in others:
        if label == "sh tenant" and not (home / ".config").exists():
            guides.run("falsework login --user ada", home, as_tenant, stdin=PASSWORD)
        guides.run(block, home, as_tenant if label == "sh tenant" else env, stdin=PASSWORD)
