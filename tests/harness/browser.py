"""Chromium on the console. A visit fails on any error that the browser logs, and on any request to another origin."""

import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

from playwright.sync_api import Browser, Page, expect, sync_playwright

from harness.api import USER_PASSWORD, Api
from harness.checkout import ROOT, Missing

AXE = ROOT / "console/node_modules/axe-core/axe.min.js"
FINDINGS = """async () => (await axe.run({resultTypes: ["violations"]})).violations
    .filter(finding => ["serious", "critical"].includes(finding.impact))
    .flatMap(finding => finding.nodes.map(
        node => [finding.id, node.html.slice(0, 200), node.failureSummary]))"""
AT_REST = """() => !document.querySelector(".mantine-Skeleton-root") && document.getAnimations().every(
    animation => animation.playState != "running" || animation.effect.getTiming().iterations == Infinity)"""
THEMES: tuple[Literal["dark", "light"], ...] = ("dark", "light")
LAPTOP = (1366, 768)
PATIENCE_MS = 60_000


@contextmanager
def chromium() -> Iterator[Browser]:
    if not (program := shutil.which("chromium")):
        raise Missing("chromium is not on PATH")
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        flags = ["--disable-gpu", "--disable-quic", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
        yield playwright.chromium.launch(executable_path=program, args=flags)


class Visit:
    """One person's tab. With CALVE_SCREENSHOTS set to a folder, each `audit` leaves pictures of both themes."""

    def __init__(self, browser: Browser, api: Api, locale: str = "en-US", both_themes: bool = False) -> None:
        self.api = api
        self._both_themes = both_themes
        self.problems: list[str] = []
        self._context = browser.new_context(
            viewport={"width": LAPTOP[0], "height": LAPTOP[1]}, locale=locale, reduced_motion="reduce"
        )
        self._context.set_default_timeout(PATIENCE_MS)
        self.page: Page = self._context.new_page()
        self.page.on("console", lambda line: self._note(line.type in ("error", "warning"), line.text))
        self.page.on("pageerror", lambda error: self._note(True, str(error)))
        self.page.on("request", lambda request: self._note(not request.url.startswith(api.url), request.url))

    def _note(self, is_problem: bool, text: str) -> None:
        if is_problem:
            self.problems.append(text)

    def open(self, path: str) -> Page:
        """A path without a leading slash is within the first workspace."""
        self.page.goto(self.api.url + (path if path.startswith("/") else f"/w/1/{path}"))
        return self.page

    def log_in(self, path: str = "tasks", name: str = "root") -> Page:
        page = self.open(path)
        page.locator("[autocomplete=username]").fill(name)
        page.locator("[autocomplete=current-password]").fill(USER_PASSWORD)
        page.keyboard.press("Enter")
        expect(page.get_by_role("navigation").first).to_be_visible()
        return page

    def refused(self, status: int) -> None:
        """Accepts the line that the browser logs for a call that the server was meant to refuse."""
        lines = [line for line in self.problems if re.search(rf"responded with a status of {status}\b", line)]
        assert lines, f"no call was refused with {status}"
        self.problems = [line for line in self.problems if line not in lines]

    def audit(self, name: str) -> None:
        """The screen has no serious finding by axe, and fits a laptop's width."""
        page, pictures = self.page, os.environ.get("CALVE_SCREENSHOTS")
        if not page.evaluate("'axe' in window"):
            page.evaluate(AXE.read_text())
        for theme in THEMES if pictures or self._both_themes else THEMES[-1:]:
            page.emulate_media(color_scheme=theme)
            expect(page.locator("html")).to_have_attribute("data-mantine-color-scheme", theme)
            page.wait_for_function(AT_REST)
            if pictures:
                page.screenshot(path=Path(pictures) / f"{name}-{theme}.png", full_page=True)
            assert page.evaluate(FINDINGS) == [], f"{name}, {theme}"
        assert page.evaluate("document.documentElement.scrollWidth") <= LAPTOP[0], f"{name} is too wide"

    def close(self) -> None:
        problems = list(self.problems)
        self._context.close()
        assert problems == []
