"""`doortally check`."""

from pathlib import Path
from typing import Annotated

import typer

from doortally.cli import app
from doortally.errors import UsageError
from doortally.system.process import keep_out_of_swap


@app.command()
def check(
    files: Annotated[
        list[Path] | None,
        typer.Option("--config", help="A service's YAML file; may be repeated. Default: this device's own."),
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print a list of findings as JSON.")] = False,
) -> None:
    """Test camera, frame rate, pack, broker, credentials, clock, disk, temperature and power."""
    keep_out_of_swap()
    import logging

    import msgspec

    from doortally.config.services import load_config
    from doortally.fleet.device.layout import Layout

    configs = [load_config(path) for path in files or Layout().configs()]
    if not configs:
        raise UsageError("this machine has no services from a card; name a service's file with --config")

    from doortally.fleet.checks.findings import lines, passed
    from doortally.fleet.checks.service import check_all

    # Each problem is printed as a finding, so it need not be logged as well.
    logging.getLogger("doortally").setLevel(logging.CRITICAL)
    findings = list(check_all(configs))
    print(msgspec.json.encode(findings).decode() if as_json else "\n".join(lines(findings)))
    raise typer.Exit(0 if passed(findings) else 1)
