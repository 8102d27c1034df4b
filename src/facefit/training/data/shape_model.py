"""What the labelled shapes alone teach: their mean, their deformations, missing points and prototypes."""

from dataclasses import replace

import numpy as np
from scipy.spatial import ConvexHull

from facefit.geometry import apply_transforms, fit_transforms, invert_transforms, shape_sizes, unit_shapes
from facefit.schemes import Indices, Scheme

_PROCRUSTES_ROUNDS = 3
_COMPLETION_ROUNDS = 12
_LEAST_AGREEMENT = 0.3
_PULLS = 4
_CLUSTERING_STARTS = 4
_CLUSTERING_ROUNDS = 50
# In sizes of the shape.
_LABEL_NOISE = 0.02
_MOST_ASYMMETRY = 0.1
_TWIN_GAP = 0.04
_TWIN_MARGIN = 0.6  # a twin is at most this share as far as the next point


def mirrored(shapes: np.ndarray, mirror: Indices) -> np.ndarray:
    return shapes[..., mirror, :] * [-1, 1]


def with_mirrors(shapes: np.ndarray, scheme: Scheme) -> np.ndarray:
    return np.concatenate([shapes, mirrored(shapes, scheme.mirror)]) if scheme.mirror else shapes


def aligned(shapes: np.ndarray, target: np.ndarray, *, affine: bool = False) -> np.ndarray:
    return apply_transforms(fit_transforms(shapes, target, affine=affine), shapes)


def mean_shape(shapes: np.ndarray) -> np.ndarray:
    """The Procrustes mean, of size 1, turned as the shapes are on average. Every point must occur."""
    units = unit_shapes(shapes)
    mean = np.nanmean(units, axis=0)
    if shape_sizes(mean) < _LEAST_AGREEMENT:  # they face every way, and their average has lost its form
        mean = np.nanmean(aligned(shapes, units[np.isfinite(units).sum(axis=(1, 2)).argmax()]), axis=0)
    mean = unit_shapes(mean)
    for _ in range(_PROCRUSTES_ROUNDS):
        mean = unit_shapes(np.nanmean(aligned(shapes, mean), axis=0))
    return mean


def deformations(shapes: np.ndarray, count: int) -> np.ndarray:
    """(k, 2p) the principal directions of aligned shapes, each as long as its standard deviation."""
    flat = shapes.reshape(len(shapes), -1)
    variances, directions = np.linalg.eigh(np.cov(flat.T))
    return (directions * np.sqrt(variances.clip(0))).T[::-1][:count]


def completed(shapes: np.ndarray, scheme: Scheme) -> np.ndarray:
    """Fill in unlabelled points from the labelled ones, by a linear shape model that is learnt alongside."""
    known = np.isfinite(shapes)
    partial = np.flatnonzero(~known.all(axis=(1, 2)))
    if not len(partial):
        return shapes
    mean = mean_shape(with_mirrors(shapes, scheme))
    filled = np.where(known, shapes, apply_transforms(fit_transforms(mean, shapes), mean))
    mask = known[partial].reshape(len(partial), 1, -1)
    # Few directions first, so that the coarse turn of the object settles.
    for round_number in range(_COMPLETION_ROUNDS):
        to_mean = fit_transforms(filled, mean)
        unit = apply_transforms(to_mean, filled)
        centre = with_mirrors(unit, scheme).mean(axis=0)
        basis = deformations(with_mirrors(unit, scheme), 2 + 2 * round_number)
        seen = basis * mask
        offsets = (unit[partial] - centre).reshape(len(partial), -1, 1)
        weights = np.linalg.solve(seen @ basis.T + _LABEL_NOISE**2 * np.eye(len(basis)), seen @ offsets)
        guess = centre + (weights[..., 0] @ basis).reshape(-1, *mean.shape)
        guess = apply_transforms(invert_transforms(to_mean[partial]), guess)
        filled[partial] = np.where(known[partial], shapes[partial], guess)
    return filled


