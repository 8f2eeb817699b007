"""`doortally site update`. The coordinator goes first, since it hears older nodes but not newer ones."""

import secrets
import time
from collections.abc import Callable
from contextlib import suppress

from doortally.errors import DoortallyError
from doortally.fleet.device.admin import CHUNK_BYTES, Order, Part, Route, State, compatible, is_older
from doortally.fleet.laptop import authority
from doortally.fleet.laptop.bundle import Payload
from doortally.fleet.laptop.project import Project
from doortally.fleet.laptop.remote import Remote
from doortally.system.progress import Meter, meters

# More would only share the same Wi-Fi, and leave more doors blind at once.
AT_ONCE = 3
# To install, restart, fail every check and go back, on the slowest board: this many times the patience.
_VERDICT = 135
POLL_S = 2.0


class Rollout:
    def __init__(self, project: Project, remote: Remote, bundle: dict[Route, Payload], older: bool) -> None:
        self._project, self._remote, self._bundle, self._older = project, remote, bundle, older
        self._results: dict[str, str | DoortallyError] = {}
        self._stopped = False

    def run(self, devices: list[str]) -> bool:
        """Prints each device's fate. Once an update has failed, no other is begun."""
        due: dict[str, Payload] = {}
        for device, plan in self._remote.each(devices, self._plan):
            if isinstance(plan, Payload):
                due[device] = plan
            else:
                self._results[device] = plan
        hub = self._project.site.hub
        nodes = [device for device in due if device != hub]
        # Each route has a body of its own, so each is tried on one node first.
        first = list({due[device].route: device for device in reversed(nodes)}.values())
        stages = [[hub], *([device] for device in first), [device for device in nodes if device not in first]]
        with meters() as meter:
            for stage in stages:
                self._results |= self._remote.each(
                    [device for device in stage if device in due],
                    lambda device: self._attempt(device, due[device], meter),
                    AT_ONCE,
                )
        for device in devices:
            result = self._results[device]
            print(f"{device}:", result if isinstance(result, str) else f"FAILED: it {result}")
        return not any(isinstance(result, DoortallyError) for result in self._results.values())

    def _plan(self, device: str) -> Payload | str:
        state = self._remote.state(device)
        if (payload := self._bundle.get(state.route)) is None:
            raise DoortallyError(f"needs a bundle with the {state.route} in it")
        if payload.compatible != compatible(state.route, state.architecture):
            return f"passed over, since it needs the release's bundle for {state.architecture}"
        if state.updating:
            raise DoortallyError("is in the middle of an update; try again in a few minutes")
        if payload.release == state.release:
            return f"up to date, on {state.release}"
        if is_older(payload.release, state.release) and not self._older:
            raise DoortallyError(f"runs {state.release}; to go back to {payload.release}, add --older")
        return payload

    def _attempt(self, device: str, payload: Payload, meter: Callable[[str, int], Meter]) -> str:
        if self._stopped:
            return "not updated, since another device failed"
        try:
            return self._update(device, payload, meter(device, payload.size))
        except DoortallyError:
            self._stopped = True
            raise

    def _update(self, device: str, payload: Payload, meter: Meter) -> str:
        self._send(device, payload, meter)
        vault = self._project.vault
        signature = authority.sign_release(vault.authority, vault.endorsements, payload.manifest)
        order = Order(id=secrets.token_hex(8), name=payload.name, signature=signature, older=self._older)
        self._remote.ask(device, "install", order=order)
        state = self._verdict(device, order, lambda stage: meter(stage, payload.size))
        assert state.outcome
        if state.outcome.problem:
            meter("failed", payload.size)
            raise DoortallyError(f"runs {state.release}: {state.outcome.problem}")
        meter("done", payload.size)
        return f"updated to {state.release}"

    def _send(self, device: str, payload: Payload, meter: Meter) -> None:
        """The first part is empty. Its answer says how much is there from an earlier try."""
        offset, data = 0, b""
        with payload.body() as body:
            while True:
                part = Part(name=payload.name, size=payload.size, offset=offset, data=data)
                offset = self._remote.upload(device, part)
                meter("sending", offset)
                if offset >= payload.size:
                    return
                body.seek(offset)
                data = body.read(CHUNK_BYTES)

    def _verdict(self, device: str, order: Order, show: Callable[[str], None]) -> State:
        deadline = time.monotonic() + _VERDICT * self._remote.patience
        show("installing")
        while time.monotonic() < deadline:
            # It is silent while it restarts.
            with suppress(DoortallyError):
                state = self._remote.state(device)
                if state.outcome and state.outcome.id == order.id and not state.updating:
                    return state
                show(state.updating or "installing")
            time.sleep(POLL_S)
        raise DoortallyError("has not come back from its update; switch it off and on, then run `site check`")
