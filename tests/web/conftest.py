import shutil

import pytest
from playwright.sync_api import expect, sync_playwright
from stores.fixtures import fleet, local, office, postgres, serve, urls  # noqa: F401
from support import require

expect.set_options(timeout=20_000)


@pytest.fixture(scope="module")
def browser():
    require(shutil.which("chromium"), "Chromium")
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=shutil.which("chromium")) as browser,
    ):
        yield browser


@pytest.fixture
def new_page(browser):
    """Opens pages of a phone's size, each in a new browser profile unless it is `beside` another."""
    faults = []

    def open_page(beside=None, **options):
        context = beside.context if beside else browser.new_context(viewport={"width": 360, "height": 740}, **options)
        page = context.new_page()
        page.on("pageerror", faults.append)
        page.on("dialog", faults.append)
        page.on("console", lambda message: faults.append(message.text) if "Policy" in message.text else None)
        return page

    yield open_page
    for context in browser.contexts:
        context.close()
    assert faults == []


@pytest.fixture
def page(new_page):
    return new_page()
