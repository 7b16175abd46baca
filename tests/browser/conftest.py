import os
import shutil

import pytest
from playwright.sync_api import sync_playwright

from highbar._cli import main

OFFLINE = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]


@pytest.fixture(scope="module")
def browser():
    executable = os.environ.get("CHROMIUM") or shutil.which("chromium")
    assert executable, "install Chromium, or name it in CHROMIUM"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=executable, args=OFFLINE)


@pytest.fixture
def page_of(browser, tmp_path):
    """Open a trace's page. Any request, dialog, error or console message fails the test."""
    path, events = tmp_path / "page.html", []

    def page_of(*args, **options):
        if args:  # or else the test has written the page
            main(["show", *map(str, args), "--html", str(path)])
        page = browser.new_context(offline=True, **options).new_page()
        page.on(
            "request",
            lambda request: request.url.startswith(tmp_path.as_uri()) or events.append(request),
        )
        for event in ("dialog", "pageerror", "console"):
            page.on(event, lambda what: events.append(what))
        page.goto(path.as_uri())
        return page

    yield page_of
    for context in browser.contexts:
        context.close()
    assert events == []
