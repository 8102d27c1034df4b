"""What the whole face is learnt from: grey crops of photos and renders, each with a fit of 68 points and labels.

Every face comes twice: as it is, and mirrored and blurred.
"""

from dataclasses import dataclass, fields
from functools import cached_property

import numpy as np
from PIL import Image
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

import facefit
from facefit._native.sampling import resample
from facefit._util.parallel import in_parallel
from facefit.geometry import box_centres, shape_sizes, tight_boxes
from facefit.images import read_image
from facefit.mesh import EXPRESSIONS
from facefit.schemes import IBUG68
from facefit.training.data.shape_model import mean_shape
from weights.build import Build
from weights.mesh.point_map import PointMap
from weights.tables import Table

_RENDER_SHARE = 0.4  # of a batch
_SIDE = 224
_SPAN = 172  # of the mesh in its crop, at most
_SOUND_FIT = 0.035  # the median distance of the inner points from their vertices, in sizes of the face
_INNER = slice(17, 68)
_MOST_SHRINKING = 3.0  # of a blurred copy
_SHRUNK_SHARE = 0.5
_MEAN_GRAIN = 2.0  # grey levels
_SIDES = {"Left": "Right", "Right": "Left"}


@dataclass(frozen=True)
class Examples:
    pictures: np.ndarray  # (m, side, side, 1) of which each example has one
    rows: np.ndarray  # (n,) among those
    points: np.ndarray  # (n, 68, 2) as fitted
    mesh: np.ndarray  # (n, 478, 3)
    expressions: np.ndarray  # (n, 52)
    gaze: np.ndarray  # (n, 3) NaN on photos
    shut: np.ndarray  # (n, 2) NaN on photos
    measures: np.ndarray  # (n,) whether it is held out

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, rows: np.ndarray | slice) -> "Examples":
        return Examples(self.pictures, *(getattr(self, field.name)[rows] for field in fields(self)[1:]))

    @property
    def is_render(self) -> np.ndarray:
        return np.isfinite(self.gaze[:, 0])

    def draw(self, count: int, random: np.random.Generator) -> np.ndarray:
        """Rows of photos and of renders in fixed shares, however many there are of each."""
        n_renders = round(_RENDER_SHARE * count)
        photos, renders = self._photos_and_renders
        return np.concatenate([random.choice(photos, count - n_renders), random.choice(renders, n_renders)])

    @cached_property
    def _photos_and_renders(self) -> tuple[np.ndarray, np.ndarray]:
        return np.flatnonzero(~self.is_render), np.flatnonzero(self.is_render)


def _twins(meshes: np.ndarray) -> np.ndarray:
    """Each vertex's mirror image, from meshes whose mouths are a little open on average."""
    mean = mean_shape(meshes[..., :2].astype(float))
    depths = (meshes[..., 2] / shape_sizes(meshes[..., :2])[:, None]).mean(axis=0)
    mean = np.column_stack([mean, depths])
    twins = linear_sum_assignment(cdist(mean, mean * [-1, 1, 1], "sqeuclidean"))[1]
    assert (twins[twins] == np.arange(len(twins))).all()
    return twins


def _expression_twins() -> list[int]:
    def twin(name: str) -> str:
        return next((name.removesuffix(a) + b for a, b in _SIDES.items() if name.endswith(a)), name)

    return [EXPRESSIONS.index(twin(name)) for name in EXPRESSIONS]


def _degraded(crop: np.ndarray, random: np.random.Generator) -> np.ndarray:
    if random.random() < _SHRUNK_SHARE:
        side = int(_SIDE / random.uniform(1, _MOST_SHRINKING))
        small = Image.fromarray(crop).resize((side, side), Image.Resampling.BILINEAR)
        crop = np.array(small.resize(crop.shape, Image.Resampling.BILINEAR))
    grain = random.standard_normal(crop.shape, np.float32) * np.float32(random.exponential(_MEAN_GRAIN))
    return (crop + grain).clip(0, 255).astype(np.uint8)


def examples(
    model: facefit.Model, photos: Table, renders: Table, point_map: PointMap, build: Build
) -> Examples:
    """Those whose fits are sound. The crops lie in a file, as they are too many for memory."""
    unknown = {
        name: np.full((len(photos["image"]), n), np.nan, "f") for name, n in (("gaze", 3), ("shut", 2))
    }
    names = ("image", "mesh", "expressions", "gaze", "shut", "measures")
    faces = {name: np.concatenate([(photos | unknown)[name], renders[name]]) for name in names}
    count = len(faces["image"])
    boxes = tight_boxes(faces["mesh"][..., :2])
    scales = np.maximum((boxes[:, 2:] - boxes[:, :2]).max(axis=1) / _SPAN, 1)
    corners = np.rint(box_centres(boxes) - scales[:, None] * _SIDE / 2)
    mesh = (faces["mesh"] - np.pad(corners, [(0, 0), (0, 1)])[:, None]) / scales[:, None, None]
    mirrored = mesh[:, _twins(photos["mesh"][:2000])] * [-1, 1, 1] + [_SIDE - 1, 0, 0]
    mesh = np.concatenate([mesh, mirrored], dtype="f")
    crops = np.memmap(build.folder / "crops", np.uint8, "w+", shape=(2 * count, _SIDE, _SIDE)).view(
        np.ndarray
    )
    vertices = point_map.places @ mesh
    points = vertices[..., :2].copy()

    def cut_and_fit(row: int) -> None:
        matrix = np.column_stack([scales[row] * np.eye(2), corners[row]])
        crops[row] = resample(read_image(build.work / faces["image"][row]), matrix, _SIDE, _SIDE)
        crops[count + row] = _degraded(crops[row, :, ::-1].copy(), np.random.default_rng(row))
        for copy in (row, count + row):
            points[copy] = model.align(crops[copy], tight_boxes(points[copy])).points[0]

    in_parallel(cut_and_fit, range(count))
    every = Examples(
        crops[..., None],
        np.arange(2 * count),
        points,
        mesh,
        np.vstack([faces["expressions"], faces["expressions"][:, _expression_twins()]]),
        np.vstack([faces["gaze"], faces["gaze"] * [1, -1, -1]]),
        np.vstack([faces["shut"], faces["shut"][:, ::-1]]),
        np.tile(faces["measures"], 2),
    )
    misses = np.linalg.norm(points - vertices[..., :2], axis=-1)
    misses[vertices[..., 2] > vertices[:, IBUG68.mirror, 2]] = np.nan  # the far side's points may be guesses
    return every[np.nanmedian(misses[:, _INNER], axis=1) < _SOUND_FIT * shape_sizes(mesh[..., :2])]
