import shutil

import pytest
from stores.fixtures import fleet, local, office, postgres, serve, urls  # noqa: F401
from support import require


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    require(shutil.which("chromium"), "Chromium")
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=shutil.which("chromium")) as browser,
    ):
        yield browser
