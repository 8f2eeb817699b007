"""The coordinator's page in both browsers."""

from playwright.sync_api import expect

from doortally.config.services import AreaConfig, DoorConfig, ExpectedNode
from doortally.protocol.messages import Health
from support.browser import button, log_in, look
from support.pages import NAMES, PASSWORD, secured, served
from support.site import deliver, passage, uplink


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
        button(page, "Correct count").click()
        page.get_by_label("People inside now").fill("12")
        button(page, "Set count").click()
        expect(page.locator("#count")).to_have_text("12")
        button(page, "Reset").click()
        button(page, "Reset to 0").click()
        expect(page.locator("#count")).to_have_text("0")
        assert [event.reason for event in site.events if event.event_type == "corrected"] == [
            "set_count",
            "reset",
        ]

        page.get_by_role("link", name=NAMES[1]).click()
        expect(page.locator("h1")).to_have_text(NAMES[1])
    expect(page.locator("#link")).to_have_text("No connection")
