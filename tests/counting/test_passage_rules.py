"""Which walks count, tried with real photos moved along known paths."""

import cv2
import numpy as np
import pytest

from doortally.counting.doorway import Doorway
from doortally.protocol.tracks import Verdict
from support.footage import closed, pack, passages, pasted, walk

WALL = np.full((480, 640), 110, np.uint8)
# Waypoints are seconds, x, y and the face's size.
STRAIGHT = (0, 320, 140, 45), (2, 320, 560, 130)
THROUGH = {
    "straight": STRAIGHT,
    "running": ((0, 320, 140, 50), (1, 320, 560, 150)),
    "dawdling": ((0, 320, 140, 45), (8, 320, 540, 130)),
    "with a long pause": ((0, 320, 140, 45), (1, 320, 240, 80), (9, 320, 240, 80), (10, 320, 560, 140)),
    "out at a side": ((0, 330, 140, 40), (2.5, 690, 260, 80)),
    "turning after the door": ((0, 320, 200, 45), (1.5, 320, 240, 110), (2.7, -80, 240, 110)),
    "behind the door's frame": ((0, 320, 140, 45), (2, 570, 300, 100)),
}
NOT_THROUGH = {
    "passing far off": ((0, -40, 200, 60), (3, 680, 200, 60)),
    "passing close by": ((0, -80, 260, 120), (3, 720, 260, 120)),
    "turning back": ((0, 320, 140, 45), (1.5, 320, 340, 120), (3, 320, 140, 45), (5, 680, 140, 45)),
    "turning off before the door": ((0, 320, 120, 30), (2, 330, 170, 55), (4, 680, 170, 55)),
    "going away": ((0, 320, 520, 130), (2, 320, 140, 40)),
    "sitting down": ((0, 320, 100, 70), (2, 320, 540, 70)),
}


@pytest.fixture(scope="module")
def photos(data):
    return [cv2.imread(str(path), cv2.IMREAD_GRAYSCALE) for path in sorted(data.glob("lfw/*/*.jpg"))[9::2500]]


@pytest.mark.parametrize("waypoints", THROUGH.values(), ids=THROUGH)
def test_a_walk_through_the_door_counts_once(photos, waypoints):
    assert [len(passages(walk(WALL, photo, *waypoints), 10)) for photo in photos] == [1] * len(photos)


@pytest.mark.parametrize("waypoints", NOT_THROUGH.values(), ids=NOT_THROUGH)
def test_other_walks_are_tracked_and_do_not_count(photos, waypoints):
    for photo in photos:
        verdicts = {track.verdict for track in closed(walk(WALL, photo, *waypoints), 10)}
        assert verdicts - {Verdict.TOO_BRIEF}
        assert Verdict.PASSED not in verdicts


def test_a_face_hidden_for_half_a_second_stays_one_track(photos):
    pictures = walk(WALL, photos[0], (0, 320, 140, 45), (3, 320, 560, 130))
    pictures[22:27] = [WALL] * 5
    (passage,) = passages(pictures, 10)
    assert passage.since < 1.4


def test_two_people_whose_paths_cross_keep_their_own_faces(photos):
    far, near = photos[:2]
    pictures = [WALL]
    for share in np.linspace(0, 1.3, 45):
        behind = pasted(WALL, far, 180 + 240 * share, 150 + 320 * share**2, 45 + 60 * share)
        pictures.append(pasted(behind, near, 480 - 330 * share, 170 + 420 * share**2, 70 + 90 * share))
    first, second = passages(pictures + [WALL] * 15, 10)
    far_face, near_face = (
        pack().template([(cv2.cvtColor(photo, cv2.COLOR_GRAY2BGR), None)]) for photo in (far, near)
    )
    assert pack().score(first.template, near_face) > max(0, pack().score(first.template, far_face))
    assert pack().score(second.template, far_face) > max(0, pack().score(second.template, near_face))


def test_two_people_abreast_both_count(photos):
    for left, right in zip(photos, photos[1:] + photos[:1], strict=True):
        pictures = [WALL]
        for share in np.linspace(0, 1, 20):
            y, size = 140 + 420 * share, 45 + 70 * share
            pictures.append(pasted(pasted(WALL, left, 320 - size, y, size), right, 320 + size, y, size))
        assert len(passages(pictures + [WALL] * 10, 10)) == 2


@pytest.mark.parametrize(
    ("line", "waypoints", "count"),
    [
        (((0, 0.5), (1, 0.5)), STRAIGHT, 1),
        (((1, 0.5), (0, 0.5)), STRAIGHT, 1),
        (((0, 0.5), (1, 0.5)), ((0, 320, 140, 45), (2, 320, 300, 80)), 1),
        (((0, 0.5), (0.3, 0.5)), STRAIGHT, 0),
        (((0, 0.5), (1, 0.5)), NOT_THROUGH["turning back"], 0),
        (((0, 0.5), (1, 0.5)), NOT_THROUGH["going away"], 0),
        (((0.7, 0), (0.7, 1)), THROUGH["out at a side"], 1),
        (((0.7, 0), (0.7, 1)), NOT_THROUGH["passing far off"], 0),
    ],
)
def test_a_line_counts_those_who_end_across_it_nearer(photos, line, waypoints, count):
    assert len(passages(walk(WALL, photos[0], *waypoints), 10, Doorway(line=line))) == count


def test_an_ignore_zone_opens_no_track_and_counts_nobody_who_ends_in_it(photos):
    right = Doorway(ignore=(((0.7, 0), (1, 0), (1, 1), (0.7, 1)),))
    assert closed(walk(WALL, photos[0], (0, 560, 140, 45), (2, 570, 560, 100)), 10, right) == []
    assert passages(walk(WALL, photos[0], *THROUGH["out at a side"]), 10, right) == []
    assert len(passages(walk(WALL, photos[0], *STRAIGHT), 10, right)) == 1
