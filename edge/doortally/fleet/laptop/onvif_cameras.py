"""Finds ONVIF cameras on the local network, and asks a camera for the addresses of its streams."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

import onvif
from msgspec import Struct
from wsdiscovery import QName
from wsdiscovery.discovery import ThreadedWSDiscovery

from doortally.config.camera_url import parse_url
from doortally.config.values import Address

MAX_CAMERAS = 256
MAX_STREAMS = 128
_PATIENCE_S = 20.0
_CAMERA_TYPE = QName("http://www.onvif.org/ver10/network/wsdl", "NetworkVideoTransmitter", "dp0")
_NAME_SCOPE = "onvif://www.onvif.org/name/"
_RTSP = {"Stream": "RTP-Unicast", "Transport": {"Protocol": "RTSP"}}
# A picture with fewer lines than this gives faces that are too small to match.
_ENOUGH_LINES = 360


class OfferedStream(Struct, frozen=True):
    """`source` has no login. `suggested` marks the smallest stream of each lens that is large enough."""

    source: str
    codec: str
    width: int
    height: int
    fps: float | None
    suggested: bool


class OnvifCamera(Struct, frozen=True):
    """`problem` says why it has no streams."""

    address: str
    name: str
    streams: tuple[OfferedStream, ...] = ()
    problem: str = ""


def discover(seconds: float) -> dict[Address, str]:
    """The names of the cameras that answer a multicast on any of this machine's networks."""
    discovery = ThreadedWSDiscovery(relates_to=True)
    discovery.start()
    try:
        services = discovery.searchServices(types=[_CAMERA_TYPE], timeout=seconds)
    finally:
        discovery.stop()
    found = {}
    for service in services[:MAX_CAMERAS]:
        scopes = (scope.getValue() for scope in service.getScopes())
        name = next(
            (unquote(scope.removeprefix(_NAME_SCOPE)) for scope in scopes if scope.startswith(_NAME_SCOPE)),
            "",
        )
        # A camera also offers its IPv6 and link-local addresses, which are less likely to be reachable.
        places = [place for url in service.getXAddrs() if (place := _address(url))]
        if places:
            best = min(places, key=lambda place: ":" in place.host or place.host.startswith("169.254."))
            found[best] = _printable(name)
    return dict(sorted(found.items()))


def ask(cameras: dict[Address, str], login: Sequence[str] = ("", "")) -> list[OnvifCamera]:
    """Asks them all at once. Give a `login` only for a camera that the user has named."""

    async def ask_all() -> list[OnvifCamera]:
        return await asyncio.gather(*(_ask(address, name, login) for address, name in cameras.items()))

    return asyncio.run(ask_all())


async def _ask(address: Address, name: str, login: Sequence[str]) -> OnvifCamera:
    host = f"https://{address.host}" if address.port == 443 else address.host
    # With `nat_override`, the login goes to this address whatever others the camera names.
    camera = onvif.ONVIFCamera(
        host,
        address.port,
        *login,
        str(Path(onvif.__file__).with_name("wsdl")),
        no_cache=True,
        adjust_time=bool(login[0]),
        nat_override=True,
    )
    try:
        return OnvifCamera(str(address), name, await asyncio.wait_for(_streams(camera), _PATIENCE_S))
    except Exception as error:
        # Cameras refuse a login in many ways, and the library passes each on as it is.
        if isinstance(error, OSError):
            problem = "does not answer; check its address and port, and switch ONVIF on"
        elif login[0]:
            problem = "does not list its streams; check the password, and that the user may use ONVIF"
        else:
            problem = f"lists its streams only to a user; run `doortally cameras --ask {address} --user NAME`"
        return OnvifCamera(str(address), name, problem=problem)
    finally:
        await camera.close()


async def _streams(camera: Any) -> tuple[OfferedStream, ...]:
    await camera.update_xaddrs()
    media = await camera.create_media_service()
    profiles = [each for each in await media.GetProfiles() if each.VideoEncoderConfiguration][:MAX_STREAMS]
    # A recorder has a lens for each channel.
    best = {
        getattr(each.VideoSourceConfiguration, "SourceToken", None): each
        for each in sorted(profiles, key=_merit)
    }
    streams = []
    for profile in profiles:
        encoder = profile.VideoEncoderConfiguration
        answer = await media.GetStreamUri({"StreamSetup": _RTSP, "ProfileToken": profile.token})
        streams.append(
            OfferedStream(
                _printable(replace(parse_url(answer.Uri), login="").with_secrets()),
                _printable(str(encoder.Encoding)),
                encoder.Resolution.Width,
                encoder.Resolution.Height,
                getattr(encoder.RateControl, "FrameRateLimit", None),
                suggested=any(profile is each for each in best.values()),
            )
        )
    return tuple(streams)


def _merit(profile: Any) -> tuple[bool, int]:
    size = profile.VideoEncoderConfiguration.Resolution
    lines: int = min(size.Width, size.Height)
    return (True, -lines) if lines >= _ENOUGH_LINES else (False, lines)


def _address(url: str) -> Address | None:
    try:
        parts = urlsplit(_printable(url))
        port = parts.port or (443 if parts.scheme == "https" else 80)
    except ValueError:
        return None
    return Address(parts.hostname, port) if parts.hostname else None


def _printable(text: str) -> str:
    """Anything on the network may answer, and its words go to a terminal."""
    return "".join(filter(str.isprintable, text))[:500]
