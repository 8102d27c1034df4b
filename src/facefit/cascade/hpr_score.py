"""HPR's linear fit score (8, 9), and its occlusion, regularised by label propagation (§3.3)."""

import math
from dataclasses import dataclass

import numpy as np

from facefit._native.jit import inner
from facefit._native.memory import Floats, Integers, Points, Struct, tail
from facefit._native.scalars import sigmoid
from facefit._native.simd import larger, smaller
from facefit._util.part import Part, require_indices, require_numbers, require_shape
from facefit.cascade.features import Features
from facefit.cascade.layers import Dense, LocalLayer, local_output
from facefit.cascade.outputs import OCCLUSION, SCORE, Layout, Shapes
from facefit.cascade.workspace import MAX_NODES, Workspace
from facefit.errors import require
from facefit.schemes import Indices

_UNARY, _HIDDEN = range(2)  # the outputs of a scorer's local layer
_LEAST_CHANCE = 1e-6
_MOST_SWEEPS = 100


@dataclass(frozen=True, eq=False)
class Graph(Part):
    """Which points, and which parts, are neighbours.

    Attributes:
        groups: the parts of every layer. Node p + g is the centre of group g.
        pairs: (m, 2) nodes whose distance the score weighs.
        neighbours: (p, k) each point's nearest points, over which occlusion spreads.
        affinity: (p, k) their weights; a row sums to 1.
    """

    groups: tuple[Indices, ...]
    pairs: np.ndarray
    neighbours: np.ndarray
    affinity: np.ndarray

    def __post_init__(self) -> None:
        n_points, _ = self.neighbours.shape
        n_nodes = n_points + len(self.groups)
        require(n_nodes <= MAX_NODES and all(self.groups), "the graph has too many parts, or an empty one")
        require_shape(self.pairs, (len(self.pairs), 2), "the score's pairs")
        require_shape(self.affinity, self.neighbours.shape, "the graph's weights")
        require_indices(self.pairs, n_nodes, "the graph")
        for points in (self.neighbours, *self.groups):
            require_indices(points, n_points, "the graph")

    def pair_lengths(self, shapes: np.ndarray) -> np.ndarray:
        """(..., m) the distance of each pair of nodes, in (..., p, 2) shapes."""
        centres = [shapes[..., group, :].mean(axis=-2, keepdims=True) for group in self.groups]
        nodes = np.concatenate([shapes, *centres], axis=-2)
        return np.linalg.norm(nodes[..., self.pairs[:, 0], :] - nodes[..., self.pairs[:, 1], :], axis=-1)


@dataclass(frozen=True, eq=False)
class Group(Struct):
    points: Integers


@dataclass(frozen=True, eq=False)
class PackedScorer(Struct):
    n_points: int
    local: LocalLayer
    groups: tuple[Group, ...]
    pairs: Integers
    length_weights: Floats
    stretch_weights: Floats
    rest_lengths: Floats
    bias: float
    n_neighbours: int
    neighbours: Integers
    affinity: Floats
    spread: float
    sweeps: int
    surely_hidden: float
    surely_visible: float
    slope: float
    offset: float
    zero_above: float
    score_start: int  # in a row of results
    occlusion_start: int


