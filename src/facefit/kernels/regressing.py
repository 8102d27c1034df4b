"""From an expert's features to its step, and from fitted points to the head's pose."""

import math
from typing import Any

import numpy as np

from facefit._native.jit import inner
from facefit._native.sampling import clamp
from facefit._native.simd import LANES, load16, store
from facefit.kernels.features import normalise
from facefit.kernels.layers import NO_FLOOR, dense
from facefit.kernels.tables import LINEAR, NETWORK, RESTART, SIMILARITY, Tables, Work


@inner
def regress(tables: Tables, count: int, width: int, expert: Any, work: Work, opinion: np.ndarray) -> None:
    """Write the step, in the prototype's frame, at the start of `opinion`; a network fills in the rest too."""
    features, units, layer = work.features, work.units, expert["layer"]
    if expert["kind"] == LINEAR:
        members = tables.integers[expert["extra"] :]
        for block in range(layer, layer + expert["blocks"]):
            size = tables.layers[block]["inputs"] // width
            for i in range(size):
                for k in range(0, width, LANES):
                    store(units, i * width + k, load16(features, members[i] * width + k))
            steps = units[size * width :]
            dense(tables, block, units, 0, steps, 0, NO_FLOOR)
            for i in range(2 * size):
                opinion[2 * members[i // 2] + i % 2] = steps[i]
            members = members[size:]
    elif expert["kind"] == NETWORK:
        hidden = tables.layers[layer]["outputs"]
        joint = units[hidden:]
        direct = joint[hidden + 5 * count + LANES :]
        dense(tables, layer, features, 0, units, 0, 0.0)
        dense(tables, layer + 1, units, 0, joint, 0, 0.0)
        for k in range(0, hidden, LANES):
            store(units, k, load16(units, k) + load16(joint, k))
        dense(tables, layer + 2, units, 0, joint, 0, NO_FLOOR)
        dense(tables, layer + 3, features, width, direct, 4, NO_FLOOR)
        for i in range(count):
            gate = clamp(joint[5 * i + 4], 0.0, 2.0)
            opinion[2 * i] = joint[5 * i] + gate * direct[4 * i]
            opinion[2 * i + 1] = joint[5 * i + 1] + gate * direct[4 * i + 1]
            opinion[2 * count + i] = joint[5 * i + 2] + direct[4 * i + 2]
            opinion[3 * count + i] = joint[5 * i + 3] + direct[4 * i + 3]
        opinion[4 * count] = joint[5 * count]
    else:
        for i in range(2 * count):
            opinion[i] = (
                tables.floats[expert["extra"] + i] - work.nodes[i] if expert["kind"] == RESTART else 0.0
            )


@inner
def apply_lean(tables: Tables, expert: Any, points: np.ndarray, work: Work) -> None:
    back, _ = normalise(points, tables.floats[expert["prototype"] :], SIMILARITY, work.nodes)
    offsets = tables.floats[expert["extra"] :]
    for k in range(0, len(points), 2):
        points[k] += back[0] * offsets[k] + back[1] * offsets[k + 1]
        points[k + 1] += back[3] * offsets[k] + back[4] * offsets[k + 1]


@inner
def estimate_pose(tables: Tables, expert: Any, points: np.ndarray, work: Work, angles: np.ndarray) -> None:
    """Pitch, yaw and roll in degrees, where the rotation is Rx(-pitch) Ry(yaw) Rz(roll)."""
    units, rows, prototype = work.units, work.row, tables.floats[expert["prototype"] :]
    back, _ = normalise(points, prototype, SIMILARITY, units)
    for i in range(len(points)):
        units[i] -= prototype[i]
    dense(tables, expert["layer"], units, 0, units[len(points) :], 0, 0.0)
    dense(tables, expert["layer"] + 1, units, 0, rows, 0, NO_FLOOR)
    xx = xy = yy = 0.0
    for k in range(3):
        x, y = back[0] * rows[k] + back[1] * rows[3 + k], back[3] * rows[k] + back[4] * rows[3 + k]
        rows[k], rows[3 + k] = x, y
        xx, xy, yy = xx + x * x, xy + x * y, yy + y * y
    # The nearest orthonormal rows are (M Mᵀ)^(-1/2) M, which has a closed form for two rows.
    root = math.sqrt(xx * yy - xy * xy)
    scale = 1.0 / (root * math.sqrt(xx + yy + 2 * root))
    for k in range(3):
        x, y = rows[k], rows[3 + k]
        rows[k], rows[3 + k] = scale * ((yy + root) * x - xy * y), scale * ((xx + root) * y - xy * x)
    angles[0] = math.degrees(math.atan2(rows[5], rows[0] * rows[4] - rows[1] * rows[3]))
    angles[1] = math.degrees(math.asin(clamp(rows[2], -1.0, 1.0)))
    angles[2] = math.degrees(math.atan2(-rows[1], rows[0]))
