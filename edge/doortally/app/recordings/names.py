"""When a recording begins, as recorders write it into its name and folders."""

import re
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta, timezone
from pathlib import Path

from doortally.errors import UsageError

_YEAR = r"(?<!\d)(?P<year>19[7-9]\d|20\d\d)"
_DATE = rf"{_YEAR}[-_./]?(?P<month>0[1-9]|1[0-2])[-_./]?(?P<day>[0-3]\d)"
_EITHER_WAY = r"(?<!\d)(?P<first>\d\d?)[-_.](?P<second>\d\d?)[-_.](?P<year>20\d\d)"
_THEN = r"(?:[-_,\sT]{1,3}|\sat\s)"
_PACKED = r"(?P<h>[0-2]\d)(?P<m>[0-5]\d)(?P<s>[0-5]\d)(?P<ms>\d{3})?(?!\d)"
_PARTED = r"(?<!\d)(?P<h>\d\d?)[-_.:h](?P<m>[0-5]\d)(?:[-_.:m](?P<s>[0-5]\d))?(?!\d)"
# After a minus, four digits that are no whole or half hour are a serial number.
_OFFSET = r"\+\d\d[:_]?\d\d|-(?:0[1-9]|1[0-2])[:_]?[03]0(?=\.\w+$)"
_ZONE = rf"\s?(?P<half>[AP]M\b)?\s?(?P<zone>Z\b|(?:GMT|UTC)(?:[-+]\d\d?(?:[:_.]?\d\d)?)?|{_OFFSET})?"
# The first that fits the end of a path is used.
_FORMS = [
    re.compile(form, re.IGNORECASE)
    for form in (
        # Hikvision, Reolink, Dahua's recorders and phones: ch01_20260501090000.mp4
        rf"{_DATE}{_THEN}?{_PACKED}{_ZONE}[^/]*$",
        # UniFi Protect: Front 5-1-2026, 9.00.00am.mp4
        rf"{_EITHER_WAY}{_THEN}{_PARTED}{_ZONE}[^/]*$",
        rf"{_EITHER_WAY}{_THEN}{_PACKED}{_ZONE}[^/]*$",
        rf"{_DATE}{_THEN}{_PARTED}{_ZONE}[^/]*$",
        # Frigate: 2026-05-01/09/front/00.10.mp4
        rf"{_DATE}/(?P<h>\d\d)/[^/]+/(?P<m>\d\d)\.(?P<s>\d\d)\.(?P<utc>mp4)$",
        # A camera's own card: 2026-05-01/001/dav/09/09.00.00-09.15.00[R][0@0][0].dav
        rf"{_DATE}/(?:[^/]+/){{0,3}}(?P<h>\d\d)[-_.](?P<m>\d\d)[-_.](?P<s>\d\d)(?!\d)[^/]*$",
        rf"{_DATE}/(?:[^/]+-)?{_PACKED}-\d{{6}}\.[^/]*$",
    )
]
_UNIX_TIME = re.compile(r"(?<![\da-z])(1[4-9]\d{8})(?:\d{3})?(?![\da-z])", re.IGNORECASE)


def times_in_names(paths: Sequence[Path], order: str | None) -> list[datetime | None]:
    """Each file's time, with a zone only if its name implies one. None if the name holds no time.

    `order` is dmy or mdy. Without it, the other names may settle a date that could be read either way.
    """
    if order:
        return [_time(path, order) for path in paths]
    day_first, month_first = ([_time(path, order) for path in paths] for order in ("dmy", "mdy"))
    if day_first.count(None) != month_first.count(None) or day_first == month_first:
        return min(day_first, month_first, key=lambda times: times.count(None))
    path, one, other = next(
        row for row in zip(paths, day_first, month_first, strict=True) if row[1] != row[2]
    )
    choices = f"{one:%d %B} or {other:%d %B}" if one and other else "day first or month first"
    raise UsageError(f"{path}: its date may be {choices}; add --date-order dmy or --date-order mdy")


def _time(path: Path, order: str) -> datetime | None:
    text = path.absolute().as_posix()
    match = next(filter(None, (form.search(text) for form in _FORMS)), None)
    if match is None:
        unix = _UNIX_TIME.search(path.name)
        return datetime.fromtimestamp(int(unix[1]), UTC) if unix else None
    part = match.groupdict("")
    if "first" in part:
        part["day"], part["month"] = (part["first"], part["second"])[:: 1 if order == "dmy" else -1]
    year, month, day, hour, minute, second = (int(part[key] or 0) for key in ("year", "month", "day", *"hms"))
    if part.get("half"):
        hour = hour % 12 + 12 * (part["half"].upper() == "PM")
    # Frigate and Pixel phones always name their files in UTC.
    zone = "Z" if "utc" in part or path.name.startswith("PXL_") else part.get("zone")
    try:
        return datetime(year, month, day, hour, minute, second, tzinfo=_offset(zone) if zone else None)
    except ValueError:
        return None


def _offset(zone: str) -> timezone:
    match = re.search(r"([-+])(\d\d??)[:_.]?(\d\d)?$", zone)
    if match is None:
        return UTC
    return timezone(int(f"{match[1]}1") * timedelta(hours=int(match[2]), minutes=int(match[3] or 0)))
