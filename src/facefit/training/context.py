"""What every recipe is given: the crops, what their shapes teach, and somewhere to keep finished steps."""

from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, fields
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from facefit._util.parallel import in_parallel
from facefit.cascade.cascade import Cascade
from facefit.cascade.stages import Lean, PoseRegressor, Stage
from facefit.geometry import fit_transforms, placed, shape_sizes
from facefit.model import PARTS
from facefit.schemes import Scheme
from facefit.storage import read_tree, write_tree
from facefit.training.data import shape_model, starts
from facefit.training.data.augment import Augmentation, copy_crops
from facefit.training.data.crops import Crops, reaches
from facefit.training.data.samples import Samples
from facefit.training.progress import Progress

_COPY_CHUNK = 256
_FEWEST_FOR_LEAN = 50


@dataclass(frozen=True)
class Course:
    """Attributes:
    training, validation: crops of the labelled objects.
    folds: (n,) 0 or 1 for each training crop; a photo lies in one fold.
    extra, extra_validation: crops without landmarks, of background and of objects, for the fit score.
    start: the mean shape in a box.
    pose: learnt from the labelled shapes, if the data has poses; it names HPR's views.
    """

    scheme: Scheme
    training: Crops
    validation: Crops
    folds: np.ndarray
    extra: Crops
    extra_validation: Crops
    start: np.ndarray
    seed: int
    progress: Progress
    executor: Executor
    checkpoints: Path | None = None
    pose: PoseRegressor | None = None

    def random(self, *purpose: object) -> np.random.Generator:
        """Each purpose has its own stream, so a resumed run draws what an unbroken one would."""
        return np.random.default_rng([self.seed, *repr(purpose).encode()])

    @cached_property
    def shapes(self) -> np.ndarray:
        return shape_model.with_mirrors(self.training.points.astype(float), self.scheme)

    @cached_property
    def mean(self) -> np.ndarray:
        return shape_model.mean_shape(self.shapes)

    @cached_property
    def basis(self) -> np.ndarray:
        return shape_model.deformations(shape_model.aligned(self.shapes, self.mean), 12)

    @cached_property
    def odds(self) -> np.ndarray:
        """(n,) how often to draw each training crop: rare shapes, such as profiles, up to three times as often."""
        misfits = np.linalg.norm(
            shape_model.aligned(self.training.points, self.mean) - self.mean, axis=(1, 2)
        )
        odds = np.clip(misfits / (np.median(misfits) + 1e-9), 1, 3)
        return odds / odds.sum()

    @property
    def invariance(self) -> str:
        """The widest class of transforms that the points pin down well."""
        narrow, wide = np.linalg.svd(self.mean, compute_uv=False)[::-1]
        return "affine" if len(self.scheme) >= 10 and narrow > 0.25 * wide else "similarity"

    def frame_sizes(self, sizes: Sequence[float]) -> list[float]:
        """Fit a schedule made for faces to these objects: the first to how far off starts are, the last to the
        detail that the crops hold."""
        first = Samples.of(self.training, lambda crops: placed(self.start, crops.boxes))
        coarse = np.clip(0.22 / np.percentile(first.residuals, 90), 0.3, 1)
        filling = np.median(
            shape_sizes(self.training.points) / reaches(self.training.points, self.training.boxes)
        )
        fine = np.clip(self.training.side / 256 * min(filling / 0.85, 1), 0.3, 2.4)
        progress = np.log(np.divide(sizes, min(sizes))) / np.log(max(sizes) / min(sizes))
        return np.rint(np.array(sizes) * coarse ** (1 - progress) * fine**progress).tolist()

    def copies(self, crops: Crops, rows: np.ndarray, amounts: Augmentation, *purpose: object) -> Crops:
        def copy(first: int) -> Crops:
            return copy_crops(
                crops, rows[first : first + _COPY_CHUNK], self.scheme, amounts, self.random(*purpose, first)
            )

        # Filled piece by piece, so that the copies are never in memory twice.
        empty = copy(0)[:0]
        whole = [
            np.empty((len(rows), *(a := getattr(empty, f.name)).shape[1:]), a.dtype) for f in fields(empty)
        ]

        def fill(first: int) -> None:
            part = copy(first)
            for array, field in zip(whole, fields(part), strict=True):
                array[first : first + _COPY_CHUNK] = getattr(part, field.name)

        in_parallel(fill, range(0, len(rows), _COPY_CHUNK))
        return Crops(*whole)

    @cached_property
    def checks(self) -> Samples:
        """The held-out objects, from their boxes. Few objects are each started several times."""
        random, repeats = self.random("checks"), int(np.clip(800 / len(self.validation), 1, 20))
        return Samples.of(
            self.validation, lambda c: starts.from_boxes(c, self.start, random, 0.03, 1.05), repeats
        )

    def mean_error(self, samples: Samples) -> float:
        """Mean NME, with no object counting for more than 30: a few lost fits must not decide a choice."""
        return float(np.nanmean(np.minimum(samples.errors(self.scheme), 30)))

    def validation_error(self, stages: Sequence[Stage]) -> float:
        return self.mean_error(self.checks.after(stages))

    def fitted(self, stages: Sequence[Stage]) -> np.ndarray:
        """(n, p, 2) the training objects' fits from their boxes."""
        return Samples.of(self.training, lambda crops: placed(self.start, crops.boxes)).after(stages).shapes

    def lean(self, stages: Sequence[Stage]) -> Lean | None:
        """The part of the fits' median error, on pictures as they were labelled, that a mirror reverses."""
        if not self.scheme.mirror or len(self.training) < _FEWEST_FOR_LEAN:
            return None
        fitted = self.fitted(stages[: max(2, len(stages) // 3)])  # later stages know these faces by heart
        misses = (self.training.labels - fitted) @ fit_transforms(fitted, self.mean)[..., :2].swapaxes(1, 2)
        typical = np.ma.median(np.ma.masked_invalid(misses), axis=0).filled(0)
        return Lean(self.mean, (typical - shape_model.mirrored(typical, self.scheme.mirror)) / 2)

    def resumable(self, name: str, make: Callable[..., Sequence[Stage]], *arguments: Any) -> Sequence[Stage]:
        """Stages from the checkpoints, or made now and kept there."""
        path = self.checkpoints and self.checkpoints / f"{name}.safetensors"
        if path and path.exists():
            self.progress.say(f"{name}: resumed")
            return read_tree(path, Cascade, PARTS).stages
        stages = make(*arguments)
        if path:
            write_tree(Cascade(tuple(stages)), path)
        return stages
