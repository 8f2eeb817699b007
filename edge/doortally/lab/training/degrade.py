"""Makes a photo look as a doorway camera would have taken it: small, blurred, backlit, noisy, compressed."""

import cv2
import numpy as np

from doortally.system.arrays import Box, Floats, Image

_FACE_WIDTHS = (40, 90)


def degrade(picture: Image, box: Box, random: np.random.Generator) -> tuple[Image, Floats]:
    """The degraded picture, and the 2×3 matrix from the old pixels to the new."""
    rows, columns = picture.shape[:2]
    zoom = min(1.0, float(np.exp(random.uniform(*np.log(_FACE_WIDTHS)))) / box[2])
    # A camera over the door sees the face a little foreshortened.
    size = max(round(columns * zoom), 1), max(round(rows * zoom * random.uniform(0.92, 1.03)), 1)
    light: Image = cv2.resize(picture, size, interpolation=cv2.INTER_AREA).astype(np.float32) / 255
    light = cv2.filter2D(light, -1, _blur(random))

    shading = cv2.resize(
        random.normal(0, 0.22, (3, 3)).astype(np.float32), size, interpolation=cv2.INTER_CUBIC
    )
    light *= np.exp(shading[..., None] if light.ndim == 3 else shading)
    light = cv2.pow(np.maximum(light, 0), random.uniform(0.7, 1.4))
    # Against the light a face is dim and veiled by glare.
    levels = light * random.uniform(80, 250) + random.uniform(0, 40)
    noise = random.standard_normal(size[::-1], np.float32) * random.uniform(0.3, 2.5)
    levels += noise[..., None] if light.ndim == 3 else noise
    quality = (cv2.IMWRITE_JPEG_QUALITY, int(random.integers(45, 95)))
    _, jpeg = cv2.imencode(".jpg", np.clip(levels, 0, 255).astype(np.uint8), quality)
    out = cv2.imdecode(jpeg, cv2.IMREAD_UNCHANGED)
    assert out is not None
    across, down = size[0] / columns, size[1] / rows
    return out, np.array(((across, 0, (across - 1) / 2), (0, down, (down - 1) / 2)))


def _blur(random: np.random.Generator) -> Floats:
    """A lens's softness, drawn out along the direction of motion."""
    y, x = np.mgrid[-3:4, -3:4]
    angle, soft = random.uniform(0, np.pi), random.uniform(0.3, 0.8)
    along, across = x * np.cos(angle) + y * np.sin(angle), y * np.cos(angle) - x * np.sin(angle)
    kernel: Floats = np.exp(-0.5 * ((along / (soft + random.uniform(0, 0.6))) ** 2 + (across / soft) ** 2))
    kernel /= kernel.sum()
    return kernel
