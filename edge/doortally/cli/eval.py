"""`doortally eval verify` and `doortally eval identify`."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from doortally.cli import app

if TYPE_CHECKING:
    from doortally.face.pack import Pack
    from doortally.lab.evaluation.report import Result

eval_app = typer.Typer(no_args_is_help=True, help="Measure how well packs tell people apart.")
app.add_typer(eval_app, name="eval")

Faces = Annotated[Path, typer.Argument(help="A folder with one subfolder of photos a person.")]
Pairs = Annotated[Path | None, typer.Option(help="An LFW-style pairs file.", show_default="FACES/pairs.txt")]
Folds = Annotated[str | None, typer.Option(metavar="7,8", help="Only the people of these folds.")]
Packs = Annotated[list[str] | None, typer.Option(metavar="NAME", help="May be repeated.", show_default="lbp")]
Json = Annotated[bool, typer.Option("--json", help="Print the figures and curves as JSON.")]
Plot = Annotated[Path | None, typer.Option(metavar="FILE", help="Draw the curves: .png, .svg or .pdf.")]


@eval_app.command()
def verify(
    faces: Faces,
    pairs: Pairs = None,
    folds: Folds = None,
    pack: Packs = None,
    json: Json = False,
    plot: Plot = None,
) -> None:
    """Same person or not: accuracy, ROC, equal error rate, and the rate at 0.1% false accepts."""
    from doortally.lab.evaluation.pairs import dealt, locate, parse_folds, people_of, read_pairs
    from doortally.lab.evaluation.report import verification
    from doortally.lab.photos import list_photos, person_key

    photos = list_photos(faces)
    path = pairs or faces / "pairs.txt"
    listed = read_pairs(path)
    if folds is not None:
        wanted = parse_folds(folds, listed, "--folds")
        listed = [pair for pair in listed if pair.fold in wanted]
        # One fold leaves none to set its threshold, and two give no standard error to speak of.
        listed = dealt(listed) if len(wanted) < 3 else listed
    located, people = locate(listed, photos, path), people_of(listed)
    photos = [photo for photo in photos if person_key(photo.person) in people]
    _report(lambda loaded: verification(loaded, photos, listed, located), pack, json, plot)


@eval_app.command()
def identify(
    faces: Faces,
    gallery: Annotated[
        int | None, typer.Option(min=2, help="People to enrol.", show_default="3 in 4, up to 1000")
    ] = None,
    pairs: Pairs = None,
    folds: Folds = None,
    pack: Packs = None,
    json: Json = False,
    plot: Plot = None,
) -> None:
    """Who is this: rank curves, and rank 1 at 1% false alarms among strangers."""
    from doortally.lab.evaluation.identification import gallery_size
    from doortally.lab.evaluation.pairs import chosen_photos
    from doortally.lab.evaluation.report import identification
    from doortally.lab.photos import person_numbers

    photos = chosen_photos(faces, pairs, folds)
    size = gallery_size(person_numbers(photos), gallery)
    _report(lambda loaded: identification(loaded, photos, size), pack, json, plot)


def _report(
    measure: "Callable[[Pack], Result]", names: list[str] | None, json: bool, plot: Path | None
) -> None:
    from doortally.face.pack import load_pack
    from doortally.lab.evaluation.report import as_json, as_text, plotter

    draw = plotter(plot) if plot else None
    packs = [load_pack(name) for name in names or ["lbp"]]
    results = [measure(pack) for pack in packs]
    print(as_json(results) if json else as_text(results))
    if draw:
        draw(results)
