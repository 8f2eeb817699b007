"""The kinds of value that configuration files hold, each with the parser that explains a wrong one."""

import datetime
import ipaddress
import math
import re
import zoneinfo
from difflib import get_close_matches
from functools import cache
from typing import Annotated, Literal, NamedTuple, get_args
from urllib.parse import urlsplit

from doortally.config.yamlfile import Parse, matching, number, quote, within

Trait = Literal["faces", "clothes"]
TRAITS: tuple[Trait, ...] = get_args(Trait)
ID_PATTERN = "[a-z0-9_-]{1,64}"
DAY = 86400.0
RtspTransport = Literal["tcp", "udp"]
_UNITS = {
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds"), 1.0),
    **dict.fromkeys(("m", "min", "mins", "minute", "minutes"), 60.0),
    **dict.fromkeys(("h", "hr", "hrs", "hour", "hours"), 3600.0),
    **dict.fromkeys(("d", "day", "days"), DAY),
    **dict.fromkeys(("w", "week", "weeks"), 7 * DAY),
}


class Address(NamedTuple):
    host: str
    port: int

    @property
    def loopback(self) -> bool:
        try:
            return ipaddress.ip_address(self.host).is_loopback
        except ValueError:
            return self.host == "localhost"

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


def parse_id(text: str) -> str:
    if not re.fullmatch(ID_PATTERN, text):
        raise ValueError(
            f"{quote(text)} cannot be an id, because ids become MQTT topics and file names; "
            "use up to 64 of a-z, 0-9, _ and -, and put free text in 'name'"
        )
    return text


def parse_prefix(text: str) -> str:
    if len(text) > 128 or not re.fullmatch(r"[\w.-]+(/[\w.-]+)*", text, re.ASCII):
        raise ValueError(f"{quote(text)} cannot start a topic; use words joined by /, such as site/doortally")
    return text


def parse_duration(text: str) -> float:
    """Seconds. A bare number is refused: 12 might be hours or seconds."""
    part = r"(\d+(?:\.\d+)?) ?([a-z]+) ?"
    parts = re.findall(part, text.lower()) if re.fullmatch(f"(?:{part})+", text.lower()[:40]) else []
    if not parts or len(text) > 40 or any(unit not in _UNITS for _, unit in parts):
        raise ValueError(f"{quote(text)} is not a duration; give it a unit, as in 90s, 45m, 1h30m or 30d")
    seconds = sum(float(amount) * _UNITS[unit] for amount, unit in parts)
    if not 1 <= seconds <= 3660 * DAY:
        raise ValueError(f"{quote(text)} is out of range; use 1s to 3660d")
    return seconds


def parse_time_of_day(text: str) -> datetime.time:
    match = re.fullmatch(r"([01]?\d|2[0-3]):([0-5]\d)(?::([0-5]\d))?", text, re.ASCII)
    if not match:
        raise ValueError(f"{quote(text)} is not a time of day; use the 24-hour clock, as in 03:30")
    return datetime.time(int(match[1]), int(match[2]), int(match[3] or 0))


@cache
def _zones() -> dict[str, str]:
    return {name.lower(): name for name in sorted(zoneinfo.available_timezones())}


def parse_time_zone(text: str) -> str:
    if text.lower() not in _zones():
        cities = {key.rpartition("/")[2]: name for key, name in _zones().items()}
        close = get_close_matches(text.rpartition("/")[2].replace(" ", "_").lower()[:64], cities, n=1)
        example = cities[close[0]] if close else "Europe/Lisbon"
        raise ValueError(f"{quote(text)} is not a time zone; use a name such as {example}")
    return _zones()[text.lower()]


def parse_address(text: str, default_port: int | None = None) -> Address:
    """`host:port`. A port alone means loopback."""
    try:
        parts = urlsplit(f"//127.0.0.1:{text}" if text.isdecimal() else f"//{text}")
        host, port = parts.hostname or "", default_port if parts.port is None else parts.port
        if port is not None and parts.netloc.endswith(text) and re.fullmatch(r"[\w.:%-]+", host, re.ASCII):
            host.encode("idna")
            if "@" not in text:
                return Address(host, port)
    except ValueError:
        pass
    raise ValueError(
        f"{quote(text)} is not an address; write host:port, as in 127.0.0.1:{default_port or 8080}"
    )


