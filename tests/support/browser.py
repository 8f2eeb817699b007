"""The pages in Chromium and in Firefox. SCREENSHOTS=folder keeps pictures of them.

A test that takes `page` runs once in each browser. Mark a slow one `@in_one_browser` if nothing that it
checks depends on the browser. Playwright drives the system's own Firefox over WebDriver BiDi, with a profile
in which updates and telemetry are off. There `tap` does nothing, so use `click`.
"""

import os
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

from support.needs import program
from support.pages import PASSWORD

PHONE, DESKTOP = {"width": 360, "height": 780}, {"width": 1200, "height": 900}
_QUIET = ["gpu", "quic", "background-networking", "component-update", "sync"]
expect.set_options(timeout=30_000)

in_one_browser = pytest.mark.parametrize("browser", ["chromium"], indirect=True)


def launch(playwright, name):
    if name == "firefox":
        return playwright.firefox.launch(executable_path=program("firefox-esr"), channel="moz-firefox")
    flags = ["--no-first-run", *(f"--disable-{part}" for part in _QUIET)]
    return playwright.chromium.launch(executable_path=program("chromium"), args=flags)


@pytest.fixture(scope="module", params=["chromium", "firefox"])
def browser(request):
    with sync_playwright() as playwright:
        launched = launch(playwright, request.param)
        yield launched
        launched.close()


@pytest.fixture
def new_page(browser):
    """Opens a page on another phone. A script error, or what the content policy blocks, fails the test."""
    contexts, faults = [], []

    def open_page(**options):
        phone = {"viewport": PHONE, "has_touch": True, "ignore_https_errors": True}
        contexts.append(browser.new_context(**phone | options))
        page = contexts[-1].new_page()
        page.set_default_timeout(60_000)
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda line: "Failed to load" in line.text or faults.append(line.text))
        return page

    yield open_page
    found = faults.copy()
    for context in contexts:
        context.close()
    assert found == []


@pytest.fixture
def page(new_page):
    return new_page()


def look(page, name):
    """Checks that nothing is wider than the phone."""
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]
    # In Firefox, the content policy blocks a style that Playwright adds for a picture.
    if (folder := os.environ.get("SCREENSHOTS")) and page.context.browser.browser_type.name == "chromium":
        for size, scheme in ((DESKTOP, "dark"), (PHONE, "light")):
            page.set_viewport_size(size)
            page.emulate_media(color_scheme=scheme)
            page.wait_for_timeout(1500)
            file = f"{name}-{size['width']}.png"
            page.screenshot(path=Path(folder, file), full_page=True)


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def download(page, control):
    """The name and the text of the file that a click hands to the browser. Firefox's driver tells of none."""
    page.evaluate("""() => {
        const create = URL.createObjectURL;
        URL.createObjectURL = (file) => create((window.file = file));
        HTMLAnchorElement.prototype.click = function () { document.body.dataset.saved = this.download; };
    }""")
    control.click()
    name = page.locator("body[data-saved]").get_attribute("data-saved")
    return name, page.evaluate("file.text()")


def log_in(page, password=PASSWORD, username="admin"):
    page.get_by_label("User name").fill(username)
    page.get_by_label("Password").fill(password)
    button(page, "Log in").click()


def drag(page, start, end):
    """Between two points that are given as shares of the picture: with a finger, or in Firefox a mouse."""
    page.locator("#stage").scroll_into_view_if_needed()
    # Chromium learns that a touch must not scroll only when it next draws the page.
    page.evaluate("new Promise(drawn => requestAnimationFrame(() => requestAnimationFrame(drawn)))")
    box = page.locator("#stage").bounding_box()
    start, end = (
        {"x": box["x"] + x * box["width"], "y": box["y"] + y * box["height"]} for x, y in (start, end)
    )
    if page.context.browser.browser_type.name == "firefox":
        page.mouse.move(**start)
        page.mouse.down()
        page.mouse.move(**end)
        page.mouse.up()
        return
    touch = page.context.new_cdp_session(page)
    for kind, fingers in (("touchStart", [start]), ("touchMove", [end]), ("touchEnd", [])):
        touch.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": fingers})
        # A finger that lifts at once makes a fling, and Chromium swallows the tap that follows one.
        page.wait_for_timeout(200)
