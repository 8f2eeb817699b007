"""The CSV file of recorded passages that `doortally eval replay` reads."""

import csv
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from doortally.config.yamlfile import beside, number, quote
from doortally.errors import UsageError
from doortally.protocol.tracks import WAYS, Way

MAX_BYTES = 64 << 20
MAX_SECONDS = 366 * 86400.0
COLUMNS = ("time", "direction", "photo", "body", "arrives", "door")
_DIRECTIONS: dict[str, Way] = {way: way for way in WAYS}
# A title may take so many lines above the header.
_TITLE_LINES = 10


@dataclass(frozen=True, slots=True)
class RecordedPassage:
    """Times are seconds from the start. `place` names the file and the line, for messages."""

    place: str
    time: float
    direction: Way
    arrives: float
    door: str | None
    photo: Path | None
    body: tuple[Path, ...]


def read_passages(path: Path) -> list[RecordedPassage]:
    """The file's passages in order of time. Columns with other names are passed over."""
    passages = [_passage(cells, place, path) for place, cells in _rows(path)]
    return sorted(passages, key=lambda passage: passage.time)


def _rows(path: Path) -> Iterator[tuple[str, dict[str, str]]]:
    text = _text(path)
    for delimiter in ",;\t|":
        reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
        header: list[str] = []
        try:
            for row in reader:
                cells, place = [cell.strip() for cell in row], f"{path}, line {reader.line_num}"
                names = [cell.lower() for cell in cells]
                if "time" in names and "direction" in names:
                    if twice := [name for name in COLUMNS if names.count(name) > 1]:
                        raise UsageError(f"{place}: has two columns called {twice[0]}; keep one")
                    header = names
                elif not header and reader.line_num > _TITLE_LINES:
                    break
                elif header and any(cells[len(header) :]):
                    raise UsageError(
                        f"{place}: has more cells than the header; put quotes round a cell "
                        f"that holds {delimiter!r}"
                    )
                elif header and any(cells):
                    yield place, dict(zip(header, cells, strict=False))
        except csv.Error as error:
            raise UsageError(f"{path}, line {reader.line_num}: is not CSV ({error})") from None
        if header:
            return
    raise UsageError(f"{path}: has no header with 'time' and 'direction'; begin it with time,direction")


def _text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
        if len(data) > MAX_BYTES:
            raise UsageError(f"{path}: is over {MAX_BYTES >> 20} MB; replay it in parts")
        text = data.decode("utf-8-sig")
    except OSError as error:
        raise UsageError(f"{path}: cannot be read ({error.strerror}); check the path") from None
    except UnicodeDecodeError:
        text = "\0"
    if "\0" in text:
        raise UsageError(f"{path}: is not UTF-8 text; save it as CSV, in UTF-8")
    return text


def _passage(cells: dict[str, str], place: str, path: Path) -> RecordedPassage:
    def seconds(column: str) -> float:
        text = cells.get(column, "")
        try:
            # A decimal comma is taken, but 1,250 might be a thousand and so is refused.
            return float(number(re.sub(r",(?!\d{3}$)", ".", text), float, 0, MAX_SECONDS))
        except ValueError:
            raise UsageError(
                f"{place}: {column}: {quote(text)} is not a number of seconds from the start, within a year; "
                "write it like 90 or 3600.5"
            ) from None

    time, direction = seconds("time"), cells.get("direction", "")
    if direction.lower() not in _DIRECTIONS:
        raise UsageError(f"{place}: direction: {quote(direction)} is neither 'in' nor 'out'")
    crops = filter(None, (crop.strip() for crop in cells.get("body", "").split(";")))
    return RecordedPassage(
        place=place,
        time=time,
        direction=_DIRECTIONS[direction.lower()],
        arrives=max(time, seconds("arrives")) if cells.get("arrives") else time,
        door=cells.get("door") or None,
        photo=beside(path, cells["photo"]) if cells.get("photo") else None,
        body=tuple(beside(path, crop) for crop in crops),
    )
