"""Both pages in Chromium, as an installer uses them. SCREENSHOTS=folder keeps pictures of them."""

import os
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

from doortally.config.services import AreaConfig, DoorConfig, ExpectedNode
from doortally.counting.reports import Verdict
from doortally.protocol.messages import Health
from support.broker import wait_for
from support.needs import program
from support.pages import NAMES, PASSWORD, filming, real_pack, secured, served
from support.site import deliver, passage, uplink

QUIET = ["gpu", "quic", "background-networking", "component-update", "sync"]
PHONE, DESKTOP = {"width": 360, "height": 780}, {"width": 1200, "height": 900}
expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser():
    chromium, flags = program("chromium"), ["--no-first-run", *(f"--disable-{part}" for part in QUIET)]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=flags)


@pytest.fixture
def page(browser):
    """A phone. A script error, or anything that the content policy blocks, fails the test."""
    with browser.new_context(viewport=PHONE, has_touch=True, ignore_https_errors=True) as context:
        page, faults = context.new_page(), []
        page.set_default_timeout(60_000)
        page.on("pageerror", faults.append)
        page.on("console", lambda line: "Failed to load" in line.text or faults.append(line.text))
        yield page
        assert faults == []


def look(page, name):
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]
    if folder := os.environ.get("SCREENSHOTS"):
        for size, scheme in ((DESKTOP, "dark"), (PHONE, "light")):
            page.set_viewport_size(size)
            page.emulate_media(color_scheme=scheme)
            page.wait_for_timeout(1500)
            page.screenshot(path=Path(folder, f"{name}-{size['width']}.png"), full_page=True)


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def log_in(page, password):
    page.get_by_label("User name").fill("admin")
    page.get_by_label("Password").fill(password)
    button(page, "Log in").tap()


def drag(page, start, end):
    """With a finger, between two points that are given as shares of the picture."""
    page.locator("#stage").scroll_into_view_if_needed()
    # Chromium learns that a touch must not scroll only when it next draws the page.
    page.evaluate("new Promise(drawn => requestAnimationFrame(() => requestAnimationFrame(drawn)))")
    box, touch = page.locator("#stage").bounding_box(), page.context.new_cdp_session(page)
    for kind, points in (("touchStart", [start]), ("touchMove", [end]), ("touchEnd", [])):
        fingers = [{"x": box["x"] + x * box["width"], "y": box["y"] + y * box["height"]} for x, y in points]
        touch.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": fingers})
        # A finger that lifts at once makes a fling, and Chromium swallows the tap that follows one.
        page.wait_for_timeout(200)


def test_log_in_watch_the_count_and_correct_it(page, broker, tmp_path):
    settings = {
        "name": NAMES[3],
        "areas": {"hall": AreaConfig(name=NAMES[0], capacity=3), "lab": AreaConfig(name=NAMES[1])},
        "doors": {"front": DoorConfig(name=NAMES[2], to="hall")},
        "nodes": {"lab-in": ExpectedNode(name=NAMES[4], area="lab")},
    }
    with (
        served(broker, web=secured(tmp_path), **settings) as site,
        uplink(broker, name=NAMES[3]) as entry,
        uplink(broker, "out") as exit_,
    ):
        page.goto(site.page.url)
        log_in(page, "a guess")
        expect(page.get_by_role("alert")).to_have_text("The user name or the password is wrong.")
        look(page, "login")
        log_in(page, PASSWORD)
        expect(page.locator("#count")).to_have_text("0")

        deliver(entry, *map(passage, range(4)))
        deliver(exit_, passage(1, shot=1))
        expect(page.locator("#count")).to_have_text("3")
        expect(page.locator("#flags")).to_have_text("Full")
        expect(page.locator("#events li").first).to_contain_text(f"Left by {NAMES[2]}, probably after")
        expect(page.locator("#visits li")).to_have_count(3)
        expect(page.locator("#devices li", has_text=NAMES[4])).to_contain_text("Never seen")
        for name in NAMES:
            expect(page.locator("body")).to_contain_text(name)

        entry.set_health(Health(camera="covered", checks={"disk": "only 9 MB are free"}))
        expect(page.locator("#count")).to_have_text("≈ 3")
        expect(page.locator("#doubt")).to_contain_text("front-in: camera covered")
        expect(page.locator("#devices li").first).to_contain_text("only 9 MB are free")
        look(page, "coordinator")

        entry.set_health(Health(camera="ok"))
        deliver(entry)
        button(page, "Correct count").tap()
        page.get_by_label("People inside now").fill("12")
        button(page, "Set count").tap()
        expect(page.locator("#count")).to_have_text("12")
        button(page, "Reset").tap()
        button(page, "Reset to 0").tap()
        expect(page.locator("#count")).to_have_text("0")
        assert [event.reason for event in site.events if event.event_type == "corrected"] == [
            "set_count",
            "reset",
        ]

        page.get_by_role("link", name=NAMES[1]).tap()
        expect(page.locator("h1")).to_have_text(NAMES[1])
    expect(page.locator("#link")).to_have_text("No connection")


