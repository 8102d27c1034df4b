"""How a stage or head sees the picture: the invariance step (MIX 6), descriptors and deformation features (10)."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from facefit._native.dense import NO_FLOOR, ROW, PackedLayer, multiply
from facefit._native.dot import TOP_ACTIVATION
from facefit._native.gradients import DESCRIPTOR, GRID, MAX_CELL, describe, integrate, mirror_descriptors
from facefit._native.jit import inner
from facefit._native.memory import Integers, Points, Struct, tail
from facefit._native.sampling import Pixels, warp
from facefit._native.scalars import Affine, clamped_index, map_point
from facefit._native.simd import LANES, U8x32, larger, load, smaller, store
from facefit._util.part import Part, require_indices, require_numbers, require_shape
from facefit.cascade.layers import DEFORMATION, Dense
from facefit.cascade.workspace import MAX_FEATURES, MAX_FRAME, MAX_POINTS, MAX_SCALES, Workspace
from facefit.errors import require
from facefit.schemes import Indices

# How points are moved onto a prototype. The first two give them the prototype's size; the others fit least squares.
TRANSFORMS = ("scale", "similarity", "procrustes", "affine")
_SCALE, _SIMILARITY, _PROCRUSTES, _AFFINE = range(len(TRANSFORMS))
COLLINEAR = 1e-4  # points whose spread is flatter than this have no affine map, and get a similarity

_U8_LANES = 2 * LANES


@dataclass(frozen=True, eq=False)
class Alignment(Struct):
    """Some of a shape's points, and the prototype that they are moved onto."""

    points: Integers
    prototype: Points
    transform: int

    @classmethod
    def of(cls, prototype: np.ndarray, transform: str, points: Indices | None = None) -> "Alignment":
        return cls(np.array(points or range(len(prototype))), prototype, TRANSFORMS.index(transform))


@dataclass(frozen=True, eq=False)
class PackedFeatures(Struct):
    alignment: Alignment
    size: float
    cells: Integers
    margin: int  # pixels of the frame around the points
    rigidity: float
    projection: PackedLayer | None
    n_features: int
    floor: float
    twins: Integers
    n_rows: int  # 2 with the mirror image


@dataclass(frozen=True, eq=False)
class Features(Part):
    """What is measured at each sampled point.

    Attributes:
        prototype: (sampled, 2) centred and of size 1. The picture is warped so that the points lie close to it.
        size: of the prototype, in the pixels of the frame that the picture is warped to.
        cells: the side of a descriptor's cell in that frame; each gives every point a descriptor.
        transform: what the features are invariant to; one of TRANSFORMS.
        rigidity: λ of the deformation features (MIX 10); 0 leaves them out.
        projection: for each point, from its descriptors to its appearance. None only while it is being trained.
        relu: whether the appearance is kept from falling below 0.
        sampled: which of the shape's points; None for all.
        mirror: each sampled point's twin. A network then also runs on the mirror image, and the two are averaged.
    """

    prototype: np.ndarray
    size: float
    cells: tuple[int, ...]
    transform: str
    rigidity: float = 0.0
    projection: Dense | None = None
    relu: bool = False
    sampled: Indices | None = None
    mirror: Indices | None = None

    def __post_init__(self) -> None:
        require(0 < self.n_points <= MAX_POINTS, f"a prototype has 1 to {MAX_POINTS} points")
        require_shape(self.prototype, (self.n_points, 2), "a prototype")
        require_numbers((self.size, self.rigidity), "a frame's size and rigidity")
        require(self.transform in TRANSFORMS, f"no transform is named {self.transform!r}")
        are_cells = all(type(cell) is int and 0 < cell <= MAX_CELL for cell in self.cells)
        require(are_cells and 0 < len(self.cells) <= MAX_SCALES, "a descriptor's cells are out of range")
        require(0 < self.size < MAX_FRAME, "a frame's size is out of range")
        if self.projection:
            shape = (
                self.n_points,
                DESCRIPTOR * len(self.cells),
                min(self.projection.n_outputs, MAX_FEATURES),
            )
            require_shape(self.projection.weights, shape, "a projection")
        if self.mirror is not None:
            require_shape(np.array(self.mirror), (self.n_points,), "a list of twins")
            require_indices(self.mirror, self.n_points, "a list of twins")

    @property
    def n_points(self) -> int:
        return len(self.prototype)

    @property
    def width(self) -> int:
        """How many features each point has."""
        require(self.projection, "the descriptors have no projection")
        assert self.projection
        return self.projection.n_outputs + DEFORMATION

    def check(self, n_points: int) -> None:
        """Whether it can sample a shape of this many points."""
        sampled = np.arange(n_points) if self.sampled is None else np.array(self.sampled)
        require_shape(sampled, (self.n_points,), "a list of sampled points")
        require_indices(sampled, n_points, "a list of sampled points")

    @cached_property
    def packed(self) -> PackedFeatures:
        return PackedFeatures(
            alignment=Alignment.of(self.prototype, self.transform, self.sampled),
            size=self.size,
            cells=np.array(self.cells),
            margin=GRID // 2 * max(self.cells) + 1,
            rigidity=self.rigidity,
            projection=self.projection.packed if self.projection else None,
            n_features=self.projection.n_outputs if self.projection else 0,
            floor=0.0 if self.relu else NO_FLOOR,
            twins=np.array(self.mirror or (), np.int32),
            n_rows=2 if self.mirror else 1,
        )


