"""The cascade's one loop. Fitting runs all of it, and training a stage at a time."""

import math
from dataclasses import dataclass

import numpy as np
from numba import types

from facefit._native.jit import array, inner, kernel
from facefit._native.memory import Floats, Points, Struct, as_points, span_of, struct_at, struct_type, tail
from facefit._native.sampling import PICTURES, Pixels, forget_windows, pixels_of
from facefit._native.scalars import sigmoid
from facefit._native.simd import larger, smaller
from facefit.cascade.heads import PackedHead, run_head
from facefit.cascade.stages import HALTED, PackedStage, run_stage
from facefit.cascade.workspace import WORKSPACE

FARTHEST = 1e7  # no coordinate leaves this range, whatever a wild fit does
ABSENT = -1  # in place of an output's start


@dataclass(frozen=True, eq=False)
class Plan(Struct):
    """A whole cascade, packed."""

    n_points: int
    stages: tuple[PackedStage, ...]
    heads: tuple[PackedHead, ...]
    width: int  # of a row of results
    score_start: int
    confidence_start: int
    occlusion_start: int


_PLAN = struct_type(Plan)


@inner
def _finish(plan: Plan, pixels: Pixels, shape: Points, results: Floats) -> None:
    is_lost = False
    for i in range(plan.n_points):
        x, y = shape[i]
        is_lost |= not math.fabs(x) + math.fabs(y) < FARTHEST
        shape[i] = smaller(larger(x, -FARTHEST), FARTHEST), smaller(larger(y, -FARTHEST), FARTHEST)
        is_inside = -0.5 <= x <= pixels.width - 0.5 and -0.5 <= y <= pixels.height - 0.5
        if plan.occlusion_start != ABSENT and not is_inside:
            results[plan.occlusion_start + i] = 1.0
    if plan.score_start != ABSENT:
        score = -math.inf if is_lost else larger(results[plan.score_start], -math.inf)
        results[plan.score_start] = score
        results[plan.confidence_start] = sigmoid(score)


@kernel(
    types.intp,
    types.intp,
    PICTURES,
    array(types.int32),
    types.intp,
    types.intp,
    types.boolean,
    array(types.float32, 3),
    array(types.int32),
    array(types.float32, 2),
)
def fit(
    plan_address: int,
    workspace_address: int,
    pictures: np.ndarray,
    picture_indices: np.ndarray,
    first: int,
    last: int,
    with_heads: bool,
    shapes: np.ndarray,
    views: np.ndarray,
    results: np.ndarray,
) -> None:
    """Run stages `first` to `last - 1` on each shape, in place, and then the heads. Any coordinates are safe.

    Requires n shapes of the plan's points, n valid indices of pictures, n views of at least 0, (n, width) results,
    and stages that exist.
    """
    plan = struct_at(plan_address, _PLAN)
    work = struct_at(workspace_address, WORKSPACE)
    for face in range(len(shapes)):
        pixels = pixels_of(pictures, span_of(picture_indices)[face])
        shape = as_points(tail(span_of(shapes), 2 * plan.n_points * face), plan.n_points)
        row = tail(span_of(results), plan.width * face)
        forget_windows(work.sampler)
        has_halted = False
        for index in range(first, last):
            view = run_stage(plan.stages[index], pixels, shape, span_of(views)[face], row, work)
            has_halted = view == HALTED
            if has_halted:
                break
            span_of(views)[face] = view
        if with_heads:
            for index in range(len(plan.heads)):
                if not (has_halted and plan.heads[index].scorer):
                    run_head(plan.heads[index], pixels, shape, row, work)
        _finish(plan, pixels, shape, row)


@kernel(array(types.float64, 2), array(types.float64, 2), types.float64, array(types.float32, 3))
def place_in_boxes(start: np.ndarray, boxes: np.ndarray, limit: float, shapes: np.ndarray) -> int:
    """Fill (n, p, 2) shapes as `geometry.placed` would, which is slow for one box.

    Gives how many of the (n, 4) boxes come before the first that is empty or beyond the limit.
    """
    count = len(start)
    for row in range(len(boxes)):
        box = tail(span_of(boxes), 4 * row)
        if not (-limit < box[0] < box[2] < limit and -limit < box[1] < box[3] < limit):
            return row
        size = math.sqrt((box[2] - box[0]) * (box[3] - box[1]))
        shape = as_points(tail(span_of(shapes), 2 * count * row), count)
        for i in range(count):
            x, y = span_of(start)[2 * i], span_of(start)[2 * i + 1]
            shape[i] = x * size + (box[0] + box[2]) / 2, y * size + (box[1] + box[3]) / 2
    return len(boxes)
