"""Answers the installer's laptop, so that nobody needs a shell or a ladder.

It is a process of its own, so that it can mend a device whose other services do not start.
"""

import secrets
import time
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Literal, Self

from doortally.errors import DoortallyError
from doortally.fleet.device import layout, trial, uploads
from doortally.fleet.device.admin import CHUNK_BYTES, Answer, Ask, State, admin_topic, lock, unlock
from doortally.fleet.device.layout import AgentConfig, Layout
from doortally.fleet.device.programs import run_check, run_doortally
from doortally.protocol.link import Link, Message
from doortally.protocol.messages import Malformed, encode
from doortally.system.files import replace_file


class Agent:
    """Does one job at a time, and keeps the latest one's result for the laptop to fetch."""

    def __init__(self, config: AgentConfig) -> None:
        self._config, self._layout = config, Layout(config.root, config.release)
        self._answers = admin_topic(config.device, "answer")
        self.link = Link(config.broker, f"device-{config.device}")
        self.link.subscribe(admin_topic(config.device, "ask"), self._asked)
        self._run = ""
        self._worker = ThreadPoolExecutor(1, "agent")
        self._job: tuple[str, Future[bytes]] | None = None

    def __enter__(self) -> Self:
        self.link.__enter__()
        return self

    def __exit__(self, *_: object) -> None:
        self.link.__exit__(None, None, None)
        self._worker.shutdown(wait=False, cancel_futures=True)

    def _asked(self, message: Message) -> None:
        try:
            ask = unlock(message.payload, Ask, self._config.key)
        except Malformed:
            return
        if self._job and self._job[0] == ask.id:
            self._answer(ask, self._job[1])
            return
        if self._job:
            self._job[1].cancel()
        self._run = secrets.token_hex(4)
        self._job = ask.id, self._worker.submit(self._work, ask, message.payload)
        self._job[1].add_done_callback(lambda result: self._answer(ask, result))

    def _answer(self, ask: Ask, result: Future[bytes]) -> None:
        if result.cancelled():
            return
        if not result.done():
            answer = Answer(id=ask.id)
        elif error := result.exception():
            answer = Answer(id=ask.id, error=str(error) or type(error).__name__)
        else:
            data = result.result()
            part = data[ask.offset : ask.offset + CHUNK_BYTES]
            answer = Answer(id=ask.id, size=len(data), run=self._run, offset=ask.offset, data=part)
        self.link.publish(self._answers, lock(answer, self._config.key), qos=0)

    def _work(self, ask: Ask, message: bytes) -> bytes:
        own = self._layout.state("agent")
        refusal = own / layout.REFUSAL
        match ask.job:
            case "state":
                reason = refusal.read_text("utf-8") if refusal.exists() else None
                return encode(
                    State(
                        issued=self._config.issued,
                        release=self._layout.release,
                        time=time.time(),
                        refusal=reason,
                        route=self._layout.route,
                        architecture=layout.ARCHITECTURE,
                        updating=self._updating(),
                        outcome=trial.read_outcome(self._layout),
                    )
                )
            case "update":
                refusal.unlink(missing_ok=True)
                replace_file(own / layout.UPDATE, message)
                return b""
            case "upload" | "install" if self._updating():
                raise DoortallyError("it is in the middle of an update")
            case "upload":
                assert ask.part
                return encode(uploads.receive(self._layout, ask.part))
            case "install":
                replace_file(own / layout.ORDER, message)
                return b""
            case "drawings":
                cameras = (folder.name for folder in self._layout.services.glob("node-*"))
                paths = {
                    name.removeprefix("node-"): self._layout.state(name) / layout.DRAWING for name in cameras
                }
                return encode(
                    {camera: path.read_text("utf-8") for camera, path in paths.items() if path.exists()}
                )
            case "history":
                return run_doortally("device", "history", f"--state-dir={self._layout.state('coordinator')}")
            case "export":
                config = self._layout.services / "coordinator" / layout.CONFIG
                return run_doortally("export", *ask.arguments, "--gzip", f"--config={config}")
            case "check":
                return run_check(self._layout)

    def _updating(self) -> Literal["installing", "on trial"] | None:
        if trial.on_trial(self._layout):
            return "on trial"
        ordered = (self._layout.state("agent") / layout.ORDER).exists()
        return "installing" if ordered or trial.read_trial(self._layout) else None
