import cv2
import numpy as np

from doortally.counting.pipeline import Pipeline
from doortally.counting.reports import TrackClosed
from doortally.face.finder import FaceFinder
from doortally.lab.simulation.doorway import Scene, SimulatedCamera, Walker
from doortally.lab.simulation.faces import FaceModel
from doortally.protocol.tracks import Verdict
from support.commands import scene
from support.portraits import head_in


def portrait(head):
    alpha = head.picture[..., 3:] / 255
    return cv2.copyMakeBorder(
        (head.picture[..., :3] * alpha + 170 * (1 - alpha)).astype(np.uint8), *[30] * 4, cv2.BORDER_REPLICATE
    )


def test_invented_faces_are_found_and_differ(pack):
    model, rng = FaceModel.load(), np.random.default_rng(0)
    photos = [portrait(model.head(rng)) for _ in range(12)]
    near, far = (
        [pack.template([(cv2.resize(p, None, fx=zoom, fy=zoom), None)]) for p in photos]
        for zoom in (1.2, 0.7)
    )
    scores = np.array([[pack.score(a, b) for b in far] for a in near])
    assert (scores.argmax(axis=1) == np.arange(12)).all()


def test_a_scene_draws_any_moment_the_same_way_with_fresh_noise():
    a, b = scene([1], [0]), scene([1], [0])
    b.draw(3)
    assert (a.draw(2) == b.draw(2)).all()
    assert 1 < np.std(a.draw(9).astype(int) - a.draw(9.1)) < 3


def test_any_photo_can_walk_and_one_who_turns_back_is_no_passage(pack):
    photo = portrait(FaceModel.load().head(np.random.default_rng(1)))
    head = head_in(photo, FaceFinder().central(photo[..., 1].copy()).box)
    camera, pipeline = (
        SimulatedCamera(Scene([Walker(head, 0), Walker(head, 5, turn_back_at=2.5)]), 13),
        Pipeline(pack),
    )
    reports = [report for frame in camera.frames(pipeline.wants) for report in pipeline.process(frame)]
    closed = [report for report in reports if isinstance(report, TrackClosed)]
    assert [track.time < 5 for track in closed if track.verdict is Verdict.PASSED] == [True]
    assert closed[-1].time > 8
