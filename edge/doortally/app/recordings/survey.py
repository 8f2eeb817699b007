"""Which files there are, and when each begins and ends."""

import logging
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from datetime import UTC, datetime, tzinfo
from itertools import islice, pairwise
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from doortally.app.recordings.names import times_in_names
from doortally.errors import UsageError
from doortally.node.sources import Capture
from doortally.node.sources.folder import VIDEO_SUFFIXES, natural_order
from doortally.node.sources.video import VideoFile
from doortally.system.arrays import Floats

log = logging.getLogger(__name__)

KEY = "count"
_MOST_FILES = 200_000
# Footage that spans more than this has a wrong date in it, and would fill a table with empty periods.
_LONGEST_YEARS = 3
# Pictures of one camera at one moment correlate by more than this. So many overlaps are tried.
_ALIKE, _OVERLAPS_TRIED = 0.25, 5


class Recording(NamedTuple):
    """`start` is a Unix time. Reading can begin anywhere in a file that `has_index`."""

    path: Path
    start: float
    length: float
    has_index: bool

    @property
    def end(self) -> float:
        return self.start + self.length


def find_files(sources: Sequence[Path]) -> list[Path]:
    """Each file once: those given, and the videos at any depth of the folders given."""
    found: dict[str, Path] = {}
    for source in sources:
        if not os.access(source, os.F_OK):
            # A camera's address may hold its password, so it is not repeated.
            name = "a SOURCE" if ":/" in source.as_posix()[2:] else source
            raise UsageError(
                f"{name} is no file or folder; check the path, or for a camera use `doortally run`"
            )
        paths = list(islice(_videos_in(source), _MOST_FILES + 1)) if source.is_dir() else [source]
        if not paths:
            raise UsageError(f"{source} holds no videos; for a folder of frames, use `doortally run`")
        found.update((os.path.realpath(path), path) for path in paths)
        if len(found) > _MOST_FILES:
            raise UsageError(f"there are over {_MOST_FILES:,} files; count a part of them at a time")
    return list(found.values())


def _videos_in(folder: Path) -> Iterator[Path]:
    def refuse(error: OSError) -> None:
        raise UsageError(f"{error.filename} cannot be read ({error.strerror}); check its permissions")

    for parent, folders, names in os.walk(folder, onerror=refuse):
        # Desktops and storage servers keep their thumbnails and deleted files under such names.
        folders[:] = sorted(name for name in folders if name[0] not in ".@#$" and name != "lost+found")
        paths = (Path(parent, name) for name in names if name[0] != ".")
        yield from sorted(
            (path for path in paths if path.suffix.lower() in VIDEO_SUFFIXES), key=natural_order
        )


def survey(
    paths: Sequence[Path],
    capture: Capture,
    zone: tzinfo | None,
    order: str | None,
    start: float | None,
    show: Callable[[float], None],
) -> tuple[list[Recording], list[str]]:
    """The recordings in order of time, and what is wrong with each file that cannot be read.

    With a `start`, names are not read, and the files follow each other from then on.
    """
    named = times_in_names(paths, order) if start is None else [None] * len(paths)
    recordings: list[Recording] = []
    problems = []
    for path, time in zip(paths, named, strict=True):
        show(len(recordings))
        try:
            with VideoFile(path, KEY, capture) as file:
                stated, created = file.stated_length, _created(file.metadata)
                length = stated or max(stretch.end for stretch in file.stretches())
        except UsageError as error:
            problems.append(str(error))
            continue
        if start is not None:
            began, start = start, start + length
        elif time:
            hint = created.timestamp() if created else path.stat().st_mtime - length
            began = _unix_time(time, zone, hint)
        elif created:
            began = created.timestamp()
        else:
            raise UsageError(
                f"{path}: neither its name nor its metadata says when it was filmed; "
                "add --start with the time at which the first file begins, as in --start 2026-05-01T09:00"
            )
        recordings.append(Recording(path, began, length, bool(stated)))
    recordings.sort(key=lambda recording: (recording.start, -recording.length))
    last = max(recordings, key=lambda recording: recording.end, default=None)
    if last and last.end - recordings[0].start > _LONGEST_YEARS * 366 * 86400:
        raise UsageError(
            f"{recordings[0].path} and {last.path} are over {_LONGEST_YEARS} years apart; "
            "leave out the files whose date is wrong"
        )
    _check_overlaps(recordings, capture)
    return recordings, problems


def _created(metadata: dict[str, str]) -> datetime | None:
    """Apple's tag survives editing. A recorder with no clock writes the year 1904 or 1970."""
    for tag in ("com.apple.quicktime.creationdate", "creation_time"):
        with suppress(KeyError, ValueError):
            if 1980 < (time := datetime.fromisoformat(metadata[tag])).year < 2100:
                return time if time.tzinfo else time.replace(tzinfo=UTC)
    return None


def _unix_time(time: datetime, zone: tzinfo | None, hint: float) -> float:
    """When the clocks go back, an hour's names come twice. `hint` says about when the file was made."""
    first, second = (time.replace(tzinfo=time.tzinfo or zone, fold=fold).timestamp() for fold in (0, 1))
    return second if abs(second - hint) < (second - first) / 2 else first


def _check_overlaps(recordings: Sequence[Recording], capture: Capture) -> None:
    """Shared time counts once, which would silently drop a second camera's files."""
    shared = [(one, other) for one, other in pairwise(recordings) if other.start <= one.end - 1]
    if not shared:
        return
    shared.sort(key=lambda pair: pair[1].start - min(pair[0].end, pair[1].end))
    for one, other in shared[:_OVERLAPS_TRIED]:
        moment = (other.start + min(one.end, other.end)) / 2
        first, second = (_outline(recording, moment, capture) for recording in (one, other))
        if first is not None and second is not None and np.vdot(first, second) < _ALIKE:
            raise UsageError(
                f"{one.path} and {other.path} cover the same time but show different views; "
                "give one camera's files at a time"
            )
    # Some cameras give all the parts of one recording the same time.
    advice = "Shared time counts once. If the files really follow each other, add --start."
    log.info("%s overlaps another file (%d in all). %s", shared[0][1].path, len(shared), advice)


def _outline(recording: Recording, moment: float, capture: Capture) -> Floats | None:
    """The coarse edges of the picture at this Unix time, as a unit vector. None if there are none."""
    since = moment - recording.start
    with VideoFile(recording.path, KEY, capture) as file:
        for stretch in (stretch for stretch in file.stretches(since) if stretch.end > since):
            file.resume(stretch, 0.0)
            for frame in file.frames_of(stretch, lambda time: time >= since):
                small = cv2.resize(frame.gray, (32, 24), interpolation=cv2.INTER_AREA).astype(np.float32)
                edges = small - cv2.blur(small, (7, 7))
                return edges / np.linalg.norm(edges) if edges.std() > 2 else None
    return None
