"""`doortally train`."""

import logging
from pathlib import Path
from typing import Annotated

import typer

from doortally.cli import app
from doortally.errors import UsageError

log = logging.getLogger(__name__)


@app.command()
def train(
    faces: Annotated[Path, typer.Argument(help="A folder with one subfolder of photos a person.")],
    out: Annotated[Path, typer.Option("--out", "-o", help="The new pack's folder.")] = Path("pack"),
    features: Annotated[
        list[str] | None,
        typer.Option(
            metavar="PACK",
            help="Keep this pack's features and fit only the scores. Repeat it to fuse several.",
            show_default="train LBP features",
        ),
    ] = None,
    cnn: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Fine-tune Espressif's face network, from this file.")
    ] = None,
    steps: Annotated[
        int | None, typer.Option(min=1, help="With --cnn: how many batches to train on.")
    ] = None,
    without_folds: Annotated[
        str | None, typer.Option(metavar="7,8", help="Leave out the people of these folds, to test on them.")
    ] = None,
    pairs: Annotated[
        Path | None, typer.Option(help="The file that defines the folds.", show_default="FACES/pairs.txt")
    ] = None,
    name: Annotated[str | None, typer.Option(help="The pack's name.", show_default="its folder's")] = None,
    replace: Annotated[bool, typer.Option("--replace", help="Overwrite a pack that is in --out.")] = False,
) -> None:
    """Train a pack on photos of people."""
    if cnn and features:
        raise UsageError(
            "--cnn and --features are two ways to get features; train the network first, then fuse"
        )
    if steps and not cnn:
        raise UsageError("--steps is for a network; add --cnn FILE, or leave it out")
    from doortally.face.manifest import find_pack
    from doortally.lab.evaluation.pairs import parse_folds, people_of, read_pairs
    from doortally.lab.photos import list_photos

    photos = list_photos(faces)
    without: set[str] = set()
    if without_folds is not None:
        listed = read_pairs(pairs or faces / "pairs.txt")
        without = people_of(listed, parse_folds(without_folds, listed, "--without-folds"))
    elif pairs:
        raise UsageError("--pairs only says who is in which fold; add --without-folds, or leave it out")
    sources = [find_pack(source) for source in features or []]

    from doortally.face.pack import Pack
    from doortally.lab.networks import espdl
    from doortally.lab.training.packs import check_target, choose, train_cnn, train_lbp, train_scoring

    photos = choose(photos, without)
    network = espdl.read(cnn) if cnn else None
    check_target(out, overwrite=replace)
    name = name or out.resolve().name
    if network:
        used = train_cnn(photos, network, steps, out, name)
    elif sources:
        used = train_scoring(photos, sources, out, name)
    else:
        used = train_lbp(photos, out, name)
    people = len({photo.person for photo in used})
    if people < 500:
        log.warning("%d people are few: compare this pack with a shipped one in `doortally eval`", people)
    print(f"{out}: pack {name} ({Pack(out).fingerprint}), from {len(used)} photos of {people} people")
