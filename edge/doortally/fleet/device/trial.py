"""A new release is on trial from its first start until it passes its checks. See docs/maintenance.md.

It may migrate what the old release stored, so that is copied first, and put back if the old release starts
again. Nothing is lost by that: during the trial the broker lets no passage reach the coordinator.
"""

import os
import shutil
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

import msgspec
from msgspec import Struct

from doortally.fleet.device.admin import Outcome
from doortally.fleet.device.layout import Layout
from doortally.system.files import read_json, replace_file, sync_folder

# In the folder of updates. The units and the roll-back script know the first and the last two by name.
_TRIAL, _OUTCOME, _COPIES = "trial.json", "outcome.json", "before"
PENDING_PACKAGE, PREVIOUS_PACKAGE = "pending.deb", "previous.deb"


class Trial(Struct, frozen=True, kw_only=True):
    """One release writes this and another reads it, so fields may only be added, with defaults.

    `excused` names the checks that failed before the update too. `problem` is what to tell the installer
    if the old release starts again now.
    """

    id: str
    release: str
    excused: list[str] = []
    problem: str


def package_path(layout: Layout, release: str) -> Path:
    """Where a package is kept, to go back to. Every release uses this name, whatever the processor."""
    return layout.updates / f"doortally_{release}_arm64.deb"


def read_trial(layout: Layout) -> Trial | None:
    return read_json(layout.updates / _TRIAL, Trial)


def read_outcome(layout: Layout) -> Outcome | None:
    return read_json(layout.updates / _OUTCOME, Outcome)


def on_trial(layout: Layout) -> Trial | None:
    """The trial of the release that is running."""
    trial = read_trial(layout)
    return trial if trial and trial.release == layout.release else None


def write_trial(layout: Layout, trial: Trial) -> None:
    replace_file(layout.updates / _TRIAL, msgspec.json.encode(trial), 0o644)


def conclude(layout: Layout, outcome: Outcome) -> None:
    replace_file(layout.updates / _OUTCOME, msgspec.json.encode(outcome), 0o644)
    (layout.updates / _TRIAL).unlink(missing_ok=True)
    sync_folder(layout.updates)
    _tidy(layout)


def prepare_data(layout: Layout) -> None:
    """Call before any service has started. Each step can be cut short by a power cut, and done again."""
    trial, copies = read_trial(layout), layout.updates / _COPIES
    if trial is None:
        _tidy(layout)
    elif trial.release != layout.release:
        for copy in copies.glob("*"):
            _put_back(copy, layout.state(copy.name))
        conclude(layout, Outcome(id=trial.id, release=trial.release, problem=trial.problem))
    elif not copies.exists():
        draft = copies.with_suffix(".new")
        shutil.rmtree(draft, ignore_errors=True)
        draft.mkdir(0o700)
        for folder in {database.parent for database in layout.updates.parent.glob("*/*.db")}:
            subprocess.run(["cp", "--archive", folder, draft], check=True)
        os.sync()
        draft.rename(copies)
        sync_folder(layout.updates)


def _put_back(copy: Path, live: Path) -> None:
    """An outbox that is still in its old format stays, with the passages that it took during the trial."""
    outbox = "outbox.db"
    if not (copy / outbox).exists() or _format(live / outbox) != _format(copy / outbox):
        shutil.rmtree(live, ignore_errors=True)
        copy.rename(live)
        sync_folder(live.parent)


def _format(database: Path) -> int | None:
    try:
        with closing(sqlite3.connect(f"{database.as_uri()}?mode=rw", uri=True)) as sql:
            return int(sql.execute("PRAGMA user_version").fetchone()[0])
    except sqlite3.Error:
        return None


def _tidy(layout: Layout) -> None:
    """The copies hold templates, so they go as soon as the trial is over."""
    for folder in layout.updates.glob(f"{_COPIES}*"):
        shutil.rmtree(folder)
    for package in {*layout.updates.glob("*.deb")} - {package_path(layout, layout.release)}:
        package.unlink()
