"""`doortally cameras`."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

import typer

from doortally.cli import app
from doortally.cli.password import read_password
from doortally.errors import DoortallyError, UsageError

if TYPE_CHECKING:
    from doortally.fleet.laptop.onvif_cameras import OnvifCamera

_LISTEN_S = 3.0


@app.command()
def cameras(
    onvif: Annotated[
        bool, typer.Option("--onvif", help="Also search the local network for ONVIF cameras.")
    ] = False,
    ask: Annotated[
        str | None, typer.Option(metavar="HOST[:PORT]", help="List the streams of this one ONVIF camera.")
    ] = None,
    user: Annotated[
        str | None,
        typer.Option(
            metavar="NAME", help="Log in to the camera of --ask. The password is read from the input."
        ),
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the lists as JSON.")] = False,
) -> None:
    """List cameras, each by the name to give as its source."""
    import msgspec

    from doortally.system.local_cameras import local_cameras

    if user and not ask:
        raise UsageError(
            "--user: anything may answer a search, so a login goes to one camera; add --ask HOST"
        )
    if onvif and ask:
        raise UsageError("--ask: names one camera, so there is nothing to search for; leave --onvif out")
    local = [] if ask else local_cameras()
    network = _network_cameras(ask, user) if onvif or ask else []
    if as_json:
        lists = {"local": [camera._asdict() for camera in local], "network": network}
        print(msgspec.json.encode(lists).decode())
    else:
        if not ask:
            print("\n".join(map(str, local)) or "No USB or ribbon camera is plugged into this machine.")
        for camera in network:
            print(*_lines(camera), sep="\n")
        if not network:
            print("No ONVIF camera answers." if onvif else "To search the network too, add --onvif.")
    if ask and network[0].problem:
        raise typer.Exit(1)


def _network_cameras(ask: str | None, user: str | None) -> "list[OnvifCamera]":
    from doortally.config.values import parse_address
    from doortally.fleet.laptop import onvif_cameras

    if not ask:
        try:
            return onvif_cameras.ask(onvif_cameras.discover(_LISTEN_S))
        except OSError as error:
            raise DoortallyError(f"the search failed ({error.strerror}); check the network") from None
    try:
        address = parse_address(ask, 80)
    except ValueError:
        raise UsageError(
            "--ask: is not an address; write only the host and port, as in 192.0.2.10:80"
        ) from None
    return onvif_cameras.ask({address: ""}, (user, read_password()) if user else ("", ""))


def _lines(camera: "OnvifCamera") -> Iterator[str]:
    yield f"{camera.address}  ({camera.name})" if camera.name else camera.address
    if camera.problem:
        yield f"  It {camera.problem}"
    for stream in camera.streams:
        rate = f", {stream.fps:g} a second" if stream.fps else ""
        advice = "  <- use this one" if stream.suggested else ""
        kind = f"{stream.codec}, {stream.width}x{stream.height}" if stream.codec else "perhaps H265"
        yield f"  {stream.source}  ({kind}{rate}){advice}"
