"""Reads what subscribers publish on an area's command topic."""

import msgspec

from doortally.protocol.events import Command, CommandResult

_EXAMPLE = '{"id": "a1", "command": "set_count", "count": 12}'
_UNREADABLE = (msgspec.DecodeError, RecursionError, UnicodeDecodeError)


class _Identified(msgspec.Struct):
    id: str


def read_command(payload: bytes) -> Command | CommandResult:
    """The command, or else the answer that tells its sender what is wrong with it."""
    try:
        return msgspec.json.decode(payload, type=Command)
    except _UNREADABLE as error:
        return CommandResult(id=_id_of(payload), ok=False, error=f"{str(error)[:200]}; send {_EXAMPLE}")


def _id_of(payload: bytes) -> str | None:
    try:
        return msgspec.json.decode(payload, type=_Identified).id[:128]
    except _UNREADABLE:
        return None
