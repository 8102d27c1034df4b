"""A thread's memory for fits, and the limits that it sets on every model."""

import threading
from dataclasses import dataclass

import numpy as np

from facefit._native.dense import MAX_WIDTH, ROW, Activations
from facefit._native.gradients import BINS, DESCRIPTOR
from facefit._native.memory import Bytes, Doubles, Floats, Points, Struct, Words, aligned_zeros, struct_type
from facefit._native.sampling import Sampler, thread_sampler
from facefit._native.simd import LANES

MAX_FRAME = 384  # pixels a side
MAX_POINTS = 2000
MAX_FEATURES = MAX_WIDTH // MAX_POINTS - 1  # of a point's appearance
MAX_SCALES = 2  # descriptors a point
MAX_EXPERTS = 16
MAX_NODES = 3 * MAX_POINTS  # the points, and the centres of their parts


@dataclass(frozen=True, eq=False)
class Workspace(Struct):
    """Spans of floats that a layer reads or writes have two rows, ROW apart: the second is the mirror image's."""

    sampler: Sampler
    room: Activations
    frame: Words
    columns: Words
    integral: Words
    cell_sums: Floats
    descriptors: Bytes  # (sampled, scales, 128)
    nodes: Points  # the sampled points in the prototype's frame
    appearance: Floats  # (sampled, features)
    deformation: Floats  # (sampled, 2)
    part_appearance: Floats  # the same two, of one block of a linear regressor
    part_deformation: Floats
    hidden: Floats
    outputs: Floats
    local: Floats  # what each point says of itself
    step: Floats  # (moved, 2) one expert's, in its prototype's frame
    mean_step: Points  # the experts' weighted mean, in the picture
    weights: Doubles  # of the experts


WORKSPACE = struct_type(Workspace)
_local = threading.local()


def thread_workspace() -> Workspace:
    """It serves every model, and only the pages that a model needs are ever touched."""
    if not hasattr(_local, "workspace"):
        _local.workspace = _allocate()
    return _local.workspace


def _allocate() -> Workspace:
    def rows() -> np.ndarray:
        return aligned_zeros(2 * ROW, np.float32)

    frame_pixels = MAX_FRAME * (MAX_FRAME + 1)
    return Workspace(
        sampler=thread_sampler(),
        room=Activations.allocate(),
        frame=aligned_zeros(frame_pixels, np.uint16),
        columns=aligned_zeros(BINS * (MAX_FRAME + 2 * LANES), np.uint16),
        integral=aligned_zeros(BINS * frame_pixels, np.uint16),
        cell_sums=aligned_zeros(DESCRIPTOR, np.float32),
        descriptors=aligned_zeros(MAX_POINTS * MAX_SCALES * DESCRIPTOR, np.uint8),
        nodes=np.zeros((MAX_NODES, 2), np.float32),
        appearance=rows(),
        deformation=rows(),
        part_appearance=rows(),
        part_deformation=rows(),
        hidden=rows(),
        outputs=rows(),
        local=rows(),
        step=aligned_zeros(2 * MAX_POINTS, np.float32),
        mean_step=np.zeros((MAX_POINTS, 2), np.float32),
        weights=np.zeros(MAX_EXPERTS),
    )
