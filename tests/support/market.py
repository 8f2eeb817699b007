"""Market-1501's people, described by a clothes model that has not seen them, and days on which they visit."""

from dataclasses import replace

import numpy as np

from doortally.body.clothes import ClothesModel, load_clothes
from doortally.body.vectors import MODEL
from doortally.lab.photos import list_photos, person_numbers, read_photo
from doortally.lab.simulation.day import Plan, simulate
from doortally.lab.training.clothes import camera_of, fit_clothes


def held_out(data, fold, folds):
    """A model fitted without one fold's people, and for each of them the crops from each camera."""
    photos = list_photos(data / "market")
    tested = person_numbers(photos) % folds == fold
    people = {}
    for photo in (photo for photo, chosen in zip(photos, tested, strict=True) if chosen):
        people.setdefault(photo.person, {}).setdefault(camera_of(photo), []).append(read_photo(photo.path))
    fitted = fit_clothes([photo for photo, chosen in zip(photos, tested, strict=True) if not chosen])
    model = ClothesModel({**load_clothes().projections, MODEL: fitted})
    return model, [list(cameras.values()) for cameras in people.values()]


def described(model, people, change=lambda crop: crop):
    """For each person, a vector from each camera."""
    return [[model.describe([change(crop) for crop in crops]) for crops in cameras] for cameras in people]


def faceless(seed, **plan):
    return simulate(Plan(**plan), [[None, None]] * plan["visits"], seed)


def dressed(day, outfits, seed, *, leaving=None, changed=0.0):
    """Gives each visit the outfit that has been out longest, as two different cameras saw it.

    `leaving` holds the same outfits as the exit camera sees them. A share `changed` leave in another one.
    """
    rng, leaving, worn = np.random.default_rng(seed), leaving or outfits, {}
    free_since = -rng.random(len(outfits))
    for visit in np.argsort(day.entered):
        outfit = free_since.argmin()
        free_since[outfit] = day.left[visit]
        first, second = rng.permutation(len(outfits[outfit]))[:2]
        other = leaving[rng.integers(len(outfits))][0]
        out = other if rng.random() < changed else leaving[outfit][second]
        worn[visit] = {"in": outfits[outfit][first], "out": out}
    passages = [replace(each, clothes=worn[day.visit_of[each.id]][each.direction]) for each in day.passages]
    return replace(day, passages=passages)
