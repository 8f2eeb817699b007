"""Finds a password or a network's name that YAML has swallowed, in whole or in part."""

import codecs
import re
from collections.abc import Iterator
from pathlib import Path

import yaml

from doortally.config.yamlfile import NULLS
from doortally.errors import UsageError

_KEYS = ("password", "ssid")


def refuse_cut_credentials(data: bytes, path: Path, *, strict: bool = True) -> None:
    """To YAML, `!Secret`, `#Secret` and `&Secret` are all nothing, and `Cafe #1` is `Cafe`.

    `data` is a file that has been parsed already. Unless `strict`, a comment may follow a value with no
    quotes, and an anchor may come before it.
    """
    wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    lines = data.decode("utf-16" if wide else "utf-8-sig").splitlines()
    for key, value in _entries(data):
        if key.value not in _KEYS:
            continue
        end = (value if value.value else key).end_mark
        assert key.end_mark
        assert end
        commented = re.match(r":?\s+#", lines[end.line][end.column :]) if not value.style else None
        if value.tag:
            cause = "YAML would drop part of it, since it starts with !"
        elif value.anchor and not value.style and (strict or not value.value):
            cause = "YAML would drop part of it, since it starts with &"
        elif commented and (strict or not value.value):
            cause = "YAML would drop part of it, since # starts a comment"
        elif not value.value or (not value.style and value.value in NULLS):
            cause = "is empty, so remove the line if there is none"
        else:
            continue
        raise UsageError(
            f"{path}:{key.end_mark.line + 1}: {key.value}: {cause}; put any value in 'single quotes'"
        )


def _entries(data: bytes) -> Iterator[tuple[yaml.ScalarEvent, yaml.ScalarEvent]]:
    """Only the parser's events still show tags and anchors."""
    # For each open collection: None in a list, and in a mapping the key that waits for its value, if any.
    waiting: list[list[yaml.Event] | None] = [None]
    for event in yaml.parse(data, yaml.CBaseLoader):
        if isinstance(event, yaml.CollectionEndEvent):
            waiting.pop()
        elif isinstance(event, yaml.NodeEvent) and (keys := waiting[-1]) is not None:
            if not keys:
                keys.append(event)
            elif isinstance(key := keys.pop(), yaml.ScalarEvent) and isinstance(event, yaml.ScalarEvent):
                yield key, event
        if isinstance(event, yaml.CollectionStartEvent):
            waiting.append([] if isinstance(event, yaml.MappingStartEvent) else None)
