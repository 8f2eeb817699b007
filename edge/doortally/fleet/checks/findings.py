"""The result of one check."""

from collections.abc import Iterable, Iterator
from typing import Literal

from msgspec import Struct

# `unknown` is for what this machine cannot tell, or what an earlier failure hides.
Level = Literal["ok", "unknown", "warning", "failed"]


class Finding(Struct, frozen=True):
    """`subject` is a node's id, `coordinator` or `board`."""

    check: str
    level: Level
    detail: str
    remedy: str = ""
    subject: str = "board"

    @classmethod
    def of(cls, check: str, problem: object, level: Level = "failed") -> "Finding":
        """From one of the product's own messages, which give the cause and then the remedy."""
        detail, _, remedy = str(problem).partition("; ")
        return cls(check, level, detail, remedy or "mend that, then check again")

    @property
    def problem(self) -> str:
        return f"{self.detail}; {self.remedy}" if self.level in ("warning", "failed") else ""


def lines(findings: Iterable[Finding]) -> Iterator[str]:
    subject = None
    for finding in findings:
        if finding.subject != subject:
            yield (subject := finding.subject)
        level = finding.level.upper() if finding.problem else finding.level
        yield f"  {level:8} {finding.check:14} {finding.detail}"
        if finding.remedy:
            yield f"  {'':8} {'':14} -> {finding.remedy}"


def passed(findings: Iterable[Finding]) -> bool:
    return all(finding.level != "failed" for finding in findings)
