"""Our packs against Eigenfaces, Fisherfaces, grid LBP and Gabor jets, all on our own landmarks.

    python benchmarks/classic_features.py PACK...

Each pack must have been trained without the people of folds 7 and 8, which are the LFW test. On ORL the
gallery has one photo of each person, or five. With five, Eigenfaces and Fisherfaces are fitted to the
gallery, as is their custom; otherwise they are fitted to LFW's other people.
"""

import sys

from face_data import DATA, ListedPairs, faces_of, split, table  # isort: skip

import cv2
import numpy as np
from skimage.feature import local_binary_pattern
from skimage.filters import gabor_kernel
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.metrics.pairwise import additive_chi2_kernel

from doortally import load_pack
from doortally.face.alignment import moved, similarity, warp
from doortally.face.features import unit
from doortally.face.landmarks import NAMES
from doortally.face.lbp import SIDE
from doortally.lab.evaluation.gallery import seen_people
from doortally.lab.evaluation.identification import identify
from doortally.lab.photos import list_photos, person_numbers

SHAPE = load_pack("lbp").backends[0].shape
# The outline of a face moves with its pose, so it has no say in alignment.
ANCHORS = [i for i, name in enumerate(NAMES) if not name.endswith(("cheek", "temple", "jaw", "chin"))]
JET = 33
GABORS = np.array(
    [
        np.pad(kernel, [((99 - side) // 2,) * 2 for side in kernel.shape])[
            JET : 2 * JET, JET : 2 * JET
        ].ravel()
        for wavelength in 3 * np.sqrt(2) ** np.arange(5)
        for angle in np.arange(8) * np.pi / 8
        for kernel in [gabor_kernel(1 / wavelength, angle)]
    ],
    np.complex64,
)
GABORS -= GABORS.mean(axis=1, keepdims=True)


def aligned(face):
    matrix = similarity(face.landmarks.points[ANCHORS], SHAPE[ANCHORS])
    return warp(face.gray, matrix, SIDE), moved(face.landmarks.points, matrix)


def inner(face):
    """Brow to chin and cheek to cheek: 96 by 84 pixels."""
    middle = SIDE // 2
    return aligned(face)[0][middle - 50 : middle + 46, middle - 42 : middle + 42]


def pixels(face):
    small = cv2.resize(inner(face), None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    return cv2.equalizeHist(small).ravel().astype(np.float32)


def grid_lbp(face):
    bins = local_binary_pattern(inner(face), 8, 2, "nri_uniform").astype(int).reshape(8, 12, 7, 12)
    return np.bincount((bins + np.arange(56).reshape(8, 1, 7, 1) * 59).ravel(), None, 56 * 59).astype(
        np.float32
    )


def gabor_jets(face):
    picture, points = aligned(face)
    patches = np.array([cv2.getRectSubPix(picture, (JET, JET), point.tolist()).ravel() for point in points])
    return unit(np.abs(patches.astype(np.complex64) @ GABORS.T)).ravel()


def cosine(project):
    return lambda a, b: unit(project(a)) @ unit(project(b)).T


def eigenfaces(rows, _):
    return cosine(PCA(min(150, len(rows) // 4), whiten=True, random_state=0).fit(rows).transform)


def fisherfaces(rows, people):
    pca = PCA(min(200, len(rows) // 4), random_state=0).fit(rows)
    components = min(80, len(set(people)) - 1, pca.n_components)
    lda = LinearDiscriminantAnalysis(n_components=components).fit(pca.transform(rows), people)
    return cosine(lambda x: lda.transform(pca.transform(x)))


def of_pack(pack):
    def score(a, b):
        return pack.bayes.scores(a, np.ones(len(a)), b, np.ones(len(b)))

    return f"`{pack.name}`", lambda face: pack.describe([face]).vector, score


def main():
    packs = [load_pack(name) for name in sys.argv[1:]]
    train_photos, test_photos = split(most_each=10, singles=False)
    if not packs or any(seen_people(pack, test_photos) for pack in packs):
        sys.exit(__doc__)
    train = zip(faces_of(train_photos), person_numbers(train_photos), strict=True)
    train_rows, train_people = map(
        np.array, zip(*[(pixels(face), who) for face, who in train if face], strict=True)
    )
    pairs, lfw_faces = ListedPairs(test_photos), faces_of(test_photos)
    orl_photos = list_photos(DATA / "orl")
    orl_faces, orl_people = faces_of(orl_photos), person_numbers(orl_photos)
    assert all(orl_faces)
    enrolled = np.array([int(photo.path.stem) <= 5 for photo in orl_photos])

    def measure(name, describe, score=None, fit=None):
        score = score or fit(train_rows, train_people)
        listed = [(lfw_faces[a], lfw_faces[b]) for a, b in zip(pairs.a, pairs.b, strict=True)]
        scores = [
            score(describe(a)[None], describe(b)[None]).item() if a and b else np.nan for a, b in listed
        ]
        orl = np.array([describe(face) for face in orl_faces])
        matrix = score(orl, orl)
        one = identify(lambda a, b: matrix[np.ix_(a, b)], orl_people, 40).ranks[0]
        score = fit(orl[enrolled], orl_people[enrolled]) if fit else score
        named = orl_people[enrolled][score(orl[~enrolled], orl[enrolled]).argmax(axis=1)]
        return name, pairs.accuracy(scores), one, float((named == orl_people[~enrolled]).mean())

    methods = [
        ("Eigenfaces", pixels, None, eigenfaces),
        ("Fisherfaces", pixels, None, fisherfaces),
        ("grid LBP, chi-square", grid_lbp, additive_chi2_kernel),
        ("Gabor jets", gabor_jets, cosine(lambda x: x)),
        *map(of_pack, packs),
    ]
    table(
        ["features", "LFW accuracy", "ORL rank 1, one photo", "five photos"], (measure(*m) for m in methods)
    )


if __name__ == "__main__":
    main()
