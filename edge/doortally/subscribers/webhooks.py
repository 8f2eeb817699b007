"""Posts alerts to webhooks. Each has a thread and a queue of its own, so none can hold up anything else.

A webhook's address is often its only secret. Logs and pages call it by its place in the list, and the file of
waiting alerts by a hash.
"""

import base64
import hashlib
import http.client
import logging
import socket
import ssl
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable
from contextlib import closing, suppress
from email.utils import parsedate_to_datetime
from typing import NamedTuple, Self
from urllib.parse import unquote, urlsplit
from zoneinfo import ZoneInfo

import msgspec
from msgspec import Struct

from doortally.config.manager import WebhookConfig
from doortally.coordinator.service import Coordinator
from doortally.protocol.events import Event
from doortally.subscribers.alerts import Alert, AlertRules
from doortally.subscribers.chat import message
from doortally.system.files import replace_file

log = logging.getLogger(__name__)

FILE = "alerts.json"
TIMEOUT_S = 10.0
# The wait before a retry doubles from the first of these to the second.
FIRST_RETRY_S, LAST_RETRY_S = 1.0, 30.0
# An alert is given up after so many tries, which take a day or more. A full queue drops its oldest.
MAX_TRIES, MAX_WAITING = 2900, 2000
MAX_RETRY_AFTER_S = 3600.0
# Every other status from 400 to 499 says that the same request will always be refused.
_TRY_LATER = (408, 425, 429)


class _SavedAlerts(Struct):
    version: int = 1
    raised: set[str] = set()
    waiting: dict[str, list[Alert]] = {}


