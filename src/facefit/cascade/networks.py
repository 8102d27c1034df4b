"""A small residual network over all points' features, with named outputs."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from facefit._native.dense import NO_FLOOR, ROW, PackedLayer, dense
from facefit._native.jit import inner
from facefit._native.memory import Floats, Integers, Struct, tail
from facefit._native.scalars import Affine, map_point, sigmoid, zoom_of
from facefit._native.simd import LANES, F32x16, larger, load, smaller, store
from facefit._util.part import Part, require_indices, require_numbers, require_shape
from facefit.cascade.features import Features
from facefit.cascade.layers import Dense, JointLayer, LocalLayer, apply_joint, local_output
from facefit.cascade.workspace import Workspace
from facefit.errors import require
from facefit.schemes import Indices

# What is done with an output's numbers: nothing; a logit becomes a probability; the logarithm of a length in the
# prototype's frame becomes pixels; x and y in that frame become a place in the picture.
KINDS = ("plain", "probability", "length", "position")
_PLAIN, _PROBABILITY, _LENGTH, _POSITION = range(len(KINDS))
MOST_GATE = 2.0
_LARGEST_LOGARITHM = 30.0


@dataclass(frozen=True, eq=False)
class Output(Part):
    """One thing that a network estimates: `joint + gate * direct`.

    Attributes:
        shape: for one object: (), (items,) or (items, components). The items need not be the sampled points.
        kind: one of KINDS.
        joint: from the network's units to every number.
        direct: for each sampled point, from its own features to its item's components.
        gate: from the units to each item's weight on its direct path, kept within 0 and 2; without one, that is 1.
        twins: for each item, which it becomes in a mirror; None if each stays itself.
        signs: what a mirror multiplies each component by; None for all 1.
    """

    name: str
    shape: tuple[int, ...]
    kind: str
    joint: Dense
    direct: Dense | None = None
    gate: Dense | None = None
    twins: Indices | None = None
    signs: tuple[float, ...] | None = None

    def __post_init__(self) -> None:
        is_shape = len(self.shape) <= 2 and all(type(length) is int and length > 0 for length in self.shape)
        require(is_shape and isinstance(self.name, str), "an output needs a name and a shape")
        require(self.kind in KINDS, f"no kind of output is named {self.kind!r}")
        require(self.kind != "position" or self.n_components == 2, "a position has two components")
        if self.twins is not None:
            require_shape(np.array(self.twins), (self.n_items,), "an output's twins")
            require_indices(self.twins, self.n_items, "an output's list of twins")
        if self.signs is not None:
            require_numbers(self.signs, "an output's signs")
            require(len(self.signs) == self.n_components, "an output needs a sign for each component")

    @property
    def n_items(self) -> int:
        return math.prod(self.shape[:1])

    @property
    def n_components(self) -> int:
        return math.prod(self.shape[1:])

    def check(self, features: Features, n_units: int) -> None:
        require_shape(
            self.joint.weights, (n_units, self.n_items * self.n_components), f"the output {self.name!r}"
        )
        if self.direct:
            require(self.n_items == features.n_points, f"{self.name!r} has a direct path, and other points")
            shape = (features.n_points, features.width, self.n_components)
            require_shape(self.direct.weights, shape, f"the direct path of {self.name!r}")
        if self.gate:
            require_shape(self.gate.weights, (n_units, self.n_items), f"the gate of {self.name!r}")


@dataclass(frozen=True, eq=False)
class PackedOutput(Struct):
    kind: int
    twins: Integers  # one for each item
    signs: Floats  # one for each component
    joint_start: int  # among the last layer's outputs
    gate_start: int
    has_gate: bool
    direct: LocalLayer | None


@dataclass(frozen=True, eq=False)
class PackedNetwork(Struct):
    hidden: JointLayer
    residual: PackedLayer
    last: PackedLayer  # every output's joint layer and gate, side by side
    outputs: tuple[PackedOutput, ...]


@dataclass(frozen=True, eq=False)
class Network(Part):
    """Its units are `h + relu(residual(h))`, where h is `relu(hidden(features))`.

    Attributes:
        width: how many features each point has.
    """

    width: int
    hidden: Dense
    residual: Dense
    outputs: tuple[Output, ...]

    def check(self, features: Features) -> None:
        n_units = self.hidden.n_outputs
        require(self.width == features.width and self.outputs, "a network is for other features")
        require_shape(self.hidden.weights, (features.n_points * self.width, n_units), "a hidden layer")
        require_shape(self.residual.weights, (n_units, n_units), "a residual layer")
        for output in self.outputs:
            output.check(features, n_units)

    @cached_property
    def packed(self) -> PackedNetwork:
        layers: list[Dense] = []
        outputs = []
        for output in self.outputs:
            start = sum(layer.n_outputs for layer in layers)
            layers += [output.joint, output.gate] if output.gate else [output.joint]
            outputs.append(
                PackedOutput(
                    kind=KINDS.index(output.kind),
                    twins=np.array(output.twins or range(output.n_items)),
                    signs=np.array(output.signs or [1] * output.n_components),
                    joint_start=start,
                    gate_start=start + output.joint.n_outputs,
                    has_gate=output.gate is not None,
                    direct=LocalLayer.of(output.direct) if output.direct else None,
                )
            )
        last = Dense(
            *(np.hstack([getattr(layer, name) for layer in layers]) for name in ("weights", "scale", "bias"))
        )
        hidden = JointLayer.over_points(self.hidden, self.width)
        return PackedNetwork(hidden, self.residual.packed, last.packed, tuple(outputs))


@inner
def run_network(network: PackedNetwork, n_rows: int, work: Workspace) -> None:
    """From the workspace's features to its `outputs`, which `read_output` then reads."""
    apply_joint(network.hidden, work.appearance, work.deformation, n_rows, work.hidden, 0.0, work)
    dense(network.residual, work.hidden, n_rows, work.outputs, False, 0.0, work.room)
    for row in range(n_rows):
        for at in range(row * ROW, row * ROW + network.residual.padded_outputs, LANES):
            store(work.hidden, at, load(work.hidden, at, F32x16) + load(work.outputs, at, F32x16))
    dense(network.last, work.hidden, n_rows, work.outputs, False, NO_FLOOR, work.room)


@inner
def read_output(output: PackedOutput, n_rows: int, back: Affine, out: Floats, work: Workspace) -> None:
    """Write an output's numbers, averaged with their mirror image if there are two rows. Requires room for them."""
    n_components = len(output.signs)
    for item in range(len(output.twins)):
        for component in range(n_components):
            total = 0.0
            for row in range(n_rows):
                source = output.twins[item] if row else item
                last = tail(work.outputs, row * ROW)
                value = float(last[output.joint_start + source * n_components + component])
                if output.direct:
                    gate = (
                        smaller(larger(last[output.gate_start + source], 0.0), MOST_GATE)
                        if output.has_gate
                        else 1.0
                    )
                    value += gate * local_output(output.direct, source, component, row, work)
                total += value * output.signs[component] if row else value
            mean = total / n_rows
            if output.kind == _PROBABILITY:
                mean = sigmoid(mean)
            elif output.kind == _LENGTH:
                mean = zoom_of(back) * math.exp(smaller(mean, _LARGEST_LOGARITHM))
            out[item * n_components + component] = mean
        if output.kind == _POSITION:
            out[2 * item], out[2 * item + 1] = map_point(back, out[2 * item], out[2 * item + 1])
