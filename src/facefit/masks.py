"""Antialiased masks of a face's parts, bounded by splines through the mesh or, without one, through 68 points."""

from collections.abc import Iterator

import numpy as np
from PIL import Image, ImageDraw
from scipy.interpolate import make_interp_spline
from scipy.spatial import ConvexHull

from facefit.errors import require
from facefit.geometry import as_complex, as_real
from facefit.mesh import REGIONS, TRIANGLES
from facefit.schemes import SIDES, Scheme

PARTS = ("lips", "eyes", "brows", "face")

_NEEDED = {
    "jaw",
    "outer_lips",
    "inner_lips",
    *(f"{side}_{part}" for side in SIDES for part in ("eye", "brow")),
}
_SAMPLES = 8  # of a spline, from one point to the next
_LEAST_SPACING = 1e-3
_MOST_ZOOM = 4
_MOST_DRAWN = 4096  # pixels a side, to which a part is enlarged
_MOST_PIXELS = 1 << 30
_FARTHEST = 1e6
# What 68 points do not show, in lengths of the brow and in heights from the brows to the chin.
_BROW_THICKNESS = 0.16
_FOREHEAD = 0.3


def part_mask(
    part: str, shape: tuple[int, ...], points: np.ndarray, scheme: Scheme, meshes: np.ndarray | None
) -> np.ndarray:
    """See `Faces.mask`."""
    require(part in PARTS, f"there is no mask of {part!r}; choose from {', '.join(PARTS)}")
    is_shape = len(shape) in (2, 3) and min(shape) > 0 and shape[0] * shape[1] <= _MOST_PIXELS
    require(is_shape, f"a mask needs a picture's shape, height first, not {shape}")
    require(
        meshes is not None or scheme.parts.keys() >= _NEEDED, f"the scheme {scheme.name} names no whole face"
    )
    mask = np.zeros(shape[:2], np.float32)
    for row, face in enumerate(points if meshes is None else meshes[..., :2]):
        if np.abs(face).max() < _FARTHEST:
            rings = _point_rings(points[row], scheme) if meshes is None else _mesh_rings(face)
            # The side of a turned head, and its nose, reach beyond the oval.
            facets = face[TRIANGLES] if part == "face" and meshes is not None else ()
            _fill(mask, [*_outlines(part, rings), *facets])
    return mask


def _mesh_rings(mesh: np.ndarray) -> dict[str, np.ndarray]:
    return {name: mesh[list(ring)] for name, ring in REGIONS.items()}


def _point_rings(points: np.ndarray, scheme: Scheme) -> dict[str, np.ndarray]:
    """As the mesh's, with a guess at the brows' thickness and the forehead."""
    rings = {name: points[list(scheme.part(name))] for name in _NEEDED}
    for name in (f"{side}_brow" for side in SIDES):
        line = as_complex(rings[name])
        down = 1j * (line[-1] - line[0]) * _BROW_THICKNESS
        rings[name] = as_real(np.concatenate([line - down / 4, line[::-1] + 3 * down / 4]))
    jaw = rings["jaw"]
    brows = points[list(scheme.part("brows"))]
    arch = np.sin(np.linspace(0, np.pi, len(brows) + 2)[1:-1, None]) ** 0.5
    forehead = brows + _FOREHEAD * arch * (brows.mean(axis=0) - jaw[len(jaw) // 2])
    outline = np.vstack([points, forehead])
    return rings | {"oval": outline[ConvexHull(outline, qhull_options="QJ").vertices]}


def _outlines(part: str, rings: dict[str, np.ndarray]) -> Iterator[np.ndarray]:
    if part == "face":
        yield _spline(np.vstack([rings["oval"], rings["oval"][:1]]), closed=True)
    elif part == "lips":  # each lip on its own, so that teeth stay out and closed lips leave no gap
        for outer, inner in zip(_halves(rings["outer_lips"]), _halves(rings["inner_lips"]), strict=True):
            yield np.vstack([outer, inner[::-1]])
    elif part == "eyes":
        yield from (np.vstack(_halves(rings[f"{side}_eye"])) for side in SIDES)
    else:
        yield from (np.vstack(list(map(_spline, np.split(rings[f"{side}_brow"], 2)))) for side in SIDES)


def _halves(ring: np.ndarray) -> list[np.ndarray]:
    """The upper curve and the lower one, which meet in sharp corners."""
    corner = len(ring) // 2
    return [_spline(ring[: corner + 1]), _spline(np.vstack([ring[corner:], ring[:1]]))]


def _spline(points: np.ndarray, *, closed: bool = False) -> np.ndarray:
    """Its knots are spaced by the root of their distances, so that it does not overshoot where those vary."""
    knots = np.cumsum([0, *(np.linalg.norm(np.diff(points, axis=0), axis=1) ** 0.5 + _LEAST_SPACING)])
    spline = make_interp_spline(knots, points, bc_type="periodic" if closed else "natural")
    return spline(np.linspace(0, knots[-1], _SAMPLES * len(points)))


def _fill(mask: np.ndarray, polygons: list[np.ndarray]) -> None:
    corners = np.vstack(polygons)
    low = np.floor(corners.min(axis=0)).clip(0).astype(int)
    size = np.minimum(np.ceil(corners.max(axis=0)) + 1, mask.shape[::-1]).astype(int) - low
    if size.min() <= 0:
        return
    zoom = int(np.clip(_MOST_DRAWN // size.max(), 1, _MOST_ZOOM))
    drawn = Image.new("L", (size * zoom).tolist())
    pen = ImageDraw.Draw(drawn)
    for polygon in polygons:
        pen.polygon(((polygon - low + 0.5) * zoom).ravel().tolist(), 255)
    region = mask[low[1] : low[1] + size[1], low[0] : low[0] + size[0]]
    np.maximum(region, np.asarray(drawn.reduce(zoom)) / np.float32(255), out=region)
