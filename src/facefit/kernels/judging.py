"""HPR's fit score (8, 9) and its occlusion, regularised by label propagation."""

import math
from typing import Any

import numpy as np

from facefit._native.jit import inner
from facefit._native.sampling import clamp
from facefit.kernels.layers import NO_FLOOR, dense
from facefit.kernels.tables import Tables, Work

SURELY_HIDDEN, SURELY_VISIBLE = 0.9, 0.02
SWEEPS = 4


@inner
def sigmoid(logit: float) -> float:
    return 1.0 / (1.0 + math.exp(-logit))


@inner
def _pairwise_score(tables: Tables, count: int, stage: Any, nodes: np.ndarray) -> float:
    integers, at = tables.integers, stage["groups"]
    for group in range(count, count + stage["group_count"]):  # a group is its length, then its points
        x = y = 0.0
        for member in range(at + 1, at + 1 + integers[at]):
            x, y = x + nodes[2 * integers[member]], y + nodes[2 * integers[member] + 1]
        nodes[2 * group], nodes[2 * group + 1] = x / integers[at], y / integers[at]
        at += 1 + integers[at]
    score, pairs, terms = 0.0, integers[stage["pairs"] :], tables.floats[stage["pair_weights"] :]
    for pair in range(stage["pair_count"]):
        i, j = 2 * pairs[2 * pair], 2 * pairs[2 * pair + 1]
        length = math.sqrt((nodes[i] - nodes[j]) ** 2 + (nodes[i + 1] - nodes[j + 1]) ** 2)
        score += terms[3 * pair] * length + terms[3 * pair + 1] * abs(length - terms[3 * pair + 2])
    return score


@inner
def _propagate(tables: Tables, count: int, stage: Any, local: np.ndarray, occlusion: np.ndarray) -> None:
    """Points on which the classifier and the unary score agree are fixed; the others relax toward them."""
    reach, own = stage["neighbour_count"], local[2 * count :]
    neighbours, affinity = tables.integers[stage["neighbours"] :], tables.floats[stage["affinity"] :]
    for i in range(count):
        own[i] = occlusion[i] = sigmoid(local[2 * i + 1])
    for _ in range(SWEEPS):
        for i in range(count):
            if not (own[i] > SURELY_HIDDEN if local[2 * i] < 0 else own[i] < SURELY_VISIBLE):
                around = 0.0
                for link in range(i * reach, (i + 1) * reach):
                    around += affinity[link] * occlusion[neighbours[link]]
                occlusion[i] = own[i] + stage["spread"] * (around - own[i])
    for i in range(count):
        chance = clamp(occlusion[i], 1e-6, 1 - 1e-6)
        occlusion[i] = stage["slope"] * math.log(chance / (1 - chance)) + stage["offset"]


@inner
def judge(tables: Tables, count: int, stage: Any, work: Work, occlusion: np.ndarray) -> float:
    """Give the score, fill in the occlusion logits, and zero the features of hidden points."""
    width, local = stage["width"], work.units
    dense(tables, stage["local"], work.features, width, local, 2, NO_FLOOR)
    score = stage["bias"] + _pairwise_score(tables, count, stage, work.nodes)
    for i in range(count):
        score += local[2 * i]
    if stage["occlusion"]:
        _propagate(tables, count, stage, local, occlusion)
        for i in range(count):
            if occlusion[i] > stage["zero_above"]:
                for k in range(i * width, (i + 1) * width - 2):
                    work.features[k] = 0.0
    return score
