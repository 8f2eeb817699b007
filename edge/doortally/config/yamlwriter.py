"""Writes a struct as the YAML that `yamlfile` reads back to the same struct."""

import re
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, get_args

import msgspec
import yaml

from doortally.config.values import Address, Duration, Size, TimeOfDay

_fields = cache(msgspec.structs.fields)
# The values whose text is not their `str`.
_WRITERS: dict[Any, Callable[[Any], str]] = {
    Duration: lambda seconds: f"{seconds:f}".rstrip("0").rstrip(".") + "s",
    Size: lambda size: f"{size[0]}x{size[1]}",
    TimeOfDay: str,
}


class _Dumper(yaml.CSafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True

    def text(self, text: str) -> yaml.Node:
        # Quotes keep the reader from taking curly quotes for a word processor's.
        style = "" if re.fullmatch(r"[\w./-]+", text, re.ASCII) else "'" if text.isprintable() else '"'
        style = "|" if text.startswith("-----BEGIN") else style
        return self.represent_scalar("tag:yaml.org,2002:str", text, style)


_Dumper.add_representer(str, _Dumper.text)


def to_yaml(struct: msgspec.Struct) -> bytes:
    text = yaml.dump(_plain(struct), Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=10**6)
    return text.encode()


def _plain(value: Any, kind: Any = None) -> Any:
    """Fields that have their default are left out."""
    if isinstance(value, msgspec.Struct):
        return {
            field.encode_name: _plain(item, field.type)
            for field in _fields(type(value))
            if (item := getattr(value, field.name)) != field.default and item != {}
        }
    for known, write in _WRITERS.items():
        if value is not None and known in (kind, *get_args(kind)):
            return write(value)
    if isinstance(value, Address | Path):
        return str(value)
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    return [_plain(item) for item in value] if isinstance(value, tuple) else value
