"""What every recipe is given: the crops, what their shapes teach, and somewhere to keep finished steps."""

from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, fields
from functools import cached_property

import numpy as np

from facefit._util.parallel import in_parallel
from facefit.cascade.heads import PoseHead
from facefit.cascade.stages import Stage
from facefit.geometry import placed, shape_sizes
from facefit.schemes import Scheme
from facefit.training.checkpoints import Checkpoints
from facefit.training.data import shape_model, starts
from facefit.training.data.augment import Augmentation, copy_crops
from facefit.training.data.crops import REFERENCE_SIDE, TrainingCrops, reaches
from facefit.training.data.samples import Samples
from facefit.training.log import TrainingLog

MOST_NME = 30  # no object counts for more in a mean: a few lost fits must not decide a choice

_COPY_CHUNK = 256
_DEFORMATIONS = 12
_MOST_RARITY = 3
# Affine maps need this many points, and a shape at least this wide for its length.
_FEWEST_FOR_AFFINE = 10
_NARROWEST_FOR_AFFINE = 0.25
# The frames' sizes were chosen on faces: their starts are this far off, at the 90th percentile, and they fill this
# much of their crops' reach.
_FACE_RESIDUAL = 0.22
_FACE_FILLING = 0.85
_COARSE_FACTORS = (0.3, 1.0)
_FINE_FACTORS = (0.3, 2.4)
_HELD_OUT_SAMPLES = 800
_MOST_REPEATS = 20
_HELD_OUT_BOXES = starts.BoxNoise(shift=0.03, scale=1.05)


@dataclass(frozen=True)
class TrainingContext:
    """Everything that a recipe learns from.

    Attributes:
        training, validation: crops of the labelled objects.
        folds: (n,) 0 or 1 for each training crop; a photo lies in one fold.
        extra, extra_validation: crops without landmarks, of background and of objects, for the fit score.
        start: the mean shape in a box.
        headings: how many a fit will try. The crops are upright all the same.
        pose: learnt from the labelled shapes, if the data has poses; it names HPR's views.
    """

    scheme: Scheme
    training: TrainingCrops
    validation: TrainingCrops
    folds: np.ndarray
    extra: TrainingCrops
    extra_validation: TrainingCrops
    start: np.ndarray
    seed: int
    log: TrainingLog
    executor: Executor
    checkpoints: Checkpoints
    headings: int = 1
    pose: PoseHead | None = None

    def random(self, *purpose: object) -> np.random.Generator:
        """Each purpose has its own stream, so a resumed run draws what an unbroken one would."""
        return np.random.default_rng([self.seed, *repr(purpose).encode()])

    @property
    def n_points(self) -> int:
        return len(self.scheme)

    @cached_property
    def shapes(self) -> np.ndarray:
        return shape_model.with_mirrors(self.training.points.astype(float), self.scheme)

    @cached_property
    def mean(self) -> np.ndarray:
        return shape_model.mean_shape(self.shapes)

    @cached_property
    def basis(self) -> np.ndarray:
        return shape_model.deformations(shape_model.aligned(self.shapes, self.mean), _DEFORMATIONS)

    @cached_property
    def odds(self) -> np.ndarray:
        """(n,) how often to draw each training crop: rare shapes, such as profiles, more often."""
        misfits = np.linalg.norm(
            shape_model.aligned(self.training.points, self.mean) - self.mean, axis=(1, 2)
        )
        odds = np.clip(misfits / (np.median(misfits) + 1e-9), 1, _MOST_RARITY)
        return odds / odds.sum()

    @property
    def invariance(self) -> str:
        """The widest class of transforms that the points pin down well."""
        length, width = np.linalg.svd(self.mean, compute_uv=False)
        is_pinned = self.n_points >= _FEWEST_FOR_AFFINE and width > _NARROWEST_FOR_AFFINE * length
        return "affine" if is_pinned else "similarity"

    def frame_sizes(self, sizes: Sequence[float]) -> list[float]:
        """Fit a schedule made for faces to these objects: the first size to how far off starts are, and the last to
        the detail that the crops hold."""
        residual = np.percentile(self._from_boxes(self.training).residuals, 90)
        coarse = np.clip(_FACE_RESIDUAL / (residual + 1e-9), *_COARSE_FACTORS)
        filling = np.median(
            shape_sizes(self.training.points) / reaches(self.training.points, self.training.boxes)
        )
        fine = np.clip(self.training.side / REFERENCE_SIDE * min(filling / _FACE_FILLING, 1), *_FINE_FACTORS)
        fineness = np.log(np.divide(sizes, min(sizes))) / np.log(max(sizes) / min(sizes))
        return np.rint(np.array(sizes) * coarse ** (1 - fineness) * fine**fineness).tolist()

    def copies(
        self, crops: TrainingCrops, rows: np.ndarray, amounts: Augmentation, *purpose: object
    ) -> TrainingCrops:
        def copy(first: int) -> list[np.ndarray]:
            random = self.random(*purpose, first)
            part = copy_crops(crops, rows[first : first + _COPY_CHUNK], self.scheme, amounts, random)
            return [getattr(part, field.name) for field in fields(part)]

        # Filled piece by piece, so that the copies are never in memory twice.
        whole = [np.empty((len(rows), *array.shape[1:]), array.dtype) for array in copy(0)]

        def fill(first: int) -> None:
            for array, part in zip(whole, copy(first), strict=True):
                array[first : first + _COPY_CHUNK] = part

        in_parallel(fill, range(0, len(rows), _COPY_CHUNK))
        return TrainingCrops(*whole)

    @cached_property
    def held_out(self) -> Samples:
        """The held-out objects, from their boxes. Few objects are each started several times."""
        random = self.random("held out")
        repeats = int(np.clip(_HELD_OUT_SAMPLES / len(self.validation), 1, _MOST_REPEATS))
        return Samples.of(
            self.validation,
            lambda crops: starts.from_boxes(crops, self.start, random, _HELD_OUT_BOXES),
            repeats,
        )

    def mean_error(self, samples: Samples) -> float:
        return float(np.nanmean(np.minimum(samples.errors(self.scheme), MOST_NME)))

    def validation_error(self, stages: Sequence[Stage]) -> float:
        return self.mean_error(self.held_out.after(stages))

    def fitted(self, stages: Sequence[Stage], crops: TrainingCrops | None = None) -> np.ndarray:
        """(n, p, 2) the fits of crops, by default the training ones, from their boxes."""
        return self._from_boxes(self.training if crops is None else crops).after(stages).shapes

    def _from_boxes(self, crops: TrainingCrops) -> Samples:
        return Samples.of(crops, lambda _: placed(self.start, crops.boxes))
