"""The driver for a Raspberry Pi's own camera connector."""

from collections.abc import Generator
from functools import cache, partial

import cv2

from doortally.counting.frames import Frame
from doortally.node.sources.base import CAMERA_SIZE, Capture
from doortally.node.sources.live import READ_TIMEOUT, CameraError, Grab
from doortally.node.sources.pictures import Orientation
from doortally.system.arrays import Image

# Twice the rate at which the pipeline looks, and short enough an exposure for a walking face.
_DEFAULT_FPS = 20.0


def pi_camera(number: int, capture: Capture) -> Generator[Grab | None, None, None]:
    from picamera2 import Picamera2

    try:
        camera = Picamera2(number)
    except (IndexError, RuntimeError):
        raise CameraError("is not connected, or is in use; check the ribbon cable") from None
    try:
        # Left alone, a small picture is cut from the middle of the sensor. Half its size sees the whole view.
        whole_view = tuple(side // 2 for side in camera.sensor_resolution)
        camera.configure(
            camera.create_video_configuration(
                main={"format": "YUV420", "size": capture.size or CAMERA_SIZE},
                raw={"size": whole_view},
                controls={"FrameRate": capture.fps or _DEFAULT_FPS},
            )
        )
        width, height = camera.camera_configuration()["main"]["size"]
        turn = Orientation.clockwise(capture.rotate)
        camera.start()
        while True:
            planes = camera.capture_array("main", wait=READ_TIMEOUT)
            yield Grab(partial(_frame, planes, width, turn), planes[:height:8, :width])
    except TimeoutError:
        # With a request still pending, closing the camera would wait for ever.
        camera.cancel_all_and_flush()
        raise CameraError("gives no frame; check the ribbon cable", stalled=True) from None
    finally:
        camera.close()


def _frame(planes: Image, width: int, turn: Orientation, time: float) -> Frame:
    """`planes` holds Y, then U and V, in rows that may be longer than the picture is wide."""
    colour = cache(lambda: turn(cv2.cvtColor(planes, cv2.COLOR_YUV2BGR_I420)[:, :width]))
    return Frame(turn(planes[: len(planes) * 2 // 3, :width]), time, colour)
