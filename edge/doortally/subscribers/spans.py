"""The `since` and `until` that people give to an export."""

import math
import re
from datetime import date, datetime, timedelta, tzinfo

Span = tuple[float, float]


def parse_span(since: str | None, until: str | None, zone: tzinfo) -> Span:
    """Unix times. A time with no offset is in `zone`, and a bare date as `until` includes that day."""
    start = _parse_time("since", since, zone) if since else -math.inf
    end = _parse_time("until", until, zone) if until else math.inf
    if start > end:
        raise ValueError("since: is later than until; swap them")
    return start, end


def _parse_time(key: str, text: str, zone: tzinfo) -> float:
    # In a web address, the + of an offset arrives as a space.
    written = re.sub(r"(T[\d:.]+) (?=\d)", r"\1+", text.strip().upper())
    try:
        time = datetime.fromisoformat(written)
        if key == "until" and len(written) <= len(date.min.isoformat()):
            time += timedelta(days=1)
        return (time if time.tzinfo else time.replace(tzinfo=zone)).timestamp()
    except (ValueError, OverflowError):
        raise ValueError(
            f"{key}: {text[:40]!r} is not a time; write it as 2026-05-01 or 2026-05-01T09:00:00Z"
        ) from None
