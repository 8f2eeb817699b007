"""A node's page in both browsers, as an installer uses it."""

import pytest
from playwright.sync_api import expect

from support.broker import wait_for
from support.browser import button, drag, log_in, look
from support.pages import NAMES, PASSWORD, filming, real_pack, secured, served


def test_a_drawn_line_changes_what_is_counted(page, broker, tmp_path):
    web = secured(tmp_path)
    with served(broker, pack=real_pack()) as site, filming(broker, web=web, name=NAMES[0]) as node:
        page.goto(node.page.url)
        log_in(page, PASSWORD)
        expect(page.locator("h1")).to_have_text(NAMES[0])
        button(page, "Show the camera").click()
        button(page, "Draw face line").click()
        drag(page, (0.02, 0.1), (0.98, 0.1))
        (left, _), (right, height) = wait_for(lambda: page.wait_for_timeout(50) or node.doorway.line)
        assert (left, right, height) == (0, 1, pytest.approx(0.1, abs=0.01))
        node.walk(0)
        expect(page.locator("#latest")).to_contain_text("did not end across the line")

        for x in (0.01, 0.99):
            drag(page, (x, 0.1), (x, 0.7))
        button(page, "Add ignore zone").click()
        expect(button(page, "Add ignore zone")).to_have_attribute("aria-pressed", "true")
        drag(page, (0.8, 0.1), (0.95, 0.4))
        wait_for(lambda: page.wait_for_timeout(50) or node.doorway.ignore)
        assert [y for _, y in node.doorway.line] == pytest.approx([0.7, 0.7], abs=0.01)
        assert site.events == []
        node.walk(1)
        expect(page.locator("#latest").get_by_text("Counted in", exact=True)).to_have_count(1)
        assert wait_for(lambda: [event.event_type for event in site.events]) == ["entered"]
        expect(page.locator("#findings li")).to_have_count(6)
        look(page, "node")

        button(page, "Undo").click()
        wait_for(lambda: page.wait_for_timeout(50) or not node.doorway.ignore)