def _size(text: str) -> tuple[int, int]:
    match = re.fullmatch(r"(\d{2,4}) ?[xX×] ?(\d{2,4})", text)
    if not match or min(int(match[1]), int(match[2])) < 64:
        raise ValueError(f"{quote(text)} is not a picture size; write width x height, as in 640x480")
    return int(match[1]), int(match[2])


def parse_aspect(text: str) -> float:
    """A picture's width divided by its height."""
    side = r"(\d{1,5}(?:\.\d{1,20})?)"
    match = re.fullmatch(rf"{side}(?: ?[:/xX×] ?{side})?", text.strip())
    if not match or not 0.2 <= (aspect := float(match[1]) / (float(match[2] or 1) or math.inf)) <= 5:
        raise ValueError(f"{quote(text)} is not a picture's shape; write width:height, as in 16:9")
    return aspect


def parse_transport(text: str) -> str:
    if text.lower() not in get_args(RtspTransport):
        raise ValueError(f"{quote(text)} is not a choice; use tcp or udp")
    return text.lower()


def parse_fingerprints(text: str) -> tuple[str, ...]:
    """Browsers and OpenSSL show a fingerprint in pairs of digits, parted by spaces or colons."""
    digits = re.sub(r"[\s:,]", "", text.lower())
    if not re.fullmatch(r"([0-9a-f]{64})*", digits):
        raise ValueError(f"{quote(text)} is not a SHA-256 fingerprint; copy its 64 digits and letters again")
    return tuple(re.findall(".{64}", digits))


def _share(text: str) -> float:
    value: float = number(text, float)
    if not 0 <= value <= 1:
        raise ValueError(f"{quote(text)} is not a share of the picture; use 0 to 1, not pixels")
    return value


def _items(text: str) -> list[str]:
    """Of a list that is parted by commas or spaces, with or without brackets."""
    return re.findall(r"[^\s,;()\[\]]+", text)


def _shares(text: str, example: str) -> list[float]:
    items, wanted = _items(text), len(_items(example))
    if len(items) != wanted:
        raise ValueError(f"{quote(text)} is not {wanted} numbers; write it like {example}")
    return [_share(item) for item in items]


def parse_point(text: str) -> tuple[float, float]:
    x, y = _shares(text, "0.5,0.95")
    return x, y


def parse_line(text: str) -> tuple[tuple[float, float], tuple[float, float]]:
    x1, y1, x2, y2 = _shares(text, "0.1,0.8,0.9,0.8")
    return (x1, y1), (x2, y2)


def parse_match(text: str) -> tuple[Trait, ...]:
    words = _items(text.lower())
    if words == ["none"]:
        return ()
    if not set(words) <= set(TRAITS):
        raise ValueError(f"{quote(text)} is not a choice; use faces, clothes, both as faces,clothes, or none")
    return tuple(trait for trait in TRAITS if trait in words)


Id = Annotated[str, Parse(parse_id)]
Name = Annotated[str, matching("(?s).{0,200}", "is over 200 characters; shorten it")]
Prefix = Annotated[str, Parse(parse_prefix)]
Duration = Annotated[float, Parse(parse_duration)]
TimeOfDay = Annotated[datetime.time, Parse(parse_time_of_day)]
TimeZone = Annotated[str, Parse(parse_time_zone)]
Listen = Annotated[Address, Parse(parse_address)]
Capacity = Annotated[int, within(1, 1_000_000)]
FrameRate = Annotated[float, within(0.1, 240, float)]
PasswordHash = Annotated[
    str,
    matching(r"scrypt(\$([0-9a-f]{2})+){2}", "is not a password's hash; make one with `doortally password`"),
]
Size = Annotated[tuple[int, int], Parse(_size)]
Aspect = Annotated[float, Parse(parse_aspect)]
Transport = Annotated[RtspTransport, Parse(parse_transport)]
Fingerprints = Annotated[tuple[str, ...], Parse(parse_fingerprints, lists=True)]
Share = Annotated[float, Parse(_share)]
Point = tuple[Share, Share]
# These two may also be written as `doortally run` takes them.
InsidePoint = Annotated[Point, Parse(parse_point, lists=True)]
FloorLine = Annotated[tuple[Point, Point], Parse(parse_line, lists=True)]
Match = Annotated[tuple[Trait, ...], Parse(parse_match, lists=True)]