@inner
def align(alignment: Alignment, shape: Points, nodes: Points) -> tuple[Affine, float]:
    """Move points onto the prototype, into `nodes`. Gives the map back, and their mean squared distance from it.

    Requires indices within the shape. A shape without extent gives NaN.
    """
    points = alignment.points
    prototype = alignment.prototype
    mean_x = mean_y = 0.0
    for i in range(len(points)):
        x, y = shape[points[i]]
        mean_x += x
        mean_y += y
    mean_x /= len(points)
    mean_y /= len(points)

    # Sums of products of the centred points (x, y) and the prototype's (u, v).
    xx = xy = yy = ux = uy = vx = vy = uu_vv = 0.0
    for i in range(len(points)):
        point = shape[points[i]]
        dx = point[0] - mean_x
        dy = point[1] - mean_y
        u, v = prototype[i]
        xx += dx * dx
        xy += dx * dy
        yy += dy * dy
        ux += u * dx
        uy += u * dy
        vx += v * dx
        vy += v * dy
        uu_vv += u * u + v * v

    # The linear part of the map onto the prototype is [[a, b], [c, d]].
    spread = xx * yy - xy * xy
    if alignment.transform == _AFFINE and spread > COLLINEAR * (xx + yy) * (xx + yy):
        a = (ux * yy - uy * xy) / spread
        b = (uy * xx - ux * xy) / spread
        c = (vx * yy - vy * xy) / spread
        d = (vy * xx - vx * xy) / spread
    else:
        along = 1.0 if alignment.transform == _SCALE else ux + vy
        across = 0.0 if alignment.transform == _SCALE else vx - uy
        scale = 1.0 / (xx + yy)
        if alignment.transform != _PROCRUSTES:
            scale = math.sqrt(uu_vv * scale / (along * along + across * across))
        a = d = scale * along
        c = scale * across
        b = -c

    misfit = 0.0
    for i in range(len(points)):
        point = shape[points[i]]
        node_x = a * (point[0] - mean_x) + b * (point[1] - mean_y)
        node_y = c * (point[0] - mean_x) + d * (point[1] - mean_y)
        nodes[i] = node_x, node_y
        off_x = node_x - prototype[i][0]
        off_y = node_y - prototype[i][1]
        misfit += off_x * off_x + off_y * off_y
    determinant = a * d - b * c
    back = Affine(d / determinant, -b / determinant, mean_x, -c / determinant, a / determinant, mean_y)
    return back, misfit / len(points)


