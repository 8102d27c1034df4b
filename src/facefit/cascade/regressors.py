"""What turns features into a step: for each moved point, x and y in the prototype's frame."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from facefit._native.dense import NO_FLOOR
from facefit._native.jit import inner
from facefit._native.memory import Integers, Points, Struct
from facefit._native.scalars import Affine
from facefit._native.simd import LANES, F32x16, load, store
from facefit._util.part import Part, require_indices, require_shape
from facefit.cascade.features import Features, PackedFeatures
from facefit.cascade.layers import Dense, JointLayer, apply_joint
from facefit.cascade.networks import Network, PackedNetwork, read_output, run_network
from facefit.cascade.workspace import Workspace
from facefit.errors import require
from facefit.schemes import Indices

STEP = "step"  # the one output of a stage's network


@dataclass(frozen=True, eq=False)
class PackedBlock(Struct):
    inputs: Integers
    outputs: Integers
    layer: JointLayer


@dataclass(frozen=True, eq=False)
class Block(Part):
    """A linear map from the features of some sampled points (`inputs`) to the steps of some moved ones."""

    inputs: Indices
    outputs: Indices
    layer: Dense

    @cached_property
    def packed(self) -> PackedBlock:
        width = len(self.layer.weights) // len(self.inputs)
        return PackedBlock(
            np.array(self.inputs), np.array(self.outputs), JointLayer.over_points(self.layer, width)
        )


@dataclass(frozen=True, eq=False)
class Linear(Part):
    """Block-diagonal: each part moves by its own features (HPR 7). One block of all points is holistic."""

    blocks: tuple[Block, ...]


@dataclass(frozen=True, eq=False)
class Restart(Part):
    """Jumps to a fixed shape in the prototype's frame: a view's own start (HPR, Fig. 2b)."""

    shape: np.ndarray


Regressor = Linear | Network | Restart


@dataclass(frozen=True, eq=False)
class PackedRegressor(Struct):
    """One of the three is filled."""

    blocks: tuple[PackedBlock, ...]
    network: PackedNetwork | None
    restart: Points


def pack_regressor(regressor: Regressor, features: Features, moved: Indices) -> PackedRegressor:
    """Raises FacefitError unless the regressor reads these features and moves these points."""
    no_shape = np.empty((0, 2))
    if isinstance(regressor, Network):
        regressor.check(features)
        declared = [(output.name, output.shape, output.kind) for output in regressor.outputs]
        require(declared == [(STEP, (len(moved), 2), "plain")], "a stage's network must give the step alone")
        return PackedRegressor((), regressor.packed, no_shape)
    if isinstance(regressor, Restart):
        require(
            moved == (features.sampled or tuple(range(features.n_points))), "a restart moves other points"
        )
        require_shape(regressor.shape, (len(moved), 2), "a view's start")
        return PackedRegressor((), None, regressor.shape)
    outputs = sorted(point for block in regressor.blocks for point in block.outputs)
    require(outputs == list(range(len(moved))), "a regressor's parts miss some points")
    for block in regressor.blocks:
        require_indices(block.inputs, features.n_points, "a regressor")
        require(len(block.inputs) <= features.n_points, "a regressor reads some points twice")
        shape = (len(block.inputs) * features.width, len(block.outputs) * 2)
        require_shape(block.layer.weights, shape, "a linear regressor")
    return PackedRegressor(tuple(block.packed for block in regressor.blocks), None, no_shape)


@inner
def _apply_block(block: PackedBlock, n_features: int, work: Workspace) -> None:
    for i in range(len(block.inputs)):
        point = block.inputs[i]
        for at in range(0, n_features, LANES):
            store(
                work.part_appearance,
                i * n_features + at,
                load(work.appearance, point * n_features + at, F32x16),
            )
        work.part_deformation[2 * i] = work.deformation[2 * point]
        work.part_deformation[2 * i + 1] = work.deformation[2 * point + 1]
    apply_joint(block.layer, work.part_appearance, work.part_deformation, 1, work.outputs, NO_FLOOR, work)
    for i in range(len(block.outputs)):
        work.step[2 * block.outputs[i]] = work.outputs[2 * i]
        work.step[2 * block.outputs[i] + 1] = work.outputs[2 * i + 1]


@inner
def regress(regressor: PackedRegressor, features: PackedFeatures, back: Affine, work: Workspace) -> None:
    """Fill `work.step`. Requires these features in the workspace, and leaves them there."""
    if regressor.network:
        run_network(regressor.network, features.n_rows, work)
        read_output(regressor.network.outputs[0], features.n_rows, back, work.step, work)
    for index in range(len(regressor.blocks)):
        _apply_block(regressor.blocks[index], features.n_features, work)
    for i in range(len(regressor.restart)):
        work.step[2 * i] = regressor.restart[i][0] - work.nodes[i][0]
        work.step[2 * i + 1] = regressor.restart[i][1] - work.nodes[i][1]
