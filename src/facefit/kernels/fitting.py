"""The cascade's one loop. Fitting runs all of it; training runs it a stage at a time."""

import math
from typing import Any

import numpy as np

from facefit._native.jit import inner, kernel
from facefit._native.sampling import MAX_SIDE, Pixels, clamp, shrink
from facefit.kernels.features import describe_nodes, extent, normalise, project
from facefit.kernels.judging import judge, sigmoid
from facefit.kernels.layers import NO_FLOOR, dense
from facefit.kernels.regressing import apply_lean, estimate_pose, regress
from facefit.kernels.tables import DISTANCE, KEEP, NEVER, VIEW, Tables, Work

NEGLIGIBLE = 0.02  # an expert with less than this of the best one's weight is not consulted
FARTHEST = 1e7  # no coordinate leaves this range, whatever a wild fit does


@inner
def run_stage(pixels: Pixels, points: np.ndarray, view: int, stage: Any, tables: Tables, work: Work) -> int:
    """Move flat points by one stage, and leave the experts' joint opinion in the last row of `work.opinions`.

    Gives the expert with the most weight, or -1 if the score says to halt.
    """
    count, experts, opinions = len(points) // 2, stage["experts"], work.opinions
    score, weight, verdict = 4 * count, 4 * count + 1, work.opinions[-1]
    likeliest = -math.inf
    for index in range(experts):
        prior = -math.inf if stage["gate"] == KEEP and index != view % experts else 0.0
        if stage["gate"] == DISTANCE and experts > 1:  # MIX 16
            prototype = tables.floats[tables.experts[stage["expert"] + index]["prototype"] :]
            prior = -stage["sharpness"] * normalise(points, prototype, stage["transform"], work.nodes)[1]
        opinions[index, weight], likeliest = prior, max(likeliest, prior)

    described = projected = best = -1
    for index in range(experts):
        expert, opinion = tables.experts[stage["expert"] + index], opinions[index]
        if opinion[weight] < likeliest + math.log(NEGLIGIBLE):
            opinion[weight] = -math.inf
            continue
        back, _ = normalise(points, tables.floats[expert["prototype"] :], stage["transform"], work.nodes)
        if expert["prototype"] != described:  # experts with one prototype share a frame
            describe_nodes(pixels, back, count, stage, work)
            described, projected = expert["prototype"], -1
        if expert["projection"] != projected:
            project(tables, count, stage, expert, work)
            projected = expert["projection"]
            if stage["local"] >= 0:
                verdict[score] = judge(tables, count, stage, work, verdict[2 * count :])
                if verdict[score] > stage["halt"]:
                    return -1
        for k in range(2 * count, weight):  # what a linear regressor has no opinion on
            opinion[k] = verdict[k]
        regress(tables, count, stage["width"], expert, work, opinion)
        if stage["local"] >= 0:
            opinion[score] = verdict[score]
        length, zoom = 0.0, 0.5 * math.log(abs(back[0] * back[4] - back[1] * back[3]))
        for i in range(count):
            x, y = opinion[2 * i], opinion[2 * i + 1]
            opinion[2 * i], opinion[2 * i + 1] = back[0] * x + back[1] * y, back[3] * x + back[4] * y
            opinion[3 * count + i] += zoom
            length += (x * x + y * y) / count
        if stage["gate"] == VIEW:  # HPR 4 to 6
            dense(tables, stage["views"], work.features, 0, work.units, 0, NO_FLOOR)
            opinion[weight] = math.log(sigmoid(work.units[index]) + 1e-30) - stage["sharpness"] * math.sqrt(
                length
            )
        if best < 0 or opinion[weight] > opinions[best, weight]:
            best = index

    best, total = max(best, 0), 1.0
    for k in range(weight):
        verdict[k] = opinions[best, k]
    for index in range(experts):  # MIX 17, as a running mean
        share = math.exp(opinions[index, weight] - opinions[best, weight])
        if stage["gate"] == DISTANCE and index != best and share > 0:
            total += share
            for k in range(weight):
                verdict[k] += np.float32(share / total) * (opinions[index, k] - verdict[k])
    for k in range(2 * count):
        points[k] += verdict[k]
    return best


@inner
def _crop(pixels: Pixels, points: np.ndarray, detail: float, work: Work) -> Any:
    """The surroundings of the points in grey, no finer than the cascade needs. The points move into it."""
    x0, y0, x1, y1 = extent(points, len(points) // 2)
    size = max(x1 - x0, y1 - y0)
    factor, margin = int(clamp(size / max(detail, 100.0), 1.0, MAX_SIDE)), 0.4 * size
    window = (x0 - margin, y0 - margin, x1 + margin, y1 + margin)
    crop, placement = shrink(pixels, window, factor, work.row, work.crop)
    for k in range(len(points)):
        points[k] = (points[k] - placement[1 + k % 2]) / placement[0]
    return crop, placement


@kernel
def fit(
    pixels: Pixels,
    origins: np.ndarray,
    tables: Tables,
    work: Work,
    first: int,
    detail: float,
    screened: np.ndarray,
    points: np.ndarray,
    views: np.ndarray,
    outputs: np.ndarray,
) -> None:
    """Fit each row of flat `points` in place, in the picture that starts `origins[row]` bytes further on.

    `detail` is the size of the finest stage, and `screened` says which shapes may be
    rejected early. A row of `outputs` gets the occlusion (p), the error (p), the score, the number of stages
    run, and the pose (3).
    """
    lean, pose = tables.experts[-2], tables.experts[-1]
    count, verdict = points.shape[1] // 2, work.opinions[-1]
    for row in range(len(points)):
        shape, out, view = points[row], outputs[row], views[row]
        picture = Pixels(pixels.data, pixels.origin + origins[row], *pixels[2:])
        factor, left, top, cropped = 1.0, 0.0, 0.0, False
        for k in range(len(verdict)):
            verdict[k] = 0.0
        out[2 * count + 1] = 0
        for index in range(first, len(tables.stages)):
            stage = tables.stages[index]
            if stage["reject"] > NEVER and not screened[row]:
                continue
            if not cropped and 2 * stage["size"] >= detail:  # coarse stages look far, but read few rows
                (picture, (factor, left, top)), cropped = _crop(picture, shape, detail, work), True
            chosen = run_stage(picture, shape, view, stage, tables, work)
            out[2 * count + 1] += 1
            if verdict[4 * count] < stage["reject"]:
                verdict[4 * count] = -math.inf
                break
            if chosen < 0:
                break
            view = chosen if stage["experts"] > 1 else view
        if pose["prototype"] >= 0:
            estimate_pose(tables, pose, shape, work, out[2 * count + 2 :])
        if lean["prototype"] >= 0:
            apply_lean(tables, lean, shape, work)
        views[row], out[2 * count] = view, verdict[4 * count]
        for k in range(2 * count):
            place = shape[k] * factor + (top if k % 2 else left)
            if not abs(place) < FARTHEST:
                out[2 * count] = -math.inf
            shape[k] = clamp(place, -FARTHEST, FARTHEST)
        for i in range(count):
            inside = (
                -0.5 <= shape[2 * i] <= pixels.width - 0.5 and -0.5 <= shape[2 * i + 1] <= pixels.height - 0.5
            )
            out[i] = sigmoid(clamp(verdict[2 * count + i], -30.0, 30.0)) if inside else 1.0
            out[count + i] = factor * math.exp(clamp(verdict[3 * count + i], -30.0, 30.0))
