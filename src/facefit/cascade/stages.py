"""A cascade as plain, checked values. Every method is a way of filling them in."""

from dataclasses import dataclass

import numpy as np

from facefit._native.gradients import DESCRIPTOR
from facefit.cascade.judge import Judge
from facefit.cascade.regressors import Dense, Linear, Network, Restart, require_shape
from facefit.errors import require
from facefit.kernels.tables import GATES, MAX_CELL, MAX_EXPERTS, MAX_FRAME, NEVER, TRANSFORMS
from facefit.schemes import Indices


@dataclass(frozen=True, eq=False)
class Expert:
    """One of a stage's specialists (MIX 14). With neither regressor nor projection it only describes.

    Attributes:
        prototype: (p, 2) centred and of size 1.
        projection: for each point, from its descriptors to a few features; a network adds a ReLU.
    """

    prototype: np.ndarray
    projection: Dense | None = None
    regressor: Linear | Network | Restart | None = None


@dataclass(frozen=True, eq=False)
class Stage:
    """One step of the cascade.

    Attributes:
        size: of the prototype, in the pixels of the frame that the picture is warped to.
        cells: the side of a descriptor's cell in that frame; each gives every point a descriptor.
        transform: what the stage is invariant to: "scale" (and shift), "similarity" or "affine".
        gate: "distance" averages the experts by a softmax of the distance to their prototypes (MIX 16, 17);
            "view" takes the likeliest by `views` and by its step (HPR 4 to 6); "keep" takes the last one taken.
        sharpness: the inverse temperature of the first gate, β of the second.
        rigidity: λ of the deformation features (MIX 10); 0 leaves them out.
        views: the classifier of the "view" gate, on the features of all points.
        halt: a score over this ends the fit before the step is taken (HPR, Algorithm 1).
        reject: makes the stage a screen: it runs only on doubtful candidates, and drops those that score less.
        mirror: each point's twin. With it, every network is joined by its own mirror image.
    """

    size: float
    cells: tuple[int, ...]
    transform: str
    experts: tuple[Expert, ...]
    gate: str = "distance"
    sharpness: float = 0.0
    rigidity: float = 0.0
    views: Dense | None = None
    judge: Judge | None = None
    halt: float = -NEVER
    reject: float = NEVER
    mirror: Indices | None = None

    def __post_init__(self) -> None:
        require(
            self.transform in TRANSFORMS and self.gate in GATES, "a stage has an unknown transform or gate"
        )
        sound = len(self.cells) in (1, 2) and all(type(c) is int and 0 < c <= MAX_CELL for c in self.cells)
        require(sound and 0 < self.size < MAX_FRAME, "a stage's frame is out of range")
        require(0 < len(self.experts) <= MAX_EXPERTS, f"a stage has 1 to {MAX_EXPERTS} experts")
        require((self.views is not None) == (self.gate == "view"), "a view gate needs its classifier")
        points = len(self.experts[0].prototype)
        for expert in self.experts:
            require_shape(expert.prototype, (points, 2), "a prototype")
            readers = [part for part in (expert.regressor, self.judge) if part]
            if expert.projection or readers or self.views:
                require(self.width > 2 and expert.projection, "an expert has no projection")
                assert expert.projection
                shape = (points, DESCRIPTOR * len(self.cells), self.width - 2)
                require_shape(expert.projection.weights, shape, "a projection")
            for reader in readers:
                reader.check(points, self.width)
        if self.mirror is not None:
            require(
                self.is_neural and sorted(self.mirror) == list(range(points)), "a stage cannot be mirrored"
            )
        if self.views:
            require_shape(self.views.weights, (points * self.width, len(self.experts)), "a view classifier")

    @property
    def width(self) -> int:
        """How many features each point has."""
        projection = self.experts[0].projection
        return 2 + (projection.weights.shape[-1] if projection else 0)

    @property
    def is_neural(self) -> bool:
        return all(isinstance(expert.regressor, Network) for expert in self.experts)


@dataclass(frozen=True, eq=False)
class Lean:
    """A last, fixed move of every point, in the frame of `prototype`.

    Labels tend to one side (300W's by 0.4% of the face), which a cascade trained on mirrored copies cannot learn.
    """

    prototype: np.ndarray
    offsets: np.ndarray

    def check(self, points: int) -> None:
        for shape in (self.prototype, self.offsets):
            require_shape(shape, (points, 2), "the labels' lean")


@dataclass(frozen=True, eq=False)
class PoseRegressor:
    """The head's rotation from its points, turned and scaled onto `prototype`.

    `output` reads those points and the ReLU of `hidden`, and gives the first two rows of the matrix.
    """

    prototype: np.ndarray
    hidden: Dense
    output: Dense

    def check(self, points: int) -> None:
        units = len(self.hidden.bias)
        require_shape(self.prototype, (points, 2), "the pose's prototype")
        require_shape(self.hidden.weights, (2 * points, units), "the pose's hidden layer")
        require_shape(self.output.weights, (2 * points + units, 6), "the pose's output layer")
