"""What a node runs beside its count. It imports a web server only if it has a page."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from doortally.node.drawing import Drawings
from doortally.node.pictures import Thumbnails, streaming
from doortally.node.service import Node

log = logging.getLogger(__name__)


@contextmanager
def attach_node(node: Node, state_dir: Path | None) -> Iterator[str | None]:
    """Starts the parts that the configuration asks for. Yields the page's address, if there is one."""
    drawings = Drawings(node, state_dir)
    drawings.restore()
    if node.config.thumbnails:
        thumbnails = Thumbnails()
        node.on_frame.append(thumbnails.see)
        node.thumbnail = thumbnails.of
    with ExitStack() as stack:
        if node.config.streams:
            stack.enter_context(streaming(node))
        url = None
        if web := node.config.web:
            from doortally.web.node_page import NodePage
            from doortally.web.server import serve

            url = stack.enter_context(serve(NodePage(node, web, drawings).app, web, "node.web"))
            log.info("%s: the page is at %s", node.config.id, url)
        yield url
