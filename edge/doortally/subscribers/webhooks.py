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
from collections.abc import Iterable
from contextlib import closing, suppress
from email.utils import parsedate_to_datetime
from itertools import product
from typing import NamedTuple, Self
from urllib.parse import unquote, urlsplit

import msgspec
from msgspec import Struct

from doortally.config.manager import WebhookConfig
from doortally.coordinator.service import Coordinator
from doortally.subscribers.alerts import Alert, AlertRules
from doortally.subscribers.chat import message
from doortally.system.files import read_json, replace_file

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
_IDLE_S = 0.1


class _SavedAlerts(Struct):
    version: int = 1
    raised: set[str] = set()
    waiting: dict[str, list[Alert]] = {}


class Webhooks:
    """Use it as a context manager. It puts the problem of each webhook, or "", into `checks`."""

    def __init__(self, coordinator: Coordinator, checks: dict[str, str]) -> None:
        self._coordinator, self._checks = coordinator, checks
        self._path = coordinator.config.state_dir and coordinator.config.state_dir / FILE
        self._saved = read_json(self._path, _SavedAlerts) or _SavedAlerts()
        self._rules = AlertRules(coordinator.settings, self._saved.raised)
        self._saving, self._stop = threading.Lock(), threading.Event()
        self._queues = [
            (f"webhook {number}", hook, deque(self._saved.waiting.get(_key(hook), ()), MAX_WAITING))
            for number, hook in enumerate(coordinator.settings.webhooks, 1)
        ]

    def __enter__(self) -> Self:
        self._coordinator.on_event(lambda event: self._queue(self._rules.see_event(event, time.monotonic())))
        self._coordinator.on_progress(self._on_progress)
        for queue in self._queues:
            threading.Thread(target=self._send, args=queue, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        """A post that hangs is not waited for. Its alert is saved, and sent again after the next start."""
        self._stop.set()
        self._save()

    def _on_progress(self) -> None:
        self._queue(self._rules.see_state(self._coordinator.snapshot(), time.monotonic()))
        self._save()

    def _queue(self, alerts: Iterable[Alert]) -> None:
        for alert, (name, hook, waiting) in product(alerts, self._queues):
            if alert.alert in hook.on:
                if len(waiting) == MAX_WAITING:
                    log.error("%s: too many alerts wait, so the oldest is given up", name)
                waiting.append(alert)

    def _save(self) -> None:
        # The coordinator reports a full disk itself.
        with self._saving, suppress(OSError):
            waiting = {_key(hook): list(waiting) for _, hook, waiting in self._queues}
            state = _SavedAlerts(raised=set(self._rules.raised), waiting=waiting)
            if self._path and state != self._saved:
                replace_file(self._path, msgspec.json.encode(state))
                self._saved = state

    def _send(self, name: str, hook: WebhookConfig, waiting: deque[Alert]) -> None:
        """Delivers one webhook's alerts, in order."""
        while not self._stop.wait(0 if waiting else _IDLE_S):
            if waiting and self._deliver(name, hook, alert := waiting[0]):
                # A full queue may have dropped it meanwhile.
                with suppress(ValueError, IndexError):
                    waiting.remove(alert)

    def _deliver(self, name: str, hook: WebhookConfig, alert: Alert) -> bool:
        """Says False if the service stops before the alert has arrived or been given up."""
        pause = FIRST_RETRY_S
        body = msgspec.json.encode(message(alert, hook.format, self._coordinator.settings.zone))
        for _ in range(MAX_TRIES):
            cause, final, wait = _post(hook.url, body)
            problem = cause and f"alerts are not arriving, because {cause}"
            if problem != self._checks.get(name, ""):
                log.warning("%s: %s", name, problem or "works again")
            self._checks[name] = problem
            if final:
                break
            if self._stop.wait(max(pause, min(wait, MAX_RETRY_AFTER_S))):
                return False
            pause = min(2 * pause, LAST_RETRY_S)
        if problem:
            log.error("%s: the alert %s of %s is given up", name, alert.alert, alert.area)
        return True


def _key(hook: WebhookConfig) -> str:
    return hashlib.sha256(f"{hook.url} {sorted(hook.on)}".encode()).hexdigest()[:16]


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
