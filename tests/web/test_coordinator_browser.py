"""The coordinator's page in both browsers."""

import re

from msgspec.structs import replace
from playwright.sync_api import expect

from doortally import __version__
from doortally.config.manager import SignConfig
from doortally.config.services import AreaConfig, DoorConfig, ExpectedNode
from doortally.config.values import Address
from doortally.protocol.events import Command
from doortally.protocol.messages import Health
from doortally.system.clock import ManualClock
from support.broker import free_port
from support.browser import PHONE, button, download, log_in, look
from support.door import sees
from support.pages import NAMES, PASSWORD, VIEWER_PASSWORD, secured, served
from support.records import Records, at
from support.site import deliver, passage, uplink


def corrections(site):
    return [event.count for event in site.events if event.event_type == "corrected"]


def abort(route):
    route.abort()


def skip_seconds(page, seconds):
    skip = "ms => { const now = performance.now.bind(performance); performance.now = () => now() + ms }"
    page.evaluate(skip, 1000 * seconds)


def month_comes_first(page):
    """A date field follows the browser's own language, so this tries its first part on 5 May."""
    page.keyboard.press("ArrowDown")
    first = page.get_by_label("Date").input_value() == "2026-04-05"
    page.keyboard.press("ArrowUp")
    return first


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
        expect(page.locator("#hint")).to_contain_text("Log in as “admin”")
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
        expect(page.locator("#doubt")).to_contain_text("camera covered")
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


def test_a_large_correction_is_questioned_and_applies_once_however_it_is_answered(page, broker):
    with served(broker) as site, uplink(broker) as entry:
        deliver(entry, *map(passage, range(8)))
        page.goto(site.page.url)
        expect(page.locator("#count")).to_have_text("8")
        button(page, "Correct count").click()
        page.get_by_label("People inside now").fill("1000000")
        button(page, "Set count").dblclick()
        expect(page.locator("#question")).to_contain_text("999,992 more")
        look(page, "question")
        assert corrections(site) == []
        page.get_by_label("really inside").check()
        button(page, "Set count").click()
        expect(page.locator("#totals")).to_contain_text("Peak1,000,000")

        button(page, "Correct count").click()
        page.get_by_label("People inside now").fill("2")
        page.get_by_label("really inside").check()
        # The command arrives, but its answer is lost.
        page.evaluate("""() => {
            const real = fetch;
            const lose = () => { fetch = real; throw new TypeError(); };
            fetch = (url, options) => real(url, options).then(options.body && lose);
        }""")
        button(page, "Set count").click()
        expect(page.locator("#command-error")).to_contain_text("may still apply")
        button(page, "Set count").dblclick()
        expect(page.locator("#command-error")).to_have_text("That change has applied.")
        expect(page.locator("#totals")).to_contain_text("Peak8")
        assert corrections(site) == [1_000_000, 2]


def test_nothing_stale_passes_for_current(page, broker, tmp_path):
    """A crowd's revisions, one area that fails, and then no coordinator at all."""
    areas = {"hall": AreaConfig(), "lab": AreaConfig()}
    with (
        served(broker, web=secured(tmp_path), areas=areas, streams=True) as site,
        uplink(broker) as entry,
        uplink(broker, "out") as exit_,
    ):
        deliver(entry, *map(passage, range(60)))
        deliver(exit_, *(passage(person, shot=1) for person in range(60)))
        site.flush()
        page.goto(site.page.url)
        log_in(page)
        expect(page.locator("#events li")).to_have_count(40)
        expect(page.locator("#events li").first).to_contain_text("Left by front, after")

        page.route("**/areas/lab**", abort)
        page.route("**/areas/lab/**", abort)
        page.get_by_role("link", name="lab").click()
        expect(page.locator("#today-error")).to_contain_text("cannot be shown")
        expect(page.locator("#history-error")).to_contain_text("cannot be shown")
        for part in ("#totals", "#curve", "#events", "#history-body"):
            expect(page.locator(part)).to_be_hidden()
        page.get_by_role("link", name="hall").click()
        expect(page.locator("#totals")).to_be_visible()
        expect(page.locator("#totals")).to_contain_text("In60")

        page.route("**/*", abort)
        page.locator("#streams").scroll_into_view_if_needed()
        expect(page.locator(".veil").first).to_have_text("No connection")
        button(page, "Log out").click()
        expect(page.locator("#problems")).to_contain_text("You are still logged in")
        page.unroute("**/*")
        expect(button(page, "Log in")).to_be_visible()
        page.wait_for_load_state()


