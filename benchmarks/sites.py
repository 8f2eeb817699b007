"""The count's error at nine kinds of site, beside a plain counter's, for five days from new.

    python benchmarks/sites.py --pack fair [--folds 7,8] [--seed 2000] [--site office ...]
    python benchmarks/sites.py --no-faces

Each cell gives our mean error and the counter's in people, over the hours in which somebody is inside. A cell
is marked if ours is over 1.1 times the counter's plus 0.3, over those hours or over all.
"""

import argparse
import sys

from face_data import DATA  # isort: skip

from doortally.face.pack import load_pack
from doortally.lab.evaluation.days import count_errors
from doortally.lab.evaluation.site_report import people_in
from doortally.lab.simulation.sites import SITES, simulate_site

# The shares of entries and of exits that are missed.
MISSED = [(0, 0), (0.02, 0.02), (0.05, 0.05), (0.02, 0), (0.05, 0), (0, 0.02), (0, 0.05)]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--pack", default="lbp", help="one that never saw these people")
    parser.add_argument("--folds", default="7,8")
    parser.add_argument("--no-faces", action="store_true")
    parser.add_argument("--seed", type=int, default=2000)
    parser.add_argument("--site", action="append", choices=SITES)
    options = parser.parse_args()
    pack = load_pack(options.pack)
    people = [] if options.no_faces else people_in(DATA / "lfw", None, options.folds, pack)

    print("| missed in, out | " + " | ".join(f"{a:.0%}, {b:.0%}" for a, b in MISSED) + " |")
    print("|---" * (len(MISSED) + 1) + "|")
    worse = 0
    for row, (name, kind) in enumerate(SITES.items()):
        if name not in (options.site or SITES):
            continue
        cells = []
        for seed, missed in enumerate(MISSED, options.seed + row * len(MISSED)):
            run = simulate_site(kind, 5, missed, people, seed)
            errors = count_errors(run, pack, nightly_reset=kind.empties)
            ours, plain = errors.means(while_open=True)
            cells.append(f"{ours:.1f} / {plain:.1f}" + ("" if errors.never_worse else " **worse**"))
            worse += not errors.never_worse
        print(f"| {name} | " + " | ".join(cells) + " |", flush=True)
    sys.exit(f"{worse} cells are worse than the plain counter" if worse else 0)


if __name__ == "__main__":
    main()
