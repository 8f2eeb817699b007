"""The count and its range at eleven kinds of site, beside a plain counter, for some days from new.

    PYTHONPATH=tests python benchmarks/sites.py --pack plain-fair [--seed 8500] [--site office ...]
    PYTHONPATH=tests python benchmarks/sites.py --no-faces

Sites that empty at night have a `daily_reset`, and the counter is reset with them. Every figure is over the
hours in which somebody is inside. Each cell of the first table gives our mean error, the counter's, and how
often the range held the truth. It is marked if the range held it under 85% of the time, or if our error is
over 1.1 times the counter's plus 0.3. The second table is of the sites with a reset, from their fourth day.
"""

import argparse
import sys

from face_data import DATA, table  # isort: skip

from doortally.face.pack import load_pack
from doortally.lab.evaluation.site_report import people_in
from support.days import count_days
from support.site_kinds import SITES, simulate_site

# The shares of entries and of exits that are missed.
MISSED = [(0, 0), (0.02, 0.02), (0.05, 0.05), (0.02, 0), (0.05, 0), (0, 0.02), (0, 0.05)]
COMPARED = [(0.05, 0), (0, 0.05), (0.05, 0.05)]


def passes(counts):
    return counts.never_worse and counts.while_open().in_range >= 0.85


def cell(counts):
    ours, plain = counts.while_open().errors
    return f"{ours:.1f} / {plain:.1f}, {counts.while_open().in_range:.0%}" + " **fails**" * (
        not passes(counts)
    )


def once_measured(row):
    late = {missed: counts.while_open(first_day=4) for missed, counts in row.items()}
    shares = [late[missed].errors[0] / late[missed].errors[1] for missed in COMPARED]
    widest = int((late[0, 0].high - late[0, 0].low).max())
    return *shares, min(float(counts.ok.mean()) for counts in late.values()), widest


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--pack", default="lbp", help="one that never saw these people")
    parser.add_argument("--folds", default="7,8")
    parser.add_argument("--no-faces", action="store_true")
    parser.add_argument("--seed", type=int, default=8500)
    parser.add_argument("--days", type=int, default=5)
    parser.add_argument("--site", action="append", choices=SITES)
    options = parser.parse_args()
    pack = load_pack(options.pack)
    people = [] if options.no_faces else people_in(DATA / "lfw", None, options.folds, pack)
    found = {}

    def rows():
        for number, (name, kind) in enumerate(SITES.items()):
            if name in (options.site or SITES):
                row = found[name] = {}
                for seed, missed in enumerate(MISSED, options.seed + number * len(MISSED)):
                    run = simulate_site(kind, options.days, missed, people, seed)
                    row[missed] = count_days(run, pack, daily_reset=kind.empties)
                yield name, *map(cell, row.values())

    table(["missed in, out", *(f"{a:.0%}, {b:.0%}" for a, b in MISSED)], rows())
    shares = (f"share of the counter's error at {a:.0%}, {b:.0%}" for a, b in COMPARED)
    table(
        ["from the fourth day", *shares, "`ok`, at least", "widest range at 0%, 0%"],
        ((name, *once_measured(row)) for name, row in found.items() if SITES[name].empties),
    )
    failed = sum(not passes(counts) for row in found.values() for counts in row.values())
    sys.exit(f"{failed} cells fail" if failed else 0)


if __name__ == "__main__":
    main()
