"""A cascade as a checked value, and the Python in front of its compiled loop."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from facefit._util.part import Part, require_numbers
from facefit.cascade.heads import Head
from facefit.cascade.outputs import CONFIDENCE, OCCLUSION, POINTS, SCORE, VIEW, Layout, Shapes
from facefit.cascade.run import ABSENT, Plan, fit
from facefit.cascade.stages import Stage
from facefit.cascade.workspace import MAX_POINTS, thread_workspace
from facefit.errors import require
from facefit.geometry import box_centres, turned_about

MAX_STAGES = 64
_MAX_RETRIES = 8
_MAX_HEADINGS = 64

# Arrays with a row for each shape: POINTS (n, p, 2), VIEW (n,), and every output that the cascade declares.
Fit = dict[str, np.ndarray]


@dataclass(frozen=True, eq=False)
class Retry(Part):
    """A fit from a box that scores under `below` starts again from boxes of these `scales`.

    The new fit is taken only if it scores over `above`.
    """

    scales: tuple[float, ...] = (0.7, 1.3)
    below: float = 0.0
    above: float = 2.0

    def __post_init__(self) -> None:
        require_numbers((*self.scales, self.below, self.above), "a retry's settings")
        require(len(self.scales) <= _MAX_RETRIES, f"a fit is retried at most {_MAX_RETRIES} times")


@dataclass(frozen=True, eq=False)
class Cascade(Part):
    """Stages, which move a shape, and then heads, in order.

    Attributes:
        refine_from: the stage at which a rough shape enters. A box enters at the first.
        track_from: the stage at which a shape that is known to be close enters.
        track_keeps: the share of a fit's own form in the next frame's start; the rest is the mean shape's.
        calm_from: the stage from which a face that hardly moves is fitted in most frames; None for no such short cut.
        headings: how many turns of a start are tried, for objects that may face any way.
    """

    n_points: int
    stages: tuple[Stage, ...]
    heads: tuple[Head, ...] = ()
    refine_from: int = 0
    track_from: int = 0
    retry: Retry | None = None
    track_keeps: float = 0.8
    headings: int = 1
    calm_from: int | None = None

    def __post_init__(self) -> None:
        require(
            type(self.n_points) is int and 0 < self.n_points <= MAX_POINTS, "a cascade has too many points"
        )
        require(
            len(self.stages) + len(self.heads) <= MAX_STAGES,
            f"a cascade has over {MAX_STAGES} stages and heads",
        )
        for entry in (self.refine_from, self.track_from):
            require(type(entry) is int and 0 <= entry <= len(self.stages), "a cascade is entered at no stage")
        is_later = type(self.calm_from) is int and self.track_from <= self.calm_from <= len(self.stages)
        require(self.calm_from is None or is_later, "a calm face enters a cascade at no fine stage")
        require(isinstance(self.retry, Retry | None), "a cascade's retry is of the wrong kind")
        require(0 <= self.track_keeps <= 1, "a tracked fit keeps a share from 0 to 1")
        require(
            type(self.headings) is int and 0 < self.headings <= _MAX_HEADINGS,
            "a cascade tries too many headings",
        )
        _ = self._packed  # packing checks that the parts fit together

    @property
    def outputs(self) -> Shapes:
        """What it estimates besides the points."""
        return self._packed[1].shapes

    def run(
        self,
        pictures: np.ndarray,
        shapes: np.ndarray,
        first: int = 0,
        last: int | None = None,
        *,
        picture_indices: np.ndarray | None = None,
        views: np.ndarray | None = None,
    ) -> Fit:
        """Fit (n, p, 2) shapes.

        Args:
            pictures: from `as_pictures`, or a stack of equal ones.
            first: the stage to start at.
            last: the stage to stop before. With it, the heads do not run.
            picture_indices: each shape's picture; by default the first.
            views: HPR's view of each shape so far.
        """
        plan, layout = self._packed
        stop = len(self.stages) if last is None else last
        if shapes.shape[1:] != (self.n_points, 2) or not 0 <= first <= stop <= len(self.stages):
            raise ValueError(f"cannot run stages {first} to {stop} on shapes of {shapes.shape}")
        points = shapes.astype(np.float32, order="C")
        picture_indices = _indices(picture_indices, len(shapes), len(pictures))
        views = _indices(views, len(shapes), np.inf)
        results = np.zeros((len(shapes), layout.width), np.float32)
        work = thread_workspace()
        fit(
            plan.address,
            work.address,
            pictures,
            picture_indices,
            first,
            stop,
            last is None,
            points,
            views,
            results,
        )
        return {POINTS: points, VIEW: views, **layout.split(results)}

    def run_from_boxes(self, pictures: np.ndarray, starts: np.ndarray, boxes: np.ndarray) -> Fit:
        """Fit shapes that were placed in boxes: each at every heading, of which the best-scored stays."""
        if self.headings == 1:
            return self.run(pictures, starts)
        turns = np.arange(self.headings) * (2 * np.pi / self.headings)
        turned = turned_about(starts[:, None], box_centres(boxes)[:, None], turns)
        fit = self.run(pictures, turned.reshape(-1, self.n_points, 2))
        best = fit[SCORE].reshape(-1, self.headings).argmax(axis=1)
        return select(fit, np.arange(len(starts)) * self.headings + best)

    @cached_property
    def _packed(self) -> tuple[Plan, Layout]:
        layout = Layout()
        stages = tuple(stage.pack(self.n_points, layout) for stage in self.stages)
        heads = tuple(head.pack(self.n_points, layout) for head in self.heads)
        # Declaring them again checks their shapes.
        if SCORE in layout.shapes:
            layout.place({SCORE: (), CONFIDENCE: ()})
        if OCCLUSION in layout.shapes:
            layout.place({OCCLUSION: (self.n_points,)})
        starts = (layout.starts.get(name, ABSENT) for name in (SCORE, CONFIDENCE, OCCLUSION))
        return Plan(self.n_points, stages, heads, layout.width, *starts), layout


def select(fit: Fit, rows: np.ndarray) -> Fit:
    return {name: values[rows] for name, values in fit.items()}


def _indices(given: np.ndarray | None, count: int, limit: float) -> np.ndarray:
    if given is None:
        return np.zeros(count, np.int32)
    if given.shape != (count,) or not 0 <= given.min(initial=0) <= given.max(initial=0) < limit:
        raise ValueError(f"expected {count} indices under {limit}")
    return given.astype(np.int32)
