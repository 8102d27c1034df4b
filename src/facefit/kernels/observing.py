"""What an expert sees, for training: the same steps as the cascade's loop, kept and not acted on."""

import numpy as np

from facefit._native.jit import kernel
from facefit._native.sampling import Pixels
from facefit._native.simd import LANES, load16, store
from facefit.kernels.features import describe_nodes, normalise, project
from facefit.kernels.judging import judge
from facefit.kernels.tables import Tables, Work


@kernel
def observe(
    pixels: Pixels,
    origins: np.ndarray,
    tables: Tables,
    work: Work,
    index: int,
    points: np.ndarray,
    geometry: np.ndarray,
    out: np.ndarray,
) -> None:
    """Look at each row of flat `points` as expert `index` of the first stage.

    A row of `geometry` gets the transform back to the picture (6), the misfit, and the nodes. Unless it is
    empty, `out` gets the features (n, p, width) or, if the expert has no projection, descriptors (p, n, d).
    """
    stage, expert, count = tables.stages[0], tables.experts[index], points.shape[1] // 2
    for row in range(len(points)):
        back, misfit = normalise(
            points[row], tables.floats[expert["prototype"] :], stage["transform"], work.nodes
        )
        for k in range(6):
            geometry[row, k] = back[k]
        geometry[row, 6] = misfit
        for k in range(2 * count):
            geometry[row, 7 + k] = work.nodes[k]
        if not len(out):
            continue
        describe_nodes(Pixels(pixels.data, origins[row], *pixels[2:]), back, count, stage, work)
        length = len(out) // (len(points) * count)
        if expert["projection"] < 0:
            for i in range(count):
                for k in range(0, length, LANES):
                    store(out, (i * len(points) + row) * length + k, load16(work.descriptors, i * length + k))
            continue
        project(tables, count, stage, expert, work)
        if stage["local"] >= 0:
            judge(tables, count, stage, work, work.opinions[0])
        for k in range(count * length):
            out[row * count * length + k] = work.features[k]