def test_a_viewer_reads_history_in_the_site_s_time(new_page, broker, tmp_path):
    """Each day, from 9:00 in India, as many come in as the date says. The browser is in America."""
    records = Records(tmp_path / "state")
    for day in range(1, 21):
        opens = at(f"2026-05-{day:02}T09:00+05:30")
        for person in range(day):
            records.enter(opens + 900 * person, door="side" if person % 4 == 3 else "front")
        for person in range(day):
            records.leave(opens + 20_000 + person)
    records.commit()
    records.store.note_doubts({"hall": at("2026-05-12T10:00+05:30")}, 0)
    records.store.note_doubts({}, at("2026-05-12T11:00+05:30"))
    records.store.close()
    page, clock = (
        new_page(timezone_id="America/Denver", locale="en-GB"),
        ManualClock(at("2026-05-20T23:50+05:30")),
    )
    settings = {"time_zone": "Asia/Kolkata", "doors": {"side": DoorConfig(name=NAMES[3], to="hall")}}
    with served(broker, tmp_path / "state", clock=clock, web=secured(tmp_path), **settings) as site:
        page.goto(site.page.url)
        log_in(page, VIEWER_PASSWORD, "viewer")
        expect(page.locator("#history-totals")).to_have_text(f"In{18 + 19 + 20}Out57Peak20")
        expect(page.locator("#comparison")).to_contain_text("58% more came in than in the week before, up to")
        expect(button(page, "Reset")).to_be_hidden()
        expect(button(page, "Later")).to_be_disabled()

        button(page, "Earlier").click()
        expect(page.locator("#history-totals")).to_have_text("In98Out98Peak17")
        expect(page.locator("#comparison")).to_contain_text("(49). The count was doubtful during 1 day.")
        expect(page.locator("#by-door li")).to_have_text(["front76", f"{NAMES[3]}22"])
        expect(page.locator("#map td").first).to_have_attribute("title", "Mon 9:00, 4 inside")
        look(page, "history")
        page.locator("#periods .u-over").hover()
        expect(page.locator("#periods .u-value")).to_have_text(["Thu", "14", "", "7"])
        link = page.get_by_role("link", name="quarter hours").get_attribute("href")
        rows = site.page.ask(f"/{link}", login=("viewer", VIEWER_PASSWORD)).body.decode().splitlines()[1:]
        assert (len(rows), sum(int(row.split(",")[4]) for row in rows)) == (7 * 96, 98)

        button(page, "Earlier").click()
        expect(page.locator("#comparison")).to_contain_text("Only part of the week before")
        page.get_by_label("Period").select_option("month")
        expect(page.locator("#history-totals")).to_contain_text("In210")
        page.get_by_label("Period").select_option("day")
        page.get_by_label("Date").fill("2026-05-03")
        expect(page.locator("#periods")).to_have_attribute("aria-label", "Entries. 9:00: 3")

        # Typed slowly, the first digit makes a date of its own.
        page.get_by_label("Date").fill("2026-05-05")
        page.get_by_label("Date").click(position={"x": 14, "y": 19})
        page.keyboard.type("0515" if month_comes_first(page) else "1505", delay=300)
        expect(page.locator("#period")).to_contain_text("15 May")
        expect(page.locator("#busiest")).to_contain_text("was 09:00 to 10:00 on Friday, 15 May 2026, when 4")
        page.reload()
        expect(page.locator("#history-totals")).to_contain_text("In15")

        with uplink(broker, clock=clock) as entry:
            deliver(entry, passage(time=-5 * 86400 - 3 * 3600))
            skip_seconds(page, 15)
            expect(page.locator("#history-totals")).to_contain_text("In16")
        name, text = download(page, page.get_by_role("link", name="days", exact=True))
        assert (name, text.splitlines()[1].split(",").count("16")) == ("hall-days-2026-05-15.csv", 1)
        expect(page.locator("#problems")).to_contain_text("Ask whoever has the admin login")

        page.route("**/totals?*", abort)
        page.get_by_role("link", name="days", exact=True).click()
        expect(page.locator("#download-error")).to_contain_text("The download failed")
        button(page, "Earlier").evaluate("button => button.scrollIntoView({ block: 'center' })")
        place = button(page, "Earlier").bounding_box()
        button(page, "Earlier").click()
        expect(page.locator("#history-body")).to_be_hidden()
        assert button(page, "Earlier").bounding_box() == place


def test_a_sign_outlasts_its_login_and_a_restart_and_says_when_it_is_out_of_touch(new_page, broker, tmp_path):
    words = SignConfig(
        come_in="Bitte eintreten", please_wait=f"Bitte warten {NAMES[3]}", out_of_touch="Getrennt"
    )
    web = replace(secured(tmp_path), listen=Address("127.0.0.1", free_port()))
    settings = {"web": web, "areas": {"hall": AreaConfig(name="Lesesaal", capacity=40, sign=words)}}
    page = new_page()
    with served(broker, tmp_path / "state", **settings) as site:
        page.goto(f"{site.page.url}sign/hall")
        log_in(page)
        expect(page.locator("#message")).to_have_text("Bitte eintreten")
        assert "?key=" in page.evaluate("location.search")
        look(page, "sign")
    skip_seconds(page, 10)
    expect(page.locator("#message")).to_have_text("Getrennt")
    expect(page.locator("#count")).to_be_empty()
    with served(broker, tmp_path / "state", **settings) as site:
        site.command("hall", Command(id="a", command="set_count", count=40))
        expect(page.locator("#count")).to_have_text("40 / 40")
        expect(page.locator("#message")).to_have_text(words.please_wait)
        assert page.evaluate("document.documentElement.scrollHeight") <= PHONE["height"]
        look(page, "sign-full")
    settings["areas"] = {"hall": AreaConfig(sign=SignConfig(link_number=2))}
    with served(broker, tmp_path / "state", **settings):
        expect(page.locator("#message")).to_contain_text("This link no longer works")
        page.reload()
        expect(page.locator("#message")).to_contain_text("This link no longer works")
        look(page, "sign-revoked")


