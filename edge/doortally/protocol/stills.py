"""One picture of a camera with its tracks, as nodes send it and pages draw it."""

from typing import Annotated

from msgspec import Meta, Struct

# A share of the picture's width or height. A track may overhang the picture.
Share = Annotated[float, Meta(ge=-10, le=10)]


class Mark(Struct, frozen=True):
    """An open track."""

    track: int
    box: tuple[Share, Share, Share, Share]
    path: tuple[tuple[Share, Share], ...]


class Still(Struct, frozen=True, kw_only=True):
    """`time` tells one frame from the next. In JSON, `jpeg` is base64."""

    time: float
    jpeg: bytes
    tracks: tuple[Mark, ...]
    line: tuple[tuple[Share, Share], tuple[Share, Share]] | None
