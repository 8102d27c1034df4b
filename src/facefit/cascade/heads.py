"""Heads: what a cascade estimates once its stages have placed the points. Each declares its outputs by name."""

import math
from dataclasses import dataclass

import numpy as np

from facefit._native.dense import NO_FLOOR, PackedLayer, dense
from facefit._native.gradients import DESCRIPTOR
from facefit._native.jit import inner
from facefit._native.memory import Floats, Integers, Points, Struct, as_bytes, tail
from facefit._native.sampling import Pixels
from facefit._native.scalars import map_vector
from facefit._native.simd import LANES, U8x32, larger, load, smaller, store
from facefit._util.part import Part, require_shape
from facefit.cascade.features import Alignment, Features, PackedFeatures, align, extract
from facefit.cascade.hpr_score import FitScorer, PackedScorer, score_fit
from facefit.cascade.layers import Dense, JointLayer, apply_joint
from facefit.cascade.networks import Network, PackedNetwork, read_output, run_network
from facefit.cascade.outputs import Layout, Shapes
from facefit.cascade.workspace import Workspace

POSE = "pose"
# `geometry.fit_transforms` in the kernels' words. The pose and the label offset are trained and run in this frame.
_TRAINING_FRAME = "procrustes"
_FLOAT_BYTES = 4


@dataclass(frozen=True, eq=False)
class PackedPose(Struct):
    hidden: PackedLayer
    output: JointLayer
    start: int


@dataclass(frozen=True, eq=False)
class PackedProbe(Struct):
    back_start: int
    misfit_start: int
    nodes_start: int
    features_start: int


@dataclass(frozen=True, eq=False)
class PackedHead(Struct):
    """A head looks at the picture through `features`, or only at the points through `alignment`."""

    alignment: Alignment
    offsets: Points
    output_starts: Integers
    features: PackedFeatures | None = None
    network: PackedNetwork | None = None
    scorer: PackedScorer | None = None
    pose: PackedPose | None = None
    probe: PackedProbe | None = None


def _packed(alignment: Alignment, **parts: object) -> PackedHead:
    nothing = {"offsets": np.empty((0, 2)), "output_starts": np.empty(0)}
    return PackedHead(alignment, **(nothing | parts))  # type: ignore[arg-type]


@dataclass(frozen=True, eq=False)
class NetworkHead(Part):
    """A network on the features at the final points. Its outputs are the network's."""

    features: Features
    network: Network

    def pack(self, n_points: int, layout: Layout) -> PackedHead:
        self.features.check(n_points)
        self.network.check(self.features)
        starts = [layout.place({output.name: output.shape})[output.name] for output in self.network.outputs]
        features = self.features.packed
        return _packed(
            features.alignment, features=features, network=self.network.packed, output_starts=np.array(starts)
        )


@dataclass(frozen=True, eq=False)
class ScoreHead(Part):
    """HPR's score, and its occlusion if it has that. A fit that a stage halted keeps that stage's instead."""

    features: Features
    scorer: FitScorer

    def pack(self, n_points: int, layout: Layout) -> PackedHead:
        self.features.check(n_points)
        features = self.features.packed
        return _packed(features.alignment, features=features, scorer=self.scorer.pack(self.features, layout))


@dataclass(frozen=True, eq=False)
class PoseHead(Part):
    """The object's pitch, yaw and roll, from its points' offsets from `prototype` after a least-squares similarity.

    `output` reads those offsets and the ReLU of `hidden`, and gives the first two rows of the rotation matrix.
    """

    prototype: np.ndarray
    hidden: Dense
    output: Dense

    def pack(self, n_points: int, layout: Layout) -> PackedHead:
        n_offsets = 2 * n_points
        n_inputs = n_offsets + self.hidden.n_outputs
        require_shape(self.prototype, (n_points, 2), "the pose's prototype")
        require_shape(self.hidden.weights, (n_offsets, self.hidden.n_outputs), "the pose's hidden layer")
        require_shape(self.output.weights, (n_inputs, 6), "the pose's output layer")
        output = JointLayer.of(self.output, np.arange(n_inputs) < n_offsets)
        pose = PackedPose(self.hidden.packed, output, layout.place({POSE: (3,)})[POSE])
        return _packed(Alignment.of(self.prototype, _TRAINING_FRAME), pose=pose)


@dataclass(frozen=True, eq=False)
class LabelOffset(Part):
    """A last, fixed move of every point, in the frame of `prototype`.

    Labels tend to lie to one side, which a cascade that is trained on mirrored copies cannot learn.
    """

    prototype: np.ndarray
    offsets: np.ndarray

    def pack(self, n_points: int, layout: Layout) -> PackedHead:
        for shape in (self.prototype, self.offsets):
            require_shape(shape, (n_points, 2), "the label offset")
        return _packed(Alignment.of(self.prototype, _TRAINING_FRAME), offsets=self.offsets)


