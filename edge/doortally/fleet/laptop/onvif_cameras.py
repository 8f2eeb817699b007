"""Finds ONVIF cameras on the local network, and asks a camera for the addresses of its streams."""

import asyncio
import hashlib
import secrets
from base64 import b64encode
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from urllib.parse import unquote, urlsplit
from xml.etree.ElementTree import Element, ParseError, fromstring
from xml.sax.saxutils import escape

import aiohttp
from msgspec import Struct, structs
from wsdiscovery import QName
from wsdiscovery.discovery import ThreadedWSDiscovery

from doortally.config.camera_url import parse_url
from doortally.config.values import Address

MAX_CAMERAS = 256
MAX_STREAMS = 128
_PATIENCE_S = 20.0
_CAMERA_TYPE = QName("http://www.onvif.org/ver10/network/wsdl", "NetworkVideoTransmitter", "dp0")
_NAME_SCOPE = "onvif://www.onvif.org/name/"
_MAX_ANSWER_BYTES = 4 << 20
_DEVICE, _MEDIA, _MEDIA2 = (
    f"http://www.onvif.org/{name}/wsdl" for name in ("ver10/device", "ver10/media", "ver20/media")
)
_SCHEMA = 'xmlns="http://www.onvif.org/ver10/schema"'
# How each version of the media service is asked for its profiles, and for an RTSP address.
_QUESTIONS = {
    _MEDIA2: ("<Type>All</Type>", "<Protocol>RTSP</Protocol>"),
    _MEDIA: (
        "",
        f"<StreamSetup><Stream {_SCHEMA}>RTP-Unicast</Stream>"
        f"<Transport {_SCHEMA}><Protocol>RTSP</Protocol></Transport></StreamSetup>",
    ),
}
_WSS = "http://docs.oasis-open.org/wss/2004/01/oasis-200401-wss"
# A picture with fewer lines than this gives faces that are too small to match.
_ENOUGH_LINES = 360


class OfferedStream(Struct, frozen=True):
    """`source` has no login. `suggested` marks the smallest stream of each lens that is large enough.

    The older media service cannot describe H.265, so such a stream has no codec and no size.
    """

    source: str
    codec: str | None
    width: int | None
    height: int | None
    fps: float | None
    suggested: bool = False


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
    try:
        # A camera signs its own certificate. Neither kind of login sends the password itself.
        async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(ssl=False)) as session:
            streams = await asyncio.wait_for(_streams(_Client(session, address, *login)), _PATIENCE_S)
        problem = "" if streams else "offers no video stream; set one up on the camera's own page"
        return OnvifCamera(str(address), name, streams, problem)
    except (OSError, aiohttp.ClientError):
        problem = "does not answer; check its address and port, and switch ONVIF on"
    except (ParseError, ValueError):
        problem = "does not speak ONVIF here; check the port, and switch ONVIF on"
    except _Refused:
        problem = f"lists its streams only to a user; run `doortally cameras --ask {address} --user NAME`"
        if login[0]:
            problem = "does not list its streams; check the password, and that the user may use ONVIF"
    return OnvifCamera(str(address), name, problem=problem)


class _Refused(Exception):
    """Cameras refuse a login in many ways, which cannot be told from their other faults."""


