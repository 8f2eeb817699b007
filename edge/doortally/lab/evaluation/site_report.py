"""The photos that go into `doortally eval site`, and the table and plot that come out."""

from __future__ import annotations

from collections import Counter
from pathlib import Path

from doortally.errors import UsageError
from doortally.face.pack import Pack
from doortally.face.template import Template
from doortally.lab.evaluation.gallery import describe, warn_if_seen
from doortally.lab.evaluation.pairs import chosen_photos
from doortally.lab.evaluation.site import METHODS, Outcome, SiteFigures, sample_times
from doortally.lab.simulation.day import Day, People

_ROWS = {
    "count_error": ("mean count error, people", ".2f"),
    "right": ("exits that end with the right entry", ".1%"),
    "right_at_once": ("  as first published", ".1%"),
    "wrong_matches": ("wrong matches a day", ".1f"),
    "sure": ("matches with confidence 0.9 or more", ".1%"),
    "sure_and_right": ("  of which right", ".1%"),
    "sure_and_right_at_once": ("  the same, as first published", ".1%"),
}


def people_in(faces: Path, pairs: Path | None, folds: str | None, pack: Pack) -> People:
    """The templates of everyone who has two photos or more. A photo with no face gives None."""
    photos = chosen_photos(faces, pairs, folds)
    counts = Counter(photo.person for photo in photos)
    photos = [photo for photo in photos if counts[photo.person] > 1]
    if not photos:
        raise UsageError(f"{faces}: nobody has two photos; each visit needs one to enter and one to leave")
    warn_if_seen(pack, photos)
    described = describe(pack, photos)
    people: dict[str, list[Template | None]] = {}
    for photo, vector, found in zip(photos, described.vectors, described.found, strict=True):
        people.setdefault(photo.person, []).append(Template(vector, 1.0, pack.fingerprint) if found else None)
    return list(people.values())


def as_text(report: SiteFigures) -> str:
    lines = [f"{report.days} days, {report.mean_inside} inside on average", ""]
    lines.append(" " * 36 + "".join(f"  {name:>12}" for name in METHODS))
    for field, (label, form) in _ROWS.items():
        values = [
            getattr(figures, field) for figures in (report.doortally, report.best_match, report.counter)
        ]
        cells = ["" if value is None else format(value, form) for value in values]
        line = "".join(f"  {cell:>{max(len(name), 12)}}" for cell, name in zip(cells, METHODS, strict=True))
        lines.append(f"{label:36}{line}".rstrip())
    return "\n".join(lines)


def draw(day: Day, outcomes: list[Outcome], path: Path) -> None:
    from matplotlib.figure import Figure

    times = sample_times(day)
    truth = day.inside(times)
    figure = Figure(figsize=(10, 6), layout="constrained")
    top, bottom = figure.subplots(2, sharex=True, height_ratios=(2, 1))
    top.fill_between(times / 3600, truth, color="0.85", label="truly inside")
    for name, outcome, style in zip(METHODS, outcomes, ("-", ":", "--"), strict=True):
        top.plot(times / 3600, outcome.counts(times), style, label=name, linewidth=1.2)
        bottom.plot(times / 3600, outcome.counts(times) - truth, style, linewidth=1.2)
    bottom.axhline(0, color="0.5", linewidth=0.8)
    top.set(ylabel="people")
    bottom.set(xlabel="hours", ylabel="error")
    top.legend()
    try:
        figure.savefig(path, dpi=120)
    except OSError as error:
        raise UsageError(f"--plot: cannot write {path} ({error.strerror}); choose another file") from None
