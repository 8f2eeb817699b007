"""The walk test and the audit, on the phone of whoever stands at the door."""

import re
import signal
import time

import pytest
from playwright.sync_api import expect

from doortally.counting.reports import TrackOpened
from doortally.protocol.tracks import Verdict
from support.broker import broker_yaml
from support.browser import button, download, in_one_browser, look
from support.commands import started
from support.pages import filming, real_pack, served
from support.site import deliver, passage

FLOOR = {"floor_line": ((0.1, 0.5), (0.9, 0.5)), "inside": (0.5, 0.8)}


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
            const changes = { childList: true, characterData: true, subtree: true };
            new MutationObserver(() => shown.push(verdict.textContent)).observe(verdict, changes);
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


def test_a_reversed_door_fails_its_walk_test_and_only_a_finished_test_replaces_the_report(page, broker):
    def start():
        page.get_by_label("Walks").evaluate("input => input.value = 1")
        page.get_by_label("I start").select_option("inside")
        button(page, "Start walk test").click()

    with filming(broker, "both", **FLOOR) as node:
        page.goto(node.page.url)
        start()
        expect(page.locator("#walk-refusal")).to_have_text("The coordinator does not answer.")
        expect(page.locator("#link")).to_have_text("No coordinator")
        with served(broker, pack=real_pack()) as site:
            expect(page.locator("#walk-refusal")).to_be_hidden()
            start()
            expect(page.locator("#walk-verdict")).to_have_text("Running")
            deliver(node.uplink, passage(direction="in"), passage(direction="out"))
            button(page, "Finish").click()
            expect(page.locator("#walk-verdict")).to_have_text("Fail")
            look(page, "reversed")
            button(page, "Swap the sides").click()
            expect(page.locator("#walk-reversed")).to_contain_text("Its line has changed since")
            expect(button(page, "Swap the sides")).to_be_hidden()
            assert node.doorway.inside[1] < 0.5

            start()
            button(page, "Cancel").click()
            expect(page.locator("#walk-refusal")).to_contain_text("was cancelled")
            expect(page.locator("#walk-verdict")).to_have_text("Fail")
            assert [report.state for report in site.door_reports()] == ["fail"]

            button(page, "Start audit").click()
            button(page, "Finish audit").click()
            expect(page.locator("#audit-verdict")).to_have_text("Done")
            # Firefox's driver cannot emulate a printer, so the print rules are given to the screen.
            page.evaluate("""() => {
                const rules = [...document.styleSheets[0].cssRules];
                const paper = rules.find((rule) => rule.conditionText === "print");
                window.print = () => (paper.media.mediaText = "all");
            }""")
            page.locator("#audit-print").click()
            assert [page.locator(card).is_visible() for card in ("#audit", "#walk")] == [True, False]


@pytest.mark.parametrize(
    ("browser", "stalled"), [("chromium", "coordinator"), ("firefox", "broker")], indirect=["browser"]
)
def test_an_audit_is_right_through_a_stall_and_takes_a_second_phone_s_late_taps(
    new_page, mosquitto, tmp_path, stalled
):
    config = tmp_path / "coordinator.yaml"
    settings = "{web: null, areas: {hall: {}}}"
    config.write_text(f"broker: {broker_yaml(mosquitto.config)}\nstate_dir: state\ncoordinator: {settings}")
    page, other = new_page(), new_page()
    with (
        started("coordinator", "--config", config) as coordinator,
        filming(mosquitto, "both", **FLOOR) as node,
    ):

        def tap(phone, way):
            button(phone, way.capitalize()).click()
            node.uplink.send(passage(direction=way))

        deliver(node.uplink)
        page.goto(node.page.url), other.goto(node.page.url)
        button(page, "Start audit").click()
        expect(button(other, "Out")).to_be_enabled()
        other.route("**/door-test", lambda route: route.abort())
        process = coordinator if stalled == "coordinator" else mosquitto.process
        process.send_signal(signal.SIGSTOP)
        try:
            for _ in range(3):
                tap(page, "in"), tap(other, "out")
            page.wait_for_timeout(8000)
        finally:
            process.send_signal(signal.SIGCONT)
        button(page, "Finish audit").click()
        expect(page.locator("#audit-accuracy li").first).to_contain_text("3 tapped, 3 counted, 3 in both")
        expect(page.locator("#audit-disagreements li")).to_have_count(3)
        other.unroute("**/door-test")
        expect(page.locator("#audit-accuracy b")).to_have_text(["100.0%", "100.0%"])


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
            _, report = download(page, button(page, "Download audit"))
            other.goto(site.page.url)
            expect(other.locator("#door-test-rows")).to_contain_text("Out: accuracy 0.0%")
            look(other, "door-tests")
            (test,) = site.page.json("/api/v1/door-tests")["tests"]
            assert (test["kind"], test["areas"], len(test["disagreements"])) == ("audit", ["hall"], 1)
    assert re.search(r"In: accuracy 100.0%, 95% confidence interval [\d.]+% to 100.0%; 2 tapped", report)