@dataclass(frozen=True, eq=False)
class FitScorer(Part):
    """Scores a shape from its features.

    Attributes:
        local: for each point, the unary score and, if it has two outputs, the occlusion logit.
        pair_weights: (m, 2) on each pair's distance, and on how far that is from the prototype's.
        bias: with it, the sum of all terms is a calibrated logit.
        spread: how much of an uncertain point's occlusion comes from its neighbours; 0 is no propagation.
        calibration: slope and offset that turn the propagated occlusion's logit into a calibrated one.
        zero_above: a stage's regressors see zeros for a point whose occlusion is over this.
        sweeps: of the propagation.
        surely_hidden, surely_visible: a point beyond these, whose unary score agrees, is not propagated into.
    """

    graph: Graph
    local: Dense
    pair_weights: np.ndarray
    bias: float
    spread: float = 0.0
    calibration: tuple[float, float] = (1.0, 0.0)
    zero_above: float = 1.0
    sweeps: int = 4
    surely_hidden: float = 0.9
    surely_visible: float = 0.02

    def __post_init__(self) -> None:
        require_shape(self.pair_weights, self.graph.pairs.shape, "the score's pairwise terms")
        settings = self.bias, self.spread, self.zero_above, self.surely_hidden, self.surely_visible
        require_numbers((*settings, *self.calibration), "a score's settings")
        require(self.sweeps in range(_MOST_SWEEPS), "a score has too many sweeps")

    @property
    def outputs(self) -> Shapes:
        has_occlusion = self.local.n_outputs > 1
        return {SCORE: ()} | ({OCCLUSION: (len(self.graph.neighbours),)} if has_occlusion else {})

    def pack(self, features: Features, layout: Layout) -> PackedScorer:
        graph = self.graph
        require(len(graph.neighbours) == features.n_points, "a score's graph is for another number of points")
        shape = (features.n_points, features.width, len(self.outputs))
        require_shape(self.local.weights, shape, "the score's unary terms")
        starts = layout.place(self.outputs)
        slope, offset = self.calibration
        return PackedScorer(
            n_points=features.n_points,
            local=LocalLayer.of(self.local),
            groups=tuple(Group(np.array(group)) for group in graph.groups),
            pairs=graph.pairs,
            length_weights=self.pair_weights[:, 0],
            stretch_weights=self.pair_weights[:, 1],
            rest_lengths=graph.pair_lengths(features.prototype),
            bias=self.bias,
            n_neighbours=graph.neighbours.shape[1],
            neighbours=graph.neighbours,
            affinity=graph.affinity,
            spread=self.spread,
            sweeps=self.sweeps,
            surely_hidden=self.surely_hidden,
            surely_visible=self.surely_visible,
            slope=slope,
            offset=offset,
            zero_above=self.zero_above,
            score_start=starts[SCORE],
            occlusion_start=starts.get(OCCLUSION, 0),
        )


@inner
def _pairwise_score(scorer: PackedScorer, nodes: Points) -> float:
    """Requires room after the points' nodes for the groups' centres."""
    for index in range(len(scorer.groups)):
        points = scorer.groups[index].points
        x = y = 0.0
        for i in range(len(points)):
            x += nodes[points[i]][0]
            y += nodes[points[i]][1]
        nodes[scorer.n_points + index] = x / len(points), y / len(points)
    score = 0.0
    for pair in range(len(scorer.rest_lengths)):
        first = nodes[scorer.pairs[2 * pair]]
        second = nodes[scorer.pairs[2 * pair + 1]]
        dx = first[0] - second[0]
        dy = first[1] - second[1]
        length = math.sqrt(dx * dx + dy * dy)
        stretch = math.fabs(length - scorer.rest_lengths[pair])
        score += scorer.length_weights[pair] * length + scorer.stretch_weights[pair] * stretch
    return score


@inner
def _propagate(scorer: PackedScorer, unary: Floats, own: Floats, occlusion: Floats) -> None:
    """Points on which the classifier and the unary score agree are fixed; the others relax toward them."""
    for _ in range(scorer.sweeps):
        for i in range(scorer.n_points):
            is_fixed = own[i] > scorer.surely_hidden if unary[i] < 0 else own[i] < scorer.surely_visible
            if not is_fixed:
                around = 0.0
                for link in range(i * scorer.n_neighbours, (i + 1) * scorer.n_neighbours):
                    around += scorer.affinity[link] * occlusion[scorer.neighbours[link]]
                occlusion[i] = own[i] + scorer.spread * (around - own[i])
    for i in range(scorer.n_points):
        chance = smaller(larger(occlusion[i], _LEAST_CHANCE), 1 - _LEAST_CHANCE)
        occlusion[i] = sigmoid(scorer.slope * math.log(chance / (1 - chance)) + scorer.offset)


@inner
def score_fit(scorer: PackedScorer, results: Floats, work: Workspace) -> float:
    """Write the score and the occlusion into a row of results, and zero the appearance of hidden points.

    Requires the features in the workspace. Gives the score.
    """
    unary = work.local
    score = scorer.bias + _pairwise_score(scorer, work.nodes)
    for i in range(scorer.n_points):
        unary[i] = local_output(scorer.local, i, _UNARY, 0, work)
        score += unary[i]
    results[scorer.score_start] = score
    if scorer.local.n_outputs > _HIDDEN:
        own = tail(work.local, scorer.n_points)
        occlusion = tail(results, scorer.occlusion_start)
        for i in range(scorer.n_points):
            own[i] = occlusion[i] = sigmoid(local_output(scorer.local, i, _HIDDEN, 0, work))
        _propagate(scorer, unary, own, occlusion)
        for i in range(scorer.n_points):
            if occlusion[i] > scorer.zero_above:
                for at in range(i * scorer.local.n_features, (i + 1) * scorer.local.n_features):
                    work.appearance[at] = 0.0
    return score