@dataclass(frozen=True, eq=False)
class Probe(Part):
    """For training: gives out what a stage with these features would see, so that it learns from just that.

    Its outputs are `back` (2, 3), `misfit`, `nodes` and, if it `looks` at the picture, `features`: (sampled, width)
    after the scorer's zeroing or, where there is no projection yet, the descriptors' bytes, four to a float.
    """

    features: Features
    scorer: FitScorer | None = None
    looks: bool = True

    def pack(self, n_points: int, layout: Layout) -> PackedHead:
        features = self.features
        features.check(n_points)
        width = features.width if features.projection else len(features.cells) * DESCRIPTOR // _FLOAT_BYTES
        outputs: Shapes = {
            "back": (2, 3),
            "misfit": (),
            "nodes": (features.n_points, 2),
            "features": (features.n_points, width) if self.looks else (0,),
        }
        return _packed(
            features.packed.alignment,
            probe=PackedProbe(*layout.place(outputs).values()),
            features=features.packed if self.looks else None,
            scorer=self.scorer.pack(features, layout) if self.scorer and self.looks else None,
        )


Head = NetworkHead | ScoreHead | PoseHead | LabelOffset | Probe


@inner
def _estimate_pose(
    pose: PackedPose, alignment: Alignment, shape: Points, angles: Floats, work: Workspace
) -> None:
    """Pitch, yaw and roll in degrees, where the rotation is Rx(-pitch) Ry(yaw) Rz(roll)."""
    back, _ = align(alignment, shape, work.nodes)
    prototype = alignment.prototype
    for i in range(len(prototype)):
        work.deformation[2 * i] = work.nodes[i][0] - prototype[i][0]
        work.deformation[2 * i + 1] = work.nodes[i][1] - prototype[i][1]
    dense(pose.hidden, work.deformation, 1, work.hidden, False, 0.0, work.room)
    apply_joint(pose.output, work.deformation, work.hidden, 1, work.outputs, NO_FLOOR, work)

    # The two rows, turned from the prototype's frame into the picture's.
    upper = work.outputs
    lower = tail(work.outputs, 3)
    xx = xy = yy = 0.0
    for k in range(3):
        x, y = map_vector(back, upper[k], lower[k])
        upper[k] = x
        lower[k] = y
        xx += x * x
        xy += x * y
        yy += y * y
    # The nearest orthonormal rows are (M Mᵀ)^(-1/2) M, which has a closed form for two rows.
    root = math.sqrt(xx * yy - xy * xy)
    scale = 1.0 / (root * math.sqrt(xx + yy + 2 * root))
    for k in range(3):
        x = float(upper[k])
        upper[k] = scale * ((yy + root) * x - xy * lower[k])
        lower[k] = scale * ((xx + root) * lower[k] - xy * x)
    angles[0] = math.degrees(math.atan2(lower[2], upper[0] * lower[1] - upper[1] * lower[0]))
    angles[1] = math.degrees(math.asin(smaller(larger(upper[2], -1.0), 1.0)))
    angles[2] = math.degrees(math.atan2(-upper[1], upper[0]))


@inner
def _probe(probe: PackedProbe, head: PackedHead, shape: Points, results: Floats, work: Workspace) -> None:
    back, misfit = align(head.alignment, shape, work.nodes)
    for k in range(len(back)):
        results[probe.back_start + k] = back[k]
    results[probe.misfit_start] = misfit
    n_points = len(head.alignment.points)
    for i in range(n_points):
        results[probe.nodes_start + 2 * i], results[probe.nodes_start + 2 * i + 1] = work.nodes[i]
    if not head.features:
        return
    out = tail(results, probe.features_start)
    n_features = head.features.n_features
    if not head.features.projection:
        length = n_points * len(head.features.cells) * DESCRIPTOR
        for at in range(0, length, 2 * LANES):
            store(as_bytes(out, length), at, load(work.descriptors, at, U8x32))
        return
    for i in range(n_points):
        for k in range(n_features):
            out[k] = work.appearance[i * n_features + k]
        out[n_features] = work.deformation[2 * i]
        out[n_features + 1] = work.deformation[2 * i + 1]
        out = tail(out, n_features + 2)


@inner
def run_head(head: PackedHead, pixels: Pixels, shape: Points, results: Floats, work: Workspace) -> None:
    """Write the head's outputs into a row of results that its layout describes."""
    if head.features:
        back = extract(head.features, pixels, shape, work)
        if head.scorer:
            score_fit(head.scorer, results, work)
        if head.network:
            run_network(head.network, head.features.n_rows, work)
            for index in range(len(head.output_starts)):
                out = tail(results, head.output_starts[index])
                read_output(head.network.outputs[index], head.features.n_rows, back, out, work)
    if head.pose:
        _estimate_pose(head.pose, head.alignment, shape, tail(results, head.pose.start), work)
    if head.probe:
        _probe(head.probe, head, shape, results, work)
    if len(head.offsets):
        back, _ = align(head.alignment, shape, work.nodes)
        for i in range(len(head.offsets)):
            x, y = map_vector(back, head.offsets[i][0], head.offsets[i][1])
            shape[i] = shape[i][0] + x, shape[i][1] + y
