"""The result of a fit: parallel arrays with one row a face."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, fields, replace
from importlib.util import find_spec
from itertools import chain
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from facefit import openings
from facefit.errors import require
from facefit.fields import Field, Unit
from facefit.geometry import tight_boxes
from facefit.mesh import EXPRESSIONS, N_VERTICES
from facefit.schemes import SIDES, Scheme, point_labels

if TYPE_CHECKING:
    from facefit.images import ImageLike
    from facefit.images.align_crops import Crops

_XY = ("x", "y")
_XYZ = ("x", "y", "z")
_VERTICES = tuple(map(str, range(N_VERTICES)))
_ANGLES = ("pitch", "yaw", "roll")


def _described(*facts: Any, **more: Any) -> dict[str, Field]:
    return {"field": Field(*facts, **more)}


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
        mesh: (n, 478, 3) in MediaPipe's order; x y as the points, and z in the same units: smaller is nearer.
            It and the four below are None unless `mesh=True` was given. `facefit.mesh` has its triangles and regions.
        irises: (n, 2, 3) x, y and radius, the image's left first; NaN for an eye that is closed or hidden.
        gaze: (n, 2) pitch and yaw in degrees, signed as the pose; NaN if neither iris is seen.
        expressions: (n, 52) from 0 to 1, in the order of `facefit.EXPRESSIONS`.
        position: (n, 3) millimetres from the camera, x right, y down, z away, if the head has an average adult's size.

    Example:
        >>> faces = facefit.load().detect(photo)
        >>> faces[faces.confidence > 0.9].points.shape
        (1, 68, 2)
    """

    # This is the one table of result fields. Indexing, the writers, smoothing, evaluation and `info` read it.
    points: np.ndarray = field(
        metadata=_described("points", Unit.POSITION, decimals=3, rank=4, per_point=True, components=_XY)
    )
    scheme: Scheme
    confidence: np.ndarray | None = field(
        default=None, metadata=_described("confidence", Unit.PROBABILITY, decimals=4, rank=2)
    )
    occlusion: np.ndarray | None = field(
        default=None, metadata=_described("occlusion", Unit.PROBABILITY, decimals=3, rank=5, per_point=True)
    )
    error: np.ndarray | None = field(
        default=None, metadata=_described("error", Unit.LENGTH, decimals=2, rank=6, per_point=True)
    )
    pose: np.ndarray | None = field(
        default=None,
        metadata=_described("pose", Unit.ANGLE, decimals=2, rank=3, components=_ANGLES, keyed=True),
    )
    ids: np.ndarray | None = field(default=None, metadata=_described("id", Unit.INDEX, decimals=0, rank=0))
    smoothed: bool = False
    mesh: np.ndarray | None = field(
        default=None,
        metadata=_described(
            "mesh", Unit.SOLID, decimals=2, rank=11, items=_VERTICES, components=_XYZ, prefix="mesh_"
        ),
    )
    irises: np.ndarray | None = field(
        default=None,
        metadata=_described(
            "irises",
            Unit.SOLID,
            decimals=2,
            rank=9,
            items=SIDES,
            components=(*_XY, "radius"),
            prefix="iris_",
        ),
    )
    gaze: np.ndarray | None = field(
        default=None,
        metadata=_described(
            "gaze", Unit.ANGLE, decimals=2, rank=8, components=_ANGLES[:2], keyed=True, prefix="gaze_"
        ),
    )
    expressions: np.ndarray | None = field(
        default=None,
        metadata=_described(
            "expressions", Unit.COEFFICIENT, decimals=3, rank=10, components=EXPRESSIONS, keyed=True
        ),
    )
    position: np.ndarray | None = field(
        default=None,
        metadata=_described(
            "position", Unit.MILLIMETRES, decimals=1, rank=7, components=_XYZ, keyed=True, prefix="position_"
        ),
    )

    @classmethod
    def empty(cls, scheme: Scheme, names: Sequence[str] = ()) -> "Faces":
        """No faces, with points and the named fields.

        Example:
            >>> facefit.Faces.empty(facefit.load().scheme, ["pose"]).pose.shape
            (0, 3)
        """
        arrays: dict[str, Any] = {
            name: np.empty((0, *FIELDS[name].shape(len(scheme))), np.float32) for name in ("points", *names)
        }
        return cls(scheme=scheme, **arrays)

    @classmethod
    def joined(cls, parts: Sequence["Faces"]) -> "Faces":
        """The faces of one or more results of the same model, in order.

        Example:
            >>> facefit.Faces.joined([facefit.load().detect(photo)] * 3)
            Faces(3 × 68 points)
        """
        first = parts[0]
        return first._with({name: np.concatenate([getattr(p, name) for p in parts]) for name in first.arrays})

    @property
    def arrays(self) -> dict[str, np.ndarray]:
        """The fields that are not None, by name.

        Example:
            >>> list(facefit.load().detect(photo).arrays)
            ['points', 'confidence', 'occlusion', 'error', 'pose']
        """
        return {name: array for name in FIELDS if (array := getattr(self, name)) is not None}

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
        return self._with({name: array[rows] for name, array in self.arrays.items()})

    def __iter__(self) -> Iterator["Faces"]:
        return (self[row] for row in range(len(self)))

    def __add__(self, other: "Faces") -> "Faces":
        """The faces of both, which must come from the same model."""
        return Faces.joined((self, other))

    def transformed(self, factor: ArrayLike, offset: ArrayLike = 0.0) -> "Faces":
        """The same faces in a resized picture, where a point lies at `point * factor + offset`.

        Args:
            factor, offset: each a number, or one for x and one for y.

        Returns:
            New faces. Lengths, such as `error`, are scaled too; angles and the position are not changed.

        Example:
            >>> faces = facefit.load().detect(photo)
            >>> bool(np.allclose(faces.transformed(2).error, 2 * faces.error))
            True
        """
        factors = np.broadcast_to(factor, 2)
        zoom = np.sqrt(abs(factors.prod()))
        changed = {}
        for name, array in self.arrays.items():
            if FIELDS[name].unit is Unit.POSITION:
                changed[name] = (array * factors + offset).astype(array.dtype)
            elif FIELDS[name].unit is Unit.LENGTH:
                changed[name] = (array * zoom).astype(array.dtype)
            elif FIELDS[name].unit is Unit.SOLID:
                moved = array * [*factors, zoom] + [*np.broadcast_to(offset, 2), 0]
                changed[name] = moved.astype(array.dtype)
        return self._with(changed)

    def select_points(self, indices: Sequence[int], scheme: Scheme) -> "Faces":
        """Some of the points, under the scheme that describes them.

        Example:
            >>> faces = facefit.load().detect(photo)
            >>> eyes = faces.scheme.part("eyes")
            >>> faces.select_points(eyes, faces.scheme.subset(eyes)).occlusion.shape
            (1, 12)
        """
        kept: dict[str, Any] = {
            name: array[:, list(indices)] for name, array in self.arrays.items() if FIELDS[name].per_point
        }
        return replace(self, scheme=scheme, **kept)

    def part(self, name: str) -> np.ndarray:
        """The (n, k, 2) points of a named part; `scheme.parts` lists the names.

        Raises:
            FacefitError: if the scheme has no such part.

        Example:
            >>> facefit.load().detect(photo).part("mouth").shape
            (1, 20, 2)
        """
        return self.points[:, list(self.scheme.part(name))]

    @property
    def five_points(self) -> np.ndarray:
        """(n, 5, 2) as ArcFace has them: eye centres, nose tip, mouth corners, the image's left first.

        Raises:
            FacefitError: if the scheme does not name a face's eyes, nose and mouth.

        Example:
            >>> facefit.load().detect(photo).five_points.shape
            (1, 5, 2)
        """
        from facefit.images.align_crops import five_points

        return five_points(self.points, self.scheme)

    @property
    def eye_openness(self) -> np.ndarray | None:
        """(n, 2) the gap between the lids over the eye's width, as from the front; the image's left first.

        It is about 0.3 when open and under 0.1 when shut. None if the scheme names no eyes.

        Example:
            >>> (facefit.load().detect(photo).eye_openness > 0.2).tolist()
            [[True, True]]
        """
        has_eyes = self.scheme.parts.keys() >= set(openings.EYES)
        return openings.eye_openness(self.points, self.pose, self.scheme) if has_eyes else None

    @property
    def mouth_opening(self) -> np.ndarray | None:
        """(n,) the gap between the lips over the distance between the outer eye corners, as from the front.

        None if the scheme names no eyes and lips.

        Example:
            >>> bool(0.05 < facefit.load().detect(photo).mouth_opening[0] < 0.2)
            True
        """
        has_parts = self.scheme.parts.keys() >= {*openings.EYES, openings.LIPS}
        return openings.mouth_opening(self.points, self.pose, self.scheme) if has_parts else None

    def mask(self, part: str, shape: tuple[int, ...]) -> np.ndarray:
        """How much of each pixel lies on a part of any of the faces. The mesh gives finer outlines than the points.

        Args:
            part: "lips", which leaves out the teeth; "eyes"; "brows"; or "face", with its forehead.
            shape: the picture's; its height and width count.

        Returns:
            (height, width) float32 from 0 to 1. What covers a face is not cut out.

        Raises:
            FacefitError: if there is no such part, or the points are not those of a whole face.

        Example:
            >>> lips = facefit.load().detect(photo, mesh=True).mask("lips", (512, 512, 3))
            >>> lips.shape, bool(100 < lips.sum() < 500)
            ((512, 512), True)
        """
        from facefit.masks import part_mask

        return part_mask(part, shape, self.points, self.scheme, self.mesh)

    def to_pandas(self) -> Any:
        """A DataFrame with a row for each face: the columns of a result file, and the eyes' and mouth's openings.

        Raises:
            FacefitError: if pandas is not installed.

        Example:
            >>> list(facefit.load().detect(photo).to_pandas().columns[4:8])
            ['confidence', 'pitch', 'yaw', 'roll']
        """
        require(find_spec("pandas"), "to_pandas needs pandas: run pip install pandas")
        import pandas

        labels = point_labels(self.scheme)
        blocks = [
            (entry.columns(labels), getattr(self, name)) for name, entry in in_row_order(self.arrays).items()
        ]
        blocks += [(["image_left_eye_openness", "image_right_eye_openness"], self.eye_openness)]
        blocks += [(["mouth_opening"], self.mouth_opening)]
        columns = (
            zip(names, a.reshape(len(self), len(names)).T, strict=True)
            for names, a in blocks
            if a is not None
        )
        return pandas.DataFrame(dict(chain(*columns)))

    def crop(
        self,
        image: "ImageLike",
        preset: str = "arcface",
        *,
        size: int | None = None,
        padding: float | None = None,
    ) -> "Crops":
        """Cut an aligned crop of each face.

        Args:
            image: the picture in which the faces were found.
            preset: "arcface", "ffhq" or "dlib".
            size: the crop's side; by default 112, 1024 or 150.
            padding: the dlib preset's margin; by default 0.25.

        Returns:
            The crops, and the (n, 2, 3) transforms from the image to each.

        Raises:
            FacefitError: if the image cannot be read, a setting is out of range, or the points do not suit
                the preset.

        Example:
            >>> facefit.load().detect(photo).crop(photo).images.shape
            (1, 112, 112, 3)
        """
        from facefit.images.align_crops import crop_faces

        return crop_faces(image, self.points, self.scheme, preset, size=size, padding=padding)

    def _with(self, arrays: dict[str, Any]) -> "Faces":
        return replace(self, **arrays)


FIELDS: dict[str, Field] = {entry.name: entry.metadata["field"] for entry in fields(Faces) if entry.metadata}
# Boxes follow from the points, and are written like a field.
BOX = Field("box", Unit.POSITION, decimals=2, rank=1, components=("box_x0", "box_y0", "box_x1", "box_y1"))


def in_row_order(names: Iterable[str]) -> dict[str, Field]:
    """These fields and the boxes, by the attribute of `Faces` that holds each."""
    described = {"boxes": BOX} | {name: FIELDS[name] for name in names}
    return dict(sorted(described.items(), key=lambda item: item[1].rank))
