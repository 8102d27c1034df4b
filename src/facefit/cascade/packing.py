"""Laying a cascade out for the kernels."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from facefit._native.sampling import padded
from facefit._native.simd import LANES
from facefit.cascade.judge import Graph
from facefit.cascade.mirroring import mirrored_expert
from facefit.cascade.regressors import Dense, Linear, Network, Restart
from facefit.cascade.stages import Expert, Lean, PoseRegressor, Stage
from facefit.kernels import tables


def pack(stages: Sequence[Stage], lean: Lean | None, pose: PoseRegressor | None) -> tables.Tables:
    """The lean and the pose regressor take the last two experts' rows."""
    packer = _Packer()
    rows = [packer.stage(stage) for stage in stages]
    packer.experts += [{}, {}]
    if lean:
        packer.experts[-2].update(prototype=packer.shape(lean.prototype), extra=packer.shape(lean.offsets))
    if pose:
        layer = packer.layer_run((pose.hidden, pose.output))
        packer.experts[-1].update(prototype=packer.shape(pose.prototype), layer=layer)
    return tables.Tables(
        _records(rows, tables.STAGE),
        _records(packer.experts, tables.EXPERT),
        _records(packer.layers, tables.LAYER),
        *(pool.joined() for pool in (packer.weights, packer.floats, packer.integers)),
    )


def pair_lengths(graph: Graph, shapes: np.ndarray) -> np.ndarray:
    """(..., m) the distance of each pair of nodes."""
    centres = [shapes[..., group, :].mean(axis=-2, keepdims=True) for group in graph.groups]
    nodes = np.concatenate([shapes, *centres], axis=-2)
    return np.linalg.norm(nodes[..., graph.pairs[:, 0], :] - nodes[..., graph.pairs[:, 1], :], axis=-1)


def _records(rows: list[dict[str, Any]], kind: Any) -> np.ndarray:
    return np.array([tuple(row.get(name, -1) for name in kind.names) for row in rows], kind)


class _Pool:
    def __init__(self, dtype: type) -> None:
        self._pieces: list[np.ndarray] = [np.empty(0, dtype)]
        self._length = 0

    def add(self, values: Any) -> int:
        self._pieces.append(np.asarray(values, self._pieces[0].dtype).ravel())
        self._length += self._pieces[-1].size
        return self._length - self._pieces[-1].size

    def joined(self) -> np.ndarray:
        return np.concatenate(self._pieces)


class _Packer:
    """Whatever stages share, by identity, is laid out once: it then stays in the processor's cache."""

    def __init__(self) -> None:
        self.weights, self.floats, self.integers = _Pool(np.int8), _Pool(np.float32), _Pool(np.int64)
        self.layers: list[dict[str, Any]] = []
        self.experts: list[dict[str, Any]] = []
        self._placed: dict[object, int] = {}

    def shape(self, shape: np.ndarray) -> int:
        if id(shape) not in self._placed:
            self._placed[id(shape)] = self.floats.add(shape)
        return self._placed[id(shape)]

    def layer_run(self, layers: tuple[Dense, ...]) -> int:
        if layers not in self._placed:
            self._placed[layers] = len(self.layers)
            self.layers += map(self._layer, layers)
        return self._placed[layers]

    def _layer(self, layer: Dense) -> dict[str, Any]:
        inputs, outputs = layer.weights.shape[-2:]
        count = layer.weights.size // (inputs * outputs)

        def panels(table: np.ndarray, rows: int) -> np.ndarray:
            wide = np.zeros((count, rows, padded(outputs)), table.dtype)
            wide[..., :outputs] = table.reshape(count, rows, outputs)
            return wide.reshape(count, rows, -1, LANES).swapaxes(1, 2)

        return {
            "count": count,
            "inputs": inputs,
            "outputs": padded(outputs),
            "weights": self.weights.add(panels(layer.weights, inputs)),
            "scales": self.floats.add(panels(np.stack([layer.scale, layer.bias], axis=-2), 2)),
        }

    def _expert(self, expert: Expert) -> dict[str, Any]:
        row = {"prototype": self.shape(expert.prototype), "kind": tables.STILL}
        if expert.projection:
            row["projection"] = self.layer_run((expert.projection,))
        match expert.regressor:
            case Linear(groups, layers):
                members = self.integers.add(sum(groups, ()))
                row.update(
                    kind=tables.LINEAR, layer=self.layer_run(layers), blocks=len(layers), extra=members
                )
            case Network() as network:
                row.update(kind=tables.NETWORK, layer=self.layer_run(network.layers))
            case Restart(shape):
                row.update(kind=tables.RESTART, extra=self.shape(shape))
        return row

    def stage(self, stage: Stage) -> dict[str, Any]:
        row: dict[str, Any] = {
            name: getattr(stage, name)
            for name in ("size", "width", "sharpness", "rigidity", "halt", "reject")
        }
        experts = stage.experts
        if stage.mirror:
            experts += tuple(mirrored_expert(expert, stage.mirror) for expert in experts)
        row.update(
            near_cell=stage.cells[0],
            far_cell=sum(stage.cells[1:]),
            transform=tables.TRANSFORMS.index(stage.transform),
            gate=tables.GATES.index(stage.gate),
            expert=len(self.experts),
            experts=len(experts),
        )
        self.experts += map(self._expert, experts)
        if stage.views:
            row["views"] = self.layer_run((stage.views,))
        if judge := stage.judge:
            graph, zero_above = judge.graph, judge.zero_above
            rest = pair_lengths(graph, stage.experts[0].prototype)
            row.update(
                local=self.layer_run((judge.local,)),
                occlusion=judge.has_occlusion,
                groups=self.integers.add([i for group in graph.groups for i in (len(group), *group)]),
                group_count=len(graph.groups),
                pairs=self.integers.add(graph.pairs),
                pair_count=len(graph.pairs),
                pair_weights=self.floats.add(np.column_stack([judge.pair_weights, rest])),
                neighbours=self.integers.add(graph.neighbours),
                neighbour_count=graph.neighbours.shape[1],
                affinity=self.floats.add(graph.affinity),
                bias=judge.bias,
                spread=judge.spread,
                slope=judge.calibration[0],
                offset=judge.calibration[1],
                zero_above=np.log(zero_above / (1 - zero_above)) if 0 < zero_above < 1 else np.inf,
            )
        return row
