"""Files of format version 1, as today's parts. No weight changes.

In that version every piece of a cascade was a stage of experts, and every network had the same outputs. The
settings that it left unsaid are stated here, so that today's defaults are free to change.
"""

from types import SimpleNamespace
from typing import Any

import numpy as np

from facefit.cascade.cascade import Cascade, Retry
from facefit.cascade.features import Features
from facefit.cascade.heads import Head, LabelOffset, NetworkHead, PoseHead, ScoreHead
from facefit.cascade.hpr_score import FitScorer, Graph
from facefit.cascade.layers import Dense
from facefit.cascade.networks import Network, Output
from facefit.cascade.outputs import OCCLUSION, SCORE
from facefit.cascade.regressors import STEP, Block, Linear, Regressor, Restart
from facefit.cascade.stages import Expert, MixtureStage, Stage, ViewStage
from facefit.detection.convnet import ConvDetector
from facefit.detection.layers import Convolution
from facefit.detection.search import Screen, Search
from facefit.errors import require
from facefit.schemes import Indices, Scheme

Record = SimpleNamespace

_UNCHANGED = {"Scheme": Scheme, "Dense": Dense, "Graph": Graph, "Restart": Restart}
_NEVER = 1e30  # as a threshold
# A network's last layer had these for each point, and then the score. Its direct layer had the first four.
_STEP, _OCCLUSION, _ERROR, _GATE = [0, 1], [2], [3], [4]
_POINT_OUTPUTS = 5


def record(kind: str, values: dict[str, Any]) -> Any:
    """A part that is the same today; or else the record's fields, for `migrate`."""
    if kind in _UNCHANGED:
        return _UNCHANGED[kind](**values)
    if kind == "Judge":
        return FitScorer(**values, sweeps=4, surely_hidden=0.9, surely_visible=0.02)
    if kind == "Detector":
        pairs = enumerate(zip(values["weights"], values["biases"], strict=True))
        layers = tuple(
            Convolution(weights, bias, stride=2 if index == 1 else 1) for index, (weights, bias) in pairs
        )
        return ConvDetector(layers, cell=3, smallest=20.0, typical=28.0, sure=2.0, skip_below=-2.5, turns=4)
    return Record(kind=kind, **values)


def migrate(root: Any, model_class: type) -> Any:
    if not (isinstance(root, Record) and root.kind == "Model"):
        return root
    old = root.cascade
    *steps, last = old.stages
    screens = [index for index, stage in enumerate(steps) if stage.reject > -_NEVER]

    def without_screens(index: int) -> int:
        return index - sum(screen < index for screen in screens)

    heads: list[Head] = [_last_head(last)]
    if old.pose:
        heads.append(PoseHead(old.pose.prototype, old.pose.hidden, old.pose.output))
    if old.lean:
        heads.append(LabelOffset(old.lean.prototype, old.lean.offsets))
    is_neural = isinstance(heads[0], NetworkHead)
    stages = tuple(_stage(stage) for index, stage in enumerate(steps) if index not in screens)
    cascade = Cascade(
        len(root.scheme),
        stages,
        tuple(heads),
        refine_from=without_screens(old.refine_from),
        track_from=without_screens(old.track_from),
        retry=Retry((0.7, 1.3), below=0.0, above=2.0) if is_neural else None,
        track_keeps=0.0 if is_neural else 0.8,
        calm_from=len(stages) - 1 if is_neural else None,
    )
    require(len(screens) <= 1, "has more than one screen")
    screen = None
    for index in screens:
        screen = Screen(_score_head(steps[index]), index, reject_below=steps[index].reject, weak_below=0.5)
    found = root.search
    search = found and Search(found.detector, found.reframe, found.threshold, found.fusion, screen)
    return model_class(root.scheme, cascade, root.start, search, root.info)


def _is_network(regressor: Any) -> bool:
    return isinstance(regressor, Record) and regressor.kind == "Network"


def _features(stage: Record, expert: Record) -> Features:
    return Features(
        expert.prototype,
        stage.size,
        stage.cells,
        stage.transform,
        stage.rigidity,
        expert.projection,
        relu=_is_network(expert.regressor),
        mirror=stage.mirror,
    )


def _stage(stage: Record) -> Stage:
    regressors = tuple(_regressor(expert.regressor, stage.mirror) for expert in stage.experts)
    features = [_features(stage, expert) for expert in stage.experts]
    if stage.gate == "distance":
        require(stage.judge is None, "has a score in a mixture of experts")
        return MixtureStage(tuple(map(Expert, features, regressors)), stage.sharpness, negligible=0.02)
    halt_above = stage.halt if stage.halt < _NEVER else None
    return ViewStage(features[0], regressors, stage.views, stage.sharpness, stage.judge, halt_above)


def _regressor(old: Any, mirror: Indices | None) -> Regressor:
    if isinstance(old, Restart):
        return old
    if not _is_network(old):
        return Linear(
            tuple(Block(group, group, layer) for group, layer in zip(old.groups, old.layers, strict=True))
        )
    n_points, width, _ = old.direct.weights.shape
    joint, direct = _columns(old, _STEP)
    step = Output(
        STEP, (n_points, 2), "plain", joint, direct, _columns(old, _GATE)[0], mirror, signs=(-1.0, 1.0)
    )
    return Network(width, old.hidden, old.residual, (step,))


def _score_head(stage: Record) -> ScoreHead:
    (expert,) = stage.experts
    require(expert.regressor is None and stage.judge, "has no fit score")
    return ScoreHead(_features(stage, expert), stage.judge)


def _last_head(stage: Record) -> Head:
    (expert,) = stage.experts
    old = expert.regressor
    if not _is_network(old):
        return _score_head(stage)
    n_points, width, _ = old.direct.weights.shape
    outputs = (
        Output(OCCLUSION, (n_points,), "probability", *_columns(old, _OCCLUSION), twins=stage.mirror),
        Output("error", (n_points,), "length", *_columns(old, _ERROR), twins=stage.mirror),
        Output(SCORE, (), "plain", _taken(old.output, [n_points * _POINT_OUTPUTS])),
    )
    return NetworkHead(_features(stage, expert), Network(width, old.hidden, old.residual, outputs))


def _columns(network: Record, kept: list[int]) -> tuple[Dense, Any]:
    """The parts of a network's last layer, and of its direct one, that give these of each point's outputs."""
    firsts = np.arange(len(network.direct.weights)) * _POINT_OUTPUTS
    joint = _taken(network.output, (firsts[:, None] + kept).ravel().tolist())
    return joint, None if kept == _GATE else _taken(network.direct, kept)


def _taken(layer: Dense, outputs: list[int]) -> Dense:
    arrays = [array.take(outputs, axis=-1) for array in (layer.weights, layer.scale, layer.bias)]
    for array in arrays:
        array.flags.writeable = False
    return Dense(*arrays)
