"""Why a track was no passage, in words for whoever walks the door."""

from doortally.protocol.tracks import Verdict

_WHY: dict[str, str] = {
    Verdict.TOO_BRIEF: "The person was seen too briefly to follow. If a walk is missing, check the light.",
    Verdict.STILL: "The person stayed where they were. If it is a poster or a screen, draw a zone over it.",
    Verdict.NO_APPROACH: "The person did not come nearer. Aim the camera at their way, or draw a floor line.",
    Verdict.DID_NOT_LEAVE: "The person turned off or was lost in view. If they did pass, draw a floor line.",
    Verdict.DID_NOT_CROSS: "The person did not end across the line. If they did pass, move the line.",
    Verdict.IGNORED: "The person passed inside an ignore zone. If that should count, shrink the zone.",
    Verdict.OTHER_WAY: "The person crossed in the direction that this camera does not count.",
    Verdict.NO_FACE: "The person's face was never seen, and this camera has `hidden_faces: false`.",
}


def explain(verdict: str) -> str:
    """Why a track was no passage, and what to do if it should have been."""
    return _WHY.get(verdict, f"The verdict was: {verdict.replace('_', ' ')}.")
