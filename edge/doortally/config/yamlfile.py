"""Reads a YAML file that a person typed into typed structs, or says in one line what is wrong with it.

YAML's own guesses are never used: to it `12:00` is 720, `no` is false and `007` is 7. Every scalar stays
text until the schema says what it should be. A schema is a `msgspec.Struct` whose fields are structs, dicts,
tuples, literals, `bool`, `int`, `float`, `str`, `Path`, any of these `| None`, `Any`, or
`Annotated[T, Parse(f)]`.
"""

import codecs
import math
import re
import reprlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cache
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, TypeVar, Union, cast, get_args, get_origin

import msgspec
import yaml

from doortally.errors import UsageError

T = TypeVar("T")

MAX_BYTES = 256 * 1024
MAX_DEPTH = 12
# Counted with aliases expanded, which bounds a file of aliases to aliases.
MAX_VALUES = 50_000

_BOOLEANS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_NULLS = {"", "~", "null", "Null", "NULL"}
# libyaml is ten times quicker, and PyYAML's wheels include it.
_LOADER = yaml.CBaseLoader
_fields = cache(msgspec.structs.fields)


@dataclass(frozen=True)
class Parse:
    """Marks a field whose text goes through `function`, which raises `ValueError` with the remedy.

    With `lists`, the value may also be a list, or a list of lists, whose items are joined by commas.
    """

    function: Callable[[str], Any]
    lists: bool = False


class Invalid(ValueError):
    """Raised by a struct's `__post_init__` to blame `key`, a dotted path below that struct."""

    def __init__(self, key: str, problem: str) -> None:
        super().__init__(f"{key}: {problem}")
        self.key, self.problem = key, problem


def matching(pattern: str, problem: str) -> Parse:
    """For text that may be a secret, which no message repeats."""

    def parse(text: str) -> str:
        if not re.fullmatch(pattern, text):
            raise ValueError(problem)
        return text

    return Parse(parse)


def within(low: float, high: float, kind: type[int | float] = int) -> Parse:
    return Parse(lambda text: number(text, kind, low, high))


def suggest(word: str, known: Iterable[str]) -> str:
    """The remedy for a word that is not among the known ones."""
    known = list(known)
    close = get_close_matches(word[:64].lower(), known, n=1)
    return f"did you mean '{close[0]}'?" if close else f"use one of: {', '.join(known[:20])}"


def quote(text: str) -> str:
    """A user's text, short and on one line. An address may hold a password, so it is not repeated."""
    return "that value" if "@" in text else reprlib.repr(text)


def read_yaml(path: Path, schema: type[T]) -> T:
    """The file as a `schema`. Paths in it are relative to its own folder."""
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise UsageError(f"{path}: cannot be read ({error.strerror}); check the path") from None
    return parse_yaml(data, schema, path)


def parse_yaml(data: bytes, schema: type[T], path: Path) -> T:
    """As `read_yaml`, for the bytes of the file at `path`."""
    if len(data) > MAX_BYTES:
        raise UsageError(f"{path}: is over {MAX_BYTES // 1024} KiB; check that this is the right file")
    if data.startswith(b"{\\rtf"):
        raise UsageError(f"{path}: is rich text; save it as plain text (TextEdit: Format, Make Plain Text)")
    try:
        _check_depth(data, path)
        root = yaml.compose(data, _LOADER)
    except yaml.MarkedYAMLError as error:
        raise UsageError(_syntax_error(error, data, path)) from None
    except yaml.YAMLError:
        raise UsageError(f"{path}: is not UTF-8 text; save it as plain text, in UTF-8") from None
    if root is None:
        raise UsageError(f"{path}: is empty; write the settings in it")
    return cast(T, _Reader(path, data).value(root, schema, ""))


def _check_depth(data: bytes, path: Path) -> None:
    """The composer recurses, so nesting is measured on the parser's flat stream first."""
    depth = 0
    for event in yaml.parse(data, _LOADER):
        depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
        if depth > MAX_DEPTH:
            raise UsageError(f"{path}: nests deeper than {MAX_DEPTH} levels; check its brackets")


def _syntax_error(error: yaml.MarkedYAMLError, data: bytes, path: Path) -> str:
    # PyYAML's own message quotes the line, which may hold a password.
    line = error.problem_mark.line if error.problem_mark else 0
    near = b"\n".join(data.splitlines()[max(line - 1, 0) : line + 1])
    if b"\t" in near:
        remedy = "indent with spaces, not tabs"
    elif "\N{NO-BREAK SPACE}".encode() in near:
        remedy = "replace the no-break spaces with ordinary ones"
    elif b"```" in near:
        remedy = "remove the ``` lines, which were copied with the example"
    elif "document" in (error.problem or ""):
        remedy = "check the indentation, and keep one document in the file"
    else:
        remedy = "check the indentation, and put text that holds : # [ { or \\ in 'single quotes'"
    return f"{path}:{line + 1}: is not valid YAML ({error.problem}); {remedy}"


def _is_null(node: yaml.Node) -> bool:
    return isinstance(node, yaml.ScalarNode) and not node.style and node.value in _NULLS


