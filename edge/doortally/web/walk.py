"""Why a track was no passage, in words for whoever walks the door."""

from doortally.counting.reports import Verdict

_BRIEF = "If a walk is missing, check the light, and that people face the camera."
_WHY: dict[str, str] = {
    Verdict.TOO_BRIEF: f"The face was seen too briefly to follow. {_BRIEF}",
    Verdict.STILL: "The face stayed where it was. If it is a poster or a screen, draw a zone over it.",
    Verdict.NO_APPROACH: "The face did not come nearer. Aim the camera so that people walk towards it.",
    Verdict.DID_NOT_LEAVE: "The face was lost inside the picture. If the person did pass, draw a line.",
    Verdict.DID_NOT_CROSS: "The face did not cross the line. If the person did pass, move the line.",
    Verdict.IGNORED: "The face ended inside an ignore zone. If the person did pass, shrink the zone.",
    Verdict.REFLECTION: "It was somebody's mirror image. Draw a zone over the glass.",
}


def explain(verdict: str) -> str:
    """Why a track was no passage, and what to do if it should have been."""
    return _WHY.get(verdict, f"The verdict was: {verdict.replace('_', ' ')}.")