@inner
def describe_nodes(features: PackedFeatures, pixels: Pixels, back: Affine, work: Workspace) -> None:
    """Warp as much of the picture as the descriptors at `work.nodes` cover, and compute them. Any nodes are safe."""
    nodes = work.nodes
    n_points = len(features.alignment.points)
    size = features.size
    x0 = y0 = x1 = y1 = 0.0
    for i in range(n_points):
        x, y = nodes[i]
        x0 = smaller(x, x0)
        y0 = smaller(y, y0)
        x1 = larger(x, x1)
        y1 = larger(y, y1)
    reach = MAX_FRAME / 2 - features.margin - LANES
    left = -clamped_index(-x0 * size, 0.0, reach) - features.margin - 1
    top = -clamped_index(-y0 * size, 0.0, reach) - features.margin - 1
    width = clamped_index(x1 * size, 0.0, reach) + features.margin + 2 - left
    height = clamped_index(y1 * size, 0.0, reach) + features.margin + 2 - top

    # Gradients need a border of one more pixel.
    stride = (width + 1 + LANES) // LANES * LANES
    corner_x, corner_y = map_point(back, (left - 1) / size, (top - 1) / size)
    onto_picture = Affine(back.xx / size, back.xy / size, corner_x, back.yx / size, back.yy / size, corner_y)
    warp(pixels, onto_picture, height + 2, stride, work.frame, stride, work.sampler)
    integrate(work.frame, stride, height, width, work.columns, work.integral)

    out = work.descriptors
    for i in range(n_points):
        x, y = nodes[i]
        for scale in range(len(features.cells)):
            cell = features.cells[scale]
            span = GRID * cell
            cells_left = smaller(larger(x * size - left + 0.5 - span / 2, 0.0), width - span - 0.001)
            cells_top = smaller(larger(y * size - top + 0.5 - span / 2, 0.0), height - span - 0.001)
            describe(work.integral, stride, cells_left, cells_top, cell, work.cell_sums, out)
            out = tail(out, DESCRIPTOR)


@inner
def project(features: PackedFeatures, work: Workspace) -> None:
    """Fill the workspace's appearance from its descriptors, and its deformation from its nodes.

    Requires a projection. The second row gets what the mirrored picture would give, if there are twins.
    """
    room = work.room
    prototype = features.alignment.prototype
    length = len(features.cells) * DESCRIPTOR
    for row in range(features.n_rows):
        room.steps[row] = 1 / TOP_ACTIVATION
        room.zero_points[row] = 0.0
    for i in range(len(prototype)):
        descriptors = tail(work.descriptors, i * length)
        if features.n_rows == 2:
            for at in range(0, length, _U8_LANES):
                store(room.values, at, load(descriptors, at, U8x32))
            mirror_descriptors(
                tail(work.descriptors, features.twins[i] * length), length, tail(room.values, ROW)
            )
            descriptors = room.values
        out = tail(work.appearance, i * features.n_features)
        multiply(features.projection, i, descriptors, room, features.n_rows, out, False, features.floor)
    for i in range(len(prototype)):
        work.deformation[2 * i] = features.rigidity * (work.nodes[i][0] - prototype[i][0])
        work.deformation[2 * i + 1] = features.rigidity * (work.nodes[i][1] - prototype[i][1])
    for i in range(len(features.twins)):
        work.deformation[ROW + 2 * i] = -work.deformation[2 * features.twins[i]]
        work.deformation[ROW + 2 * i + 1] = work.deformation[2 * features.twins[i] + 1]


@inner
def extract(features: PackedFeatures, pixels: Pixels, shape: Points, work: Workspace) -> Affine:
    """Leave the nodes, descriptors and features in the workspace. Gives the map from the prototype to the picture."""
    back, _ = align(features.alignment, shape, work.nodes)
    describe_nodes(features, pixels, back, work)
    if features.projection:
        project(features, work)
    return back
