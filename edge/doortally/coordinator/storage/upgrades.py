"""Brings the site's records that earlier releases stored up to the present format."""

from collections.abc import Iterator, Mapping
from typing import Any

import msgspec

from doortally.occupancy.records import FORMAT, Head, Learnt, Opening, Tally, decode


def upgrades(saved: Mapping[str, bytes]) -> dict[str, bytes | None]:
    """The records that change, with None for those that go.

    Format 2 took quiet nights for checks, so its logbook is dropped. The new one opens with the same count.
    """
    if not saved or (head := decode("site", saved.get("site", b""), Head)).format >= FORMAT:
        return {}
    changes: dict[str, object] = {key: None for key in saved if key.startswith(("marks/", "passages/"))}
    changes["site"] = Head(FORMAT, head.epoch, head.pack)
    for key, value in saved.items():
        kind, _, area = key.partition("/")
        if kind == "area":
            fields = decode(key, value, list[Any])
            if head.format == 1:
                # The people who were added were a fraction, and a debt followed them.
                fields = [*fields[:6], *map(round, fields[6:7]), *fields[8:10]]
            tally = changes[key] = decode(key, msgspec.msgpack.encode(fields), Tally)
            tally.low = tally.high = tally.count
            changes[f"opening/{area}"] = Opening(tally.time, tally.count)
        elif kind == "learnt" and head.format == 1:
            learnt = changes[key] = decode(key, value, Learnt)
            # The sixth sum measured how clear the matches were, which nothing reads any more.
            del learnt.statistics.origins[5:6]
    return {key: None if value is None else msgspec.msgpack.encode(value) for key, value in changes.items()}


def doubts_of_format_1(saved: Mapping[str, bytes], area: str) -> Iterator[tuple[str, str]]:
    """Each one's source and what it was. They were the 15th and last field of the area's tally."""
    fields = msgspec.msgpack.decode(saved[f"area/{area}"]) if f"area/{area}" in saved else []
    if len(fields) > 14 and isinstance(fields[14], dict):
        yield from fields[14].items()
