"""`doortally demo`."""

import logging
from typing import Annotated

import typer

from doortally.cli import app
from doortally.system.process import stop_on_signals

_INTRODUCTION = """\
[bold]A simulated hall with two doors.[/] The front door has a camera for each way, and the
side door one camera for both. The people are invented. The rest is the real system: it
follows each person, reports over MQTT, and matches each exit with an entry.
"""
_NEXT = "\nWith your own recordings: [bold]doortally count FOLDER[/]"


@app.command()
def demo(
    rounds: Annotated[int, typer.Option(min=1, max=100, help="Rounds of six visitors, 34 s each.")] = 1,
    fast: Annotated[bool, typer.Option("--fast", help="Do not wait for real time.")] = False,
    pack: Annotated[str, typer.Option(metavar="NAME", help="A pack's name or folder.")] = "lbp",
    seed: Annotated[int, typer.Option(min=0, help="Another number invents other people.")] = 0,
) -> None:
    """Watch invented people enter and leave. Needs no camera, broker or download."""
    # The services' log lines would interrupt the narration.
    logging.getLogger("doortally").setLevel(logging.WARNING)
    from rich.console import Console

    out, err = Console(highlight=False, soft_wrap=True), Console(stderr=True, highlight=False, soft_wrap=True)
    err.print(_INTRODUCTION)
    with err.status("Starting"):
        from doortally_kernels.jit import defer_kernels, prepare_kernels

        defer_kernels()
        from doortally.app.standalone.demo import run_demo
        from doortally.app.standalone.narrator import Narrator
        from doortally.face.pack import load_pack
        from doortally.lab.simulation.visitors import visitors

        prepare_kernels()
        story, loaded = visitors(rounds, seed), load_pack(pack)

    def show_pages(page: str, entry_page: str) -> None:
        err.print(f"Watch it at [bold]{page}[/]  (the entry camera's set-up page is at {entry_page})")
        err.print(
            f"This takes {story.entry.seconds:.0f} seconds; --rounds makes it longer. Ctrl-C stops it.\n"
        )

    narrator, stop = Narrator(out), stop_on_signals()
    run_demo(story, loaded, narrator.tell, show_pages, stop, fast=fast)
    if not stop.is_set():
        narrator.sum_up(story.leavers, story.turned_back)
        err.print(_NEXT)
