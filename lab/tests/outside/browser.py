"""Chromium at the console, noting whatever a page should never do."""

import os
import re
from contextlib import contextmanager
from urllib.parse import urlsplit

from playwright.sync_api import expect, sync_playwright

from falsework_lab import programs
from outside.server import DEADLINE

AXE = programs.REPOSITORY / "console/node_modules/axe-core/axe.min.js"
PICTURES = programs.REPOSITORY / "build/screenshots"
WIDE, NARROW = {"width": 1280, "height": 900}, {"width": 360, "height": 740}
PATIENCE_MS = 90_000
# The browser may resolve no name, so it can reach nothing but the lab's address on loopback.
CONFINED = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--no-proxy-server"]
MARKUP = "<img src=x onerror=alert(1)>"
# A page that polls is never quite still, so `settle` waits for a few rounds of answers at most.
WATCH_READS = """{
    const underWay = new Set(), send = fetch;
    const pause = (milliseconds) => new Promise((done) => setTimeout(done, milliseconds));
    const drawn = () => new Promise(requestAnimationFrame).then(() => pause(0));
    window.fetch = (...request) => {
        const answer = send(...request);
        const read = answer.then((response) => response.clone().arrayBuffer()).catch(() => {});
        const shown = read.then(drawn).then(() => underWay.delete(shown));
        underWay.add(shown);
        return answer;
    };
    async function rounds() {
        await drawn();
        for (let round = 0; round < 4 && underWay.size; round++) await Promise.all(underWay);
    }
    window.settle = (patience) => Promise.race([rounds(), pause(patience)]);
}"""


@contextmanager
def visiting(lab):
    """An operator who has signed in. Any fault of a page fails the block at its end."""
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        chromium = playwright.chromium.launch(
            executable_path=programs.find("chromium"),
            args=CONFINED,
            # Chromium has no sandbox for root.
            chromium_sandbox=os.geteuid() != 0,
        )
        page = chromium.new_page(base_url=lab.plan.url, viewport=WIDE)
        visitor = Visitor(page, lab.plan.url)
        try:
            visitor.sign_in(lab.variables["FALSEWORK_USER"], lab.variables["FALSEWORK_PASSWORD"])
            yield visitor
        finally:
            page.screenshot(path=PICTURES / "last.png")
            chromium.close()
        assert not visitor.faults, "\n".join(visitor.faults)


def _steps(url):
    """The path of a page or of a request: a kind, a name or an id, and what lies beneath."""
    return urlsplit(url).path.removeprefix("/api/v1").split("/")[1:]


class Visitor:
    def __init__(self, page, origin):
        self.page, self.faults = page, []
        self._origin, self._excuse = origin, None
        self._provoked, self._deleted = set(), set()
        page.set_default_timeout(PATIENCE_MS)
        page.add_init_script(WATCH_READS)
        page.on("pageerror", lambda error: self.faults.append(str(error)))
        page.on("console", self._heard)
        page.on("request", self._asked)

    def _heard(self, message):
        """A page is read anew at any time, so it may repeat a provoked failure, or ask too late."""
        if message.type != "error":
            return
        url = message.location["url"]
        fault, words = f"{message.text} ({url})", re.split("[/?&=]", url)
        if self._excuse and re.search(self._excuse, message.text):
            self._provoked.add(fault)
        is_gone = "of 404" in message.text and self._deleted.intersection(words)
        if not (is_gone or fault in self._provoked):
            self.faults.append(fault)

    def _asked(self, request):
        if not request.url.startswith(f"{self._origin}/"):
            self.faults.append(f"A request went to {request.url}")
        target, shown = _steps(request.url), _steps(self.page.url)
        if request.method == "DELETE" and len(target) == 2:
            self._deleted.add(target[1])
            # The request has the id, where the page may have the name.
            if len(shown) == 2 and shown[0] == target[0]:
                self._deleted.add(shown[1])

    @contextmanager
    def provoking(self, error):
        """The browser logs each request that fails, also those that a test makes fail."""
        self._excuse = error
        yield
        self._settle()
        self._excuse = None

    def await_boots(self):
        """From here on, what a page is expected to show may take as long as a boot."""
        expect.set_options(timeout=1000 * DEADLINE)

    def sign_in(self, user, password):
        self.page.goto("/login")
        self.enter(username=user, password=password)
        self.press("Sign in")
        self.sees("Time to ready")

    def press(self, name):
        self._click(self.page.get_by_role("button", name=name, exact=True).last)

    def follow(self, name):
        self._click(self.page.get_by_role("link", name=name, exact=True).first)

    def unfold(self, title):
        self._click(self.page.get_by_text(title))

    def _click(self, target):
        """An answer that moved the target between the button's fall and rise would lose a click."""
        target.wait_for()
        self._settle()
        target.click()

    def _settle(self):
        self.page.evaluate("patience => settle(patience)", PATIENCE_MS)

    def enter(self, **values):
        """Sets fields by their names, in which `__` stands for a dot."""
        for name, value in values.items():
            field = self.page.locator(f"[name='{name.replace('__', '.')}']").last
            if isinstance(value, bool):
                field.set_checked(value)
            elif field.evaluate("field => field.tagName") == "SELECT":
                field.select_option(label=value)
            else:
                field.fill(value)

    def submit(self, button, **values):
        """Opens a dialog by its button, fills it in, and sees it accepted."""
        self.press(button)
        self._settle()
        self.enter(**values)
        self.confirm()

    def confirm(self):
        dialog = self.page.get_by_role("dialog")
        self._click(dialog.locator("[type=submit]"))
        waiting = dialog.locator("form").filter(has_not=self.page.locator("[role=alert], .fault"))
        expect(waiting).to_have_count(0)
        refusals = dialog.locator("[role=alert], .fault").all_inner_texts()
        assert not refusals, refusals

    def row(self, text):
        return self.page.get_by_role("row").filter(has=self.page.get_by_text(text, exact=True))

    def sees(self, text):
        expect(self.page.get_by_text(text).filter(visible=True).first).to_be_visible()

    def misses(self, text):
        expect(self.page.get_by_text(text, exact=True)).to_have_count(0)

    def visit(self, path):
        self.page.goto(path)
        self._provoked.clear()
        expect(self.page.locator("h1")).to_be_visible()
        expect(self.page.locator("[aria-busy]")).to_have_count(0)

    def show_theme(self, theme):
        self.page.evaluate("theme => { document.documentElement.dataset.theme = theme }", theme)

    def photograph(self, name, full_page=True):
        self.page.screenshot(path=PICTURES / f"{name}.png", full_page=full_page)

    def audit(self, name):
        """Runs axe in both themes, tries the width of a phone, and keeps a picture of each."""
        page = self.page
        if not page.evaluate("'axe' in window"):
            page.evaluate(AXE.read_text())
        page.set_viewport_size(NARROW)
        self.photograph(f"phone/{name}")
        for part in page.locator("html, dialog").all():
            if part.evaluate("part => part.scrollWidth > part.clientWidth"):
                self.faults.append(f"{name} overflows at {NARROW['width']} px")
        page.set_viewport_size(WIDE)
        for theme in ("dark", "light"):
            self.show_theme(theme)
            self.photograph(f"{theme}/{name}")
            options = {"resultTypes": ["violations"], "preload": False}
            for found in page.evaluate("options => axe.run(options)", options)["violations"]:
                if found["impact"] in ("serious", "critical"):
                    where = found["nodes"][0]["html"]
                    self.faults.append(f"{name}, {theme}: {found['id']} at {where}")
