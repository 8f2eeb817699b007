"""`doortally eval site`."""

from pathlib import Path
from typing import Annotated

import typer

from doortally.cli.eval import Faces, Folds, Pairs, eval_app
from doortally.errors import UsageError


def _share(text: str) -> typer.models.OptionInfo:
    option: typer.models.OptionInfo = typer.Option(min=0, max=1, metavar="SHARE", help=text)
    return option


@eval_app.command()
def site(
    faces: Faces,
    pairs: Pairs = None,
    folds: Folds = None,
    pack: Annotated[str, typer.Option(metavar="NAME", help="A pack that never saw these people.")] = "lbp",
    days: Annotated[int, typer.Option(min=1, max=1000, help="Days to average over.")] = 20,
    seed: Annotated[int, typer.Option(min=0, help="That of the first day.")] = 0,
    visits: Annotated[int, typer.Option(min=1, max=10_000, help="Visits in a day of 10 hours.")] = 1000,
    dwell: Annotated[float, typer.Option(min=0.1, max=600, help="The median, in minutes.")] = 45,
    spread: Annotated[float, typer.Option(min=0, max=2, help="Standard deviation of log dwell.")] = 0.6,
    missed: Annotated[float, _share("Passages that no camera sees, each way.")] = 0.05,
    doubled: Annotated[float, _share("Passages that are reported twice.")] = 0,
    hidden: Annotated[float, _share("Passages with no template.")] = 0,
    doors: Annotated[int, typer.Option(min=1, max=100, help="Each has its own two cameras.")] = 1,
    staff: Annotated[int, typer.Option(min=0, max=10_000, help="More people, who stay all day.")] = 0,
    crowd: Annotated[
        bool, typer.Option("--crowd", help="Everyone enters, then all leave, shuffled.")
    ] = False,
    one_site: Annotated[
        bool, typer.Option("--one-site", help="Day after day at one site, which is reset nightly and learns.")
    ] = False,
    json: Annotated[bool, typer.Option("--json", help="Print the figures as JSON.")] = False,
    plot: Annotated[Path | None, typer.Option(metavar="FILE", help="Draw the first day's count.")] = None,
) -> None:
    """Replay simulated days: count error and right matches, beside two baselines."""
    import math

    import msgspec

    from doortally.face.pack import load_pack
    from doortally.lab.evaluation.report import plotter
    from doortally.lab.evaluation.site import evaluate
    from doortally.lab.evaluation.site_report import as_text, draw, people_in
    from doortally.lab.simulation.day import Plan, simulate
    from doortally.system.progress import progress

    if math.isnan(dwell + spread + missed + doubled + hidden):
        raise UsageError("an option is NaN: give a number")
    if plot:
        plotter(plot)  # refuses a path that cannot be drawn to, before the work
    plan = Plan(
        visits=visits,
        median_dwell=60 * dwell,
        dwell_spread=spread,
        missed_in=missed,
        missed_out=missed,
        doubled=doubled,
        hidden=hidden,
        doors=doors,
        staff=staff,
        crowd=crowd,
    )
    loaded = load_pack(pack)
    people = people_in(faces, pairs, folds, loaded)
    seeds = progress(range(seed, seed + days), "Replaying days")
    report, first = evaluate((simulate(plan, people, day) for day in seeds), loaded, one_site=one_site)
    if json:
        setting = {"pack": loaded.name, "plan": plan, "one_site": one_site}
        print(msgspec.json.encode(setting | msgspec.to_builtins(report)).decode())
    else:
        print(as_text(report))
    if plot:
        draw(*first, plot)
