"""The line and zones that an installer draws, kept in the node's state folder."""

import logging
import math
from pathlib import Path
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct

from doortally.counting.doorway import Doorway
from doortally.errors import DoortallyError
from doortally.node.service import Node
from doortally.system.files import replace_file

log = logging.getLogger(__name__)

FILE = "doorway.json"
MAX_ZONES = 16
MAX_CORNERS = 32
_SHORTEST_LINE = 0.05

_Point = tuple[Annotated[float, Meta(ge=0, le=1)], Annotated[float, Meta(ge=0, le=1)]]
_Zone = Annotated[tuple[_Point, ...], Meta(min_length=3, max_length=MAX_CORNERS)]


class Drawing(Struct, frozen=True, forbid_unknown_fields=True):
    line: tuple[_Point, _Point] | None
    ignore: Annotated[tuple[_Zone, ...], Meta(max_length=MAX_ZONES)]

    def __post_init__(self) -> None:
        if self.line and math.dist(*self.line) < _SHORTEST_LINE:
            raise ValueError("the line is too short; draw it right across the way in")


class _Stored(Struct):
    """`configured` is what the configuration said then. If that has changed since, it is the later wish."""

    version: Literal[1]
    drawn: Drawing
    configured: Doorway


class Drawings:
    """With no folder, a drawing lasts until the node stops."""

    def __init__(self, node: Node, folder: Path | None) -> None:
        self._node, self._path = node, folder and folder / FILE
        self._configured = Doorway(node.config.line, node.config.ignore)

    def restore(self) -> None:
        if not self._path:
            return
        try:
            stored = msgspec.json.decode(self._path.read_bytes(), type=_Stored)
        except FileNotFoundError:
            return
        except (OSError, ValueError, RecursionError, msgspec.DecodeError) as error:
            log.error("%s cannot be read (%s); draw the line and zones again", self._path, error)
            return
        if stored.configured == self._configured:
            self._node.doorway = Doorway(stored.drawn.line, stored.drawn.ignore)
        else:
            log.warning("node.line or node.ignore has changed since %s was drawn, and replaces it", FILE)

    def apply(self, drawing: Drawing) -> None:
        if self._path:
            try:
                replace_file(self._path, msgspec.json.encode(_Stored(1, drawing, self._configured)))
            except OSError as error:
                raise DoortallyError(
                    f"the drawing cannot be saved ({error.strerror}); check the card"
                ) from None
        self._node.doorway = Doorway(drawing.line, drawing.ignore)
