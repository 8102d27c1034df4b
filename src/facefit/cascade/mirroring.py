"""A network's mirror image: a second opinion from the same descriptors, with no more weights to store."""

from dataclasses import replace

import numpy as np

from facefit._native.gradients import BINS
from facefit.cascade.regressors import Dense, Network
from facefit.cascade.stages import Expert
from facefit.schemes import Indices


def mirrored_expert(expert: Expert, mirror: Indices) -> Expert:
    """The expert that gives what this one would give on the mirrored picture, from the same descriptors."""
    projection, network = expert.projection, expert.regressor
    assert projection and isinstance(network, Network)
    points, twins, width = len(mirror), list(mirror), network.direct.weights.shape[1]
    # A mirror reverses a descriptor's columns, and takes the direction at angle a to 180° - a.
    entries = (
        np.arange(projection.weights.shape[1])
        .reshape(-1, 4, BINS)[:, ::-1, (4 - np.arange(BINS)) % BINS]
        .ravel()
    )
    inputs = np.where(np.arange(width) == width - 2, -1, 1).astype(np.int8)[:, None]
    signs = np.array([-1, 1, 1, 1, 1], np.float32)
    outputs = np.append(np.arange(points * len(signs)).reshape(points, -1)[twins], points * len(signs))
    hidden, output, direct = network.hidden, network.output, network.direct
    flip = np.append(np.tile(signs, points), np.float32(1))
    return Expert(
        expert.prototype,
        Dense(projection.weights[twins][:, entries], projection.scale[twins], projection.bias[twins]),
        Network(
            replace(
                hidden,
                weights=(hidden.weights.reshape(points, width, -1)[twins] * inputs).reshape(
                    hidden.weights.shape
                ),
            ),
            network.residual,
            Dense(output.weights[:, outputs], output.scale[outputs] * flip, output.bias[outputs] * flip),
            Dense(
                direct.weights[twins] * inputs,
                direct.scale[twins] * signs[:4],
                direct.bias[twins] * signs[:4],
            ),
        ),
    )
