"""The `doortally` command.

Each module of this package adds its commands to `app`, and imports the heavy libraries inside them so that
`--help` stays quick.
"""

import logging
import os
import pkgutil
import sys
from importlib import import_module

import typer

from doortally.errors import DoortallyError

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)


@app.callback()
def _root() -> None:
    """Doorway cameras that count who is inside, and publish it over MQTT."""


def main() -> None:
    # The matrices here are small: BLAS threads would only spin on the cores that other cameras need.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    logging.basicConfig(format="%(levelname)s %(message)s", stream=sys.stderr)
    logging.getLogger("doortally").setLevel(logging.INFO)
    for module in pkgutil.iter_modules(__path__):
        import_module(f"{__name__}.{module.name}")
    try:
        app(prog_name="doortally")
    except DoortallyError as error:
        print(f"doortally: {error}", file=sys.stderr)
        sys.exit(error.status)
