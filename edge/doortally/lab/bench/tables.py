"""Results as a person reads them."""

from collections.abc import Iterable, Sequence
from itertools import starmap

from rich.console import Console
from rich.table import Table

from doortally.lab.bench.results import Case, Results
from doortally.system.board import Vitals

_MOST_SAMPLES = 12


def show_results(console: Console, results: Results, *, stages: bool) -> None:
    board, start = results.board, results.start
    cold = "" if start.cold_s is None else f", {start.cold_s:.1f} s cold"
    console.print(
        f"Board    {_board(results)}, {board.memory_mb} MB, {board.system}, Python {board.python}\n"
        f"Before   {_vitals(results.before)}\n"
        f"After    {_vitals(results.after)}\n"
        f"Start    {start.warm_s:.1f} s warm{cold}\n"
        f"Footage  {results.footage}"
    )
    headings = ["scene", "size", "pack", "frames/s", "decode ms", "process ms", "count", "peak MB"]
    _table(console, "On one core", headings, map(_figures, results.cases))
    if stages:
        # One scene is enough to read. The JSON has them all.
        busiest = [case for case in results.cases if case.scene == results.cases[-1].scene]
        names = list(busiest[0].stages)
        rows = ([*case.key, *(_stage(case, name) for name in names)] for case in busiest)
        _table(console, "Each stage: median/99th percentile in ms", [*headings[:3], *names], rows)
    if samples := results.sustained:
        shown = samples[:: -(len(samples) // _MOST_SAMPLES + 1)][::-1]
        rows = ([f"{sample.at_s:.0f} s", _vitals(sample), f"{sample.fps:.0f}"] for sample in shown)
        _table(console, "With every core at work", ["after", "board", "frames/s a core"], rows, labels=2)
    verdict = results.verdict
    console.print(f"\n{'Provisional verdict' if verdict.provisional else 'Verdict'}", style="bold")
    console.print(verdict.summary.replace(". ", ".\n"))
    for reason in verdict.reasons:
        console.print(f"Provisional because {reason}.")


def show_comparison(console: Console, a: Results, b: Results) -> None:
    for label, results in (("A", a), ("B", b)):
        console.print(
            f"{label}  {_board(results)}, doortally {results.version}, {results.time}, {results.footage}"
        )
    others = {case.key: case for case in b.cases}
    pairs = [(case, others[case.key]) for case in a.cases if case.key in others]
    headings = ["scene", "size", "pack", "A", "B", "B / A", "count A, B", "peak MB A, B"]
    _table(console, "Frames a second on one core", headings, starmap(_compared, pairs))
    if unpaired := len(a.cases) + len(b.cases) - 2 * len(pairs):
        console.print(f"Cases in only one of the runs: {unpaired}")
    if a.footage != b.footage:
        console.print("The runs used different footage, so the ratios are not the boards' alone.")
    console.print(f"\nWarm start: {a.start.warm_s:.1f} s and {b.start.warm_s:.1f} s")
    for label, results in (("A", a), ("B", b)):
        console.print(f"{label}  {results.verdict.summary}{' (provisional)' * results.verdict.provisional}")


def _table(
    console: Console, title: str, headings: Sequence[str], rows: Iterable[Sequence[str]], labels: int = 3
) -> None:
    """The first `labels` columns are words, and the rest numbers."""
    table = Table(box=None, pad_edge=False, padding=(0, 0, 0, 1))
    for index, heading in enumerate(headings):
        table.add_column(heading, justify="left" if index < labels else "right", overflow="fold")
    for row in rows:
        table.add_row(*row)
    console.print(f"\n{title}", style="bold")
    console.print(table, soft_wrap=False)


def _board(results: Results) -> str:
    return f"{results.board.model}, {results.board.cores} x {results.board.architecture}"


def _vitals(vitals: Vitals) -> str:
    clock = "clock unknown" if vitals.clock_mhz is None else f"{vitals.clock_mhz:.0f} MHz"
    heat = "temperature unknown" if vitals.temperature_c is None else f"{vitals.temperature_c:.0f} C"
    throttling = (
        ["throttling unknown"] if vitals.throttling is None else vitals.throttling or ["not throttled"]
    )
    return ", ".join([clock, heat, *throttling])


def _figures(case: Case) -> list[str]:
    count = str(case.counted) if case.expected is None else f"{case.counted} of {case.expected}"
    speed = f"{case.fps:.0f}", f"{case.decode_ms:.2f}", f"{case.process_ms:.2f}"
    return [*case.key, *speed, count, f"{case.peak_memory_mb:.0f}"]


def _compared(a: Case, b: Case) -> list[str]:
    speed = f"{a.fps:.0f}", f"{b.fps:.0f}", f"{b.fps / a.fps:.2f}" if a.fps else "-"
    return [*a.key, *speed, f"{a.counted}, {b.counted}", f"{a.peak_memory_mb:.0f}, {b.peak_memory_mb:.0f}"]


def _stage(case: Case, name: str) -> str:
    spread = case.stages.get(name)
    return f"{spread.median_ms:.1f}/{spread.p99_ms:.1f}" if spread else "-"