def test_a_drawn_line_changes_what_is_counted(page, broker, tmp_path):
    web = secured(tmp_path)
    with served(broker, pack=real_pack()) as site, filming(broker, web=web, name=NAMES[0]) as node:
        page.goto(node.page.url)
        log_in(page, PASSWORD)
        expect(page.locator("h1")).to_have_text(NAMES[0])
        button(page, "Show the camera").tap()
        button(page, "Draw line").tap()
        drag(page, (0.02, 0.1), (0.98, 0.1))
        (left, _), (right, height) = wait_for(lambda: page.wait_for_timeout(50) or node.doorway.line)
        assert (left, right, height) == (0, 1, pytest.approx(0.1, abs=0.01))
        node.walk(0)
        expect(page.locator("#latest")).to_contain_text("did not cross the line")

        for x in (0.01, 0.99):
            drag(page, (x, 0.1), (x, 0.7))
        button(page, "Add ignore zone").tap()
        expect(button(page, "Add ignore zone")).to_have_attribute("aria-pressed", "true")
        drag(page, (0.8, 0.1), (0.95, 0.4))
        wait_for(lambda: page.wait_for_timeout(50) or node.doorway.ignore)
        assert [y for _, y in node.doorway.line] == pytest.approx([0.7, 0.7], abs=0.01)
        assert site.events == []
        node.walk(1)
        expect(page.locator("#latest").get_by_text("Counted", exact=True)).to_have_count(1)
        assert wait_for(lambda: [event.event_type for event in site.events]) == ["entered"]
        expect(page.locator("#findings li")).to_have_count(5)
        look(page, "node")

        button(page, "Undo").tap()
        wait_for(lambda: page.wait_for_timeout(50) or not node.doorway.ignore)


def test_a_walk_test_ends_in_a_report_and_leaves_the_count_alone(page, broker):
    with (
        served(broker, pack=real_pack()) as site,
        filming(broker) as entry,
        filming(broker, "out", web=None) as exit_,
    ):
        assert entry.uplink.wait_ready(60)
        page.goto(entry.page.url)
        page.get_by_label("Walks").fill("1")
        button(page, "Start walk test").tap()
        expect(page.locator("#verdict")).to_contain_text("Running")
        assert entry.walk(5, turn_back_at=3.2) is not Verdict.PASSED
        assert entry.walk(0) is exit_.walk(0) is Verdict.PASSED
        expect(page.locator("#tracks")).to_contain_text("Matched to an entry")
        button(page, "Finish").tap()
        expect(page.locator("#verdict")).to_have_text("Pass")
        look(page, "walk")
        with page.expect_download() as download:
            button(page, "Download report").tap()
        report = download.value.path().read_text()
        assert report.startswith("doortally walk test: PASS")
        assert "front-in  Not counted. The face" in report
        assert site.events == []

        button(page, "Start walk test").tap()
        button(page, "Finish").tap()
        expect(page.locator("#verdict")).to_have_text("Fail")
