from xml.etree import ElementTree

import cv2
import numpy as np
import pytest

from doortally import Detector, DoortallyError
from doortally.face.cascade import load_cascade, stock_cascade
from doortally.face.detector import grid, scan_level


def windows(boxes):
    return {tuple(box) for box in np.asarray(boxes).tolist()}


def opencv(path, gray, scale_factor, min_neighbors, min_size):
    classifier = cv2.CascadeClassifier(str(path))
    return windows(
        classifier.detectMultiScale(gray, scale_factor, min_neighbors, minSize=(min_size, min_size))
    )


def assert_same_windows(ours, theirs):
    assert len(theirs) > 50
    assert len(ours & theirs) >= 0.99 * len(theirs)
    assert len(ours - theirs) <= 0.01 * len(theirs)


def shortened(path, stages, folder):
    """A cascade cut to its first stages, which passes many windows of any picture."""
    tree = ElementTree.parse(path)
    kept = tree.find("cascade/stages")
    del kept[stages:]
    tree.write(folder / path.name, xml_declaration=True)
    return folder / path.name


@pytest.mark.parametrize("name", ["frontalface_alt", "frontalface_default", "frontalface_alt2"])
@pytest.mark.parametrize(("scale_factor", "min_size"), [(1.15, 40), (1.3, 0)])
def test_finds_opencvs_windows_in_real_pictures(data, name, scale_factor, min_size):
    path = stock_cascade(name)
    detector = Detector(path, scale_factor=scale_factor, min_neighbors=0, min_size=min_size)
    pictures = sorted(data.glob("bioid/*.jpg"))[::60] + sorted(data.glob("chokepoint/exit_stills/*"))[5::30]
    ours, theirs = set(), set()
    for picture in pictures:
        gray = cv2.imread(str(picture), cv2.IMREAD_GRAYSCALE)
        ours |= {(picture, box) for box in windows(detector.detect(gray))}
        theirs |= {(picture, box) for box in opencv(path, gray, scale_factor, 0, min_size)}
    assert_same_windows(ours, theirs)


@pytest.mark.parametrize(
    "name", ["frontalface_alt", "frontalface_default", "frontalface_alt2", "profileface"]
)
def test_finds_opencvs_windows_in_random_pictures_of_any_size_and_contrast(name, tmp_path):
    path = shortened(stock_cascade(name), 3, tmp_path)
    detector = Detector(path, scale_factor=1.25, min_neighbors=0, min_size=0)
    random = np.random.default_rng(1)
    ours, theirs = set(), set()
    for n in range(12):
        size = random.integers(18, 140, 2).tolist()
        # Large black and white blocks give the largest sums, which 16 bits must survive.
        blocks = (
            random.integers(0, 256, (12, 12), np.uint8)
            if n % 2
            else random.integers(0, 2, (9, 9), np.uint8) * 255
        )
        gray = cv2.resize(blocks, size)
        ours |= {(n, box) for box in windows(detector.detect(gray))}
        theirs |= {(n, box) for box in opencv(path, gray, 1.25, 0, 0)}
    assert_same_windows(ours, theirs)


def test_groups_windows_as_opencv_does(data):
    gray = cv2.imread(str(data / "bioid/BioID_0000.jpg"), cv2.IMREAD_GRAYSCALE)
    boxes = Detector().detect(gray)
    assert len(boxes) == 1
    assert windows(boxes) == opencv(stock_cascade(), gray, 1.15, 3, 40)


@pytest.mark.parametrize("step", [1, 2])
def test_a_masked_scan_finds_exactly_the_wanted_windows(step, tmp_path):
    cascade = load_cascade(shortened(stock_cascade(), 2, tmp_path))
    random = np.random.default_rng(step)
    level = cv2.resize(random.integers(0, 256, (30, 30), np.uint8), (128, 150))
    shape = grid(cascade, (128, 150), step)[::-1]
    everything = windows(scan_level(cascade, level, np.ones(shape, np.uint8), step=step))
    wanted = (random.random(shape) < 0.5).astype(np.uint8)
    wanted[3:5] = wanted[20:45] = 0
    expected = {(x, y) for x, y in everything if wanted[y // step, x // step]}
    assert len(expected) > 50
    assert windows(scan_level(cascade, level, wanted, step=step)) == expected


@pytest.mark.parametrize("shape", [(0, 0), (1, 1), (19, 500), (100, 100)])
def test_a_blank_or_tiny_picture_gives_an_empty_array(shape):
    boxes = Detector(min_size=0).detect(np.zeros(shape, np.uint8))
    assert boxes.shape == (0, 4)
    assert boxes.dtype == np.int32


def test_views_and_read_only_arrays_give_the_same_boxes(data):
    gray = cv2.imread(str(data / "bioid/BioID_0000.jpg"), cv2.IMREAD_GRAYSCALE)[::-1, ::-1].copy()
    gray.flags.writeable = False
    view = gray[::-1, 3:-2]
    detector = Detector(min_neighbors=0, min_size=0)
    assert windows(detector.detect(view)) == windows(detector.detect(view.copy())) != set()


def test_wrong_input_is_named(tmp_path):
    (tmp_path / "notes.xml").write_text("<a/>")
    for make, words in [
        (lambda: Detector(tmp_path / "absent.xml"), "absent.xml: No such file"),
        (lambda: Detector(tmp_path / "notes.xml"), "not a Haar cascade"),
        (lambda: Detector(stock_cascade("upperbody")), "tilted"),
        (lambda: Detector(scale_factor=1), "scale_factor"),
        (lambda: Detector().detect(np.zeros((50, 50, 3), np.uint8)), "cvtColor"),
    ]:
        with pytest.raises(DoortallyError, match=words):
            make()
