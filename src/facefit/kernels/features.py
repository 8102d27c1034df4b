"""An expert's view of the picture: the invariance step (MIX 6), descriptors and deformation features (10)."""

import math
from typing import Any

import numpy as np

from facefit._native.gradients import DESCRIPTOR, describe, integrate
from facefit._native.jit import inner
from facefit._native.sampling import Affine, Pixels, clamp, warp
from facefit._native.simd import LANES
from facefit.kernels.layers import NO_FLOOR, dense
from facefit.kernels.tables import AFFINE, MAX_FRAME, NETWORK, SIMILARITY, Tables, Work


@inner
def normalise(
    points: np.ndarray, prototype: np.ndarray, transform: int, nodes: np.ndarray
) -> tuple[Affine, float]:
    """Move flat points onto a centred prototype, into `nodes`. Gives the way back and the mean squared misfit."""
    count = len(points) // 2
    mean_x = mean_y = xx = xy = yy = ux = uy = vx = vy = uu = 0.0
    for i in range(count):
        mean_x += points[2 * i] / count
        mean_y += points[2 * i + 1] / count
    for i in range(count):
        x, y, u, v = (
            points[2 * i] - mean_x,
            points[2 * i + 1] - mean_y,
            prototype[2 * i],
            prototype[2 * i + 1],
        )
        xx, xy, yy, uu = xx + x * x, xy + x * y, yy + y * y, uu + u * u + v * v
        ux, uy, vx, vy = ux + u * x, uy + u * y, vx + v * x, vy + v * y
    spread, scale = xx * yy - xy * xy, math.sqrt(uu / (xx + yy))
    a, b, c, d = scale, 0.0, 0.0, scale
    if transform == AFFINE and spread > 1e-4 * (xx + yy) ** 2:  # collinear points have no affine map
        a, b = (ux * yy - uy * xy) / spread, (uy * xx - ux * xy) / spread
        c, d = (vx * yy - vy * xy) / spread, (vy * xx - vx * xy) / spread
    elif transform >= SIMILARITY:
        length = math.hypot(ux + vy, vx - uy)
        a = d = scale * (ux + vy) / length
        c = scale * (vx - uy) / length
        b = -c
    misfit = 0.0
    for i in range(count):
        x, y = points[2 * i] - mean_x, points[2 * i + 1] - mean_y
        nodes[2 * i], nodes[2 * i + 1] = a * x + b * y, c * x + d * y
        misfit += (nodes[2 * i] - prototype[2 * i]) ** 2 + (nodes[2 * i + 1] - prototype[2 * i + 1]) ** 2
    det = a * d - b * c
    return (d / det, -b / det, mean_x, -c / det, a / det, mean_y), misfit / count


@inner
def extent(points: np.ndarray, count: int) -> tuple[float, float, float, float]:
    x0 = y0 = math.inf
    x1 = y1 = -math.inf
    for i in range(count):
        x0, x1 = min(x0, points[2 * i]), max(x1, points[2 * i])
        y0, y1 = min(y0, points[2 * i + 1]), max(y1, points[2 * i + 1])
    return x0, y0, x1, y1


@inner
def describe_nodes(pixels: Pixels, back: Affine, count: int, stage: Any, work: Work) -> None:
    """Warp as much of the picture as the descriptors at `work.nodes` cover, and compute them."""
    size, near, far, nodes = stage["size"], stage["near_cell"], stage["far_cell"], work.nodes
    margin = 2 * max(near, far) + 1
    reach = MAX_FRAME // 2 - margin - LANES
    x0, y0, x1, y1 = extent(nodes, count)
    left, top = (
        int(clamp(x0 * size, -reach, 0.0)) - margin - 1,
        int(clamp(y0 * size, -reach, 0.0)) - margin - 1,
    )
    width, height = (
        int(clamp(x1 * size, 0.0, reach)) + margin + 2 - left,
        int(clamp(y1 * size, 0.0, reach)) + margin + 2 - top,
    )
    stride = (width + 1 + LANES) // LANES * LANES
    a, b, c, d = back[0] / size, back[1] / size, back[3] / size, back[4] / size
    corner = (a, b, back[2] + a * (left - 1) + b * (top - 1), c, d, back[5] + c * (left - 1) + d * (top - 1))
    warp(pixels, corner, height + 2, stride, work.row, work.small, work.frame)
    integrate(work.frame, stride, height, width, work.row, work.integral)
    scales = 2 if far else 1
    for index in range(count * scales):
        i, cell = index // scales, far if index % scales else near
        x, y = nodes[2 * i] * size - left, nodes[2 * i + 1] * size - top
        describe(work.integral, height, width, x, y, cell, work.row, work.descriptors[index * DESCRIPTOR :])


@inner
def project(tables: Tables, count: int, stage: Any, expert: Any, work: Work) -> None:
    """Fill `work.features` from the descriptors and from each node's offset from the prototype."""
    width, features, prototype = stage["width"], work.features, tables.floats[expert["prototype"] :]
    floor = 0.0 if expert["kind"] == NETWORK else NO_FLOOR
    inputs = tables.layers[expert["projection"]]["inputs"]
    dense(tables, expert["projection"], work.descriptors, inputs, features, width, floor)
    for i in range(2 * count):
        features[(i // 2 + 1) * width - 2 + i % 2] = stage["rigidity"] * (work.nodes[i] - prototype[i])
