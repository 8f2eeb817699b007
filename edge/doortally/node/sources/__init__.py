"""Where frames come from: a video file, a folder of frames, or a live camera."""

from pathlib import Path

from doortally.errors import UsageError
from doortally.node.sources.base import Capture, Source, redact
from doortally.node.sources.folder import FrameFolder
from doortally.node.sources.video import VideoFile

__all__ = ["Capture", "Source", "open_source", "redact"]


def open_source(source: str | Path, key: str = "source", capture: Capture | None = None) -> Source:
    """Open a source. `key` is the option or setting that named it, for error messages."""
    capture = capture or Capture()
    path = Path(source).expanduser()
    if path.is_dir():
        return FrameFolder(path, key, capture)
    if not path.exists():
        raise UsageError(f"{key}: {redact(str(source))} does not exist; check the path")
    return VideoFile(path, key, capture)
