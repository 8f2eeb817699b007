"""What a clothes vector is, and how two are compared. A coordinator needs no more than this.

A vector travels as a `Template`, so it is sealed, stored and kept out of logs as a face's is.
"""

from doortally.face.template import Template

# Names the features and `clothes.npz` together. Give it a new number when either changes: vectors of
# different models cannot be compared.
MODEL = "clothes1"
DIMENSIONS = 80


def is_clothes(template: Template) -> bool:
    """Whether this release's model could have made the vector."""
    if not template.belongs_to(MODEL, DIMENSIONS):
        return False
    return abs(likeness(template, template) - 1) < 0.01


def likeness(a: Template, b: Template) -> float:
    """The cosine of two vectors, which have unit length: about 0 for strangers and 0.65 for one person."""
    return float(a.vector @ b.vector)
