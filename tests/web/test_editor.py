"""Drawing on a node's page, in both browsers: the floor line, its sides, and two people at once."""

import re
import threading

import pytest
from playwright.sync_api import expect

from doortally.app.node import attach_node
from doortally.node.service import Node, open_camera
from support.broker import free_port, wait_for
from support.browser import button, drag, in_one_browser, look
from support.pages import LOOPBACK, filming, real_pack
from support.site import passage, uplink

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


def test_a_floor_line_keeps_its_sides_until_the_installer_swaps_them(page, broker):
    def inside_after(action):
        before = node.doorway
        action()
        until(page, lambda: node.doorway != before)
        expect(page.locator("#hint")).to_contain_text("in use")
        (_, y1), (_, y2) = node.doorway.floor_line
        return "above" if node.doorway.inside[1] < (y1 + y2) / 2 else "below"

    def redraw(start, end):
        button(page, "Draw floor line").click()
        drag(page, start, end)

    with filming(broker, "both") as node:
        show(page, node)
        expect(button(page, "Draw face line")).to_be_hidden()
        button(page, "Draw floor line").click()
        drag(page, (0.02, 0.5), (0.98, 0.5))
        assert until(page, lambda: node.doorway.inside) == pytest.approx((0.5, 0.65), abs=0.01)
        expect(page.locator("#hint")).to_contain_text("Saved")

        drag(page, (0.5, 0.65), (0.5, 0.5))
        expect(page.locator("#error")).to_contain_text("The inside point lies on the floor line")
        expect(page.locator(".handle.inside")).to_have_attribute("style", re.compile(r"top: 6[45]"))
        drag(page, (0.5, 0.65), (0.5, 0.2))
        until(page, lambda: node.doorway.inside[1] < 0.25)
        expect(page.locator("#hint")).to_contain_text("Saved")

        assert inside_after(lambda: redraw((0.98, 0.6), (0.02, 0.6))) == "above"
        # The line is dragged past the dot.
        assert inside_after(lambda: drag(page, (0.99, 0.6), (0.99, 0.1))) == "above"
        button(page, "Remove floor line").click()
        until(page, lambda: not node.doorway.floor_line)
        assert inside_after(lambda: redraw((0.02, 0.5), (0.98, 0.5))) == "above"
        assert inside_after(button(page, "Swap sides").click) == "below"
        tail, tip = page.locator(".arrow").evaluate("arrow => [0, 1].map(n => arrow.points[n].y)")
        assert tail < 0.5 < tip

        page.reload()
        assert inside_after(button(page, "Undo").click) == "above"

        ways = "in", "in", "out"
        node._report([passage(direction=way) for way in ways])
        expect(page.locator("#passed")).to_have_text("Out")
        expect(page.locator("#tally")).to_have_text("In 2 · Out 1")
        expect(page.locator("#latest li")).to_have_text([re.compile(f"Counted {way}$") for way in ways[::-1]])
        look(page, "floor-line")


@in_one_browser
def test_a_line_is_proposed_from_the_paths_that_were_walked(page, broker):
    with filming(broker) as node:
        button(show(page, node), "Propose a line").click()
        expect(page.locator("#error")).to_contain_text("Nobody has walked through yet")
        node.walk(0)
        button(page, "Propose a line").click()
        expect(page.locator("#hint")).to_contain_text("This line is crossed by")
        assert node.doorway.floor_line
        assert page.locator(".trail").count()
        look(page, "proposal")


@in_one_browser
def test_a_dead_camera_is_named_and_is_not_live(page, broker):
    address, stop = f"http://127.0.0.1:{free_port()}", threading.Event()
    with (
        uplink(broker, source=address, name="Porch", web=LOOPBACK) as link,
        open_camera(link.node, "source") as source,
        attach_node(node := Node(link.node, source, real_pack(), link), None) as url,
    ):
        thread = threading.Thread(target=node.run, args=[stop])
        thread.start()
        try:
            page.goto(url)
            expect(page.locator("#link")).to_have_text("Camera offline")
            expect(page.locator("#problems")).to_have_text(re.compile(f"^Porch .*{address}"))
            look(page, "dead-camera")
        finally:
            stop.set()
            thread.join()


def test_nobody_undoes_or_overwrites_another_persons_work(new_page, broker):
    with filming(broker, "both", **FLOOR) as node:
        page, other = show(new_page(), node), show(new_page(), node)
        # The other phone hides its picture halfway through this one's shape.
        button(page, "Add ignore zone").click()
        button(other, "Hide").click()
        expect(button(other, "Show the camera")).to_be_visible()
        page.wait_for_timeout(1200)
        page.locator("#stage").press("Enter")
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
