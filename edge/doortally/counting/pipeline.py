"""One camera's stages, in order: gate, track, detect, judge, describe."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from time import perf_counter

from doortally.body.clothes import load_clothes
from doortally.counting.detect.black_borders import BlackBorders
from doortally.counting.detect.motion import MotionGate, share_moving
from doortally.counting.detect.people import PersonDetector
from doortally.counting.detect.squeeze import Squeeze
from doortally.counting.detect.sweep import Detect, Sweep
from doortally.counting.doorway import Doorway
from doortally.counting.frames import Frame
from doortally.counting.judge.passages import Direction, Judge
from doortally.counting.judge.reflections import note_reflections
from doortally.counting.picture import Picture
from doortally.counting.reports import TrackClosed, TrackOpened, TrackView
from doortally.counting.track.faces import FaceReader
from doortally.counting.track.figures import offer_figures
from doortally.counting.track.track import Detection, Track
from doortally.counting.track.tracking import Tracker
from doortally.counting.viewpoint import Viewpoint
from doortally.face.pack import Pack

# Seconds between the frames that are looked at. Faster cameras add cost and no people.
INTERVAL = 0.1

Report = TrackOpened | TrackClosed


class Pipeline:
    """Turns frames into track reports. It has no clock and no I/O, so equal frames give equal reports.

    `doorway` may be replaced at any time. If `timings` is given, each stage appends its seconds to the list
    under its name: gate, track, detect or features. Only passages in `direction` are reported as such.
    Without `hidden_faces`, only people whose face was seen are counted. Without `faces`, no face template is
    made, and without `clothes` no clothes vector. `detect` puts another person detector in the place of ours.
    """

    def __init__(
        self,
        pack: Pack,
        doorway: Doorway | None = None,
        timings: dict[str, list[float]] | None = None,
        *,
        direction: Direction = "in",
        hidden_faces: bool = True,
        faces: bool = True,
        clothes: bool = True,
        detect: Detect | None = None,
    ) -> None:
        self.doorway = doorway or Doorway()
        self._pack = pack
        self._timings = timings
        self._direction, self._hidden_faces = direction, hidden_faces
        self._numbers = count(1)
        self._gate = MotionGate()
        self._viewpoint = Viewpoint()
        detect = detect or PersonDetector().detect
        self._sweep, self._squeeze = Sweep(detect), Squeeze(detect)
        self._tracker = Tracker(self._numbers)
        self._faces = FaceReader(self._tracker, keep_shots=faces, keep_colour=faces and pack.needs_colour)
        self._clothes = load_clothes() if clothes else None
        self._due = -math.inf
        self._borders, self._size = BlackBorders(), (0, 0)
        self._judging: tuple[Doorway, BlackBorders, Judge] | None = None

    def wants(self, time: float) -> bool:
        """Whether `process` would look at a frame of this time."""
        return time >= self._due - INTERVAL / 4

    def process(self, frame: Frame) -> list[Report]:
        if not self.wants(frame.time):
            return []
        self._due = INTERVAL + (self._due if frame.time < self._due + INTERVAL else frame.time)
        reports, frame = [], self._squeeze.widened(frame)
        if frame.gray.shape[::-1] != self._borders.size:
            reports, self._borders = self.finish(), BlackBorders.of(frame.gray)
            self._viewpoint = Viewpoint()
        whole, frame = frame, self._borders.crop(frame)
        size = self._size = frame.gray.shape[1], frame.gray.shape[0]

        with self._stage("gate"):
            moving = self._gate.moving(frame.gray, is_empty=not self._tracker.tracks)
        if not self._tracker.tracks and (moving is None or self._borders_moved(whole)):
            return reports
        with self._stage("track"):
            picture = Picture(frame)
            self._tracker.carry(picture, lambda box: share_moving(moving, size, box) > 0)
            self._faces.confirm(frame)
        doorway, tracks = self._judge.doorway, self._tracker.tracks
        if moving is not None and self._sweep.is_due(frame.time, moving, doorway, tracks):
            with self._stage("detect"):
                reports += self._detect(frame, picture)
        reports += [self._close(track, lost=True) for track in self._tracker.retire(self._gate.is_scenery)]
        for track in filter(self._judge.has_settled, self._tracker.tracks):
            reports.append(self._close(track, lost=False))
            track.renew(next(self._numbers))
            reports.append(TrackOpened(track.number, frame.time))
        return reports

    def finish(self) -> list[Report]:
        """Close every track, because the frames have stopped. More frames may follow."""
        return [self._close(track, lost=not track.followed) for track in self._tracker.clear()]

    def tracks(self) -> list[TrackView]:
        return [self._squeeze.narrowed(self._borders.around(track.view())) for track in self._tracker.tracks]

    @property
    def _judge(self) -> Judge:
        doorway = self.doorway
        if self._judging is None or self._judging[:2] != (doorway, self._borders):
            within = self._borders.within(doorway)
            judge = Judge(
                within, self._size, self._viewpoint, self._direction, hidden_faces=self._hidden_faces
            )
            self._judging = doorway, self._borders, judge
        return self._judging[2]

    def _borders_moved(self, frame: Frame) -> bool:
        """Bars cannot be seen in the dark, so they are looked for again between people."""
        before, self._borders = self._borders, BlackBorders.of(frame.gray)
        if self._borders != before:
            self.finish()
        return self._borders != before

    def _detect(self, frame: Frame, picture: Picture) -> list[Report]:
        found = self._sweep.find(frame, picture, self._judge.doorway, self._viewpoint.length)
        detections = [one for one in found if not (one.body and self._gate.shows_nothing_new(one.body))]
        if self.doorway.floor_line:
            self._viewpoint.note(detections, picture.size)
            detections = list(map(self._viewpoint.trusted, detections))
        sightings = self._tracker.admit(detections, self._is_watched)
        if self._clothes:
            offer_figures(frame, sightings)
        self._faces.find(frame, picture)
        tracks = self._tracker.tracks
        if any(track.established and track.seen_at == frame.time for track in tracks):
            self._squeeze.try_on(picture.small)
        note_reflections(picture, [track for track in tracks if track.face.landmarks])
        return [TrackOpened(track.number, frame.time) for track in tracks if track.since == frame.time]

    def _is_watched(self, detection: Detection) -> bool:
        return not self._judge.doorway.ignores(detection.head.x, detection.head.y, self._size)

    def _close(self, track: Track, *, lost: bool) -> TrackClosed:
        verdict, time, way = self._judge.close(track, lost=lost)
        template = clothes = None
        if way:
            with self._stage("features"):
                template = self._pack.fuse(track.face.shots)
                clothes = self._clothes.describe(track.crops.best()) if self._clothes else None
            # No later track may inherit a walk that has been counted.
            del track.path[:-1]
        return TrackClosed(track.number, track.since, time, verdict, template, way, clothes)

    @contextmanager
    def _stage(self, name: str) -> Iterator[None]:
        started = perf_counter()
        yield
        if self._timings is not None:
            self._timings.setdefault(name, []).append(perf_counter() - started)