def test_forty_areas_fit_in_one_table_and_a_problem_comes_with_its_next_step(page, broker, tmp_path):
    records = Records(tmp_path / "state")
    for time in ("13T09:00", "13T10:00", "13T11:00", "13T18:00", "20T09:00"):
        records.enter(at(f"2026-05-{time}Z")), records.leave(at(f"2026-05-{time}Z") + 60)
    records.commit()
    records.store.close()
    rooms = {
        f"r{n}": AreaConfig(name=f"Room {n}", within="hall", capacity=2 if n < 20 else 1200)
        for n in range(1, 40)
    }
    areas = {"hall": AreaConfig(name="Library"), "cafe": AreaConfig(name="Café")} | rooms
    doors = {f"d{n}": DoorConfig(name=f"Door {n}", from_="hall", to=f"r{n}") for n in (2, 10)}
    clock, names = ManualClock(at("2026-05-20T12:00Z")), page.locator("#area-rows a")

    def camera(n):
        floor = {"floor_line": ((0, 0.5), (1, 0.5)), "inside": (0.5, 1)}
        return uplink(broker, "both", id=f"r{n}", door=f"d{n}", area=None, clock=clock, match=(), **floor)

    with (
        served(broker, tmp_path / "state", clock=clock, areas=areas, doors=doors) as site,
        uplink(broker, clock=clock) as front,
        camera(2) as r2,
    ):
        deliver(front, *(passage(time=0) for _ in range(3)))
        with camera(10) as r10:
            deliver(r10), deliver(r2, *(passage(time=0, direction="in") for _ in range(2)))
            page.goto(site.page.url)
            expect(page.locator("#area-rows tr", has_text="Library").locator("td")).to_have_text(
                ["3", "4", "3"]
            )
            expect(page.locator("#devices b")).to_have_text(["front-in", "r2", "r10"])
            expect(page.locator("#devices li").last).to_contain_text(f"release {__version__}")
            expect(page.locator("#area-rows tr", has_text="Café").locator("td")).to_have_text(["0", "–", "–"])
            assert names.all_text_contents()[:5] == ["Room 2", "Café", "Library", "Room 1", "Room 3"]
            assert page.locator("#areas").bounding_box()["height"] < PHONE["height"]
            names.first.focus()
        # The node that has gone makes its room doubtful, which moves it above the one that has the focus.
        expect(names.first).to_have_text("Room 10")
        expect(page.locator("#area-r2")).to_be_focused()
        expect(page.locator("#problems")).to_contain_text("Go to the door “Door 10” and check its power")
        names.first.click()
        expect(page.locator("#doubt")).to_contain_text("Once every device works again, count the people")
        assert page.locator("#areas .scrolls").evaluate("table => table.scrollWidth <= table.clientWidth")
        look(page, "areas")
        page.locator("#problems").get_by_role("link", name="r10").click()
        expect(page.locator("#device-r10")).to_be_in_viewport()
        with camera(10) as r10:
            sees(r10, "covered")
            clock.seconds += 600
            sees(r10)
            deliver(r10, passage(time=600, direction="out"))
            expect(page.locator("#doubt")).to_contain_text("Count the people and press Correct count")
            room = site.snapshot().areas["r10"]
            expect(page.locator("#range")).to_have_text(f"Probably {room.low} to {room.high}")
            sees(r2, "dark")
            expect(page.locator("#devices li", has_text="Door 2")).to_contain_text("Dark")
            expect(page.locator("#problems")).to_be_hidden()
        button(page, "Correct count").click()
        page.get_by_label("People inside now").fill("9")
        expect(page.locator("#rooms")).to_contain_text("This also raises the count of Library")
        button(page, "Cancel").click()

        # That room's camera matches nobody.
        expect(page.locator("#events")).to_contain_text(re.compile(r"Left by Door 10\d+ inside"))
        for title in ("Open visits", "Dwell today"):
            expect(page.get_by_text(title)).to_be_hidden()

        button(page, "Visitors today").click()
        expect(names.first).to_have_text("Library")
        page.get_by_label("Search the areas").fill("CAFE")
        expect(names).to_have_text(["Café"])
        page.get_by_label("Search the areas").fill("libr")
        names.first.click()
        expect(page.locator("h1")).to_have_text("Library")
        button(page, "Reset").click()
        expect(page.locator("#rooms")).to_have_text(
            "This also empties the rooms within it: Room 2 (2 inside)."
        )
        button(page, "Cancel").click()
        button(page, "Correct count").click()
        page.get_by_label("People inside now").fill("2")
        expect(page.locator("#rooms")).to_be_hidden()
        page.keyboard.press("Backspace"), page.keyboard.press("0")
        expect(page.locator("#rooms")).to_contain_text("also empties")
