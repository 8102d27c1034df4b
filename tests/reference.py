"""The kernels' arithmetic in plain NumPy."""

import numpy as np
from scipy.ndimage import map_coordinates, uniform_filter

from facefit.geometry import apply_transforms, fit_transforms, invert_transforms, shape_sizes


def luma(image):
    return image.astype(float) if image.ndim == 2 else image @ np.array([77, 150, 29]) / 256


def shrunk(image, factor):
    height, width = image.shape[0] // factor, image.shape[1] // factor
    blocks = luma(image)[: height * factor, : width * factor].reshape(height, factor, width, factor)
    blocks = blocks[:, np.arange(1, 8, 2) * factor // 8] if factor > 4 else blocks
    return np.floor(blocks.mean(axis=(1, 3)) + 0.5)


def warped(image, matrix, height, width):
    factor = max(int(np.sqrt(abs(np.linalg.det(matrix[:, :2]))) + 0.3), 1)
    grid = np.stack(np.meshgrid(np.arange(width), np.arange(height)), axis=-1)
    places = (apply_transforms(matrix, grid) - (factor - 1) / 2) / factor
    return map_coordinates(shrunk(image, factor), [places[..., 1], places[..., 0]], order=1, mode="nearest")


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

    sums = np.einsum(
        "jy,ix,yxk->jik", coverage(y, bins.shape[0]), coverage(x, bins.shape[1]), bins, optimize=True
    )
    return np.sqrt(sums.ravel() / (sums.sum() + 16 * cell**2))


def cells(frame, rows, columns):
    sums = orientation_bins(frame)[: 3 * rows, : 3 * columns].reshape(rows, 3, columns, 3, 8).sum(axis=(1, 3))
    energy, area = (
        uniform_filter(x, 5, mode="constant") for x in (sums.sum(axis=-1), np.ones((rows, columns)))
    )
    return np.sqrt(8 * sums / (energy / area + 18)[..., None])


def convolved(maps, detector):
    for index, (weights, bias) in enumerate(zip(detector.weights, detector.biases, strict=True)):
        pad, stride = len(weights) // 2, 1 + (index == 1)
        padded = np.pad(maps, ((pad, pad), (pad, pad), (0, 0)))
        windows = np.lib.stride_tricks.sliding_window_view(padded, weights.shape[:2], axis=(0, 1))
        maps = np.einsum("yxcji,jico->yxo", windows[::stride, ::stride], weights, optimize=True) + bias
        maps = maps if index == len(detector.weights) - 1 else np.maximum(maps, 0)
    return maps


def dense(layer, inputs):
    return (inputs[..., None, :] @ layer.matrix)[..., 0, :] + layer.bias


def features(image, points, stage, expert, relu=False):
    """An expert's (p, width) features, the nodes, and the linear map back to the picture."""
    to_frame = fit_transforms(points, expert.prototype, affine=stage.transform == "affine")
    if stage.transform != "affine":
        turn = np.eye(2) if stage.transform == "scale" else to_frame[:, :2] / np.linalg.norm(to_frame[0, :2])
        linear = turn * shape_sizes(expert.prototype) / shape_sizes(points)
        to_frame = np.column_stack([linear, -linear @ points.mean(axis=0)])
    nodes, back, half = apply_transforms(to_frame, points), invert_transforms(to_frame), int(stage.size) + 30
    matrix = np.column_stack(
        [back[:, :2] / stage.size, back[:, 2] - back[:, :2].sum(axis=1) * (half + 1) / stage.size]
    )
    bins = orientation_bins(warped(image, matrix, 2 * half, 2 * half))
    found = [
        np.concatenate([descriptor(bins, *node * stage.size + half, c) for c in stage.cells])
        for node in nodes
    ]
    local = dense(expert.projection, np.array(found))
    return (
        np.hstack([local.clip(0) if relu else local, stage.rigidity * (nodes - expert.prototype)]),
        nodes,
        back[:, :2],
    )


def linear_step(regressor, inputs):
    step = np.zeros((len(inputs), 2))
    for group, layer in zip(regressor.groups, regressor.layers, strict=True):
        step[list(group)] = dense(layer, inputs[list(group)].ravel()).reshape(-1, 2)
    return step


def network_outputs(network, inputs):
    """The step, the occlusion logits, the logarithms of the errors, and the score."""
    hidden = dense(network.hidden, inputs.ravel()).clip(0)
    outputs = dense(network.output, hidden + dense(network.residual, hidden).clip(0))
    joint, direct = outputs[:-1].reshape(-1, 5), dense(network.direct, inputs)
    return (
        joint[:, :2] + joint[:, 4:].clip(0, 2) * direct[:, :2],
        *(joint[:, 2:4] + direct[:, 2:]).T,
        outputs[-1],
    )
