"""Events in plain words, for someone who watches the demo."""

from datetime import datetime

from rich.console import Console

from doortally.protocol.events import Entered, Event, Exited, Revised


class Narrator:
    """Visits have random ids. Here they are numbered in order of entry, to be easy to follow."""

    def __init__(self, console: Console) -> None:
        self._console = console
        self._began: datetime | None = None
        self._visits: dict[str, int] = {}
        # The visit that each exit is now thought to end, and when it happened. Some are reported late.
        self._exits: dict[str, int | None] = {}
        self._left_at: dict[str, datetime] = {}
        self._count = 0

    def tell(self, event: Event) -> None:
        self._count = event.count
        if isinstance(event, Entered):
            self._visits[event.visit] = len(self._visits) + 1
            self._say(event, "green", f"visit {len(self._visits)} begins at the {event.door} door")
        elif isinstance(event, Exited):
            self._left_at[event.id] = event.time
            self._exits[event.id] = self._visits.get(event.visit or "")
            self._say(event, "cyan", self._match(event))
        elif isinstance(event, Revised):
            visit = self._visits.get(event.visit or "")
            # Most revisions only say that a match is final.
            if self._exits.get(event.revises) != visit:
                self._exits[event.revises] = visit
                self._say(event, "yellow", f"on second thoughts, {self._match(event)}")
        else:
            self._say(event, "yellow", event.reason.replace("_", " "))

    def sum_up(self, leavers: list[int], turned_back: int) -> None:
        """Set what was counted beside the truth: exit k really ended entry `leavers[k]`."""
        counted = len(self._visits), len(self._exits)
        self._console.print(
            f"\nSimulated: {len(leavers)} in, {len(leavers)} out, and {turned_back} who turned back."
            f"\nCounted:   {counted[0]} in, {counted[1]} out, {self._count} inside."
        )
        if counted == (len(leavers), len(leavers)):
            in_order = sorted(self._left_at, key=self._left_at.__getitem__)
            right = sum(self._exits[exit_] == who + 1 for exit_, who in zip(in_order, leavers, strict=True))
            self._console.print(f"Matched:   {right} of {len(leavers)} exits with the same person's entry.")

    def _match(self, event: Exited | Revised) -> str:
        if event.visit not in self._visits:
            return "no entry matches this person"
        visit = self._visits[event.visit]
        if event.dwell_s is None:
            return f"visit {visit} ends, at a guess"
        return f"visit {visit} ends after {event.dwell_s:.0f} s ({event.confidence:.0%} sure)"

    def _say(self, event: Event, colour: str, what: str) -> None:
        self._began = self._began or event.time
        minutes, seconds = divmod(max(0, round((event.time - self._began).total_seconds())), 60)
        self._console.print(
            f"{minutes:3}:{seconds:02}  [{colour}]{event.event_type:<9}[/] {what:<38} "
            f"inside: [bold]{event.count}[/] {'#' * min(event.count, 20)}".rstrip()
        )
