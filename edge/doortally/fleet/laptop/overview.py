"""What an installer is told after the cards are made."""

from collections.abc import Iterator

from doortally.config.manager import UNASKED_SIGN
from doortally.config.values import Address
from doortally.fleet.device.card import Camera, page_password, page_password_hash
from doortally.fleet.laptop.authority import fingerprint
from doortally.fleet.laptop.project import Project
from doortally.protocol.tls import date, expiry
from doortally.web.sign_links import sign_key

_RIGHTS = {"counts": "counts only", "events": "counts, events and health"}


def overview(project: Project, changed: list[str]) -> Iterator[str]:
    site = project.site
    for name, card in project.cards.items():
        host = site.hosts(name)[-1]
        yield f"{name}: {'coordinator' if card.coordinator else 'node'}, {host}"
        yield f"  flash      {_image(card.cameras)}"
        yield f"  copy       {project.card_path(name)}{' (new or changed)' if name in changed else ''}"
        for camera, port in card.page_ports().items():
            yield f"  page       https://{Address(host, port)} ({camera or 'the site'})"
        if card.page:
            yield f"  login      admin, {page_password(card.key, 'page')}"
        if card.page and card.coordinator:
            yield f"  read-only  reader, {page_password(card.key, 'reader')} (HTTP API and metrics)"
            yield f"  view-only  viewer, {page_password(card.key, 'viewer')} (the site's page)"
            page, login = Address(host, card.page_ports()[None]), page_password_hash(card.key, "page")
            for area, config in site.areas.items():
                if config.sign is not UNASKED_SIGN:
                    yield f"  sign       https://{page}/sign/{area}?key={sign_key(login, area, config.sign)}"
        yield ""
    yield f"Broker: mqtts://{project.broker}, with topics under {project.prefix}/"
    for name, subscriber in site.subscribers.items():
        rights = _RIGHTS[subscriber.access] + (", and commands" if subscriber.commands else "")
        yield f"  {name}: {rights}; hand over {project.folder / 'subscribers' / name}"
    if site.bridge:
        yield f"  bridged to {site.bridge.address}, {'with' if site.bridge.commands else 'without'} commands"
    ends = min(
        expiry(identity.cert.encode())
        for card in project.cards.values()
        for identity in (card.page, card.coordinator and card.coordinator.broker)
        if identity
    )
    yield f"Authority: {project.folder / 'ca.crt'}, for browsers to trust"
    yield f"  SHA-256 {fingerprint(project.vault.authority.cert)}"
    yield f"  The first certificate ends on {date(ends)}. A push in the 90 days before renews it."


def _image(cameras: dict[str, Camera]) -> str:
    ribbon = [name for name, camera in cameras.items() if camera.source.startswith("picamera:")]
    if ribbon:
        return f"Raspberry Pi OS Lite (64-bit) and the cloud-init files: {ribbon[0]} needs its kernel"
    return "the doortally image; for a Pi 5, or a Zero 2 W on Wi-Fi, Raspberry Pi OS Lite (64-bit)"
