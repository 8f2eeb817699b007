"""Serves each area's count as a read-only BACnet/IP device, for heating and ventilation."""

import asyncio
import zlib
from collections.abc import Iterable, Iterator
from threading import Event
from typing import Any

from bacpypes3.errors import ExecutionError
from bacpypes3.ipv4.app import NormalApplication
from bacpypes3.local.analog import AnalogInputObject
from bacpypes3.local.binary import BinaryInputObject
from bacpypes3.local.device import DeviceObject
from bacpypes3.pdu import IPv4Address

from doortally import __version__
from doortally.config.manager import BacnetConfig
from doortally.coordinator.service import Coordinator

MAX_SUBSCRIPTIONS = 5000
_EVERY_S = 0.5
# An object's number is ten times its area's, plus its place here. BACnet's numbers end at 4,194,302.
_POINTS, _AREA_NUMBERS = ("count", "low", "high", "full", "doubtful"), 419_430


class _ReadOnly(NormalApplication):  # type: ignore[misc]
    async def do_WritePropertyRequest(self, _: Any) -> None:
        raise ExecutionError(errorClass="property", errorCode="writeAccessDenied")

    do_WritePropertyMultipleRequest = do_WritePropertyRequest

    def add_subscription(self, subscription: Any) -> None:
        if sum(len(each.cov_subscriptions) for each in self._cov_detections.values()) >= MAX_SUBSCRIPTIONS:
            raise ExecutionError(errorClass="resources", errorCode="noSpaceToAddListElement")
        super().add_subscription(subscription)

    def cov_confirmation(self, _: Any, answer: asyncio.Future[Any]) -> None:
        """The library would log a traceback for each notification that a subscriber does not confirm."""
        if not answer.cancelled():
            answer.exception()


def _numbered(areas: Iterable[str]) -> Iterator[tuple[int, str]]:
    """A number comes from the area's id, so that adding or removing areas rewires no controller."""
    taken = set()
    for area in areas:
        number = zlib.crc32(area.encode()) % _AREA_NUMBERS
        while number in taken:
            number = (number + 1) % _AREA_NUMBERS
        taken.add(number)
        yield number, area


def _point(number: int, area: str, point: str, area_name: str) -> Any:
    shared = {"objectName": f"{area}.{point}", "description": area_name, "outOfService": False}
    if point in ("full", "doubtful"):
        return BinaryInputObject(objectIdentifier=("binary-input", number), polarity="normal", **shared)
    return AnalogInputObject(
        objectIdentifier=("analog-input", number), units="no-units", covIncrement=1.0, **shared
    )


async def serve_bacnet(
    coordinator: Coordinator, config: BacnetConfig, checks: dict[str, str], stop: Event
) -> None:
    """Runs until `stop`. It says in `checks` whether it has got its address, for which it keeps trying."""
    areas = coordinator.settings.areas
    device = DeviceObject(
        objectIdentifier=("device", config.device_id),
        objectName=f"doortally {config.device_id}",
        description=coordinator.settings.name or "",
        modelName="doortally",
        applicationSoftwareVersion=__version__,
    )
    application, points = _ReadOnly(device, IPv4Address(config.address)), {}
    for number, area in _numbered(areas):
        for instance, point in enumerate(_POINTS, 10 * number):
            points[area, point] = _point(instance, area, point, areas[area].name or area)
            application.add_object(points[area, point])
    unbound = f"{config.address} cannot be listened on; give an address of this machine, and a free port"
    while not stop.is_set():
        for area, state in coordinator.snapshot().areas.items():
            values = state.count, state.low, state.high, int(state.full), int(state.quality != "ok")
            for point, value in zip(_POINTS, values, strict=True):
                if points[area, point].presentValue != value:
                    points[area, point].presentValue = value
        await asyncio.sleep(_EVERY_S)
        checks["bacnet"] = "" if application.normal.server.local_transport else unbound
    application.normal.close()
