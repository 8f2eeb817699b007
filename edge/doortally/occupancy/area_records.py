"""Writes an area's records as they change, and reads them back after a restart."""

from collections.abc import Mapping

import msgspec

from doortally.body.vectors import MODEL, is_clothes
from doortally.face.bayes import JointBayes
from doortally.face.template import Template
from doortally.occupancy.matching.area_statistics import AreaStatistics
from doortally.occupancy.matching.assignment import Assignment
from doortally.occupancy.matching.calibration import MAX_CAMERAS
from doortally.occupancy.matching.gallery import Sighting
from doortally.occupancy.matching.looks import Looks
from doortally.occupancy.records import Journal, Learnt, Seen, Tally, decode, stored, template_keys

_COMMANDS_REMEMBERED = 1000


class AreaRecords:
    """`saved` holds this area's records and any templates that are still of use."""

    def __init__(
        self, area: str, bayes: JointBayes, journal: Journal, now: float, saved: Mapping[str, bytes]
    ) -> None:
        self._area, self._journal = area, journal
        self._unsaved = 0
        self.tally = stored(saved, f"area/{area}", Tally, Tally(now, now))
        self._cameras: list[str] = stored(saved, f"cameras/{area}", list[str], [])
        self._commands: list[str] = stored(saved, f"commands/{area}", list[str], [])
        learnt: Learnt | None = stored(saved, f"learnt/{area}", Learnt, None)
        looks = Looks(bayes)
        looks.faces.restore(learnt.pairs if learnt else [])
        looks.clothes.restore(learnt.clothes_pairs if learnt and learnt.clothes_model == MODEL else [])
        self.assignment = Assignment(bayes, looks, AreaStatistics(learnt.statistics if learnt else None))
        self.assignment.watched_since = self.tally.watched_since
        self._restore(saved, now)

    def camera(self, name: str, leaving: bool) -> int:
        """The camera's number: even for entries and odd for exits."""
        side = "out/" if leaving else "in/"
        if side + name not in self._cameras:
            self._cameras.append(side + name)
            self._journal.records[f"cameras/{self._area}"] = self._cameras
        rank = [camera for camera in self._cameras if camera.startswith(side)].index(side + name)
        return 2 * (rank % MAX_CAMERAS) + leaving

    def is_new_command(self, id_: str) -> bool:
        if id_ in self._commands:
            return False
        self._commands = [*self._commands[1 - _COMMANDS_REMEMBERED :], id_]
        self._journal.records[f"commands/{self._area}"] = self._commands
        return True

    def write(self, sighting: Sighting, *, template: bool = False) -> None:
        seen = msgspec.convert(sighting, Seen, from_attributes=True)
        if sighting.leaving:
            seen.visit = sighting.partner.id if sighting.partner else None
        else:
            seen.returned = float(self.assignment.returned[sighting.slot])
            seen.returned_at = float(self.assignment.returned_at[sighting.slot])
        self._journal.records[self._key(sighting)] = seen
        if template:
            self._journal.records |= {key: vector.to_bytes() for key, vector in _vectors(sighting).items()}

    def erase(self, sighting: Sighting) -> None:
        self._journal.records[self._key(sighting)] = None
        self._journal.records |= dict.fromkeys(_vectors(sighting))
        self._unsaved += 1

    def write_learnt(self) -> None:
        """Statistics are written seldom: a crash loses a little experience, and nothing else."""
        looks = self.assignment.looks
        if self._unsaved >= max(40, 20 * looks.faces.pairs):
            self._journal.records[f"learnt/{self._area}"] = Learnt(
                self.assignment.statistics.saved(), looks.faces.saved(), looks.clothes.saved(), MODEL
            )
            self._unsaved = 0

    def _key(self, sighting: Sighting) -> str:
        return f"{'exit' if sighting.leaving else 'visit'}/{self._area}/{sighting.id}"

    def _restore(self, saved: Mapping[str, bytes], now: float) -> None:
        assignment = self.assignment
        kinds = (f"visit/{self._area}/", f"exit/{self._area}/")
        records = [(key, decode(key, value, Seen)) for key, value in saved.items() if key.startswith(kinds)]
        visits: dict[str | None, Sighting] = {}
        # Visits come first, so that each exit finds its partner.
        records.sort(key=lambda record: (record[1].camera % 2, record[1].arrived, record[1].time))
        for key, seen in records:
            id_ = key.rpartition("/")[2]
            keys = template_keys(id_)
            template, clothes = (Template.from_bytes(saved[key]) if key in saved else None for key in keys)
            if clothes and not is_clothes(clothes):
                # Another release made it, with another model.
                clothes = self._journal.records[keys[1]] = None
            sighting = Sighting(id_, seen.door, seen.camera, seen.time, template, seen.time_uncertain)
            sighting.seen_by, sighting.arrived, sighting.clothes = seen.seen_by, seen.arrived, clothes
            if sighting.leaving:
                assignment.add_exit(sighting)
                sighting.pair(visits.get(seen.visit))
            else:
                assignment.add_visit(sighting)
                assignment.returned[sighting.slot] = seen.returned
                assignment.returned_at[sighting.slot] = seen.returned_at
                visits[id_] = sighting
        for _ in range(5 if records else 0):
            assignment.solve(now, 10)
            assignment.refit(now)


def _vectors(sighting: Sighting) -> dict[str, Template]:
    """What describes the person, by the key under which it is stored."""
    both = zip(template_keys(sighting.id), (sighting.template, sighting.clothes), strict=True)
    return {key: vector for key, vector in both if vector}
