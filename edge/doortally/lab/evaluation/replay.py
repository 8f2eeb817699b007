"""Recorded passages through the coordinator's own logic, in simulated time: `doortally eval replay`."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from msgspec import Struct

from doortally.body.clothes import load_clothes, shrunk
from doortally.config.services import AreaConfig, CoordinatorConfig, pack_beside
from doortally.config.yamlfile import quote, read_yaml, suggest
from doortally.errors import NoFaceError, UsageError
from doortally.face.pack import Pack, load_pack
from doortally.face.template import Template
from doortally.lab.evaluation.passage_file import RecordedPassage, read_passages
from doortally.lab.photos import read_photo, warn_of
from doortally.occupancy.inputs import Passage, SiteSettings
from doortally.occupancy.site import Site
from doortally.protocol.events import Event

_AREA, _DOOR = "hall", "front"
# Seconds between ticks. The service ticks far more often, which would only make a replay slow.
_TICK = 30.0
_AFTER_THE_LAST = 3600.0


class ReplayConfig(Struct, frozen=True, kw_only=True):
    """A coordinator's file. A replay has no use for its other keys, so they may be left out."""

    coordinator: CoordinatorConfig | None = None
    pack: str = "lbp"
    broker: Any = None
    state_dir: Any = None
    prefix: Any = None
    node: Any = None


@dataclass(frozen=True, slots=True)
class Delivery:
    """A passage, and the time at which it reaches the coordinator."""

    arrives: float
    passage: Passage


def replay_file(
    path: Path, start: float | None, pack_name: str | None, config: Path | None
) -> Iterator[Event]:
    """Every fault in the files is raised before the first event."""
    given = read_yaml(config, ReplayConfig) if config else ReplayConfig()
    if config and given.coordinator is None:
        raise UsageError(f"{config}: coordinator: is missing; add that section")
    coordinator = given.coordinator or CoordinatorConfig(areas={_AREA: AreaConfig()})
    recorded = read_passages(path)
    start = int(path.stat().st_mtime) if start is None else start
    pack = load_pack(
        pack_name or (pack_beside(config, given.pack) if config else given.pack),
        scoring_only=not any(passage.photo for passage in recorded),
    )
    deliveries = _deliveries(recorded, coordinator, pack, start)
    end = (deliveries[-1].arrives if deliveries else start) + _AFTER_THE_LAST
    return play(Site(SiteSettings.of(coordinator), pack, start), deliveries, start, end)


def play(site: Site, deliveries: Sequence[Delivery], start: float, end: float) -> Iterator[Event]:
    """`deliveries` are in order of arrival. At the `end`, every match becomes final."""
    clock = start
    for delivery in [*deliveries, None]:
        while clock < (delivery.arrives if delivery else end):
            yield from site.tick(clock)
            # There is no store, so the changed records are dropped.
            site.changes()
            clock += _TICK
        yield from site.passage(delivery.passage, delivery.arrives) if delivery else site.flush(end)


def _deliveries(
    recorded: Sequence[RecordedPassage], coordinator: CoordinatorConfig, pack: Pack, start: float
) -> list[Delivery]:
    """Each door has a node for each direction, which delivers its passages in order."""
    area, doors = next(iter(coordinator.areas)), coordinator.doors
    faces, clothes = _faces(recorded, pack), _clothes(recorded)
    cut_off_until: dict[str, float] = {}
    deliveries = []
    for index, row in enumerate(recorded):
        door = row.door or next(iter(doors), _DOOR)
        if doors and door not in doors:
            raise UsageError(f"{row.place}: door: there is no door {quote(door)}; {suggest(door, doors)}")
        node = f"{door}-{row.direction}"
        cut_off_until[node] = max(cut_off_until.get(node, 0), row.arrives)
        time = start + row.time
        # Each row is a different passage, so its track overlaps those of the rows just before it.
        passage = Passage(
            str(index), node, door, row.direction, time, faces.get(row.photo),
            area=area, since=time - 3, clothes=clothes.get(row.body),
        )  # fmt: skip
        deliveries.append(Delivery(start + cut_off_until[node], passage))
    return sorted(deliveries, key=lambda delivery: delivery.arrives)


def _faces(recorded: Sequence[RecordedPassage], pack: Pack) -> dict[Path | None, Template | None]:
    """The template of each photo. One that shows no face has none, as a passage with a hidden face."""
    faces: dict[Path | None, Template | None] = {}
    faceless = []
    for row in recorded:
        if row.photo and row.photo not in faces:
            try:
                faces[row.photo] = pack.template([(read_photo(row.photo), None)])
            except NoFaceError:
                faces[row.photo] = None
                faceless.append(row.photo)
            except UsageError as error:
                raise UsageError(f"{row.place}: photo: {error}") from None
    warn_of("no face found", faceless, "counted without a template")
    return faces


def _clothes(recorded: Sequence[RecordedPassage]) -> dict[tuple[Path, ...], Template | None]:
    """The vector of each row's crops."""
    clothes: dict[tuple[Path, ...], Template | None] = {}
    for row in recorded:
        if row.body and row.body not in clothes:
            try:
                clothes[row.body] = load_clothes().describe([shrunk(read_photo(crop)) for crop in row.body])
            except UsageError as error:
                raise UsageError(f"{row.place}: body: {error}") from None
    return clothes
