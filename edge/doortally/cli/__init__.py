"""The `doortally` command.

Each module of this package adds its commands to `app`, and imports the heavy libraries inside them so that
`--help` stays quick.
"""

import errno
import io
import logging
import os
import pkgutil
import sys
from importlib import import_module
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from doortally import __version__
from doortally.errors import DoortallyError

_GROUPS = {
    "To try it": ("demo", "count", "run"),
    "To install and look after a site": ("site", "cameras", "bench", "check", "password"),
    "To use the counts": ("export", "schemas"),
    "What a board runs": ("node", "coordinator", "device"),
    "To work on the models": ("models", "compare", "eval", "train"),
}
_ENVIRONMENT = {
    # The matrices and pictures are small, so worker threads would only spin on other cameras' cores.
    "OPENBLAS_NUM_THREADS": "1",
    "OPENCV_FOR_THREADS_NUM": "1",
    # OpenCV's warnings about a damaged picture would break the one-line error that follows them.
    "OPENCV_LOG_LEVEL": "OFF",
}
_ONVIF = "ONVIF needs more libraries; run `pip install 'doortally[onvif]'`"
_NOT_INSTALLED = {
    "doortally": "boards do not have this command; run it on a computer, from doortally's source",
    "ai_edge_litert": "counting needs LiteRT, which has no build for Intel Macs; use another machine",
    "aiohttp": _ONVIF,
    "wsdiscovery": _ONVIF,
}


class _Grouped(TyperGroup):
    def format_commands(self, ctx: Any, formatter: Any) -> None:
        for title, names in _GROUPS.items():
            with formatter.section(title):
                formatter.write_dl(
                    [(f"{name:11}", self.commands[name].get_short_help_str(200)) for name in names]
                )


# Help drawn by rich would take twice as long to appear.
app = typer.Typer(
    cls=_Grouped,
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"doortally {__version__}")
        raise typer.Exit


@app.callback()
def _root(
    _: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version and stop."),
    ] = False,
) -> None:
    """Doorway cameras that count who is inside, and publish it over MQTT."""


def main() -> None:
    if sys.maxsize <= 2**32:
        sys.exit("doortally: this Python is 32-bit; install the 64-bit Raspberry Pi OS or Debian")
    for name, value in _ENVIRONMENT.items():
        os.environ.setdefault(name, value)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    logging.basicConfig(format="%(levelname)s %(message)s", stream=sys.stderr)
    logging.getLogger("doortally").setLevel(logging.INFO)
    for module in pkgutil.iter_modules(__path__):
        import_module(f"{__name__}.{module.name}")
    try:
        app(prog_name="doortally")
    except DoortallyError as error:
        print(f"doortally: {error}", file=sys.stderr)
        sys.exit(error.status)
    except ModuleNotFoundError as error:
        if not (advice := _NOT_INSTALLED.get((error.name or "").partition(".")[0])):
            raise
        sys.exit(f"doortally: {advice}")
    except OSError as error:
        if not error.filename and error.errno != errno.ENOSPC:
            raise
        place = error.filename or "writing failed"
        sys.exit(f"doortally: {place}: {error.strerror}; check the path, its permissions and the free space")
