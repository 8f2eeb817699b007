"""OpenCV 5 has no face cascades."""

import cv2
import pytest

from doortally.errors import DoortallyError
from doortally.face.detector import Detector


def test_an_opencv_with_no_cascades_is_answered_with_what_to_install(tmp_path, monkeypatch):
    monkeypatch.setattr(cv2, "__file__", str(tmp_path / "__init__.py"))
    with pytest.raises(DoortallyError, match="pip install 'opencv-python-headless<5'"):
        Detector()
