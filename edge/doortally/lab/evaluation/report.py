"""What `doortally eval verify` and `identify` find, as JSON, as a table and as a plot."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from importlib.util import find_spec
from pathlib import Path

import msgspec
import numpy as np

from doortally.errors import UsageError
from doortally.face.pack import Pack
from doortally.lab.evaluation.gallery import Described, describe, warn_if_seen
from doortally.lab.evaluation.identification import Identification, identify
from doortally.lab.evaluation.pairs import Pair
from doortally.lab.evaluation.verification import Accuracy, Rates, Tally, accuracy
from doortally.lab.photos import Photo

_PLOT_TYPES = (".png", ".svg", ".pdf")


class Result(msgspec.Struct, omit_defaults=True):
    """One pack's figures. Unless `people_in_training` is 0, they flatter it."""

    pack: str
    fingerprint: str
    photos: int
    people: int
    faces_not_found: int
    people_in_training: int
    accuracy: Accuracy | None = None
    listed_pairs: Rates | None = None
    all_pairs: Rates | None = None
    identification: Identification | None = None


def verification(
    pack: Pack, photos: Sequence[Photo], pairs: Sequence[Pair], located: Sequence[tuple[Photo, Photo]]
) -> Result:
    result, described = _start(pack, photos)
    row = {photo: index for index, photo in enumerate(photos)}
    scores = described.paired(*np.array([(row[a], row[b]) for a, b in located]).T)
    same = np.array([pair.same for pair in pairs])
    result.accuracy = accuracy(scores, same, np.array([pair.fold for pair in pairs]))
    result.listed_pairs = Tally().add(scores, same).rates()
    result.all_pairs = Tally().add_all_pairs(described).rates()
    return result


def identification(pack: Pack, photos: Sequence[Photo], gallery: int | None) -> Result:
    result, described = _start(pack, photos)
    result.identification = identify(described.scores, described.people, gallery)
    return result


def _start(pack: Pack, photos: Sequence[Photo]) -> tuple[Result, Described]:
    seen = warn_if_seen(pack, photos)
    described = describe(pack, photos)
    people, missed = len(np.unique(described.people)), int((~described.found).sum())
    return Result(pack.name, pack.fingerprint, len(photos), people, missed, seen), described


def as_json(results: Sequence[Result]) -> str:
    return msgspec.json.encode({"schema": 1, "results": results}).decode()


def as_text(results: Sequence[Result]) -> str:
    return "\n\n".join("\n".join(f"{label:<34}{value}" for label, value in _rows(r)) for r in results)


def _rows(result: Result) -> Iterator[tuple[str, str]]:
    def share(value: float | None) -> str:
        return "too few to measure" if value is None else f"{value:.2%}"

    yield "pack", f"{result.pack} ({result.fingerprint})"
    yield "photos", f"{result.photos} of {result.people} people, {result.faces_not_found} with no face found"
    if result.people_in_training:
        yield "NOT A FAIR TEST", f"the pack was trained on {result.people_in_training} of these people"
    if found := result.accuracy:
        yield "accuracy", f"{found.mean:.2%} ± {found.standard_error:.2%} over {len(found.folds)} folds"
        yield "  at a threshold near", f"{found.threshold:+.1f}"
    for label, rates in (("listed pairs", result.listed_pairs), ("all pairs", result.all_pairs)):
        if rates:
            yield label, f"{rates.same_pairs} of one person, {rates.different_pairs} of two"
            yield "  equal error rate", share(rates.equal_error_rate)
    if result.all_pairs:
        yield "  accepted at 0.1% false accepts", share(result.all_pairs.rate_at_0_1_percent)
    if named := result.identification:
        yield "gallery", f"{named.gallery} people, one photo each, drawn {named.trials} times"
        yield "probes", f"{named.known_probes} of those people, {named.stranger_probes} of strangers"
        for rank in (1, 5, 10):
            if rank <= len(named.ranks):
                yield f"rank {rank}", share(named.ranks[rank - 1])
        yield "rank 1 at 1% false alarms", share(named.rank_1_at_1_percent)


def plotter(path: Path) -> Callable[[Sequence[Result]], None]:
    """Checks at once that the plot can be made, so that a mistake does not cost the evaluation."""
    if path.suffix.lower() not in _PLOT_TYPES:
        raise UsageError(f"--plot: {path} must end in one of {', '.join(_PLOT_TYPES)}")
    if not path.parent.is_dir():
        raise UsageError(f"--plot: the folder {path.parent} does not exist; make it first")
    if find_spec("matplotlib") is None:
        raise UsageError("--plot needs matplotlib; run `pip install 'doortally[plots]'`")
    return lambda results: _plot(results, path)


def _plot(results: Sequence[Result], path: Path) -> None:
    from matplotlib.figure import Figure
    from matplotlib.ticker import PercentFormatter

    figure = Figure(figsize=(10, 4), layout="constrained")
    panels = figure.subplots(1, 2)
    for result in results:
        label = result.pack + (" (trained on these people)" if result.people_in_training else "")
        for axes, (title, across, up, points) in zip(panels, _curves(result), strict=True):
            x, y = np.array([point[:2] for point in points if point[0] > 0]).reshape(-1, 2).T
            axes.plot(x, y, label=label.replace("$", r"\$"))
            axes.set(
                title=title, xlabel=across, ylabel=up, ylim=(0, 1.01), xscale="log" if len(x) else "linear"
            )
            axes.yaxis.set_major_formatter(PercentFormatter(1))
            axes.grid(visible=True, alpha=0.3)
    panels[0].legend(loc="lower right")
    try:
        figure.savefig(path, dpi=120)
    except OSError as error:
        raise UsageError(f"--plot: cannot write {path} ({error.strerror}); choose another file") from None


def _curves(result: Result) -> Iterator[tuple[str, str, str, Sequence[Sequence[float]]]]:
    for title, rates in (("Listed pairs", result.listed_pairs), ("All pairs", result.all_pairs)):
        if rates:
            yield title, "false accept rate", "true accept rate", rates.roc
    if named := result.identification:
        yield f"Gallery of {named.gallery}", "rank", "identified", list(enumerate(named.ranks, 1))
        yield "Open set", "false alarm rate", "identified at rank 1", named.open_set
