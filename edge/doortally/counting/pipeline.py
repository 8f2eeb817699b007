"""One camera's stages, in order: gate, track, detect, judge, describe."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from itertools import count
from time import perf_counter

from doortally.body.clothes import load_clothes
from doortally.counting.detect.black_borders import BlackBorders
from doortally.counting.detect.motion import MotionGate, moves
from doortally.counting.detect.people import PersonDetector
from doortally.counting.detect.scene import Scene
from doortally.counting.detect.squeeze import Squeeze
from doortally.counting.detect.sweep import Detect, Sweep
from doortally.counting.doorway import Doorway
from doortally.counting.frames import Frame
from doortally.counting.judge.passages import Judge
from doortally.counting.pacing import Pacing
from doortally.counting.picture import Picture
from doortally.counting.reports import TrackClosed, TrackOpened, TrackView
from doortally.counting.track.boxes import clipped
from doortally.counting.track.faces import FaceReader
from doortally.counting.track.figures import offer_figures
from doortally.counting.track.pairing import Pairing
from doortally.counting.track.sighting import Sighting
from doortally.counting.track.track import Track
from doortally.counting.track.tracking import Tracker
from doortally.face.pack import Pack
from doortally.protocol.tracks import Direction

# The steps of a path that are shown.
_TRAIL = 64

Report = TrackOpened | TrackClosed


class Pipeline:
    """Turns frames into track reports. It has no clock and no I/O, so equal frames give equal reports.

    `doorway` may be replaced at any time. If `timings` is given, each stage appends its seconds to the list
    under its name: gate, track, detect or features. Only passages in `direction` are reported as such.
    Without `hidden_faces`, only people whose face was seen are counted. Without `faces`, no face template is
    made, and without `clothes` no clothes vector. `detect` and `pairing` replace the shipped models.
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
        pairing: Pairing | None = None,
    ) -> None:
        self.doorway = doorway or Doorway()
        # If set, a passage carries its shots, and the caller makes the template on another thread.
        self.defers_faces = False
        self._pack = pack
        self._timings = timings
        self._direction, self._hidden_faces = direction, hidden_faces
        self._numbers = count(1)
        self._gate = MotionGate()
        self._detect = detect or PersonDetector().detect
        self._sweep, self._squeeze = Sweep(self._detect), Squeeze(self._detect)
        self._tracker = Tracker(self._numbers, pairing or Pairing.load())
        self._faces = FaceReader(keep_shots=faces, keep_colour=faces and pack.needs_colour)
        self._clothes = load_clothes() if clothes else None
        self._pacing = Pacing()
        self._borders, self._size = BlackBorders(), (0, 0)
        self._judging: tuple[Doorway, BlackBorders, Judge] | None = None
        # The scene, and the last picture that was made.
        self._past: tuple[Scene, Picture] | None = None

    def wants(self, time: float) -> bool:
        """Whether `process` would look at a frame of this time."""
        return self._pacing.wants(time)

    def process(self, frame: Frame) -> list[Report]:
        if not self._pacing.takes(frame.time):
            return []
        reports, frame = self._framed(self._squeeze.widened(frame))
        is_empty = not self._tracker.tracks
        with self._stage("gate"):
            moving = self._gate.moving(frame.gray, is_empty=is_empty)
            layers = self._layers(frame, is_idle=is_empty and moving is None)
        if layers is None:
            return reports
        picture, before, _ = layers
        with self._stage("track"):
            self._tracker.carry(before, picture, partial(moves, moving, self._size))
        doorway, is_rested = self._judge.doorway, self._sweep.is_rested(frame.time)
        if moving is not None:
            with self._stage("detect"):
                if is_rested and self._sweep.is_due(
                    frame.time, moving, doorway, self._size, is_empty=is_empty
                ):
                    reports += self._search(frame, layers)
                self._faces.read(frame, picture, self._tracker.tracks, steers=not doorway.floor_line)
        if is_rested:  # nobody is given up before the detector has had its turn
            reports += [self._close(track, lost=True) for track in self._tracker.retire()]
        for track in filter(self._judge.has_settled, self._tracker.tracks):
            reports.append(self._close(track, lost=False))
            track.renew(next(self._numbers))
            reports.append(TrackOpened(track.number, frame.time))
        return reports

    def finish(self) -> list[Report]:
        """Close every track, because the frames have stopped. More frames may follow."""
        return [self._close(track, lost=track.unseen > 0) for track in self._tracker.clear()]

    def tracks(self) -> list[TrackView]:
        views = map(self._view, self._tracker.tracks)
        return [self._squeeze.narrowed(self._borders.around(view)) for view in views]

    @property
    def _judge(self) -> Judge:
        doorway = self.doorway
        if self._judging is None or self._judging[:2] != (doorway, self._borders):
            within = self._borders.within(doorway)
            judge = Judge(within, self._size, self._direction, hidden_faces=self._hidden_faces)
            self._judging = doorway, self._borders, judge
        return self._judging[2]

    def _framed(self, frame: Frame) -> tuple[list[Report], Frame]:
        """The frame without its black bars. The dark hides them, so they are looked for between people."""
        reports = []
        is_between_people = not self._tracker.tracks and (not self._past or self._past[0].is_due(frame.time))
        is_due = is_between_people or frame.gray.shape[::-1] != self._borders.size
        if is_due and (borders := BlackBorders.of(frame.gray)) != self._borders:
            reports = self.finish()
            self._borders, self._past, self._sweep = borders, None, Sweep(self._detect)
        frame = self._borders.crop(frame)
        self._size = frame.gray.shape[1], frame.gray.shape[0]
        return reports, frame

    def _layers(self, frame: Frame, *, is_idle: bool) -> tuple[Picture, Picture, Picture] | None:
        """This picture, the one before it and the scene. At an idle door, only the scene is kept up."""
        if is_idle and self._past and not self._past[0].is_due(frame.time):
            return None
        picture = Picture(frame.time, frame.gray)
        scene, before = self._past or (Scene(picture), None)
        self._past = scene, picture
        if scene.is_due(frame.time):
            scene.learn(picture, is_empty=not self._tracker.tracks)
        return None if is_idle or before is None else (picture, before, scene.picture)

    def _search(self, frame: Frame, layers: tuple[Picture, Picture, Picture]) -> list[Report]:
        picture = layers[0]
        sightings = self._tracker.admit(
            picture, self._sweep.find(layers, self._judge.doorway), self._is_watched
        )
        if self._clothes:
            offer_figures(frame, sightings)
        if any(track.established for track in sightings):
            self._squeeze.try_on(picture.small)
        return [TrackOpened(track.number, frame.time) for track in sightings if track.since == frame.time]

    def _is_watched(self, person: Sighting) -> bool:
        return not self._judge.doorway.ignores(person.head_x, person.head_y, self._size)

    def _view(self, track: Track) -> TrackView:
        path = tuple((place.x, place.y) for place in map(self._judge.place_of, track.path[-_TRAIL:]))
        body, face = clipped(track.now.body, self._size), track.face.landmarks
        if face is None:
            return TrackView(track.number, body, path, 0.0, 0.0)
        return TrackView(track.number, body, path, face.yaw, face.pitch, face.box)

    def _close(self, track: Track, *, lost: bool) -> TrackClosed:
        verdict, time, way, along = self._judge.rule(track, lost=lost)
        template = clothes = shots = None
        if way:
            with self._stage("features"):
                if self.defers_faces:
                    shots = track.face.shots
                else:
                    template = self._pack.fuse(track.face.shots)
                clothes = self._clothes.describe(track.crops.best()) if self._clothes else None
        return TrackClosed(track.number, track.since, time, verdict, template, way, clothes, along, shots)

    @contextmanager
    def _stage(self, name: str) -> Iterator[None]:
        started = perf_counter()
        yield
        if self._timings is not None:
            self._timings.setdefault(name, []).append(perf_counter() - started)
