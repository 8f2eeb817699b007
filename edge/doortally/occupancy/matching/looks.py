"""Whether two passages look like one person's, by whatever both have: faces, clothes, or neither."""

import numpy as np

from doortally.face.bayes import JointBayes
from doortally.occupancy.matching.clothes_calibration import ClothesCalibration
from doortally.occupancy.matching.face_calibration import FaceCalibration
from doortally.occupancy.matching.gallery import Gallery, Sighting
from doortally.system.arrays import Floats, Ints


class Looks:
    """Faces and clothes are calibrated apart, and their likelihood ratios are multiplied.

    A comparison is a row of two cells: that of the faces' score, then that of the clothes'.
    """

    def __init__(self, bayes: JointBayes) -> None:
        self.faces, self.clothes = FaceCalibration(bayes), ClothesCalibration()
        self.calibrations = (self.faces, self.clothes)

    def compare(self, sighting: Sighting, gallery: Gallery, slots: Ints) -> Ints:
        cameras, cells = gallery.camera[slots], np.empty((len(slots), 2), np.int32)
        cells[:, 0] = self.faces.cells(sighting.camera, cameras, gallery.scores(sighting.template, slots))
        cells[:, 1] = self.clothes.cells(sighting.camera, cameras, gallery.likeness(sighting.clothes, slots))
        return cells

    def ratios(self, comparisons: Ints) -> Floats:
        """Exactly 1 where the two passages share nothing that tells people apart."""
        return self.faces.ratio[comparisons[:, 0]] * self.clothes.ratio[comparisons[:, 1]]

    def strangers(self, comparisons: Ints) -> None:
        """Learn from comparisons of different people."""
        for calibration, cells in zip(self.calibrations, comparisons.T, strict=True):
            calibration.strangers(cells)
