"""The laptop's end of the conversation with running devices."""

import queue
import secrets
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from multiprocessing.pool import ThreadPool
from pathlib import Path
from typing import Any, Self, TypeVar

from doortally.config.services import BrokerConfig
from doortally.config.values import Address
from doortally.errors import DoortallyError
from doortally.fleet.checks.broker import wait
from doortally.fleet.device.admin import Answer, Ask, Job, Part, State, admin_topic, lock, unlock
from doortally.fleet.device.card import broker_password
from doortally.fleet.laptop.project import INSTALLER_USER, Project
from doortally.protocol.link import Link, Message
from doortally.protocol.messages import Malformed, decode

T = TypeVar("T")

# Twice what the page lets an installer draw, and four still fit on a card.
MAX_DRAWING_BYTES = 48 * 1024
_ASK_AGAIN_S = 1.0
# A board checks the card, and restarts its services and perhaps its Wi-Fi: this many times the patience.
_RESTART = 6


class Remote:
    """`patience` is how many seconds of silence mean that a device is not there."""

    def __init__(self, project: Project, patience: float, via: Address | None = None) -> None:
        self._project, self.patience = project, patience
        site, vault = project.site, project.vault
        self._scratch = tempfile.TemporaryDirectory()
        trusted = Path(self._scratch.name, "ca.crt")
        trusted.write_text(vault.authority.cert + vault.outgoing)
        broker = BrokerConfig(
            url=f"mqtts://{via or project.broker}",
            ca=trusted,
            server_name=site.hosts(site.hub)[0],
            username=INSTALLER_USER,
            password=broker_password(project.vault.installer, INSTALLER_USER),
            protocol="5",
        )
        self._link = Link(broker, f"installer-{secrets.token_hex(4)}")
        self._link.subscribe(admin_topic("+", "answer"), self._received)
        self._answers: dict[str, queue.SimpleQueue[Answer]] = {
            name: queue.SimpleQueue() for name in site.devices
        }

    def __enter__(self) -> Self:
        self._link.__enter__()
        if not wait(lambda: self._link.session, self.patience):
            self.__exit__()
            problem = self._link.problem or "the broker does not answer"
            raise DoortallyError(
                f"{problem}. Join the site's network, or give the coordinator's address with --via"
            )
        return self

    def __exit__(self, *_: object) -> None:
        self._link.__exit__(None, None, None)
        self._scratch.cleanup()

    def each(
        self, devices: Sequence[str], job: Callable[[str], T], at_once: int = 64
    ) -> Iterator[tuple[str, T | DoortallyError]]:
        """Does a job on many devices at once, so that the absent ones cost their patience together."""

        def attempt(device: str) -> T | DoortallyError:
            try:
                return job(device)
            except DoortallyError as error:
                return error

        # Its threads do not hold up the exit, so Ctrl-C ends a long update at once.
        with ThreadPool(max(min(at_once, len(devices)), 1)) as pool:
            yield from zip(devices, pool.imap(attempt, devices), strict=True)

    def ask(self, device: str, job: Job, patience: float | None = None, **fields: Any) -> bytes:
        """The whole result. Lost messages are sent again, and a device that says it is busy is waited for."""
        id_, result, patience = secrets.token_hex(8), bytearray(), patience or self.patience
        key, topic = self._project.vault.devices[device].key, admin_topic(device, "ask")
        heard = time.monotonic()
        run = None
        while time.monotonic() - heard < patience:
            self._link.publish(topic, lock(Ask(id=id_, job=job, offset=len(result), **fields), key), qos=0)
            # On a slow network, a part that is sent again too soon would only queue behind itself.
            for answer in self._listen(device, id_, patience / 3 if job == "upload" else _ASK_AGAIN_S):
                heard = time.monotonic()
                if answer.error:
                    raise DoortallyError(f"says: {answer.error}")
                if answer.size is not None and answer.offset == len(result):
                    if run not in (None, answer.run):
                        raise DoortallyError("was interrupted while it answered; try again")
                    run = answer.run
                    result += answer.data
                    if len(result) >= answer.size:
                        return bytes(result)
                    break
        raise DoortallyError(
            "does not answer; check its power and network. A new or revoked device needs its card copied"
        )

    def state(self, device: str, patience: float | None = None) -> State:
        return _read(self.ask(device, "state", patience=patience), State)

    def upload(self, device: str, part: Part) -> int:
        """Returns how many bytes of that bundle the device has."""
        return _read(self.ask(device, "upload", part=part), int)

    def drawings(self, device: str) -> dict[str, str]:
        drawn = _read(self.ask(device, "drawings"), dict[str, str])
        return {camera: text for camera, text in drawn.items() if len(text) <= MAX_DRAWING_BYTES}

    def send_card(self, device: str) -> bool:
        """Says False if the device runs that card already."""
        wanted, present = self._project.cards[device].issued, self.state(device).issued
        if present > wanted:
            raise DoortallyError("runs newer settings than this folder has; use the latest folder or backup")
        if present < wanted:
            self.ask(device, "update", card=self._project.card_bytes(device))
        return present < wanted

    def confirm_card(self, device: str) -> None:
        """Returns once the device runs its latest card."""
        project, patience = self._project, _RESTART * self.patience
        deadline = time.monotonic() + patience
        while (state := self.state(device, patience)).issued != project.cards[device].issued:
            if state.refusal:
                raise DoortallyError(f"keeps its settings, and refuses the new: {state.refusal}")
            if time.monotonic() > deadline:
                raise DoortallyError("has the new settings, but has not applied them; restart it")
            time.sleep(0.2)
        if device == project.site.hub and project.vault.outgoing:
            project.vault.outgoing = ""
            project.vault.save(project.folder)

    def _listen(self, device: str, id_: str, seconds: float) -> Iterator[Answer]:
        deadline = time.monotonic() + seconds
        with suppress(queue.Empty):
            while answer := self._answers[device].get(timeout=max(deadline - time.monotonic(), 0)):
                if answer.id == id_:
                    yield answer

    def _received(self, message: Message) -> None:
        device = message.topic.split("/")[-2]
        with suppress(KeyError, Malformed):
            self._answers[device].put(
                unlock(message.payload, Answer, self._project.vault.devices[device].key)
            )


def _read(data: bytes, kind: type[T]) -> T:
    try:
        return decode(data, kind)
    except Malformed:
        raise DoortallyError("gives an answer that this release cannot read; use the same on both") from None
