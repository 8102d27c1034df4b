"""The result of a fit: parallel arrays with one row a face."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from facefit.geometry import tight_boxes
from facefit.schemes import Scheme

if TYPE_CHECKING:
    from facefit.images import ImageLike
    from facefit.images.align_crops import Crops

_ARRAYS = ("points", "confidence", "occlusion", "error", "pose", "ids")


@dataclass(frozen=True, eq=False)
class Faces:
    """Fitted faces. Any index gives a Faces. A field that the model cannot estimate is None.

    Attributes:
        points: (n, p, 2) float32 x y, 0-based, pixel centres at integers, in the upright image.
        scheme: point names, parts, mirror pairs and the normalising distance.
        confidence: (n,) probability that this is a face and that the fit is right.
        occlusion: (n, p) probability that the point is hidden.
        error: (n, p) expected distance from the true point, in pixels.
        pose: (n, 3) pitch, yaw, roll in degrees: + looks up, faces the image's left, tilts clockwise.
        ids: (n,) from a tracker.
        smoothed: whether a tracker filtered the points over time.
    """

    points: np.ndarray
    scheme: Scheme
    confidence: np.ndarray | None = None
    occlusion: np.ndarray | None = None
    error: np.ndarray | None = None
    pose: np.ndarray | None = None
    ids: np.ndarray | None = None
    smoothed: bool = False

    @property
    def boxes(self) -> np.ndarray:
        """(n, 4) x0 y0 x1 y1, tight around the points."""
        return tight_boxes(self.points)

    def __len__(self) -> int:
        return len(self.points)

    def __repr__(self) -> str:
        return f"Faces({len(self)} × {len(self.scheme)} points)"

    def __getitem__(self, index: int | slice | Sequence[int] | np.ndarray) -> "Faces":
        rows = np.atleast_1d(np.arange(len(self))[index])
        return replace(self, **{name: array[rows] for name, array in self._arrays().items()})

    def __iter__(self) -> Iterator["Faces"]:
        return (self[row] for row in range(len(self)))

    def __add__(self, other: "Faces") -> "Faces":
        """The faces of both, which must come from the same model."""
        theirs = other._arrays()
        joined: dict[str, Any] = {
            name: np.concatenate([a, theirs[name]]) for name, a in self._arrays().items()
        }
        return replace(self, **joined)

    def part(self, name: str) -> np.ndarray:
        """(n, k, 2) points of a named part, such as "mouth"; `scheme.parts` lists the names."""
        return self.points[:, list(self.scheme.part(name))]

    @property
    def five_points(self) -> np.ndarray:
        """(n, 5, 2) as ArcFace has them: eye centres, nose tip, mouth corners, the image's left first."""
        from facefit.images.align_crops import five_points

        return five_points(self.points, self.scheme)

    def crop(
        self,
        image: "ImageLike",
        preset: str = "arcface",
        *,
        size: int | None = None,
        padding: float | None = None,
    ) -> "Crops":
        """Aligned crops, "arcface", "ffhq" or "dlib", with the transforms from the image to each."""
        from facefit.images.align_crops import crop_faces

        return crop_faces(image, self.points, self.scheme, preset, size=size, padding=padding)

    def _arrays(self) -> dict[str, Any]:
        return {name: array for name in _ARRAYS if (array := getattr(self, name)) is not None}
