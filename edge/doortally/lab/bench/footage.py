"""The built-in footage: drawn and coded as H.264 on the board itself, so there is nothing to download."""

import logging
from pathlib import Path

import numpy as np

from doortally.lab.bench.results import Clip
from doortally.lab.simulation.doorway import Scene, SimulatedCamera, procession
from doortally.lab.simulation.faces import FaceModel

log = logging.getLogger(__name__)

SIZES = {"480p": (640, 480), "720p": (1280, 720), "1080p": (1920, 1080)}
CROWD = "crowd"
# When each person starts, in seconds. The crowd has about five people in view at once.
_SCENES = {"empty": [], "one person": [0.2], CROWD: [0.2 + 0.8 * index for index in range(10)]}
# From the last start until that person's track has closed.
_TAIL = 5.5
# Cameras send this many frames a second, and a node must decode those that it does not look at too.
_FPS = 30
# Decoding costs mostly by the bit, so the footage has the bits a second that real cameras send.
_BIT_RATES = {"480p": 2_700_000, "720p": 4_000_000, "1080p": 6_000_000}


def record_footage(folder: Path, resolution: str, *, every_scene: bool) -> list[Clip]:
    """The crowd comes last."""
    log.info("Drawing the footage at %s", resolution)
    model, clips = FaceModel.load(), []
    for scene in _SCENES if every_scene else [CROWD]:
        starts, rng = _SCENES[scene], np.random.default_rng(0)
        walkers = procession([model.head(rng) for _ in starts], starts, rng)
        path = folder / f"{resolution} {scene}.mp4"
        camera = SimulatedCamera(Scene(walkers, SIZES[resolution]), starts[-1] + _TAIL if starts else 3, _FPS)
        camera.record(path, _BIT_RATES[resolution])
        clips.append(Clip(scene, str(path), len(walkers)))
    return clips
