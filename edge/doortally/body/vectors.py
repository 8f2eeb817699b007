"""What a clothes vector is, and how two are compared. A coordinator needs no more than this.

A vector travels as a `Template`, so it is sealed, stored and kept out of logs as a face's is.
"""

from doortally.face.template import Template

# Each names the features and one model's file together. Give it a new number when either changes: vectors of
# different models cannot be compared. `GREY_MODEL` describes grey and infrared pictures.
MODEL, GREY_MODEL = "clothes1", "grey1"
DIMENSIONS = 80


def is_clothes(template: Template) -> bool:
    """Whether one of this release's models could have made the vector."""
    if not any(template.belongs_to(model, DIMENSIONS) for model in (MODEL, GREY_MODEL)):
        return False
    return abs(likeness(template, template) - 1) < 0.01


def likeness(a: Template, b: Template) -> float:
    """The cosine of two vectors, which have unit length: about 0 for strangers and 0.65 for one person."""
    return float(a.vector @ b.vector)
