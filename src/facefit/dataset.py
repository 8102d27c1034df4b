"""Labelled pictures in memory, in the project's conventions whatever the file's were."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, overload

import numpy as np

from facefit.errors import FacefitError, listed
from facefit.geometry import tight_boxes
from facefit.schemes import Scheme


@dataclass(frozen=True, eq=False, init=False)
class Sample:
    """One labelled object.

    Attributes:
        image: the picture; None if the file names none.
        points: (p, 2) x y, 0-based, in the upright picture; NaN where unlabelled.
        box: (4,) x0 y0 x1 y1; tight around the points if none was given.
        has_box: whether the data gave a box.
        keeps_box: whether `box` stands although the data gave none, as the whole object's does for some of its points.
        occluded: (p,) 1 hidden, 0 visible, NaN unknown.
        id: the record's own identifier.
        scale: physical units a pixel (TPS); kept, never applied.
        pose: (3,) pitch, yaw, roll in degrees.
        confidence: of a prediction; None for a label.
        coco_ids: the picture's and the category's in the COCO file that it came from.
        subset: the group under which `evaluate` reports it.

    Raises:
        FacefitError: if the points do not have the shape (p, 2).

    Example:
        >>> sample = facefit.Sample(photo, [[200, 100], [250, 110], [np.nan, np.nan]])
        >>> sample.box.tolist(), sample.has_box
        ([200.0, 100.0, 250.0, 110.0], False)
    """

    image: Path | None
    points: np.ndarray
    box: np.ndarray
    has_box: bool
    occluded: np.ndarray
    id: str | None
    scale: float | None
    pose: np.ndarray | None
    confidence: float | None
    coco_ids: tuple[Any, Any] | None
    subset: str
    keeps_box: bool

    def __init__(
        self,
        image: Path | str | None,
        points: np.ndarray,
        box: np.ndarray | None = None,
        occluded: np.ndarray | None = None,
        *,
        has_box: bool = True,
        id: str | None = None,
        scale: float | None = None,
        pose: np.ndarray | None = None,
        confidence: float | None = None,
        coco_ids: tuple[Any, Any] | None = None,
        subset: str = "",
        keeps_box: bool = False,
    ) -> None:
        points = np.asarray(points, np.float64)
        if points.ndim != 2 or points.shape[1] != 2 or not len(points):
            raise FacefitError(f"{image}: points must have shape (p, 2), not {points.shape}")
        has_box = has_box and box is not None
        keeps_box = keeps_box and box is not None
        vars(self).update(
            image=None if image is None else Path(image),
            points=points,
            box=np.asarray(box, np.float64) if has_box or keeps_box else tight_boxes(points),
            has_box=has_box,
            occluded=np.full(len(points), np.nan) if occluded is None else np.asarray(occluded, np.float64),
            id=id,
            scale=scale,
            pose=None if pose is None else np.asarray(pose, np.float64),
            confidence=confidence,
            coco_ids=coco_ids,
            subset=subset,
            keeps_box=keeps_box,
        )


@dataclass(frozen=True, eq=False, init=False)
class Dataset(Sequence[Sample]):
    """Samples that share a scheme. A slice, a list of indices or a mask gives a Dataset; `+` joins two by name.

    Attributes:
        sources: names of the data, which a model that is trained on it records.

    Raises:
        FacefitError: if a sample has another number of points than the scheme.

    Example:
        >>> scheme = facefit.Scheme("eyes", ("left", "right"))
        >>> dataset = facefit.Dataset(scheme, [facefit.Sample(photo, [[204, 101], [247, 104]])])
        >>> (dataset + dataset).points.shape
        (2, 2, 2)
    """

    scheme: Scheme
    samples: tuple[Sample, ...]
    sources: tuple[str, ...]

    def __init__(self, scheme: Scheme, samples: Iterable[Sample], sources: Iterable[str] = ()) -> None:
        vars(self).update(scheme=scheme, samples=tuple(samples), sources=tuple(sources))
        for sample in self.samples:
            if len(sample.points) != len(scheme):
                raise FacefitError(f"{sample.image}: {len(sample.points)} points, not {len(scheme)}")

    def __len__(self) -> int:
        return len(self.samples)

    def __iter__(self) -> Iterator[Sample]:
        return iter(self.samples)

    def __repr__(self) -> str:
        return f"Dataset({len(self)} samples, {self.scheme!r})"

    @overload
    def __getitem__(self, index: int) -> Sample: ...
    @overload
    def __getitem__(self, index: slice | Sequence[int] | np.ndarray) -> "Dataset": ...
    def __getitem__(self, index: int | slice | Sequence[int] | np.ndarray) -> "Sample | Dataset":
        if isinstance(index, int | np.integer):
            return self.samples[index]
        return replace(self, samples=tuple(self.samples[i] for i in np.arange(len(self))[index]))

    def __add__(self, other: "Dataset") -> "Dataset":
        ours, theirs = self.scheme.names, other.scheme.names
        if set(ours) != set(theirs):
            first, second = (
                listed([n for n in a if n not in b]) or "none" for a, b in ((ours, theirs), (theirs, ours))
            )
            raise FacefitError(
                f"cannot join datasets with different points: only the first has {first}; only the second has {second}"
            )
        samples = other.samples
        if ours != theirs:
            order = [theirs.index(name) for name in ours]
            samples = tuple(replace(s, points=s.points[order], occluded=s.occluded[order]) for s in other)
        return Dataset(self.scheme, self.samples + samples, self.sources + other.sources)

    @property
    def points(self) -> np.ndarray:
        """(n, p, 2)"""
        return np.array([sample.points for sample in self]).reshape(len(self), len(self.scheme), 2)

    @property
    def boxes(self) -> np.ndarray:
        """(n, 4)"""
        return np.array([sample.box for sample in self]).reshape(len(self), 4)

    @property
    def hidden(self) -> np.ndarray:
        """(n, p) as `occluded`, but a point left out of a sample with visibility labels counts as hidden."""
        occluded = np.array([sample.occluded for sample in self]).reshape(len(self), len(self.scheme))
        labelled = np.isfinite(occluded).any(axis=1, keepdims=True)
        return np.where(labelled & np.isnan(self.points[..., 0]), 1.0, occluded)

    @property
    def poses(self) -> np.ndarray:
        """(n, 3), NaN where a sample has none."""
        return np.array([np.full(3, np.nan) if sample.pose is None else sample.pose for sample in self])

    @property
    def confidences(self) -> np.ndarray:
        """(n,), NaN where a sample has none."""
        return np.array([sample.confidence for sample in self], float)

    def by_image(self) -> dict[Path | None, list[int]]:
        """The indices of each picture's samples, in order of first appearance."""
        groups: dict[Path | None, list[int]] = {}
        for index, sample in enumerate(self):
            groups.setdefault(sample.image, []).append(index)
        return groups

    def require_images(self) -> None:
        """Raise an error that names the pictures which cannot be found."""
        missing = [str(image or "(unnamed)") for image in self.by_image() if not (image and image.is_file())]
        if missing:
            more = f" and {len(missing) - 10} more" if len(missing) > 10 else ""
            raise FacefitError(
                f"cannot find {len(missing)} image(s): {', '.join(missing[:10])}{more}; "
                "give their folder with --images"
            )

    def select_points(self, indices: Sequence[int]) -> "Dataset":
        """Keep some of the points. Boxes stay those of the whole object.

        Raises:
            FacefitError: if an index is repeated or out of range.

        Example:
            >>> faces = facefit.load().detect(photo)
            >>> dataset = facefit.Dataset(faces.scheme, [facefit.Sample(photo, faces.points[0])])
            >>> dataset.select_points(faces.scheme.part("mouth"))
            Dataset(1 samples, Scheme('ibug68-subset', 20 points))
        """
        scheme, kept = self.scheme.subset(indices), list(indices)
        samples = (replace(s, points=s.points[kept], occluded=s.occluded[kept], keeps_box=True) for s in self)
        return Dataset(scheme, samples, self.sources)
