import cv2
import numpy as np
import pytest

from doortally.lab.simulation.faces import FaceModel, Head, _oval


@pytest.fixture(scope="session")
def portrait():
    """A 200-pixel photo of an invented person, and the box of the face. Each take is posed and lit anew."""
    model = FaceModel.load()

    def take(person, number=0):
        head, random = model.head(np.random.default_rng(person)), np.random.default_rng([person, number])
        x, y, width, height = head.box
        centre = x + width / 2, y + height / 2
        matrix = cv2.getRotationMatrix2D(centre, random.uniform(-8, 8), 80 / width)
        matrix[:, 2] += np.subtract((100, 100), centre)
        layer = cv2.warpAffine(head.picture, matrix, (200, 200)).astype(np.float32)
        alpha = layer[..., 3:] / 255
        light = np.linspace(*random.uniform(0.6, 1.1, 2), 200)[:, None]
        picture = (layer[..., :3] * alpha + 120 * (1 - alpha)) * light + random.normal(0, 2, (200, 200, 1))
        return picture.clip(0, 255).astype(np.uint8), (60, 60, 80, 80)

    return take


@pytest.fixture(scope="session")
def faces(portrait, tmp_path_factory):
    """Twelve people with three photos each, named and paired as LFW has it. Folds hold four people each."""
    folder = tmp_path_factory.mktemp("faces")
    for person in range(12):
        (folder / f"P_{person}").mkdir()
        for number in (1, 2, 3):
            path = folder / f"P_{person}" / f"P_{person}_{number:04}.jpg"
            cv2.imwrite(str(path), portrait(person, number)[0])
    lines = ["3\t4"]
    for first in (0, 4, 8):
        lines += [f"P_{first + i}\t1\t2" for i in range(4)]
        lines += [f"P_{first + i}\t1\tP_{first + (i + 1) % 4}\t3" for i in range(4)]
    (folder / "pairs.txt").write_text("\n".join(lines) + "\n")
    return folder


def head_in(photo, box):
    """The oval around the face in any photo, for a simulated walker to wear."""
    x, y, width, height = box
    alpha = _oval(photo.shape, (x + width / 2, y + 0.42 * height), (0.56 * width, 0.76 * height), 0.12)
    return Head(np.dstack([photo, np.rint(alpha * 255).astype(np.uint8)]), box)
