"""The driver for a Raspberry Pi's own camera connector."""

import os
from collections.abc import Generator
from functools import cache, partial

import cv2

from doortally.counting.frames import Chroma, Frame
from doortally.node.sources.base import CAMERA_SIZE, Capture
from doortally.node.sources.live import READ_TIMEOUT, CameraError
from doortally.node.sources.pictures import Orientation, stretched, yuv_to_bgr
from doortally.node.sources.waiting import Grab
from doortally.system.arrays import Image

# Twice the rate at which the pipeline looks, and short enough an exposure for a walking face.
_DEFAULT_FPS = 20.0


def pi_camera(number: int, capture: Capture) -> Generator[Grab | None, None, None]:
    from picamera2 import Picamera2

    if number >= len(Picamera2.global_camera_info()):
        raise CameraError("is not connected; switch the board off, and check the ribbon cable")
    camera = Picamera2.__new__(Picamera2)
    try:
        camera.__init__(number)
    except (IndexError, RuntimeError):
        # Picamera2 has made a pipe by now, and only closes the writing end of a camera that did open.
        if hasattr(camera, "notifyme_w"):
            os.close(camera.notifyme_w)
        raise CameraError("is in use; stop the program that is using it", refused=True) from None
    try:
        # Left alone, a small picture is cut from the middle of the sensor. Half its size sees the whole view.
        whole_view = tuple(side // 2 for side in camera.sensor_resolution)
        camera.configure(
            camera.create_video_configuration(
                main={"format": "YUV420", "size": capture.size or _uncropped(*camera.sensor_resolution)},
                raw={"size": whole_view},
                controls={"FrameRate": capture.fps or _DEFAULT_FPS},
            )
        )
        width, height = camera.camera_configuration()["main"]["size"]
        camera.start()
        while True:
            planes = camera.capture_array("main", wait=READ_TIMEOUT)
            yield Grab(partial(_frame, planes, width, capture), planes[:height:8, :width], size=planes.size)
    except TimeoutError:
        # With a request still pending, closing the camera would wait for ever.
        camera.cancel_all_and_flush()
        raise CameraError("gives no frame; check the ribbon cable", stalled=True) from None
    finally:
        camera.close()


def _uncropped(sensor_width: int, sensor_height: int) -> tuple[int, int]:
    """The usual height at the sensor's own shape. Any other shape would be cut out of the view."""
    height = CAMERA_SIZE[1]
    return round(height * sensor_width / sensor_height / 16) * 16, height


def _frame(planes: Image, width: int, capture: Capture, time: float) -> Frame:
    """`planes` holds Y, then U and V, in rows that may be longer than the picture is wide."""
    height, turn = len(planes) * 2 // 3, Orientation.clockwise(capture.rotate)

    def colour() -> Image:
        return turn(stretched(cv2.cvtColor(planes, cv2.COLOR_YUV2BGR_I420)[:, :width], capture.aspect))

    def chroma() -> Chroma:
        u, v = planes[height:].reshape(2, height // 2, -1)[:, :, : width // 2]
        return Chroma(turn(u), turn(v), yuv_to_bgr())

    return Frame(turn(stretched(planes[:height, :width], capture.aspect)), time, cache(colour), cache(chroma))
