import re
from contextlib import ExitStack

import pytest
from outside.browser import visiting
from outside.site import Site

from falsework_lab import programs
from falsework_lab.lab import Lab

LOGS = programs.REPOSITORY / "build" / "test-logs"
SITES = pytest.StashKey[list[Site]]()
CONSOLE_LINES = 25


@pytest.fixture(scope="session")
def lab():
    """Every service, and no node. Tests use it through `site`."""
    with Lab.temporary() as lab:
        yield lab


@pytest.fixture
def site(lab, request):
    """The shared lab. Nodes of earlier tests are unplugged but still enrolled: name your node."""
    site = Site(lab)
    request.node.stash.setdefault(SITES, []).append(site)
    yield site
    site.tidy()


@pytest.fixture
def own_site(request):
    """Starts a lab for this test alone, with the options of `Lab.up`."""
    with ExitStack() as stack:

        def start(**options):
            site = Site(stack.enter_context(Lab.temporary(**options)))
            request.node.stash.setdefault(SITES, []).append(site)
            return site

        yield start


@pytest.fixture
def visitor(site):
    """An operator at the console."""
    with visiting(site.lab) as visitor:
        yield visitor


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    """A failure shows the end of each console, and keeps every log."""
    report = yield
    if report.failed and call.when != "teardown":
        for index, site in enumerate(item.stash.get(SITES, [])):
            folder = LOGS / re.sub(r"\W+", "-", f"{item.name}-{index}")
            site.keep_logs(folder)
            report.sections.append(("Logs", str(folder)))
            for node in site.nodes:
                text = re.sub(r"\x1b\[[0-9;=?]*\w", "", node.serial_log.read_text(errors="replace"))
                lines = [line for line in text.splitlines() if line.strip()]
                report.sections.append((node.name, "\n".join(lines[-CONSOLE_LINES:])))
    return report


def pytest_collection_modifyitems(items):
    """Every wait of a boot has its own deadline, and on a busy machine they add up."""
    for item in items:
        boots = {"site", "own_site"} & set(getattr(item, "fixturenames", ()))
        if boots and not item.get_closest_marker("timeout"):
            item.add_marker(pytest.mark.timeout(3600))
