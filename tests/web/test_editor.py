"""Drawing on a node's page, in both browsers: the floor line, its limits, and two people at once."""

import re

import pytest
from playwright.sync_api import expect

from support.broker import wait_for
from support.browser import button, drag, look
from support.pages import filming

FLOOR = {"floor_line": ((0.1, 0.5), (0.9, 0.5)), "inside": (0.5, 0.8)}
ZONE = ((0.0, 0.0), (0.1, 0.0), (0.1, 0.1))


def show(page, node):
    page.goto(node.page.url)
    node.page.json("/page/aiming", {"on": True})
    expect(button(page, "Draw floor line")).to_be_enabled()
    return page


def until(page, condition):
    return wait_for(lambda: page.wait_for_timeout(50) or condition())


def add_zone(page):
    button(page, "Add ignore zone").click()
    page.keyboard.press("Enter")


def test_a_floor_line_gets_an_inside_that_can_be_moved(page, broker):
    with filming(broker, "both") as node:
        show(page, node)
        expect(button(page, "Draw face line")).to_be_hidden()
        button(page, "Draw floor line").click()
        drag(page, (0.02, 0.5), (0.98, 0.5))
        assert until(page, lambda: node.doorway.inside) == pytest.approx((0.5, 0.65), abs=0.01)
        expect(page.locator("#hint")).to_contain_text("Saved")
        look(page, "floor-line")

        drag(page, (0.5, 0.65), (0.5, 0.5))
        expect(page.locator("#error")).to_contain_text("The inside point lies on the floor line")
        expect(page.locator(".handle.inside")).to_have_attribute("style", re.compile(r"top: 6[45]"))
        drag(page, (0.5, 0.65), (0.5, 0.2))
        until(page, lambda: node.doorway.inside[1] < 0.25)


def test_nobody_undoes_or_overwrites_another_persons_work(new_page, broker):
    with filming(broker, "both", **FLOOR) as node:
        page = show(new_page(), node)
        add_zone(page)
        expect(button(page, "Undo")).to_be_enabled()
        theirs = {"line": None, "ignore": [ZONE] * 3, **FLOOR}
        node.page.json("/page/drawing", theirs)
        expect(page.locator("#hint")).to_contain_text("Someone else has changed the drawing")
        expect(button(page, "Undo")).to_be_disabled()

        # The other person saves while this one's finger is still down.
        page.locator(".handle.inside").hover()
        page.mouse.down()
        page.mouse.move(*(page.locator(".handle.inside").bounding_box()[axis] for axis in "xy"))
        node.page.json("/page/drawing", theirs | {"ignore": [ZONE] * 4})
        page.mouse.up()
        expect(page.locator("#error")).to_contain_text("your change was not saved")
        expect(page.locator("#stage polygon")).to_have_count(4)
        assert (len(node.doorway.ignore), node.doorway.inside) == (4, FLOOR["inside"])


def test_a_seventeenth_zone_gets_a_plain_message(page, broker):
    with filming(broker, ignore=(ZONE,) * 16) as node:
        add_zone(show(page, node))
        expect(page.locator("#error")).to_have_text(
            "A camera takes up to 16 zones; remove one, or make one larger."
        )
        expect(page.locator("#stage polygon")).to_have_count(16)
