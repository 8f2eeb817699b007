"""`doortally site`. See docs/installing.md."""

from pathlib import Path
from typing import Annotated

import typer

from doortally.cli import app

site_app = typer.Typer(no_args_is_help=True)
app.add_typer(site_app, name="site", help="Install and look after a site's devices, from a laptop.")

SiteFile = Annotated[Path, typer.Argument(metavar="SITE_FILE", help="The site's YAML file.")]
DEFAULT = Path("site.yaml")


@site_app.command()
def make(path: SiteFile = DEFAULT) -> None:
    """Make each device's card and each subscriber's login. Running it again keeps the secrets."""
    import logging

    from doortally.installer.overview import overview
    from doortally.installer.project import Project

    project = Project(path, may_create=True)
    print(*overview(project, project.make()), sep="\n")
    for warning in project.site.warnings():
        logging.getLogger(__name__).warning("%s", warning)
