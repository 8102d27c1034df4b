"""Laying a transparent picture over white, so that what was erased stays erased."""

import numpy as np

from facefit.images.strips import strips

OPAQUE = 255


def has_even_alpha(pixels: np.ndarray, level: int) -> bool:
    """Whether a picture's last channel is `level` throughout, which is 0 or, for uint8, OPAQUE."""
    if pixels[0, 0, -1] != level:
        return False
    values = pixels[..., -1]
    shift = 0
    if pixels.strides[2] == pixels.itemsize == 1:  # whole pixels, with alpha on top, compare much faster
        n_channels = pixels.shape[2]
        values = pixels.view(f"<u{n_channels}")
        shift = 8 * (n_channels - 1)
    return int(values.min() if level else values.max()) >> shift == level


def over_white(pixels: np.ndarray) -> np.ndarray:
    """A uint8 picture, (h, w, 2) or (h, w, 4), without its last channel; a view if it is opaque."""
    if has_even_alpha(pixels, OPAQUE):
        return pixels[..., :-1]
    result = np.empty(pixels[..., :-1].shape, np.uint8)
    for rows in strips(*pixels.shape[:2]):
        alpha = pixels[rows, :, -1].astype(np.uint16)
        for channel in range(pixels.shape[2] - 1):
            darkness = 255 - pixels[rows, :, channel]
            result[rows, :, channel] = 255 - (darkness * alpha + OPAQUE // 2) // OPAQUE
    return result
