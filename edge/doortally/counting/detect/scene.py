"""What a fixed camera sees when nobody is there."""

import cv2

from doortally.counting.picture import Picture

# Seconds between changes to the scene, and the grey levels of each: with people in view, and without.
_SETTLING, _CREEP, _CREEP_EMPTY = 0.45, 2, 12


class Scene:
    """Each pixel creeps towards the pictures that it is given, so whoever walks by leaves almost no trace."""

    def __init__(self, picture: Picture) -> None:
        self.picture = picture

    def is_due(self, time: float) -> bool:
        return time - self.picture.time > _SETTLING

    def learn(self, picture: Picture, *, is_empty: bool) -> None:
        # After a pause in the frames, the scene catches up on the changes that it has missed.
        changes = (picture.time - self.picture.time) // _SETTLING
        scene, creep = self.picture.small, changes * (_CREEP_EMPTY if is_empty else _CREEP)
        darkest, brightest = (cv2.add(scene, (way * creep,)) for way in (-1, 1))  # type: ignore[call-overload]
        self.picture = Picture(
            picture.time, cv2.min(cv2.max(picture.small, darkest), brightest), picture.size
        )
