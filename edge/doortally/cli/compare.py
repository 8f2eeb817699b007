"""`doortally compare`."""

from json import dumps
from pathlib import Path
from typing import Annotated

import typer

from doortally.cli import app


@app.command()
def compare(
    a: Annotated[Path, typer.Argument(metavar="A", help="A photo, a clip or a folder of frames.")],
    b: Annotated[Path, typer.Argument(metavar="B", help="Another.")],
    pack: Annotated[str, typer.Option(metavar="NAME", help="A pack's name or folder.")] = "lbp",
    json: Annotated[bool, typer.Option("--json", help="Print the result as JSON.")] = False,
) -> None:
    """Score two photos or clips: above 0 favours one person, below 0 two."""
    from doortally.face.pack import load_pack
    from doortally.lab.evaluation.clips import template_of

    loaded = load_pack(pack)
    first, second = template_of(loaded, a, "A"), template_of(loaded, b, "B")
    score = loaded.score(first, second)
    if json:
        shots = [first.shots, second.shots]
        print(dumps({"schema": 1, "score": round(score, 3), "pack": loaded.name, "shots": shots}))
    else:
        print(f"{score:+.1f} {_reading(score)}")


def _reading(score: float) -> str:
    """Real scores spread wider than the model expects, so the words leave a margin."""
    if abs(score) < 5:
        return "undecided"
    return "probably the same person" if score > 0 else "probably different people"
