"""What a coordinator runs beside its count."""

import asyncio
import logging
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from doortally.config.services import WebConfig
from doortally.coordinator.service import Coordinator
from doortally.errors import UsageError
from doortally.fleet.checks.board import watch_board
from doortally.protocol.link import Link
from doortally.subscribers.announcer import Announcer
from doortally.subscribers.leftovers import Leftovers
from doortally.subscribers.quarters import QuarterFeed
from doortally.subscribers.webhooks import Webhooks
from doortally.system.process import in_background

log = logging.getLogger(__name__)


@contextmanager
def attach(coordinator: Coordinator) -> Iterator[str | None]:
    """Starts the parts that the configuration asks for. Yields the page's address, if there is one."""
    Announcer(coordinator)
    Leftovers(coordinator)
    with ExitStack() as stack:
        checks: dict[str, str] = {}
        stack.enter_context(watch_board(coordinator.config, coordinator.link, checks))
        if coordinator.settings.webhooks:
            stack.enter_context(Webhooks(coordinator, checks))
        stop, links = threading.Event(), {"totals": coordinator.link}
        if broker := coordinator.settings.totals_broker:
            far = links["totals-broker"] = stack.enter_context(
                Link(broker, f"{coordinator.link.client_id}-totals")
            )
            coordinator.on_progress(lambda: checks.update({"totals broker": far.problem or ""}))
        for name, link in links.items():
            stack.enter_context(in_background(name, QuarterFeed(coordinator, link, name, stop).run, stop.set))
        if bacnet := coordinator.settings.bacnet:
            from doortally.subscribers.bacnet import serve_bacnet

            serving = serve_bacnet(coordinator, bacnet, checks, stop)
            stack.enter_context(in_background("bacnet", lambda: asyncio.run(serving), stop.set))
        url = None
        if web := coordinator.settings.web:
            from doortally.web.coordinator_page import CoordinatorPage
            from doortally.web.server import serve

            page = CoordinatorPage(coordinator, web, checks)
            try:
                url = stack.enter_context(serve(page.app, web, "coordinator.web"))
                log.info("coordinator: the page is at %s", url)
            except UsageError as error:
                # Many programs want the default port, and losing it is no reason to stop counting.
                if web != WebConfig():
                    raise
                log.error("%s. Counting goes on with no page", error)
        yield url
