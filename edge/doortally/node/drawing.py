"""The lines and zones that an installer draws, kept in the node's state folder."""

import logging
import math
from pathlib import Path
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct

from doortally.config.lines import SHORTEST_LINE, check_lines
from doortally.config.yamlfile import Invalid
from doortally.counting.doorway import Doorway
from doortally.errors import DoortallyError, UsageError
from doortally.node.service import Node, doorway_of
from doortally.system.files import replace_file

log = logging.getLogger(__name__)

FILE = "doorway.json"
MAX_ZONES = 16
MAX_CORNERS = 32
_NAMES = {"floor_line": "the floor line", "inside": "the inside point", "line": "the face line"}

_Point = tuple[Annotated[float, Meta(ge=0, le=1)], Annotated[float, Meta(ge=0, le=1)]]


class Shapes(Struct, frozen=True, forbid_unknown_fields=True):
    """The node keys of the same names. Version 1 of the file has only the first two."""

    line: tuple[_Point, _Point] | None
    ignore: tuple[tuple[_Point, ...], ...]
    floor_line: tuple[_Point, _Point] | None = None
    inside: _Point | None = None

    @classmethod
    def of(cls, doorway: Doorway) -> "Shapes":
        return Shapes(doorway.line, doorway.ignore, doorway.floor_line, doorway.inside)

    def doorway(self) -> Doorway:
        return Doorway(self.line, self.ignore, self.floor_line, self.inside)


class _StoredDrawing(Struct):
    """`configured` is what the configuration said at the time. A later change to it replaces the drawing."""

    version: Literal[1, 2]
    drawn: Shapes
    configured: Shapes


class Drawings:
    """With no folder, a drawing lasts until the node stops."""

    def __init__(self, node: Node, folder: Path | None) -> None:
        self._node, self._path = node, folder and folder / FILE
        self._configured = Shapes.of(doorway_of(node.config))

    def restore(self) -> None:
        if not self._path or not self._path.exists():
            return
        try:
            stored = msgspec.json.decode(self._path.read_bytes(), type=_StoredDrawing)
            if stored.configured == self._configured:
                self._check(stored.drawn)
                self._node.doorway = stored.drawn.doorway()
            else:
                log.warning("the configured lines or zones have changed, and replace those in %s", FILE)
        except (UsageError, OSError, ValueError, RecursionError, msgspec.DecodeError) as error:
            problem = f"{FILE} cannot be used ({error}); draw the line and zones again, or delete that file"
            # The coordinator doubts the count for as long as this check fails.
            self._node.checks["drawing"] = problem
            log.error("%s: %s", self._path.parent, problem)

    def apply(self, drawn: Shapes) -> None:
        """Raises `UsageError` for shapes that cannot be used."""
        drawing = Shapes.of(drawn.doorway())
        self._check(drawing)
        if self._path:
            try:
                replace_file(self._path, msgspec.json.encode(_StoredDrawing(2, drawing, self._configured)))
            except OSError as error:
                raise DoortallyError(
                    f"the drawing cannot be saved ({error.strerror}); check the card"
                ) from None
        self._node.doorway = drawing.doorway()
        self._node.checks.pop("drawing", None)

    def _check(self, drawing: Shapes) -> None:
        if drawing.line and math.dist(*drawing.line) < SHORTEST_LINE:
            raise UsageError("the line is too short; draw it right across the way in")
        if len(drawing.ignore) > MAX_ZONES:
            raise UsageError(f"a camera takes up to {MAX_ZONES} zones; remove one, or make one larger")
        if not all(3 <= len(zone) <= MAX_CORNERS for zone in drawing.ignore):
            raise UsageError(f"a zone needs 3 to {MAX_CORNERS} corners")
        try:
            check_lines(self._node.config.direction, drawing.floor_line, drawing.inside, drawing.line)
        except Invalid as error:
            raise UsageError(f"{_NAMES[error.key]} {error.problem}") from None
