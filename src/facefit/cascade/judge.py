"""HPR's linear fit score (8, 9) and occlusion classifiers, over a stage's features."""

from dataclasses import dataclass

import numpy as np

from facefit.cascade.regressors import Dense, require_shape
from facefit.errors import require
from facefit.schemes import Indices


@dataclass(frozen=True, eq=False)
class Graph:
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
        points, _ = self.neighbours.shape
        require_shape(self.pairs, (len(self.pairs), 2), "the score's pairs")
        require_shape(self.affinity, self.neighbours.shape, "the graph's weights")
        lists = [(self.neighbours, points), (self.pairs, points + len(self.groups))]
        for nodes, count in lists + [(np.array(group), points) for group in self.groups]:
            sound = nodes.dtype.kind == "i" and ((nodes >= 0) & (nodes < count)).all()
            require(sound, "the graph refers to points that do not exist")


@dataclass(frozen=True, eq=False)
class Judge:
    """Scores the shape that a stage is given.

    Attributes:
        local: for each point, from its features, the unary score and, if it has two outputs, the occlusion logit.
        pair_weights: (m, 2) on each pair's distance, and on how far that is from the prototype's.
        bias: with it, the sum of all terms is a calibrated logit.
        spread: how much of an uncertain point's occlusion comes from its neighbours; 0 is no propagation.
        calibration: slope and offset that turn the propagated occlusion into a calibrated logit.
        zero_above: the regressors see zeros for a point whose occlusion probability is over this.
    """

    graph: Graph
    local: Dense
    pair_weights: np.ndarray
    bias: float
    spread: float = 0.0
    calibration: tuple[float, float] = (1.0, 0.0)
    zero_above: float = 1.0

    @property
    def has_occlusion(self) -> bool:
        return self.local.weights.shape[-1] > 1

    def check(self, points: int, width: int) -> None:
        require_shape(self.local.weights, (points, width, 1 + self.has_occlusion), "the score's unary terms")
        require_shape(self.pair_weights, self.graph.pairs.shape, "the score's pairwise terms")
        require(len(self.graph.neighbours) == points and len(self.calibration) == 2, "the graph is another's")