class _Client:
    """It logs in by WS-Security, or by HTTP Digest once the camera has asked for that."""

    def __init__(self, session: aiohttp.ClientSession, address: Address, user: str, password: str) -> None:
        self._session, self._user, self._password = session, user, password
        self._origin = f"{'https' if address.port == 443 else 'http'}://{address}"
        self._digest: tuple[aiohttp.DigestAuthMiddleware, ...] = ()
        # How far the camera's clock is ahead. It refuses a login that seems old.
        self.ahead = timedelta()

    async def call(self, service: str, action: str, body: str = "", url: str = "") -> Element:
        """Only the path of `url` is used, so that the login goes to no host but the one that was asked."""
        signed = self._user and not self._digest and action != "GetSystemDateAndTime"
        envelope = (
            '<s:Envelope xmlns:s="http://www.w3.org/2003/05/soap-envelope">'
            f"<s:Header>{self._token() if signed else ''}</s:Header>"
            f'<s:Body><{action} xmlns="{service}">{body}</{action}></s:Body></s:Envelope>'
        )
        async with self._session.post(
            f"{self._origin}/{urlsplit(url).path.lstrip('/') or 'onvif/device_service'}",
            data=envelope.encode(),
            headers={"Content-Type": f'application/soap+xml; charset=utf-8; action="{service}/{action}"'},
            middlewares=self._digest,
            allow_redirects=False,
        ) as response:
            answer = b""
            while len(answer) < _MAX_ANSWER_BYTES and (chunk := await response.content.read(1 << 20)):
                answer += chunk
        if response.status == 401 and signed:
            self._digest = (aiohttp.DigestAuthMiddleware(self._user, self._password),)
            return await self.call(service, action, body, url)
        if response.status in (401, 403) or (found := fromstring(answer).find("{*}Body/*")) is None:
            raise _Refused
        if found.tag.endswith("}Fault"):
            raise _Refused
        return found

    def _token(self) -> str:
        nonce, created = secrets.token_bytes(16), f"{datetime.now(UTC) + self.ahead:%Y-%m-%dT%H:%M:%SZ}"
        digest = hashlib.sha1(nonce + f"{created}{self._password}".encode()).digest()
        return (
            f'<w:Security xmlns:w="{_WSS}-wssecurity-secext-1.0.xsd" '
            f'xmlns:u="{_WSS}-wssecurity-utility-1.0.xsd">'
            f"<w:UsernameToken><w:Username>{escape(self._user)}</w:Username>"
            f'<w:Password Type="{_WSS}-username-token-profile-1.0#PasswordDigest">'
            f"{b64encode(digest).decode()}</w:Password>"
            f'<w:Nonce EncodingType="{_WSS}-soap-message-security-1.0#Base64Binary">'
            f"{b64encode(nonce).decode()}</w:Nonce>"
            f"<u:Created>{created}</u:Created></w:UsernameToken></w:Security>"
        )


async def _streams(camera: _Client) -> tuple[OfferedStream, ...]:
    with suppress(_Refused, ValueError):
        clock = await camera.call(_DEVICE, "GetSystemDateAndTime")
        units = "Year", "Month", "Day", "Hour", "Minute", "Second"
        parts = (_text(clock, f"UTCDateTime//{{*}}{unit}") for unit in units)
        camera.ahead = datetime.strptime(" ".join(parts) + "Z", "%Y %m %d %H %M %S%z") - datetime.now(UTC)
    try:
        services = await camera.call(_DEVICE, "GetServices", "<IncludeCapability>false</IncludeCapability>")
        urls = {_text(service, "Namespace"): _text(service, "XAddr") for service in services}
    except _Refused:
        # Cameras from before ONVIF 2.0 know only this question.
        urls = {_MEDIA: _text(await camera.call(_DEVICE, "GetCapabilities"), "Media/{*}XAddr")}
    for service in [service for service in _QUESTIONS if service in urls]:
        try:
            if streams := await _profiles(camera, service, urls[service]):
                return streams
        except _Refused:
            if service == _MEDIA or _MEDIA not in urls:
                raise
    return ()


async def _profiles(camera: _Client, service: str, url: str) -> tuple[OfferedStream, ...]:
    kinds, setup = _QUESTIONS[service]
    # A recorder has a lens for each channel.
    lenses: dict[str, list[OfferedStream]] = {}
    for profile in (await camera.call(service, "GetProfiles", kinds, url))[:MAX_STREAMS]:
        parts = {part.tag.rpartition("}")[2].removesuffix("Configuration"): part for part in profile.iter()}
        if "VideoEncoder" not in parts and (service == _MEDIA2 or "VideoSource" not in parts):
            continue
        encoder, lens = (parts.get(name, Element("")) for name in ("VideoEncoder", "VideoSource"))
        token = f"<ProfileToken>{escape(profile.get('token', ''))}</ProfileToken>"
        address = parse_url(_text(await camera.call(service, "GetStreamUri", setup + token, url), "Uri"))
        width, height = (int(_text(encoder, side) or 0) or None for side in ("Width", "Height"))
        source = _printable(replace(address, login="").with_secrets())
        fps = float(_text(encoder, "FrameRateLimit") or 0) or None
        stream = OfferedStream(source, _text(encoder, "Encoding") or None, width, height, fps)
        lenses.setdefault(_text(lens, "SourceToken"), []).append(stream)
    return tuple(
        structs.replace(stream, suggested=bool(stream.width) and stream is max(streams, key=_merit))
        for streams in lenses.values()
        for stream in streams
    )


def _merit(stream: OfferedStream) -> tuple[bool, int]:
    lines = min(stream.width or 0, stream.height or 0)
    return (True, -lines) if lines >= _ENOUGH_LINES else (False, lines)


def _text(element: Element, name: str) -> str:
    """Of the first element of this name, at any depth and in any namespace."""
    return _printable(element.findtext(f".//{{*}}{name}", "")).strip()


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
