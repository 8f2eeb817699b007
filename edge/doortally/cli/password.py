"""`doortally password`."""

import sys

import typer

from doortally.cli import app
from doortally.errors import UsageError

_SHORTEST = 10


def read_password(*, twice: bool = False) -> str:
    """From the keyboard, unseen, or from a pipe. Other users of a machine can read a command line."""
    if sys.stdin.isatty():
        return str(typer.prompt("Password", hide_input=True, confirmation_prompt=twice, err=True))
    return sys.stdin.readline().rstrip("\r\n")


@app.command()
def password() -> None:
    """Read a password of your own, and print its hash for a page's `password_hash` or `reader_hash`."""
    from doortally.system.passwords import hash_password

    text = read_password(twice=True)
    if len(text) < _SHORTEST:
        raise UsageError(f"the password is too short; use {_SHORTEST} characters or more")
    print(hash_password(text))
