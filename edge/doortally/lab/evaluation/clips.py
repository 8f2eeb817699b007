"""The template of the main person in a photo or a clip."""

from __future__ import annotations

import logging
from collections import Counter, defaultdict
from pathlib import Path

from doortally.counting.pipeline import Pipeline
from doortally.errors import NoFaceError, UsageError
from doortally.face.pack import Pack
from doortally.face.shots import BestShots
from doortally.face.template import Template
from doortally.lab.photos import is_photo, read_photo
from doortally.node.sources import open_source

log = logging.getLogger(__name__)

# Tracks whose shots are kept while a long clip plays.
_CANDIDATES = 50


def template_of(pack: Pack, path: Path, key: str) -> Template:
    """Of a photo's face nearest the centre, or of the face that a clip shows longest and largest."""
    try:
        return pack.template([(read_photo(path), None)]) if is_photo(path) else _of_clip(pack, path, key)
    except NoFaceError:
        raise NoFaceError(
            f"{path}: no face found; give a picture with a face 24 pixels wide or more"
        ) from None


def _of_clip(pack: Pack, path: Path, key: str) -> Template:
    if not (path.is_file() or path.is_dir()):
        raise UsageError(f"{key}: {path} is no file; give a photo, a clip or a folder of frames")
    pipeline, landmarker = Pipeline(pack), pack.finder.landmarker
    shots: defaultdict[int, BestShots] = defaultdict(BestShots)
    exposure: Counter[int] = Counter()
    first = None
    with open_source(path, key) as source:
        for frame in source.frames(pipeline.wants):
            first = frame.colour().copy() if first is None else first
            pipeline.process(frame)
            for track in pipeline.tracks():
                if track.face is None:
                    continue
                landmarks = landmarker.locate(frame.gray, track.face)
                if landmarks.confidence > 0.5:
                    shots[track.track].offer(
                        frame.gray, landmarks, frame.colour if pack.needs_colour else None
                    )
                    exposure[track.track] += round(track.face[2])
            if len(exposure) > 2 * _CANDIDATES:
                for number, _ in exposure.most_common()[_CANDIDATES:]:
                    del exposure[number], shots[number]
    if len(exposure) > 1:
        log.warning("%s: shows several faces; taking the one seen longest and largest", path)
    for number, _ in exposure.most_common():
        if template := pack.fuse(shots[number]):
            return template
    # Nothing moved, so nothing was tracked, and any frame is as good as another.
    return pack.template([] if first is None else [(first, None)])
