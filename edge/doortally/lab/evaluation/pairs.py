"""Pairs files in the style of Labeled Faces in the Wild.

After an optional header, `NAME 1 4` is two photos of one person and `NAME 1 OTHER 3` is two people. The
header is `FOLDS PAIRS`, or `PAIRS` alone for one fold, where a fold holds that many pairs of each kind.
"""

from __future__ import annotations

import csv
import re
import reprlib
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from doortally.errors import UsageError
from doortally.lab.photos import Photo, list_photos, person_key

MAX_BYTES = 32 << 20
_DEFAULT_FOLDS = 10
_NUMBER = re.compile(r"(\d{1,9})(?:\.0*)?", re.ASCII)
_LAST_NUMBER = re.compile(r"(\d+)\D*$", re.ASCII)
_FORMS = "write 'NAME 1 2' for one person or 'NAME 1 OTHER 2' for two"


@dataclass(frozen=True, slots=True)
class Pair:
    """Each side is a person's key and a photo's number. Folds count from 1."""

    a: tuple[str, int]
    b: tuple[str, int]
    line: int
    fold: int = 1

    @property
    def same(self) -> bool:
        return self.a[0] == self.b[0]


def read_pairs(path: Path) -> list[Pair]:
    """Without a header of several folds, the pairs of each kind are dealt out to 10 folds."""
    header: list[int] = []
    pairs: list[Pair] = []
    for line, text in enumerate(_text(path).splitlines(), 1):
        cells = _cells(text)
        numbers = [int(match[1]) for cell in cells if (match := _NUMBER.fullmatch(cell))]
        if pair := _pair(cells, line):
            pairs.append(pair)
        elif not (pairs or header) and len(numbers) == len(cells) in (1, 2):
            header = numbers
        elif cells and (pairs or numbers):  # words above the first pair are titles
            raise UsageError(f"{path}:{line}: {' '.join(cells)[:100]!r} is no pair; {_FORMS}")
    same = sum(pair.same for pair in pairs)
    if min(same, len(pairs) - same) < 2:
        raise UsageError(f"{path}: needs two pairs of one person and two of different people; {_FORMS}")
    folds, size = (1, *header)[-2:] if header else (1, 0)
    if header and 2 * folds * size != len(pairs):
        raise UsageError(
            f"{path}: the header promises {2 * folds * size} pairs but there are {len(pairs)}; "
            "correct or remove the header"
        )
    if folds > 1:
        return [Pair(p.a, p.b, p.line, i // (2 * size) + 1) for i, p in enumerate(pairs)]
    return dealt(pairs)


def dealt(pairs: Sequence[Pair]) -> list[Pair]:
    """The pairs in up to 10 new folds, each with its share of both kinds."""
    folds = min(_DEFAULT_FOLDS, max(len(pairs) // 2, 2))
    by_kind = sorted(pairs, key=lambda pair: not pair.same)
    return [Pair(p.a, p.b, p.line, i % folds + 1) for i, p in enumerate(by_kind)]


def _text(path: Path) -> str:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise UsageError(f"{path}: is over {MAX_BYTES >> 20} MB; check that this is the pairs file")
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise UsageError(f"{path}: cannot be read ({error.strerror}); check the path") from None
    except UnicodeDecodeError:
        raise UsageError(f"{path}: is not UTF-8 text; save it as plain text, in UTF-8") from None


def _cells(text: str) -> list[str]:
    """Tabs, semicolons or commas part the cells, so that names may hold spaces. Failing those, spaces do."""
    text = unicodedata.normalize("NFKC", text.strip()[:4096])
    if text.startswith(("#", "sep=")):
        return []
    delimiter = next((mark for mark in "\t;," if mark in text), None)
    cells = (
        next(csv.reader([text], delimiter=delimiter, skipinitialspace=True)) if delimiter else text.split()
    )
    return [cell.strip() for cell in cells if cell.strip()]


def _pair(cells: list[str], line: int) -> Pair | None:
    if len(cells) == 3:
        cells = [*cells[:2], cells[0], cells[2]]
    if len(cells) == 4 and (i := _NUMBER.fullmatch(cells[1])) and (j := _NUMBER.fullmatch(cells[3])):
        return Pair((person_key(cells[0]), int(i[1])), (person_key(cells[2]), int(j[1])), line)
    return None


def parse_folds(text: str, pairs: Sequence[Pair], option: str) -> set[int]:
    """Fold numbers as a user gives them: `7,8` or `1-3,8`."""
    last = max(pair.fold for pair in pairs)
    folds: set[int] = set()
    for part in re.split(r"[,\s]+", text.strip(", ")):
        match = re.fullmatch(r"(\d{1,6})(?:-(\d{1,6}))?", part, re.ASCII)
        if not match or not 1 <= int(match[1]) <= int(match[2] or match[1]) <= last:
            raise UsageError(
                f"{option}: {reprlib.repr(text)} is no list of folds from 1 to {last}, such as 1,2"
            )
        folds.update(range(int(match[1]), int(match[2] or match[1]) + 1))
    return folds


def people_of(pairs: Iterable[Pair], folds: set[int] | None = None) -> set[str]:
    """The keys of the people in these folds, or in all."""
    return {key for pair in pairs if folds is None or pair.fold in folds for key, _ in (pair.a, pair.b)}


def locate(pairs: Sequence[Pair], photos: Sequence[Photo], path: Path) -> list[tuple[Photo, Photo]]:
    """The photos that the pairs in the file at `path` name. A photo's number is the last in its file name."""
    numbered: dict[tuple[str, int], list[Photo]] = {}
    for photo in photos:
        if match := _LAST_NUMBER.search(photo.path.stem):
            numbered.setdefault((person_key(photo.person), int(match[1])), []).append(photo)

    def find(side: tuple[str, int], line: int) -> Photo:
        matches = numbered.get(side, [])
        if len(matches) == 1:
            return matches[0]
        problem = f"both {matches[0].path} and {matches[1].path} are" if matches else "the folder has no"
        raise UsageError(
            f"{path}:{line}: {problem} photo {side[1]} of {side[0][:100]!r}; "
            f"one file in that person's subfolder must end in this number, as in NAME_{side[1]:04}.jpg"
        )

    return [(find(pair.a, pair.line), find(pair.b, pair.line)) for pair in pairs]


def chosen_photos(faces: Path, pairs: Path | None, folds: str | None) -> list[Photo]:
    """The photos in `faces`; with `--pairs` or `--folds`, only those of the people whom they name."""
    photos = list_photos(faces)
    if not pairs and folds is None:
        return photos
    listed = read_pairs(pairs or faces / "pairs.txt")
    wanted = people_of(listed, None if folds is None else parse_folds(folds, listed, "--folds"))
    return [photo for photo in photos if person_key(photo.person) in wanted]
