"""What a coordinator runs beside its count."""

import asyncio
import logging
import threading
from collections.abc import Callable, Iterator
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
        stack.enter_context(_beside(QuarterFeed(coordinator, coordinator.link, "totals").run))
        if broker := coordinator.settings.totals_broker:
            link = stack.enter_context(Link(broker, f"{coordinator.link.client_id}-totals"))
            stack.enter_context(_beside(QuarterFeed(coordinator, link, "totals-broker").run))
            coordinator.on_progress(lambda: checks.update({"totals broker": link.problem or ""}))
        if bacnet := coordinator.settings.bacnet:
            from doortally.subscribers.bacnet import serve_bacnet

            stack.enter_context(
                _beside(lambda stop: asyncio.run(serve_bacnet(coordinator, bacnet, checks, stop)))
            )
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


@contextmanager
def _beside(work: Callable[[threading.Event], None]) -> Iterator[None]:
    """Runs it in a thread. It is given an event, which tells it to stop."""
    stop = threading.Event()
    thread = threading.Thread(target=work, args=(stop,), daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()