class _Reader:
    """Walks the file's nodes and the schema together."""

    def __init__(self, path: Path, data: bytes) -> None:
        self.path = path
        self.values = 0
        wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        self.lines = data.decode("utf-16" if wide else "utf-8-sig").splitlines()

    def error(self, node: yaml.Node, key: str, problem: str) -> UsageError:
        return UsageError(f"{self.path}:{node.start_mark.line + 1}: {key + ': ' if key else ''}{problem}")

    def count(self, node: yaml.Node, key: str) -> None:
        self.values += 1
        if self.values > MAX_VALUES:
            raise self.error(node, key, f"the file holds over {MAX_VALUES} values; use fewer aliases")

    def value(self, node: yaml.Node, kind: Any, key: str) -> Any:
        self.count(node, key)
        origin, arguments = get_origin(kind), get_args(kind)
        if kind is Any:
            return self.anything(node, key)
        if origin in (Union, UnionType):
            (kind,) = (argument for argument in arguments if argument is not NoneType)
            # A bare `coordinator:` asks for that part with its defaults.
            absent = _is_null(node) and not (_is_struct(kind) and not node.value)
            return None if absent else self.value(node, kind, key)
        if _is_struct(kind):
            return self.struct(node, kind, key)
        if origin is dict:
            return {
                self.value(name, arguments[0], key): self.value(item, arguments[1], f"{key}.{text}")
                for text, (name, item) in self.pairs(node, key, names_alone=_is_struct(arguments[1])).items()
            }
        if origin is tuple:
            return self.items(node, arguments, key)
        takes_lists = origin is Annotated and arguments[-1].lists
        text = self.joined(node, key) if takes_lists else self.text(node, key)
        try:
            return self.scalar(text, kind)
        except ValueError as error:
            raise self.error(node, key, str(error)) from None

    def anything(self, node: yaml.Node, key: str, depth: int = 0) -> Any:
        """Nested dicts and lists of text."""
        self.count(node, key)
        if depth > MAX_DEPTH:
            raise self.error(node, key, f"nests deeper than {MAX_DEPTH} levels; check its aliases")
        if isinstance(node, yaml.MappingNode):
            return {
                text: self.anything(item, key, depth + 1) for text, (_, item) in self.pairs(node, key).items()
            }
        if isinstance(node, yaml.SequenceNode):
            return [self.anything(item, key, depth + 1) for item in node.value]
        return None if _is_null(node) else self.text(node, key)

    def joined(self, node: yaml.Node, key: str, depth: int = 0) -> str:
        self.count(node, key)
        if isinstance(node, yaml.SequenceNode) and depth < 2:
            return ",".join(self.joined(item, key, depth + 1) for item in node.value)
        return self.text(node, key)

    def text(self, node: yaml.Node, key: str) -> str:
        if not isinstance(node, yaml.ScalarNode):
            raise self.error(node, key, "takes a single value; put text that holds [ { or : in quotes")
        if _is_null(node):
            raise self.error(node, key, "has no value; give it one, or remove the line")
        text: str = node.value
        # Word processors curl the quotes that were typed around a value.
        if not node.style and len(text) > 1 and text[0] in "“”„‘’" and text[-1] in "“”‘’":
            text = text[1:-1]
        if "\0" in text:
            raise self.error(node, key, "holds a null character; use 'single quotes' around backslashes")
        return text

    def scalar(self, text: str, kind: Any) -> Any:
        if get_origin(kind) is Annotated:
            return kind.__metadata__[-1].function(text)
        if kind is str:
            return text
        if kind is Path:
            if not text.strip():
                raise ValueError("is empty; give a path")
            return beside(self.path, text)
        if kind in (int, float):
            return number(text, kind)
        choices = _BOOLEANS if kind is bool else {str(choice): choice for choice in get_args(kind)}
        if text.strip().lower() not in choices:
            raise ValueError(f"{quote(text)} is not a choice; {suggest(text, choices)}")
        return choices[text.strip().lower()]

    def items(self, node: yaml.Node, kinds: tuple[Any, ...], key: str) -> tuple[Any, ...]:
        if not isinstance(node, yaml.SequenceNode) and not _is_null(node):
            raise self.error(node, key, "takes a list, such as [a, b]")
        nodes = [] if _is_null(node) else node.value
        if kinds[-1] is Ellipsis:
            kinds = kinds[:1] * len(nodes)
        if len(nodes) != len(kinds):
            raise self.error(node, key, f"has {len(nodes)} items; give it {len(kinds)}")
        return tuple(self.value(item, kinds[i], f"{key}[{i}]") for i, item in enumerate(nodes))

    def pairs(
        self, node: yaml.Node, key: str, names_alone: bool = False, depth: int = 0
    ) -> dict[str, tuple[yaml.Node, yaml.Node]]:
        """A mapping's key and value nodes by name, with `<<` merged in."""
        if _is_null(node):
            return {}
        if names_alone and isinstance(node, yaml.SequenceNode):
            entries = [(name, yaml.ScalarNode("", "", name.start_mark)) for name in node.value]
        elif isinstance(node, yaml.MappingNode) and depth <= MAX_DEPTH:
            entries = node.value
        else:
            raise self.error(node, key, "takes 'key: value' lines; put a space after each colon")
        merged: dict[str, tuple[yaml.Node, yaml.Node]] = {}
        own: dict[str, tuple[yaml.Node, yaml.Node]] = {}
        for name, item in entries:
            self.count(name, key)
            text = self.text(name, key)
            if text == "<<":
                for base in item.value if isinstance(item, yaml.SequenceNode) else [item]:
                    merged = self.pairs(base, key, depth=depth + 1) | merged
            elif text in own:
                first = own[text][0].start_mark.line + 1
                raise self.error(name, key, f"{quote(text)} was already given on line {first}; keep one")
            else:
                own[text] = (name, item)
        return merged | own

    def struct(self, node: yaml.Node, kind: Any, key: str) -> Any:
        """A struct with a `shorthand` class variable may be written as the value of that one field."""
        fields = {field.encode_name: field for field in _fields(kind)}
        below = f"{key}." if key else ""
        short = hasattr(kind, "shorthand") and isinstance(node, yaml.ScalarNode) and not _is_null(node)
        given = {kind.shorthand: (node, node)} if short else self.pairs(node, key)
        for text, (name, item) in given.items():
            if text not in fields:
                bare = getattr(node, "flow_style", False) and _is_null(item)
                raise self.error(name, key, _unknown(text, kind, bare))
            if text in ("password", "ssid") and isinstance(item, yaml.ScalarNode):
                self.refuse_if_cut(name, item, lenient=hasattr(kind, "lenient"))
        for text, field in fields.items():
            if field.required and text not in given:
                raise self.error(node, below + text, "is missing; add it")
        values = {
            fields[text].name: self.value(item, fields[text].type, key if short else below + text)
            for text, (_, item) in given.items()
        }
        try:
            return kind(**values)
        except Invalid as error:
            blamed = given.get(error.key.split(".")[0], (node,))[0]
            raise self.error(blamed, key if short else below + error.key, error.problem) from None

    def refuse_if_cut(self, key: yaml.Node, node: yaml.ScalarNode, *, lenient: bool) -> None:
        """To YAML, `!Secret`, `#Secret` and `&Secret` are all nothing, and `Cafe #1` is `Cafe`.

        If `lenient`, a comment may follow a value with no quotes, and an anchor may come before it.
        """
        start, end = node.start_mark, (node if node.value else key).end_mark
        if start.index < key.start_mark.index:
            # An alias has the marks of the earlier value that it stands for.
            return
        first = "".join(self.lines[start.line : start.line + 1])[start.column :][:1]
        bare = not node.style and not (lenient and node.value)
        if first == "!" or (bare and first == "&"):
            cause = f"YAML would drop part of it, since it starts with {first}"
        elif bare and re.match(r":?\s+#", self.lines[end.line][end.column :]):
            cause = "YAML would drop part of it, since # starts a comment"
        elif not node.value or _is_null(node):
            cause = "is empty, so remove the line if there is none"
        else:
            return
        raise self.error(key, key.value, f"{cause}; put any value in 'single quotes'")


