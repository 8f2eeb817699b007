"""Doorway cameras that count who is inside."""

from importlib import import_module
from typing import TYPE_CHECKING

from doortally.errors import DoortallyError, NoFaceError

if TYPE_CHECKING:
    from doortally.face.detector import Detector
    from doortally.face.pack import load_pack

__version__ = "0.3.0"
__all__ = ["Detector", "DoortallyError", "NoFaceError", "load_pack"]

# numba and OpenCV take a second to import, which `doortally --help` should not pay.
_LAZY = {"Detector": "doortally.face.detector", "load_pack": "doortally.face.pack"}


def __getattr__(name: str) -> object:
    if name not in _LAZY:
        raise AttributeError(f"module 'doortally' has no attribute {name!r}")
    return getattr(import_module(_LAZY[name]), name)
