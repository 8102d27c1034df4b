"""A cascade packed into flat arrays, and the scratch memory of a fit. Offsets of -1 mean "none"."""

from typing import NamedTuple

import numpy as np

TRANSFORMS = ("scale", "similarity", "affine")
SCALE, SIMILARITY, AFFINE = range(3)
GATES = ("distance", "view", "keep")
DISTANCE, VIEW, KEEP = range(3)
STILL, LINEAR, NETWORK, RESTART = range(4)

NEVER = -1e30  # a score that no fit falls below

MAX_FRAME = 384
MAX_CELL = 24
MAX_EXPERTS = 16


def _record(integers: str, reals: str = "") -> np.dtype:
    return np.dtype([(name, "i8") for name in integers.split()] + [(name, "f8") for name in reals.split()])


# `weights` counts bytes, in panels of 16 outputs; `scales` counts floats: 16 scales and 16 biases a panel.
LAYER = _record("count inputs outputs weights scales")
# A linear expert has `blocks` layers from `layer` on, and `extra` finds their points. A restart's is its shape.
EXPERT = _record("prototype projection kind layer blocks extra")
STAGE = _record(
    "near_cell far_cell transform width expert experts gate views "
    "local occlusion groups group_count pairs pair_count pair_weights neighbours neighbour_count affinity",
    "size sharpness rigidity halt reject bias spread slope offset zero_above",
)


class Tables(NamedTuple):
    stages: np.ndarray
    experts: np.ndarray
    layers: np.ndarray
    weights: np.ndarray  # int8
    floats: np.ndarray
    integers: np.ndarray


class Work(NamedTuple):
    """Scratch memory; each thread has its own. All but `crop` and `small` are float32."""

    crop: np.ndarray
    small: np.ndarray
    row: np.ndarray
    frame: np.ndarray
    integral: np.ndarray
    descriptors: np.ndarray
    features: np.ndarray
    units: np.ndarray  # a network's activations, and other short-lived values
    nodes: np.ndarray  # (p + parts, 2) the points in the prototype's frame
    opinions: np.ndarray  # (experts, 4 p + 2): each one's points, occlusion, error, score and gate weight
