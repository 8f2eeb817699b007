"""The open recipe that a user would run: FastestDet, with `supervision`'s ByteTrack and LineZone."""

import cv2
import numpy as np
import onnxruntime
import supervision
from face_data import DATA

SIDE = 352


class FastestDet:
    def __init__(self):
        settings = onnxruntime.SessionOptions()
        settings.intra_op_num_threads = 1
        self._session = onnxruntime.InferenceSession(DATA / "peers/FastestDet.onnx", settings)

    def prepared(self, bgr):
        return {self._session.get_inputs()[0].name: cv2.dnn.blobFromImage(bgr, 1 / 255, (SIDE, SIDE))}

    def cells(self, prepared):
        return self._session.run(None, prepared)[0][0]

    def people(self, bgr, least_score):
        """Rows of corners and score."""
        out = self.cells(self.prepared(bgr))
        scores = out[0] ** 0.6 * out[5] ** 0.4
        rows, columns = np.nonzero(scores > least_score)
        scores, cells = scores[rows, columns], out[1:5, rows, columns].T
        centres = (np.column_stack([columns, rows]) + np.tanh(cells[:, :2])) / out.shape[1] * bgr.shape[1::-1]
        sizes = bgr.shape[1::-1] / (1 + np.exp(-cells[:, 2:]))
        kept = cv2.dnn.NMSBoxes(np.hstack([centres - sizes / 2, sizes]).tolist(), scores.tolist(), 0, 0.45)
        return np.column_stack([centres - sizes / 2, centres + sizes / 2, scores])[list(kept)]


def count(detector, frames, door):
    """The time and direction of each passage. Feet must cross the line, or from above, the box's middle."""
    doorway, places = door.doorway, supervision.Position
    anchor = places.CENTER if door.view == "overhead" else places.BOTTOM_CENTER
    size = frames[0].gray.shape[::-1]
    start, end, inside = np.multiply([*doorway.floor_line, doorway.inside], size)
    (a, b), (c, d) = end - start, inside - start
    if a * d - b * c > 0:  # LineZone's "in" is to the left of someone who walks from its start
        start, end = end, start
    zone = supervision.LineZone(supervision.Point(*start), supervision.Point(*end), [anchor], 2)
    tracker, passages = supervision.ByteTrack(frame_rate=10), []
    for frame in frames:
        rows = detector.people(frame.colour(), 0.45)
        found = supervision.Detections(rows[:, :4], confidence=rows[:, 4], class_id=np.zeros(len(rows), int))
        came, went = zone.trigger(tracker.update_with_detections(found))
        passages += [(frame.time, "in")] * came.sum() + [(frame.time, "out")] * went.sum()
    return passages
