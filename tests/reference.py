"""A whole fit and a whole scan in plain NumPy: the specification that the kernels are tested against.

It works in floats throughout. The kernels round their inputs to bytes, so they agree with it to that rounding.
"""

import numpy as np
from scipy.ndimage import map_coordinates, uniform_filter
from scipy.special import expit, logit, softmax

from facefit.cascade.heads import LabelOffset, NetworkHead, PoseHead, ScoreHead
from facefit.cascade.networks import Network
from facefit.cascade.regressors import Restart
from facefit.cascade.stages import MixtureStage
from facefit.geometry import apply_transforms, fit_transforms, invert_transforms, shape_sizes

# Pixels


def luma(image):
    return image.astype(float) if image.ndim == 2 else image @ np.array([77, 150, 29]) / 256


def pyramid_level(image, level):
    factor = 2**level
    height, width = image.shape[0] // factor, image.shape[1] // factor
    blocks = luma(image)[: height * factor, : width * factor].reshape(height, factor, width, factor)
    blocks = blocks[:, np.arange(1, 8, 2) * factor // 8] if factor > 4 else blocks
    return np.floor(blocks.mean(axis=(1, 3)) + 0.5)


def warped(image, matrix, height, width):
    step = np.sqrt(abs(np.linalg.det(matrix[:, :2])))
    level = max(int(np.floor(np.log2(step / 1.7))) + 1, 0)
    grid = np.stack(np.meshgrid(np.arange(width), np.arange(height)), axis=-1)
    places = (apply_transforms(matrix, grid) + 0.5) / 2**level - 0.5
    return map_coordinates(
        pyramid_level(image, level), [places[..., 1], places[..., 0]], order=1, mode="nearest"
    )


def orientation_bins(frame):
    """(h - 2, w - 2, 8): each gradient as a sum of the two nearest of eight directions."""
    gx, gy = frame[1:-1, 2:] - frame[1:-1, :-2], frame[2:, 1:-1] - frame[:-2, 1:-1]
    gap = np.abs((np.arctan2(gy, gx)[..., None] - np.arange(8) * np.pi / 4 + np.pi) % (2 * np.pi) - np.pi)
    return np.hypot(gx, gy)[..., None] * np.sin(np.maximum(np.pi / 4 - gap, 0)) / np.sin(np.pi / 4)


def descriptor(bins, x, y, cell):
    """Each pixel counts in a cell by how much of it the cell covers."""

    def coverage(centre, length):
        edges, pixels = centre + np.arange(-2, 3)[:, None] * cell, np.arange(length)
        return (np.minimum(edges[1:], pixels + 0.5) - np.maximum(edges[:-1], pixels - 0.5)).clip(0)

    rows = coverage(y, bins.shape[0]) @ bins.reshape(len(bins), -1)
    sums = coverage(x, bins.shape[1]) @ rows.reshape(4, -1, 8)
    return np.sqrt(sums.ravel() / (sums.sum() + 16 * cell**2))


# The detector


def cells(frame, cell=3):
    bins = orientation_bins(frame)
    rows, columns = bins.shape[0] // cell, bins.shape[1] // cell
    sums = bins[: cell * rows, : cell * columns].reshape(rows, cell, columns, cell, 8).sum(axis=(1, 3))
    energy, area = (
        uniform_filter(x, 5, mode="constant") for x in (sums.sum(axis=-1), np.ones((rows, columns)))
    )
    return np.sqrt(8 * sums / (energy / area + 2 * cell**2)[..., None])


def convolved(maps, detector):
    for layer in detector.layers:
        pad = len(layer.weights) // 2
        padded = np.pad(np.maximum(maps, 0), ((pad, pad), (pad, pad), (0, 0)))
        windows = np.lib.stride_tricks.sliding_window_view(padded, layer.weights.shape[:2], axis=(0, 1))
        windows = windows[:: layer.stride, :: layer.stride]
        maps = np.einsum("yxcji,jico->yxo", windows, layer.weights, optimize=True) + layer.bias
    return maps


def patch(picture):
    """Of a 48×48 RGB picture: the verifier's input, with each block's colour from its last pixel."""
    grey = pyramid_level(picture, 0)
    middle = grey[12:36, 12:36]
    levels = 0.5 + 0.5 * (grey - middle.mean()) / (np.abs(grey - middle.mean()) + 2 * (middle.std() + 3))
    blocks, greys = (x.reshape(24, 2, 24, 2).swapaxes(1, 2).reshape(24, 24, 4) for x in (levels, grey))
    red, green, blue = np.moveaxis(picture[1::2, 1::2].astype(float), -1, 0)
    colours = [np.clip(0.5 + (x - green) / (24 + x + green), 0, 1) for x in (red, blue)]
    return np.dstack([blocks, *colours, greys.mean(axis=-1) / 255, np.ones((24, 24))])


def suppressed(table, sure):
    kept = []
    for row in sorted(table.tolist(), key=lambda row: -row[0]):

        def is_same(best, row=row):
            gap, small, large = np.hypot(best[1] - row[1], best[2] - row[2]), *sorted((best[3], row[3]))
            is_twin = large < 2 * small and gap < 0.4 * small
            return np.cos(best[4] - row[4]) > 0.6 and (
                is_twin or (best[0] > sure and row[0] < 0 and gap < 0.35 * large)
            )

        kept += [] if any(map(is_same, kept)) else [row]
    return np.array(kept)


# Features


def dense(layer, inputs):
    return (inputs[..., None, :] @ layer.matrix)[..., 0, :] + layer.bias


def onto_prototype(points, prototype, transform):
    matrix = fit_transforms(points, prototype, affine=transform == "affine")
    if transform in ("affine", "procrustes"):
        return matrix
    turn = np.eye(2) if transform == "scale" else matrix[:, :2] / np.linalg.norm(matrix[0, :2])
    linear = turn * shape_sizes(prototype) / shape_sizes(points)
    return np.column_stack([linear, -linear @ points.mean(axis=0)])


class Seen:
    """What some features show of a shape. `rows` has the (sampled, width) features, and their mirror image's."""

    def __init__(self, image, shape, features):
        points = shape[list(features.sampled or range(len(shape)))]
        to_frame = onto_prototype(points, features.prototype, features.transform)
        self.nodes, self.back = apply_transforms(to_frame, points), invert_transforms(to_frame)
        self.misfit = ((self.nodes - features.prototype) ** 2).sum(axis=1).mean()
        half = int(np.abs(self.nodes).max() * features.size) + 20
        linear = self.back[:, :2] / features.size
        matrix = np.column_stack([linear, self.back[:, 2] - linear.sum(axis=1) * half])
        frame = warped(image, matrix, 2 * half + 1, 2 * half + 1)
        views = [(frame, self.nodes)]
        if features.mirror:
            views.append((frame[:, ::-1], self.nodes[list(features.mirror)] * [-1, 1]))
        self.descriptors, self.rows = [], []
        for picture, nodes in views:
            bins = orientation_bins(picture)
            places = nodes * features.size + half - 1
            found = np.array(
                [np.concatenate([descriptor(bins, *at, c) for c in features.cells]) for at in places]
            )
            self.descriptors.append(found)
            if features.projection:
                appearance = dense(features.projection, found)
                deformation = features.rigidity * (nodes - features.prototype)
                self.rows.append(
                    np.hstack([appearance.clip(0) if features.relu else appearance, deformation])
                )


# Regressors and scores


def network_outputs(network, seen):
    outputs = {}
    for output in network.outputs:
        values = []
        for inputs in seen.rows:
            hidden = dense(network.hidden, inputs.ravel()).clip(0)
            units = hidden + dense(network.residual, hidden).clip(0)
            value = dense(output.joint, units).reshape(output.n_items, -1)
            if output.direct:
                gate = dense(output.gate, units).clip(0, 2)[:, None] if output.gate else 1
                value += gate * dense(output.direct, inputs)
            values.append(value)
        if len(values) == 2:
            values[1] = values[1][list(output.twins or range(output.n_items))] * (output.signs or 1)
        mean = np.mean(values, axis=0).reshape(output.shape)
        if output.kind == "probability":
            mean = expit(mean)
        elif output.kind == "length":
            mean = np.exp(mean) * np.sqrt(abs(np.linalg.det(seen.back[:, :2])))
        elif output.kind == "position":
            mean = apply_transforms(seen.back, mean)
        outputs[output.name] = mean
    return outputs


def step_of(regressor, seen):
    """In the prototype's frame."""
    if isinstance(regressor, Network):
        return network_outputs(regressor, seen)["step"]
    if isinstance(regressor, Restart):
        return regressor.shape - seen.nodes
    step = np.zeros((sum(len(block.outputs) for block in regressor.blocks), 2))
    for block in regressor.blocks:
        step[list(block.outputs)] = dense(block.layer, seen.rows[0][list(block.inputs)].ravel()).reshape(
            -1, 2
        )
    return step


def scored(scorer, seen, prototype):
    """HPR's score and occlusion. Zeroes the appearance of hidden points."""
    graph, local = scorer.graph, dense(scorer.local, seen.rows[0])
    lengths = graph.pair_lengths(seen.nodes)
    pairwise = np.column_stack([lengths, np.abs(lengths - graph.pair_lengths(prototype))])
    outputs = {"score": scorer.bias + local[:, 0].sum() + (scorer.pair_weights * pairwise).sum()}
    if local.shape[1] == 2:
        own = expit(local[:, 1])
        spread = own.copy()
        is_free = np.where(local[:, 0] < 0, own <= scorer.surely_hidden, own >= scorer.surely_visible)
        for point in np.tile(np.flatnonzero(is_free), scorer.sweeps):
            around = graph.affinity[point] @ spread[graph.neighbours[point]]
            spread[point] = own[point] + scorer.spread * (around - own[point])
        slope, offset = scorer.calibration
        outputs["occlusion"] = expit(slope * logit(spread.clip(1e-6, 1 - 1e-6)) + offset)
        seen.rows[0][outputs["occlusion"] > scorer.zero_above, :-2] = 0
    return outputs


def pose_of(head, shape):
    to_frame = fit_transforms(shape, head.prototype)
    offsets = (apply_transforms(to_frame, shape) - head.prototype).ravel()
    rows = dense(head.output, np.concatenate([offsets, dense(head.hidden, offsets).clip(0)])).reshape(2, 3)
    left, _, right = np.linalg.svd(np.linalg.inv(to_frame[:, :2]) @ rows, full_matrices=False)
    first, second = left @ right
    pitch = np.arctan2(second[2], np.cross(first, second)[2])
    return np.degrees([pitch, np.arcsin(first[2]), np.arctan2(-first[1], first[0])])


# The cascade


def mixture_step(stage, image, shape):
    seen = [Seen(image, shape, expert.features) for expert in stage.experts]
    weights = softmax([-stage.inverse_temperature * own.misfit for own in seen])
    weights[weights < stage.negligible * weights.max()] = 0
    steps = [
        step_of(e.regressor, own) @ own.back[:, :2].T for e, own in zip(stage.experts, seen, strict=True)
    ]
    return np.average(steps, axis=0, weights=weights)


def fit(cascade, image, shape, first=0, view=0):
    """One shape's points and outputs, by name."""
    shape, outputs, has_halted = np.array(shape, float), {}, False
    for stage in cascade.stages[first:]:
        moved = list(stage.moved or range(len(shape)))
        if isinstance(stage, MixtureStage):
            shape[moved] += mixture_step(stage, image, shape)
            continue
        seen = Seen(image, shape, stage.features)
        if stage.scorer:
            outputs |= scored(stage.scorer, seen, stage.features.prototype)
            has_halted = stage.halt_above is not None and outputs["score"] > stage.halt_above
            if has_halted:
                break
        steps = np.array([step_of(regressor, seen) for regressor in stage.regressors])
        if stage.classifier:
            lengths = np.sqrt((steps**2).sum(axis=-1).mean(axis=-1))
            view = np.argmax(
                np.log(expit(dense(stage.classifier, seen.rows[0].ravel()))) - stage.beta * lengths
            )
        shape[moved] += steps[view % len(steps)] @ seen.back[:, :2].T

    for head in cascade.heads:
        if isinstance(head, NetworkHead):
            outputs |= network_outputs(head.network, Seen(image, shape, head.features))
        elif isinstance(head, ScoreHead) and not has_halted:
            outputs |= scored(head.scorer, Seen(image, shape, head.features), head.features.prototype)
        elif isinstance(head, PoseHead):
            outputs["pose"] = pose_of(head, shape)
        elif isinstance(head, LabelOffset):
            shape += head.offsets @ np.linalg.inv(fit_transforms(shape, head.prototype)[:, :2]).T

    if "score" in outputs:
        outputs["confidence"] = expit(outputs["score"])
    if "occlusion" in outputs:
        is_inside = ((shape >= -0.5) & (shape <= np.array(image.shape[1::-1]) - 0.5)).all(axis=1)
        outputs["occlusion"] = np.where(is_inside, outputs["occlusion"], 1)
    return {"points": shape, "view": view, **outputs}
