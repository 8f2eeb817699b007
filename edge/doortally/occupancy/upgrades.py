"""Brings the records that earlier releases stored up to the present format."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import msgspec

from doortally.occupancy.records import Learnt, Opening, Tally, decode


def upgraded(saved: Mapping[str, bytes], old_format: int) -> dict[str, bytes | None]:
    """The records that change, with None for those that go.

    Format 2 took quiet nights for checks, so its logbook is dropped. The new one opens with the same count.
    """
    changes: dict[str, object] = {key: None for key in saved if key.startswith(("marks/", "passages/"))}
    for key, value in saved.items():
        kind, _, area = key.partition("/")
        if kind == "area":
            fields = decode(key, value, list[Any])
            if old_format == 1:
                # The people who were added were a fraction, and a debt followed them.
                fields = [*fields[:6], *map(round, fields[6:7]), *fields[8:10]]
            tally = changes[key] = decode(key, msgspec.msgpack.encode(fields), Tally)
            tally.low = tally.high = tally.count
            changes[f"opening/{area}"] = Opening(tally.time, tally.count)
        elif kind == "learnt" and old_format == 1:
            learnt = changes[key] = decode(key, value, Learnt)
            # The sixth sum measured how clear the matches were, which nothing reads any more.
            del learnt.statistics.origins[5:6]
    return {key: None if value is None else msgspec.msgpack.encode(value) for key, value in changes.items()}