def _is_struct(kind: Any) -> bool:
    return isinstance(kind, type) and issubclass(kind, msgspec.Struct)


def _unknown(text: str, kind: Any, bare: bool) -> str:
    """What is wrong with a key. If it is really part of a value it may be a password: never repeat that."""
    word, colon, _ = text.partition(":")
    if colon and word in kind.__struct_encode_fields__:
        return f"'{word}:' runs into its value; put a space after the colon"
    if bare:
        return (
            "a comma inside { } has cut a value short; put text in quotes, and write numbers without commas"
        )
    return f"unknown key {quote(word)}; {_remedy(word, kind)}"


def _remedy(text: str, kind: Any) -> str:
    """Most unknown keys are misspelt, or indented too little."""
    if "\N{NO-BREAK SPACE}" in text:
        return "replace the no-break spaces with ordinary ones"
    for field in () if get_close_matches(text, kind.__struct_encode_fields__, cutoff=0.8) else _fields(kind):
        for inner in (field.type, *get_args(field.type)):
            if _is_struct(inner) and text in inner.__struct_encode_fields__:
                entry = "an entry of " if get_origin(field.type) is dict else ""
                return f"indent it under {entry}'{field.encode_name}'"
    return suggest(text, kind.__struct_encode_fields__)


def beside(file: Path, text: str) -> Path:
    """A path written in `file`."""
    return file.absolute().parent / (Path.home() / text[2:] if text.startswith("~/") else text)


def number(text: str, kind: type[int | float], low: float = -math.inf, high: float = math.inf) -> Any:
    """A finite decimal number from `low` to `high`."""
    try:
        value = kind(text)
        finite = math.isfinite(value)
    except (ValueError, OverflowError):
        finite = False
    if not finite:
        example = "a whole number; write digits only" if kind is int else "a number; write it like 0.5"
        raise ValueError(f"{quote(text)} is not {example}")
    if not low <= value <= high:
        raise ValueError(f"{quote(text)} is out of range; use {low:.10g} to {high:.10g}")
    return value
