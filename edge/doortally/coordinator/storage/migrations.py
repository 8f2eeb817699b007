"""What takes the coordinator's database from each version to the next, starting from nothing."""

from collections.abc import Iterator, Mapping
from pathlib import Path

import msgspec

MIGRATIONS = tuple(
    path.read_text()
    for path in sorted(Path(__file__).with_name("schema").glob("*.sql"), key=lambda path: int(path.stem))
)


def doubts_of_version_1(site: Mapping[str, bytes], area: str) -> Iterator[tuple[str, str]]:
    """Each one's source and what it was. They were the 15th and last field of the area's tally."""
    fields = msgspec.msgpack.decode(site[f"area/{area}"]) if f"area/{area}" in site else []
    if len(fields) > 14 and isinstance(fields[14], dict):
        yield from fields[14].items()