def pulled_inside(shape: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Pull guessed points into the outline of the known ones: what a head hides lies behind it."""
    shape = shape.copy()
    walls = ConvexHull(shape[known], qhull_options="QJ").equations
    for _ in range(_PULLS):
        beyond = shape[~known] @ walls[:, :2].T + walls[:, 2]
        shape[~known] -= beyond.max(axis=1, keepdims=True).clip(0) * walls[beyond.argmax(axis=1), :2]
    return shape


def checked_scheme(scheme: Scheme, shapes: np.ndarray) -> Scheme:
    """Drop what a scheme that was guessed from the number of points says, if the shapes do not bear it out."""
    mean = mean_shape(shapes)
    if (
        scheme.mirror
        and np.linalg.norm(aligned(mirrored(mean, scheme.mirror), mean) - mean, axis=1).mean()
        > _MOST_ASYMMETRY
    ):
        if scheme.hierarchy:
            return Scheme(f"points{len(scheme)}", tuple(map(str, range(len(scheme)))))
        return replace(scheme, mirror=None)
    return scheme


def symmetry(mean: np.ndarray) -> Indices | None:
    """Mirror pairs about the vertical, if every point of the mean shape has one clear twin."""
    distances = np.linalg.norm(mean[:, None] * [-1, 1] - mean, axis=-1)
    twins = distances.argmin(axis=1)
    nearest, second = np.sort(distances, axis=1)[:, :2].T
    clear = (nearest < _TWIN_GAP) & (nearest < _TWIN_MARGIN * second) & (twins[twins] == np.arange(len(mean)))
    return tuple(twins.tolist()) if clear.all() else None


def _constraints(mean: np.ndarray, scheme: Scheme) -> tuple[np.ndarray, np.ndarray]:
    """C of MIX (13), for x and for y: the brows' centres and the mouth's height.

    Without those parts, the prototype's centre and its moments with the mean shape are held: this allows any
    deformation, but no affine change.
    """
    parts = [scheme.parts.get(name) for name in ("image_left_brow", "image_right_brow", "mouth")]
    if all(parts):
        rows = np.array([np.isin(np.arange(len(mean)), part) / len(part) for part in parts if part])
        return rows[:2], rows
    rows = np.vstack([mean.T, np.ones(len(mean))])
    return rows, rows


def cluster_shapes(
    shapes: np.ndarray, mean: np.ndarray, scheme: Scheme, count: int, random: np.random.Generator
) -> tuple[np.ndarray, float]:
    """Affine-invariant clustering (MIX 11 to 13): prototypes, and the shapes' mean squared misfit to theirs."""
    points = len(mean)
    spans = np.linalg.qr(np.concatenate([unit_shapes(shapes), np.ones((len(shapes), points, 1))], axis=-1))[0]
    best = (np.inf, mean[None])
    for _ in range(_CLUSTERING_STARTS):
        prototypes = aligned(random.choice(shapes, count, replace=False), mean, affine=True)
        members = np.zeros(0, int)
        for _ in range(_CLUSTERING_ROUNDS):
            # The best affine map leaves the part of a prototype outside the shape's span (12).
            misfits = np.stack(
                [(x**2).sum() - ((x.T @ spans) ** 2).sum(axis=(1, 2)) for x in prototypes], axis=1
            )
            nearest = misfits.argmin(axis=1)
            if np.array_equal(members, nearest):
                break
            members = nearest
            for index in np.unique(members):
                own = spans[members == index].swapaxes(0, 1).reshape(points, -1)
                cost = np.eye(points) - own @ own.T / (members == index).sum()
                for axis, rows in enumerate(_constraints(mean, scheme)):
                    system = np.block([[cost, rows.T], [rows, np.zeros((len(rows),) * 2)]])
                    wanted = np.concatenate([np.zeros(points), rows @ mean[:, axis]])
                    prototypes[index, :, axis] = np.linalg.lstsq(system, wanted, rcond=None)[0][:points]
        best = min(best, (misfits.min(axis=1).mean() / points, prototypes), key=lambda result: result[0])
    return unit_shapes(best[1]), float(best[0])
