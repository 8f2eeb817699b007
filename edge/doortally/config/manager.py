"""What a building's manager chooses: the words on a sign, where alerts go, and BACnet."""

import re
from ipaddress import IPv4Interface
from typing import Annotated, ClassVar, Literal, get_args
from urllib.parse import urlsplit

from msgspec import Struct

from doortally.config.values import Name, parse_address
from doortally.config.yamlfile import Invalid, Parse, number, within

AlertKind = Literal["near_full", "full", "doubtful", "node_offline"]
WebhookFormat = Literal["json", "text", "discord", "teams"]
MAX_WEBHOOKS = 10


class SignConfig(Struct, frozen=True, kw_only=True):
    """The words on an area's sign."""

    come_in: Name = "Come in"
    please_wait: Name = "Please wait"
    inside: Name = "inside"
    out_of_touch: Name = "No connection"
    # A new number gives the sign a new link, and the old link stops working.
    link_number: Annotated[int, within(1, 1_000_000)] = 1


# The words of an area without the key `sign`. An empty `sign` gives an equal object, but not this one.
UNASKED_SIGN = SignConfig()


def _webhook_url(text: str) -> str:
    """Such an address is often a secret, so no message repeats it."""
    text = text.strip()
    try:
        parts = urlsplit(text)
        port = parse_address(parts.netloc.rpartition("@")[2], 80).port
        if parts.scheme in ("http", "https") and port and re.fullmatch("[!-~]{1,2000}", text):
            return text
    except ValueError:
        pass
    raise ValueError("is not a web address; write it like https://example.org/hook, in ASCII with no spaces")


class WebhookConfig(Struct, frozen=True, kw_only=True):
    shorthand: ClassVar[str] = "url"

    url: Annotated[str, Parse(_webhook_url)]
    on: tuple[AlertKind, ...] = get_args(AlertKind)
    format: WebhookFormat = "json"

    def __post_init__(self) -> None:
        if not self.on:
            raise Invalid("on", f"is empty; list any of {', '.join(get_args(AlertKind))}, or leave it out")

    def __repr__(self) -> str:
        return f"WebhookConfig(on={self.on})"


def _bacnet_address(text: str) -> str:
    interface, _, port = text.partition(":")
    try:
        return f"{IPv4Interface(interface)}:{number(port or '47808', int, 1024, 65535)}"
    except ValueError:
        raise ValueError("is not an IPv4 address; write it like 0.0.0.0 or 192.0.2.20/24:47808") from None


class BacnetConfig(Struct, frozen=True, kw_only=True):
    address: Annotated[str, Parse(_bacnet_address)]
    device_id: Annotated[int, within(0, 4_194_302)]
