"""Carries a page's requests about its door's walk test or audit to the coordinator, which keeps those."""

import secrets
from concurrent.futures import Future
from contextlib import suppress

from msgspec.structs import replace

from doortally.errors import DoortallyError
from doortally.protocol.door_tests import DoorAnswer, DoorRequest, Tap
from doortally.protocol.link import Link, Message
from doortally.protocol.messages import Malformed, Topics, decode, encode

ANSWER_S = 3.0


class DoorTestRelay:
    def __init__(self, link: Link, topics: Topics, node: str) -> None:
        self._link, self._topic = link, topics.from_node(node, "test")
        self._waiting: dict[str, Future[DoorAnswer]] = {}
        link.subscribe(topics.to_node(node, "test"), self._received)

    def ask(self, request: DoorRequest) -> DoorAnswer:
        """Waits until the coordinator has stored what the request changes."""
        serial = secrets.token_hex(8)
        answer = self._waiting[serial] = Future()
        try:
            self._link.publish(self._topic, encode(replace(request, serial=serial)), qos=0)
            return answer.result(ANSWER_S)
        except TimeoutError:
            if request.start:
                # The request may only be held up, and must not start a test when it arrives after all.
                cancel = Tap(test=request.start.id, id=serial, button="cancel")
                self._link.publish(self._topic, encode(DoorRequest(taps=(cancel,))), qos=0)
            raise DoortallyError("the coordinator does not answer") from None
        finally:
            self._waiting.pop(serial, None)

    def _received(self, message: Message) -> None:
        with suppress(Malformed):
            answer = decode(message.payload, DoorAnswer)
            if waiting := self._waiting.pop(answer.serial, None):
                waiting.set_result(answer)
