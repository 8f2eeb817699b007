"""Follows people through recordings for a while, and proposes the floor line."""

import threading
from collections import deque
from collections.abc import Callable

import cv2
import numpy as np

from doortally.app.recordings.footage import Footage
from doortally.app.standalone.annotation import LINE, TRACK, label, stroke
from doortally.config.services import NodeConfig
from doortally.face.pack import load_pack
from doortally.node.proposal import Paths, Proposal, propose
from doortally.node.service import make_pipeline
from doortally.system.arrays import Image

# It stops after so many walks, or after so many looks: a quarter of an hour in which something moves.
WALKS, _MOST_LOOKS = 100, 9000
_HEIGHT = 540


def propose_line(
    footage: Footage, camera: NodeConfig, stop: threading.Event, show: Callable[[float], None]
) -> tuple[Proposal, Image] | None:
    """The line and a picture of it, unless nobody walks through. `show` is told the number of walks."""
    pipeline = make_pipeline(camera, load_pack("lbp"))
    paths, looks = Paths(), 0
    views: deque[Image] = deque(maxlen=15)

    def goes_on() -> bool:
        show(len(paths.ended))
        return not stop.is_set() and len(paths.ended) < WALKS and looks < _MOST_LOOKS

    for frame, _ in footage.play(pipeline, goes_on):
        if frame:
            height, width = frame.gray.shape
            paths.see(pipeline.tracks(), (width, height))
            if looks % 10 == 0:
                shape = views[0].shape[1] if views else round(_HEIGHT * width / height), _HEIGHT
                views.append(frame.patch((0, 0, width, height), shape))
            looks += 1
    proposal = propose(paths.all(), views[0].shape[1] / _HEIGHT) if views else None
    if proposal is None:
        return None
    # The median of several moments shows the place without the people.
    return proposal, _drawn(np.median(views, axis=0).astype(np.uint8), paths, proposal)


def _drawn(picture: Image, paths: Paths, proposal: Proposal) -> Image:
    for path in paths.all():
        stroke(picture, path, TRACK, thickness=1)
    stroke(picture, proposal.line, LINE, thickness=4)
    head, tail = (np.multiply(proposal.sides, picture.shape[1::-1])).astype(int).tolist()
    cv2.arrowedLine(picture, tail, head, LINE, 3, cv2.LINE_AA, tipLength=0.2)
    for name, side in zip("AB", proposal.sides, strict=True):
        label(picture, name, (side[0] + 0.02, side[1]), LINE)
    return picture
