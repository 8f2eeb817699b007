"""`doortally password`."""

import sys

import typer

from doortally.cli import app
from doortally.errors import UsageError

_SHORTEST = 10


@app.command()
def password() -> None:
    """Read a password of your own, and print its hash for a page's `password_hash` or `reader_hash`."""
    from doortally.system.passwords import hash_password

    if sys.stdin.isatty():
        text = typer.prompt("Password", hide_input=True, confirmation_prompt=True, err=True)
    else:
        text = sys.stdin.readline().rstrip("\r\n")
    if len(text) < _SHORTEST:
        raise UsageError(f"the password is too short; use {_SHORTEST} characters or more")
    print(hash_password(text))
