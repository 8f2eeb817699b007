"""The walk test and the audit, on the phone of whoever stands at the door."""

import time

import pytest
from playwright.sync_api import expect

from doortally.counting.reports import TrackOpened, Verdict
from support.browser import button, in_one_browser, look
from support.pages import filming, real_pack, served
from support.site import deliver, passage


@pytest.fixture(autouse=True)
def quick_verdicts(monkeypatch):
    monkeypatch.setattr("doortally.node.delivery.uplink.HEARTBEAT_S", 0.3)
    monkeypatch.setattr("doortally.coordinator.door_tests.keeper._MARGINS_S", {"walk": 1, "audit": 1})


def double_tap(page, name):
    """The second tap lands on whatever has taken the button's place."""
    expect(button(page, name)).to_be_enabled()
    button(page, name).scroll_into_view_if_needed()
    box = button(page, name).bounding_box()
    for _ in range(2):
        page.mouse.click(box["x"] + 20, box["y"] + box["height"] / 2)
        page.wait_for_timeout(250)


@in_one_browser
def test_a_walk_test_ends_in_a_report(page, broker):
    with (
        served(broker, pack=real_pack()) as site,
        filming(broker) as entry,
        filming(broker, "out", web=None) as exit_,
    ):
        deliver(entry.uplink), deliver(exit_.uplink)
        page.goto(entry.page.url)
        page.get_by_label("Walks").fill("1")
        button(page, "Start walk test").click()
        expect(page.locator("#walk-verdict")).to_have_text("Running")
        assert entry.walk(5, turn_back_at=3.2) is not Verdict.PASSED
        assert entry.walk(0) is exit_.walk(0) is Verdict.PASSED
        expect(page.locator("#walk-tracks")).to_contain_text("Matched to an entry")
        button(page, "Finish").click()
        expect(page.locator("#walk-verdict")).to_have_text("Pass")
        look(page, "walk")
        with page.expect_download() as download:
            button(page, "Download report").click()
        report = download.value.path().read_text()
        assert report.startswith("doortally walk test: PASS")
        assert "front-in  Not counted. " in report
        assert [event.count for event in site.events if event.delta] == [1, 0]


def test_a_double_tap_starts_one_test_and_a_walker_at_finish_gets_one_verdict(new_page, broker):
    page = new_page(viewport={"width": 375, "height": 667})
    with served(broker, pack=real_pack()), filming(broker) as node:
        deliver(node.uplink)
        page.goto(node.page.url)
        page.get_by_label("Walks").evaluate("input => input.value = 1")
        page.evaluate("""() => {
            const verdict = document.getElementById("walk-verdict");
            window.shown = [];
            new MutationObserver(() => shown.push(verdict.textContent)).observe(verdict, { childList: true });
        }""")
        double_tap(page, "Start walk test")
        expect(button(page, "Finish")).to_be_enabled()
        walker = passage()
        node.uplink.send(TrackOpened(walker.track, walker.since))
        double_tap(page, "Finish")
        expect(page.locator("#walk-verdict")).to_have_text("Finishing…")
        node.uplink.send(walker)
        expect(page.locator("#walk-verdict")).to_have_text("Pass")
        assert page.evaluate("shown") == ["Running", "Finishing…", "Pass"]


@in_one_browser
def test_a_test_needs_the_coordinator_to_start(page, broker, monkeypatch):
    monkeypatch.setattr("doortally.node.door_tests.ANSWER_S", 0.1)
    with filming(broker) as node:
        page.goto(node.page.url)
        button(page, "Start audit").click()
        expect(page.locator("#audit-refusal")).to_have_text("The coordinator does not answer.")


def test_an_audit_shows_on_both_pages_and_keeps_its_taps_through_an_outage(new_page, broker, tmp_path):
    page, other, state = new_page(), new_page(), tmp_path / "state"
    with filming(broker) as entry, filming(broker, "out") as exit_:

        def tap(name, counted_by=None):
            button(page, name).click()
            if counted_by:
                counted_by.uplink.send(passage(time=time.monotonic()))

        with served(broker, state, pack=real_pack(), web=None):
            deliver(entry.uplink), deliver(exit_.uplink)
            page.goto(entry.page.url), other.goto(exit_.page.url)
            double_tap(page, "Start audit")
            tap("In", entry), tap("Out"), tap("Out")
            button(page, "Undo last tap").click()
            expect(other.locator("#audit-tally")).to_have_text("In 1 Out 1")
            expect(button(other, "Start walk test")).to_be_hidden()
            expect(button(page, "In")).to_be_in_viewport()
            look(page, "audit")
        tap("In", entry)
        page.reload()
        expect(page.locator("#audit-notes")).to_contain_text("The coordinator does not answer")
        expect(page.locator("#audit-tally")).to_have_text("In 2 Out 1")
        with served(broker, state, pack=real_pack()) as site:
            expect(other.locator("#audit-tally")).to_have_text("In 2 Out 1")
            button(page, "Finish audit").click()
            for each in (page, other):
                expect(each.locator("#audit-verdict")).to_have_text("Interrupted")
                expect(each.locator("#audit-notes")).to_contain_text("coordinator: restarted at")
            expect(page.locator("#audit-disagreements li")).to_contain_text(
                ["Going out: tapped, but not counted"]
            )
            look(page, "audit-report")
            # Firefox's driver tells of no downloads, so the file is read as it is handed to the browser.
            page.evaluate("""() => {
                const create = URL.createObjectURL;
                URL.createObjectURL = (file) => create((window.file = file));
            }""")
            button(page, "Download audit").click()
            report = page.evaluate("file.text()")
            other.goto(site.page.url)
            expect(other.locator("#door-test-rows")).to_contain_text("Out: accuracy 0.0%")
            look(other, "door-tests")
            (test,) = site.page.json("/api/v1/door-tests")["tests"]
            assert (test["kind"], test["areas"], len(test["disagreements"])) == ("audit", ["hall"], 1)
    assert "In: accuracy 100.0%, 95% confidence interval 34.2% to 100.0%; 2 tapped" in report
