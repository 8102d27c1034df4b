"""Training samples: copies of crops, each with shapes on their way through the cascade."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from facefit._native.gradients import DESCRIPTOR
from facefit._util.parallel import in_parallel
from facefit.cascade.cascade import Cascade, Fit
from facefit.cascade.stages import Stage
from facefit.evaluation.metrics import nme
from facefit.geometry import shape_sizes
from facefit.kernels.observing import observe
from facefit.schemes import Scheme
from facefit.training.data.crops import Crops


class Observation(NamedTuple):
    """n samples as one expert sees them; lengths are in its prototype's frame."""

    features: np.ndarray  # (n, p, width); descriptors (p, n, d) for an expert without a projection
    misfit: np.ndarray  # (n,) mean squared distance from the prototype (MIX 16)
    nodes: np.ndarray  # (n, p, 2) the shapes
    steps: np.ndarray  # (n, p, 2) from there to the truth (MIX 19)


@dataclass(frozen=True)
class Samples:
    copies: Crops
    rows: np.ndarray  # (n,) each sample's copy, in rising order
    shapes: np.ndarray  # (n, p, 2)
    views: np.ndarray  # (n,) the expert last preferred

    @classmethod
    def of(cls, copies: Crops, start: Callable[[Crops], np.ndarray], repeats: int = 1) -> "Samples":
        shapes = np.stack([start(copies) for _ in range(repeats)], axis=1).astype(np.float32)
        rows = np.arange(len(copies)).repeat(repeats)
        return cls(copies, rows, shapes.reshape(len(rows), -1, 2), np.zeros(len(rows), np.int64))

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: slice | np.ndarray) -> "Samples":
        """Some samples, with only the run of copies that they need: a part travels light to a cluster."""
        rows = self.rows[index]
        first, last = (rows[0], rows[-1]) if len(rows) else (0, 0)
        return Samples(self.copies[first : last + 1], rows - first, self.shapes[index], self.views[index])

    def chunks(self, size: int) -> list["Samples"]:
        return [self[start : start + size] for start in range(0, len(self), size)]

    @property
    def truth(self) -> np.ndarray:
        return self.copies.points[self.rows]

    @property
    def residuals(self) -> np.ndarray:
        """(n,) mean distance from the truth, in sizes of the shape."""
        truth = self.truth
        return np.linalg.norm(self.shapes - truth, axis=-1).mean(axis=1) / shape_sizes(truth)

    def errors(self, scheme: Scheme) -> np.ndarray:
        """(n,) NME; infinite on background, NaN on an object without labels."""
        errors = nme(self.shapes, self.copies.labels[self.rows], scheme)
        return np.where(self.copies.genuine[self.rows], errors, np.inf)

    def fit_here(self, cascade: Cascade) -> Fit:
        """As `fit`, on this thread."""
        origins = self.copies.origins(self.rows)
        return cascade.run(self.copies.pixels, self.shapes, origins=origins, views=self.views)

    def fit(self, stages: Sequence[Stage]) -> Fit:
        cascade = Cascade(tuple(stages))
        fits = in_parallel(lambda chunk: chunk.fit_here(cascade), self.chunks(512))
        return Fit(*map(np.concatenate, zip(*fits, strict=True)))

    def after(self, stages: Sequence[Stage]) -> "Samples":
        if not stages:
            return self
        fit = self.fit(stages)
        return replace(self, shapes=fit.points, views=fit.views)

    def observe(
        self, cascade: Cascade, expert: int = 0, *, describe: bool = True, out: np.ndarray | None = None
    ) -> Observation:
        """Look as an expert of the cascade's first stage. Without `describe`, only the geometry is computed."""
        count, points = self.shapes.shape[:2]
        stage = cascade.stages[0]
        raw = stage.experts[expert].projection is None
        shape = (points, count, DESCRIPTOR * len(stage.cells)) if raw else (count, points, stage.width)
        features = np.empty(shape if describe else 0, np.float32) if out is None else out.reshape(shape)
        geometry = np.empty((count, 7 + 2 * points), np.float32)
        flat = np.ascontiguousarray(self.shapes, np.float32).reshape(count, 2 * points)
        origins = self.copies.origins(self.rows)
        observe(
            self.copies.pixels,
            origins,
            cascade.tables,
            cascade.work,
            expert,
            flat,
            geometry,
            features.reshape(-1),
        )
        back = geometry[:, :6].reshape(count, 2, 3)[..., :2]
        steps = (self.truth - self.shapes) @ np.linalg.inv(back).swapaxes(1, 2)
        return Observation(features, geometry[:, 6], geometry[:, 7:].reshape(count, points, 2), steps)

    def survey(self, stage: Stage) -> Observation:
        """As `observe`, on every core, for a stage whose first expert has a projection."""
        cascade = Cascade((stage,))
        parts = in_parallel(lambda chunk: chunk.observe(cascade), self.chunks(512))
        return Observation(*map(np.concatenate, zip(*parts, strict=True)))
