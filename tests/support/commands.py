"""Running `doortally` as a user does, and footage to run it on."""

import json
import subprocess
import sys
from contextlib import contextmanager

import numpy as np

from doortally.lab.simulation.doorway import Scene, SimulatedCamera, procession
from doortally.lab.simulation.faces import FaceModel

DOORTALLY = [sys.executable, "-m", "doortally"]


def doortally(*arguments, **options):
    return subprocess.run([*DOORTALLY, *map(str, arguments)], capture_output=True, text=True, **options)


@contextmanager
def started(*arguments, **options):
    """A running command, which is killed if it outlives the block."""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([*DOORTALLY, *map(str, arguments)], **pipes | options) as process:
        try:
            yield process
        finally:
            process.kill()


def json_lines(text):
    return [json.loads(line) for line in text.splitlines()]


def scene(people, starts, size=(640, 480)):
    """Invented people, each known by a number, who walk through at these times."""
    model = FaceModel.load()
    heads = [model.head(np.random.default_rng(person)) for person in people]
    return Scene(procession(heads, starts, np.random.default_rng(len(people))), size)


def record_visits(folder):
    """In in.mp4 three people come in. In out.mp4 the first leaves before the third comes, then the third."""
    SimulatedCamera(scene([1, 2, 3], [0, 1.2, 4.5]), 10).record(folder / "in.mp4")
    SimulatedCamera(scene([1, 3], [3, 7.5]), 13).record(folder / "out.mp4")
    return folder
