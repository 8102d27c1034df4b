"""How many bits of its integers a picture uses: cameras store 10, 12 or 14 bits in 16."""

import numpy as np

from facefit.images.strips import strips

DEPTH_STEP = 2  # depths are even
HOT_SHARE = 0.01  # at most this share of a picture's samples can be hot pixels


def bit_depth(samples: np.ndarray, least: int = 8) -> int:
    """The least even depth that holds a picture, leaving aside its saturated and hot pixels.

    Saturated samples have every bit set, and are white at any depth. Hot ones are rare, and fill no 3×3 block.

    Args:
        samples: (h, w) or (h, w, channels) integers, none negative.
        least: an even depth that is known to be needed.
    """
    largest = int(samples.max())
    depth = largest.bit_length() + largest.bit_length() % DEPTH_STEP
    ceiling = largest - 1 if largest == 2**depth - 1 else largest
    while depth > least and not _has_content(samples, 2 ** (depth - DEPTH_STEP), ceiling):
        depth -= DEPTH_STEP
    return max(depth, least)


def top_bits(samples: np.ndarray, depth: int) -> np.ndarray:
    """The top 8 of `depth` bits as uint8. Larger values become white."""
    result = np.empty(samples.shape, np.uint8)
    for rows in strips(*samples.shape[:2]):
        shifted = samples[rows] >> (depth - 8)
        result[rows] = shifted if shifted.itemsize == 1 else shifted.clip(0, 255)
    return result


def _has_content(samples: np.ndarray, low: int, high: int) -> bool:
    """Whether the values from `low` to `high` are too many, or too close together, to be hot pixels."""
    n_found = 0
    for rows in strips(*samples.shape[:2]):
        strip = samples[rows.start : rows.stop + 2]  # a block may reach into the next strip
        found = (strip >= low) & (strip <= high)
        n_found += int(np.count_nonzero(found[: rows.stop - rows.start]))
        columns = found[:-2] & found[1:-1] & found[2:]
        blocks = columns[:, :-2] & columns[:, 1:-1] & columns[:, 2:]
        if n_found > HOT_SHARE * samples.size or blocks.any():
            return True
    return False
