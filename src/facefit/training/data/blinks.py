"""Closed eyes, which photo collections lack, drawn on open ones."""

import numpy as np
from scipy.ndimage import map_coordinates

from facefit.schemes import Scheme
from facefit.training.data.crops import TrainingCrops

_SHARE = 0.08


def with_blinks(crops: TrainingCrops, scheme: Scheme, random: np.random.Generator) -> TrainingCrops:
    """The crops, and copies of a few with the eyes nearly or fully closed, if the scheme has eyes."""
    eyes = [scheme.parts.get(f"image_{side}_eye", ()) for side in ("left", "right")]
    both = list(sum(eyes, ()))
    if min(map(len, eyes)) < 6:
        return crops
    seen = ((crops.weights[:, both] == 1) & (crops.hidden[:, both] != 1)).all(axis=1)
    blinks = crops[random.permutation(np.flatnonzero(seen))[: int(_SHARE * min(len(crops), 5000))]]
    for image, points in zip(blinks.images, blinks.points, strict=True):
        closed = min(random.uniform(0.6, 1.2), 0.95)
        for eye in map(list, eyes):
            points[eye] = _close(image, points[eye] @ [1, 1j], closed)
    return crops + blinks


def _close(image: np.ndarray, eye: np.ndarray, closed: float) -> np.ndarray:
    """Stretch the upper lid down over a share of the eye, in place. `eye` runs clockwise from its left corner."""
    half = len(eye) // 2
    origin, axis = eye[0], eye[half] - eye[0] + 1e-6
    outline = (eye - origin) / axis  # the corners are at 0 and 1

    def lids(along: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The height of the upper lid, and how far it drops."""
        upper, lower = (
            np.interp(along, lid.real, lid.imag)
            for lid in (outline[: half + 1], outline[[0, *range(-1, -half - 1, -1)]])
        )
        return upper, closed * np.maximum(lower - upper, 0)

    grid = (np.arange(image.shape[1]) + 1j * np.arange(image.shape[0])[:, None] - origin) / axis
    near = np.abs(grid - 0.5) < 0.8
    place = grid[near]
    upper, drop = lids(place.real)
    # The skin stretches, the lashes move as they are, and what is left of the eye is squeezed under them.
    skin = ((place.imag - upper + 0.35) / (0.27 + drop)).clip(0, 1)
    gap = ((upper + drop / closed + 0.04 - place.imag) / (drop / closed - drop + 0.04)).clip(0, 1)
    source = origin + axis * (place - 1j * drop * np.minimum(skin, gap))
    image[near] = map_coordinates(image, [source.imag, source.real], order=1, mode="nearest")
    outline[1:half] += 1j * lids(outline[1:half].real)[1]
    moved = origin + axis * outline
    return np.column_stack([moved.real, moved.imag])
