"""The SQL that takes the coordinator's database from each version to the next, starting from nothing."""

from pathlib import Path

MIGRATIONS = tuple(
    path.read_text()
    for path in sorted(Path(__file__).with_name("schema").glob("*.sql"), key=lambda path: int(path.stem))
)
