"""Running a cascade: the Python in front of the compiled loop."""

import threading
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from facefit._native.gradients import BINS, DESCRIPTOR
from facefit._native.sampling import ROW_FLOATS, Pixels
from facefit._native.simd import LANES, aligned_floats
from facefit.cascade.packing import pack
from facefit.cascade.stages import Lean, PoseRegressor, Stage
from facefit.errors import require
from facefit.kernels.fitting import fit
from facefit.kernels.tables import MAX_FRAME, Tables, Work

MAX_STAGES = 64


class Fit(NamedTuple):
    """What the loop gives for n shapes. The cascade's `has_*` say which fields mean something."""

    points: np.ndarray  # (n, p, 2)
    occlusion: np.ndarray  # (n, p) probabilities
    error: np.ndarray  # (n, p) pixels
    score: np.ndarray  # (n,) logits; -inf if rejected or lost
    stages: np.ndarray  # (n,) how many ran
    pose: np.ndarray  # (n, 3)
    views: np.ndarray  # (n,) the expert last preferred


@dataclass(frozen=True, eq=False)
class Cascade:
    """Stages in order. Shapes enter at `refine_from`, and shapes known to be close at `track_from`."""

    stages: tuple[Stage, ...]
    refine_from: int = 0
    track_from: int = 0
    lean: Lean | None = None
    pose: PoseRegressor | None = None

    def __post_init__(self) -> None:
        require(0 < len(self.stages) <= MAX_STAGES, f"a cascade has 1 to {MAX_STAGES} stages")
        require(
            all(len(s.experts[0].prototype) == self.points for s in self.stages), "stages differ in points"
        )
        entries = range(len(self.stages))
        require(
            all(type(i) is int and i in entries for i in (self.refine_from, self.track_from)),
            "bad entry stage",
        )
        for ending in self.lean, self.pose:
            if ending is not None:
                ending.check(self.points)
        vars(self).update(_tables=pack(self.stages, self.lean, self.pose), _local=threading.local())

    def __reduce__(self) -> Any:
        return Cascade, tuple(getattr(self, field.name) for field in fields(self))

    @property
    def points(self) -> int:
        return len(self.stages[0].experts[0].prototype)

    @cached_property
    def detail(self) -> float:
        """The size of the finest stage."""
        return float(max(stage.size for stage in self.stages))

    @property
    def has_error(self) -> bool:
        return self.stages[-1].is_neural

    @property
    def has_score(self) -> bool:
        return self.has_error or self.stages[-1].judge is not None

    @property
    def has_occlusion(self) -> bool:
        judge = self.stages[-1].judge
        return self.has_error or (judge is not None and judge.has_occlusion)

    @property
    def tables(self) -> Tables:
        return vars(self)["_tables"]

    @property
    def work(self) -> Work:
        """This thread's scratch memory."""
        local = vars(self)["_local"]
        if not hasattr(local, "work"):
            local.work = _allocate(self.tables, self.points)
        return local.work

    def run(
        self,
        pixels: Pixels,
        shapes: np.ndarray,
        first: int = 0,
        *,
        screened: np.ndarray | None = None,
        origins: np.ndarray | None = None,
        views: np.ndarray | None = None,
    ) -> Fit:
        """Fit (n, p, 2) shapes from stage `first` on. A mask, `screened`, lets shapes be rejected early.

        Training passes `origins`, which put each shape in a picture of its own, and the `views` so far.
        """
        count, points = len(shapes), self.points
        flat = np.array(shapes, np.float32, order="C").reshape(count, 2 * points)
        views = np.zeros(count, np.int64) if views is None else views.astype(np.int64)
        outputs = np.empty((count, 2 * points + 5), np.float32)
        origins = np.zeros(count, np.int64) if origins is None else origins
        screened = np.zeros(count, bool) if screened is None else screened
        first = range(len(self.stages))[first]
        fit(pixels, origins, self.tables, self.work, first, self.detail, screened, flat, views, outputs)
        score = 2 * points
        return Fit(
            flat.reshape(count, points, 2),
            outputs[:, :points],
            outputs[:, points:score],
            outputs[:, score],
            outputs[:, score + 1],
            outputs[:, score + 2 :],
            views,
        )


def _allocate(tables: Tables, points: int) -> Work:
    def floats(count: int) -> np.ndarray:
        return aligned_floats(count + 4 * LANES)  # vectors overshoot

    stages, layers = tables.stages, tables.layers
    features = points * int(stages["width"].max())
    widest = int(layers["outputs"].max(initial=0))
    return Work(
        crop=np.zeros(10 * MAX_FRAME**2, np.uint8),
        small=np.zeros(12 * MAX_FRAME**2, np.uint8),
        row=floats(ROW_FLOATS),
        frame=floats(MAX_FRAME**2),
        integral=floats(BINS * MAX_FRAME**2),
        descriptors=floats(2 * points * DESCRIPTOR),
        features=floats(features),
        units=floats(features + 2 * widest + 9 * points),
        nodes=floats(2 * (points + max(int(stages["group_count"].max()), 0))),
        opinions=np.zeros((stages["experts"].max() + 1, 4 * points + 2), np.float32),
    )
