"""`doortally models`."""

import json
import logging
from pathlib import Path
from typing import Annotated

import typer

from doortally.cli import app
from doortally.errors import UsageError

log = logging.getLogger(__name__)

models_app = typer.Typer()
app.add_typer(models_app, name="models")


@models_app.callback(invoke_without_command=True)
def _models(context: typer.Context) -> None:
    """List the packs, or import a face network as one."""
    if context.invoked_subcommand is None:
        list_packs()


@models_app.command("list")
def list_packs(as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False) -> None:
    """Show the packs that load by name, and check their files. Exits with 1 if one is damaged."""
    from doortally.face.manifest import known_packs
    from doortally.face.pack import load_pack

    rows: list[dict[str, object]] = []
    for name, folder in sorted(known_packs().items()):
        rows.append({"name": name, "folder": str(folder)})
        try:
            pack = load_pack(folder, scoring_only=True)
        except UsageError as error:
            rows[-1]["error"] = str(error)
            continue
        size = sum(feature.path(folder).stat().st_size for feature in pack.manifest.features)
        rows[-1] |= {
            "fingerprint": pack.fingerprint,
            "dimensions": pack.dimensions,
            "model_mb": round(size / 1e6, 1),
            "description": " ".join(pack.manifest.description.split()),
        }
    if as_json:
        print(json.dumps(rows, indent=2))
    else:
        width = max((len(str(row["name"])) for row in rows), default=0)
        for row in rows:
            line = "DAMAGED: {error}" if "error" in row else "{fingerprint} {model_mb:5} MB  {description}"
            print(f"{row['name']:{width}}  {line.format(**row)}")
    if any("error" in row for row in rows):
        raise typer.Exit(1)


@models_app.command("import")
def import_model(
    name: Annotated[str, typer.Argument(help="A name for the pack.")],
    source: Annotated[str, typer.Argument(help="The model's folder, or hf://OWNER/MODEL.")],
    manifest: Annotated[Path | None, typer.Option(help="A manifest, if the source has no pack.yaml.")] = None,
    faces: Annotated[
        Path | None, typer.Option(help="Fit the scoring on this folder, which has one subfolder a person.")
    ] = None,
    replace: Annotated[bool, typer.Option("--replace", help="Replace another pack of this name.")] = False,
) -> None:
    """Install a face network as a pack. Prints the pack's folder."""
    from doortally.lab.importing.packs import import_own

    print(import_own(name, source, manifest_path=manifest, faces=faces, overwrite=replace))
    log.info(
        "Imported. Use it with `--pack %s`, or with `pack: %s` on nodes and their coordinator", name, name
    )


@models_app.command("train-detector", rich_help_panel="To rebuild what ships")
def train_detector(
    data: Annotated[Path, typer.Argument(help="The test data's folder.")],
    stills: Annotated[
        Path, typer.Option(help="A folder that holds bus/, indoor/, platform/, things/ and wheelchairs/.")
    ],
    out: Annotated[Path, typer.Option(help="The .tflite file to write. Two .npz files go beside it.")],
    work: Annotated[Path, typer.Option(help="Where labels and checkpoints are kept, to go on from.")] = Path(
        "build/detector"
    ),
    steps: Annotated[int, typer.Option(min=1, max=1_000_000)] = 28_000,
) -> None:
    """Train the person detector, and fit the small models of the tracker and the judge."""
    from doortally.lab.training.cnn import require_torch

    require_torch()
    from doortally.lab.training.people import fitting

    if not out.parent.is_dir() or out.is_dir():
        raise UsageError(f"--out: {out} cannot be written; give a file's name in a folder that exists")
    work.mkdir(parents=True, exist_ok=True)
    fitting.train_detector(data, stills, work, steps, out)
