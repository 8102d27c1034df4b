"""Closed eyes, which photo collections lack, drawn on open ones."""

import numpy as np

from facefit.schemes import SIDES
from facefit.training.data.synthetic.face import Face, lips_or_lids

_EYES = tuple(f"{side}_eye" for side in SIDES)
_CLOSING = (0.6, 1.2)  # the share of the eye that the lid comes down over
_MOST_CLOSING = 0.95
_WINK_SHARE = 0.25
# In widths of the eye: the skin above it that stretches, the lashes, and the rim of the lower lid.
_SKIN = 0.35
_LASHES = 0.08
_RIM = 0.04


def close_eyes(face: Face, random: np.random.Generator) -> None:
    """Close both eyes nearly or fully, or one of them."""
    closing = _draw_closing(random)
    eyes = random.permutation(_EYES)
    for name in eyes[: 1 if random.random() < _WINK_SHARE else 2]:
        _close(face, name, closing)


def wink(face: Face, random: np.random.Generator) -> None:
    _close(face, random.choice(_EYES), _draw_closing(random))


def _draw_closing(random: np.random.Generator) -> float:
    return min(random.uniform(*_CLOSING), _MOST_CLOSING)


def _close(face: Face, name: str, closing: float) -> None:
    eye = face.part(name)
    half = len(eye) // 2
    origin = eye[0]
    axis = eye[half] - origin + 1e-6
    outline = (eye - origin) / axis  # the corners are at 0 and 1

    region = face.region(eye, _SKIN * abs(axis))
    place = (region.places - origin) / axis
    upper, lower = lips_or_lids(outline, place.real)
    drop = closing * (lower - upper)
    # The skin stretches, the lashes move as they are, and what is left of the eye is squeezed under them.
    skin = ((place.imag - upper + _SKIN) / (_SKIN - _LASHES + drop)).clip(0, 1)
    gap = ((lower + _RIM - place.imag) / (lower - upper - drop + _RIM)).clip(0, 1)
    face.warp(region, origin + axis * (place - 1j * drop * np.minimum(skin, gap)))

    upper, lower = lips_or_lids(outline, outline[1:half].real)
    outline[1:half] += 1j * closing * (lower - upper)
    face.points[list(face.scheme.part(name))] = face.in_picture(origin + axis * outline)
