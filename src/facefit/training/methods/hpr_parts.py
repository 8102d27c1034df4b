"""The hierarchy of parts, and the graph over which scores and occlusion are shared."""

import numpy as np
from scipy.cluster.hierarchy import cut_tree, linkage

from facefit.cascade.hpr_score import Graph
from facefit.schemes import Indices, Scheme

_NEIGHBOURS = 4


def hierarchy(scheme: Scheme, mean: np.ndarray) -> tuple[tuple[Indices, ...], ...]:
    """The scheme's own layers; else three parts, split into up to eight, by clustering the mean shape."""
    if scheme.hierarchy:
        return scheme.hierarchy
    tree, counts = linkage(mean, "ward"), np.clip([len(mean) // 4, len(mean) // 2], 1, [3, 8])
    layers = (cut_tree(tree, count)[:, 0] for count in counts)
    return tuple(
        tuple(tuple(np.flatnonzero(labels == part).tolist()) for part in np.unique(labels))
        for labels in layers
    )


def landmark_graph(scheme: Scheme, mean: np.ndarray) -> Graph:
    """Each point is paired with its nearest within its part; on each layer, every part with every other."""
    layers, count = hierarchy(scheme, mean), len(mean)
    distances = np.linalg.norm(mean[:, None] - mean, axis=-1) + np.diag(np.full(count, np.inf))
    pairs = {
        (min(point, group[other]), max(point, group[other]))
        for group in layers[-1]
        for point in group
        for other in np.argsort(distances[point, list(group)])[: min(_NEIGHBOURS, len(group) - 1)]
    }
    for layer in layers:
        pairs |= {(count + i, count + j) for j in range(len(layer)) for i in range(j)}
        count += len(layer)
    neighbours = np.argsort(distances, axis=1)[:, : min(_NEIGHBOURS, len(mean) - 1)]
    affinity = 1 / (np.take_along_axis(distances, neighbours, 1) + 0.02)
    linked = np.array(sorted(pairs), np.int64).reshape(-1, 2)
    return Graph(sum(layers, ()), linked, neighbours, affinity / affinity.sum(axis=1, keepdims=True))