class Webhooks:
    """Use it as a context manager. It puts the problem of each webhook, or "", into `checks`."""

    def __init__(self, coordinator: Coordinator, checks: dict[str, str]) -> None:
        self._coordinator = coordinator
        self._path = coordinator.config.state_dir and coordinator.config.state_dir / FILE
        saved = self._load()
        self._rules = AlertRules(coordinator.settings, saved.raised)
        self._lock, self._stop, self._unsaved = threading.Condition(), threading.Event(), threading.Event()
        zone = ZoneInfo(coordinator.settings.time_zone or "UTC")
        self._senders = [
            _Sender(config, f"webhook {number}", zone, checks, self._lock, self._stop, self._unsaved.set)
            for number, config in enumerate(coordinator.settings.webhooks, 1)
        ]
        for sender in self._senders:
            sender.waiting.extend(saved.waiting.get(sender.key, ()))
        self._saver = threading.Thread(target=self._keep_saved, name="alerts", daemon=True)

    def __enter__(self) -> Self:
        self._coordinator.on_event(self._on_event)
        self._coordinator.on_progress(self._on_progress)
        self._saver.start()
        for sender in self._senders:
            threading.Thread(target=sender.run, name=sender.name, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        """A post that hangs is not waited for. Its alert is saved, and sent again after the next start."""
        with self._lock:
            self._stop.set()
            self._lock.notify_all()
        self._unsaved.set()
        self._saver.join()

    def _on_event(self, event: Event) -> None:
        self._queue(self._rules.see_event(event, time.monotonic()))

    def _on_progress(self) -> None:
        self._queue(self._rules.see_state(self._coordinator.snapshot(), time.monotonic()))

    def _queue(self, alerts: Iterable[Alert]) -> None:
        with self._lock:
            before = set(self._rules.raised)
            for alert in alerts:
                for sender in self._senders:
                    if alert.alert in sender.config.on:
                        if len(sender.waiting) == MAX_WAITING:
                            log.error("%s: too many alerts wait, so the oldest is given up", sender.name)
                        sender.waiting.append(alert)
            if self._rules.raised != before:
                self._lock.notify_all()
                self._unsaved.set()

    def _load(self) -> _SavedAlerts:
        try:
            if self._path and self._path.exists():
                return msgspec.json.decode(self._path.read_bytes(), type=_SavedAlerts)
        except (OSError, ValueError, RecursionError, msgspec.DecodeError):
            log.warning("%s cannot be read, so the alerts that waited in it are lost", self._path)
        return _SavedAlerts()

    def _keep_saved(self) -> None:
        stopping = False
        while not stopping:
            self._unsaved.wait()
            self._unsaved.clear()
            with self._lock:
                stopping = self._stop.is_set()
                waiting = {sender.key: list(sender.waiting) for sender in self._senders}
                data = msgspec.json.encode(_SavedAlerts(raised=self._rules.raised, waiting=waiting))
            if self._path:
                # The coordinator reports a full disk itself.
                with suppress(OSError):
                    replace_file(self._path, data)


class _Sender:
    """Delivers one webhook's alerts, in order. `lock` guards `waiting`, and is notified when that grows."""

    def __init__(
        self,
        config: WebhookConfig,
        name: str,
        zone: ZoneInfo,
        checks: dict[str, str],
        lock: threading.Condition,
        stop: threading.Event,
        on_done: Callable[[], None],
    ) -> None:
        self.config, self.name, self._zone = config, name, zone
        self.key = hashlib.sha256(f"{config.url} {sorted(config.on)}".encode()).hexdigest()[:16]
        self.waiting: deque[Alert] = deque(maxlen=MAX_WAITING)
        self._checks, self._lock, self._stop, self._on_done = checks, lock, stop, on_done

    def run(self) -> None:
        while True:
            with self._lock:
                self._lock.wait_for(lambda: self.waiting or self._stop.is_set())
                if self._stop.is_set():
                    return
                alert = self.waiting[0]
            self._deliver(alert)

    def _deliver(self, alert: Alert) -> None:
        pause, body = FIRST_RETRY_S, msgspec.json.encode(message(alert, self.config.format, self._zone))
        for _ in range(MAX_TRIES):
            cause, final, wait = _post(self.config.url, body)
            problem = cause and f"alerts are not arriving, because {cause}"
            if problem != self._checks.get(self.name, ""):
                log.warning("%s: %s", self.name, problem or "works again")
            self._checks[self.name] = problem
            if final:
                break
            if self._stop.wait(max(pause, min(wait, MAX_RETRY_AFTER_S))):
                return
            pause = min(2 * pause, LAST_RETRY_S)
        if problem:
            log.error("%s: the alert %s of %s is given up", self.name, alert.alert, alert.area)
        with self._lock, suppress(ValueError):
            self.waiting.remove(alert)
        self._on_done()


class _Outcome(NamedTuple):
    """`cause` is what went wrong, or "". `wait` is how many seconds the receiver asks to be left alone."""

    cause: str
    final: bool = False
    wait: float = 0.0


def _post(url: str, body: bytes) -> _Outcome:
    """It follows no redirect, and never reads the answer's body."""
    parts, headers = urlsplit(url), {"Content-Type": "application/json", "User-Agent": "doortally"}
    login, _, place = parts.netloc.rpartition("@")
    if login:
        headers["Authorization"] = "Basic " + base64.b64encode(unquote(login).encode()).decode()
    kind = http.client.HTTPSConnection if parts.scheme == "https" else http.client.HTTPConnection
    deadline = time.monotonic() + TIMEOUT_S
    try:
        with closing(kind(place, timeout=TIMEOUT_S)) as connection:
            connection.connect()
            # The socket's own timeout starts again at every byte, so it never ends an answer that trickles.
            timer = threading.Timer(TIMEOUT_S, _hang_up, [connection.sock])
            timer.start()
            try:
                target = (parts.path or "/") + (parts.query and f"?{parts.query}")
                connection.request("POST", target, body, headers)
                answer = connection.getresponse()
            finally:
                timer.cancel()
    except (OSError, http.client.HTTPException) as error:
        # The error's own words may hold the address.
        if time.monotonic() >= deadline:
            return _Outcome("it does not answer in time; check its address and the network")
        if isinstance(error, ssl.SSLError):
            return _Outcome("its certificate is not trusted, or it does not speak TLS; check its address")
        return _Outcome("it cannot be reached; check its address and the network")
    if 200 <= answer.status < 300:
        return _Outcome("", final=True)
    if 400 <= answer.status < 500 and answer.status not in _TRY_LATER:
        return _Outcome(f"it refuses them with status {answer.status}; check its address and format", True)
    wait = _retry_after(answer.getheader("Retry-After", ""))
    return _Outcome(f"it answers with status {answer.status}; if that lasts, check its address", wait=wait)


def _hang_up(connection: socket.socket) -> None:
    with suppress(OSError):
        # A TLS socket's own method would take its state away from the thread that is reading.
        socket.socket.shutdown(connection, socket.SHUT_RDWR)


def _retry_after(header: str) -> float:
    """The header holds seconds or a date."""
    with suppress(ValueError):
        return float(header)
    with suppress(ValueError, OverflowError):
        return parsedate_to_datetime(header).timestamp() - time.time()
    return 0.0
