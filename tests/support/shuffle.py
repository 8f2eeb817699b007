"""LFW people walk in, and out in shuffled order in other photos, through `doortally run`.

`PYTHONPATH=tests python -m support.shuffle PACK [SEED]` does so for 25 people of folds 7 and 8.
"""

import sys
from collections import defaultdict
from datetime import datetime
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from doortally.lab.evaluation.pairs import people_of, read_pairs
from doortally.lab.photos import list_photos, person_key, read_photo
from doortally.lab.simulation.doorway import Scene, SimulatedCamera, procession
from support.commands import doortally, json_lines
from support.needs import data_folder
from support.portraits import head_in

START = "2027-01-04T08:00:00Z"
# Seconds between people, and from the start of a walk to its passage.
GAP, WALK = 2.0, 3.7
# LFW's faces are centred, and about this wide.
FACE = 112


def _record(path, photos, starts, rng):
    pictures = [read_photo(photo) for photo in photos]
    heads = [head_in(p, (p.shape[1] / 2 - FACE / 2, p.shape[0] / 2 - FACE / 2, FACE, FACE)) for p in pictures]
    SimulatedCamera(Scene(procession(heads, starts, rng)), starts[-1] + 6).record(path)


def run_shuffled(lfw, folder, people=25, pack="lbp", seed=0):
    """How many exits end with the right entry, and the last count."""
    rng, photos = np.random.default_rng(seed), defaultdict(list)
    wanted = people_of(read_pairs(lfw / "pairs.txt"), {7, 8})
    for photo in list_photos(lfw):
        if person_key(photo.person) in wanted:
            photos[photo.person].append(photo.path)
    known = [paths for paths in photos.values() if len(paths) > 1]
    cast = [rng.permutation(known[i])[:2] for i in rng.permutation(len(known))[:people]]
    order, starts = rng.permutation(people), 1 + GAP * np.arange(people)
    later = starts[-1] + 4
    _record(folder / "in.mp4", [paths[0] for paths in cast], starts, rng)
    _record(folder / "out.mp4", [cast[i][1] for i in order], starts + later, rng)
    done = doortally(
        "run", "--entry", folder / "in.mp4", "--exit", folder / "out.mp4", "--start", START, "--pack", pack
    )
    assert done.returncode == 0, done.stderr

    def turn(time, offset=0):
        seconds = (datetime.fromisoformat(time) - datetime.fromisoformat(START)).total_seconds()
        return int(np.abs(starts + offset + WALK - seconds).argmin())

    events = json_lines(done.stdout)
    final = [event for event in events if event.get("final") and event["visit"]]
    return sum(order[turn(e["time"], later)] == turn(e["entered_at"]) for e in final), events[-1]["count"]


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        seed = int(sys.argv[2]) if len(sys.argv) > 2 else 0
        right, count = run_shuffled(data_folder() / "lfw", Path(scratch), pack=sys.argv[1], seed=seed)
    print(f"{right} of 25 exits ended with the right entry, and the count ended at {count}")
