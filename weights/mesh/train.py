"""Train the whole face for a build's cascade."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import jax.numpy as jnp
import numpy as np

import facefit
from facefit.cascade.cascade import Cascade
from facefit.cascade.heads import NetworkHead
from facefit.cascade.outputs import POINTS
from facefit.cascade.stages import Expert, MixtureStage
from facefit.geometry import as_complex
from facefit.mesh import EXPRESSIONS, IRIS_VERTICES, N_VERTICES
from facefit.mesh_assembly import N_POINTS, RIGID
from facefit.training.checkpoints import Checkpoints
from facefit.training.data import starts
from facefit.training.data.samples import probe
from facefit.training.data.shape_model import mean_shape
from facefit.training.log import TrainingLog
from facefit.training.methods import network
from facefit.training.methods.network import Batch, Declared, NetworkSettings
from facefit.whole_face import RELIEF, WholeFace, onto_frame
from weights.build import Build
from weights.mesh.blend import Contours, weighted_means
from weights.mesh.examples import Examples, examples
from weights.mesh.gaze import GAZE, learn_gaze
from weights.mesh.head import load_head
from weights.mesh.networks import (
    BATCH,
    EYES,
    LIDS,
    LINEAR_EXAMPLES,
    N_SHAPE,
    Plan,
    Task,
    in_frames,
    learn_head,
    lengths,
    observed,
)
from weights.open.build import Open
from weights.open.renders import head_anchors, renders

_EYE_NETWORK = NetworkSettings(n_features=24, n_units=128, dropout=0.0, rate=1.5e-3, decay=0.08, whitens=True)
EYE_STAGES = (
    Plan("eyes-1", EYES, 72, (3, 6), _EYE_NETWORK, 8000, 0.003),
    Plan("eyes-2", EYES, 132, (3, 6), _EYE_NETWORK, 24_000, 0.002),
)
# It would learn the faces by heart without this much decay. Dropout would blur it.
_HEAD_NETWORK = NetworkSettings(n_features=16, n_units=256, dropout=0.0, rate=1.5e-3, decay=0.4, whitens=True)
HEAD = Plan("mesh", tuple(range(N_SHAPE)), 96, (3, 7), _HEAD_NETWORK, 30_000, 0.0015)

_OUTPUTS = (
    Declared(RELIEF, "plain", per_point=False, signs=(-1.0, 1.0, 1.0), n_items=N_VERTICES),
    Declared("expressions", "probability", per_point=False, n_items=len(EXPRESSIONS)),
)
_RIDGE = 2e-4
_SWAPPED_SHARE = 0.3
_UNIT = 0.03  # of the relief, in sizes of the face
_DEPTH_WEIGHT = 0.3
_EXPRESSION_WEIGHT = 1.0
_BLINK_WEIGHT = 4.0  # against another expression's: measures and the irises rest on the blinks
_LEAST_DEVIATION = 0.05  # an expression's weight is the inverse of its deviation, up to this one's
_RENDERED_EXPRESSION_WEIGHT = 0.4  # the teacher reads a bare mesh less well than one of its own


def _fitted(stages: tuple[MixtureStage, ...], some: Examples, shapes: np.ndarray) -> np.ndarray:
    return Cascade(N_SHAPE, stages).run(some.pictures, shapes, picture_indices=some.rows)[POINTS]


def learn_eye_stage(
    plan: Plan, training: Examples, shapes: np.ndarray, truth: np.ndarray, log: TrainingLog
) -> MixtureStage:
    """It moves the irises, and its own copy of the lids, from `shapes` toward `truth`."""
    random = np.random.default_rng(int(plan.size))
    features = plan.features(truth)
    through = probe(N_SHAPE, features)

    def batches() -> Iterator[Batch]:
        while True:
            rows = training.draw(BATCH, random)
            start = starts.with_swapped_errors(shapes[rows], truth[rows], random, _SWAPPED_SHARE, 1.3)
            start = starts.noisy(start, random, plan.jitter)
            batch, back = observed(through, training[rows], start, plan.network.dropout_mask(BATCH, random))
            steps = (truth[rows] - start)[:, EYES] @ np.linalg.inv(back).swapaxes(1, 2)
            yield batch._replace(steps=steps.astype("f"), step_weights=np.ones(steps.shape[:2], "f"))

    stream = log.track(batches(), plan.steps, plan.name)
    learnt = network.train_network(
        features, network.STEP_OUTPUTS, plan.network, None, stream, plan.steps, random
    )
    return MixtureStage((Expert(*learnt),), moved=EYES)


def _relief(
    training: Examples, blended: np.ndarray, blend: np.ndarray, free: np.ndarray, frames: np.ndarray
) -> np.ndarray:
    relief = training.mesh.copy()
    for rows in np.array_split(np.arange(len(training)), 1 + len(training) // LINEAR_EXAMPLES):
        relief[rows, :, :2] = free @ (relief[rows, :, :2] - blend @ blended[rows])
        relief[rows] = in_frames(relief[rows], frames[rows])
    return relief


def _head_loss(parameters: network.Parameters, labelled: tuple) -> Any:
    batch, relief, expressions, weights = labelled
    outputs = network.forward(parameters, batch, _OUTPUTS, HEAD.network.whitens)
    misses = lengths((outputs[RELIEF] - relief / _UNIT) * jnp.array([1, 1, _DEPTH_WEIGHT]))
    misreadings = network.logistic_loss(outputs["expressions"][..., 0], expressions) * weights
    return misses.mean() + _EXPRESSION_WEIGHT * misreadings.mean()


def learn_relief_and_expressions(
    training: Examples, shapes: np.ndarray, relief: np.ndarray, free: np.ndarray, log: TrainingLog
) -> NetworkHead:
    """`free` is the (478, 478) map that keeps a relief's x and y off the lips, lids and irises."""
    expressions = training.expressions.astype("f")
    is_blink = np.char.startswith(EXPRESSIONS, "eyeBlink")
    trust = np.where(training.is_render[:, None], _RENDERED_EXPRESSION_WEIGHT, np.ones(len(EXPRESSIONS)))
    trust[:, is_blink] = _BLINK_WEIGHT  # of renders too, as photos hardly ever wink
    weights = (trust / np.maximum(expressions.std(axis=0), _LEAST_DEVIATION)).astype("f")
    biases = np.median(relief[:LINEAR_EXAMPLES], axis=0) / _UNIT, np.log(expressions.mean(axis=0) + 1e-6)
    task = Task(_OUTPUTS, biases, (relief, expressions, weights), _head_loss)
    parameters, features = learn_head(HEAD, task, training, shapes, log)
    for array in parameters[f"{RELIEF}.joint"]:
        vertices = array.reshape(len(array), N_VERTICES, 3)
        vertices[..., :2] = free @ vertices[..., :2]
        vertices *= _UNIT
    return NetworkHead(*network.exported(parameters, features, _OUTPUTS, None, 1.0))


def learn_whole_face(training: Examples, rigid_size: float, kept: Checkpoints) -> WholeFace:
    training = training[np.random.default_rng(0).permutation(len(training))]
    points, flat = training.points, training.mesh[..., :2]
    some = training[~training.is_render][:LINEAR_EXAMPLES]
    prototype = mean_shape(some.points.astype(float))
    contours = Contours.of(some.points, some.mesh)
    iris_start = weighted_means(points[:, LIDS], flat[:, IRIS_VERTICES], _RIDGE) @ np.eye(N_POINTS)[LIDS]
    shapes = np.hstack([points, iris_start @ points]).astype("f")
    truth = np.hstack([points, flat[:, IRIS_VERTICES]])
    truth[:, LIDS] = contours.places[: len(LIDS)].astype("f") @ flat

    stages = []
    for plan in EYE_STAGES:
        stages.append(kept.resumable(plan.name, learn_eye_stage, plan, training, shapes, truth, kept.log))
        shapes = _fitted((stages[-1],), training, shapes)

    blended = np.hstack([points, shapes[:, N_POINTS:]])
    blend = contours.pinned(weighted_means(blended[:LINEAR_EXAMPLES], flat[:LINEAR_EXAMPLES], _RIDGE))
    blend[IRIS_VERTICES, :] = np.eye(N_SHAPE)[N_POINTS:]
    free = contours.unpinned.astype("f")
    free[IRIS_VERTICES, :] = 0
    frames = as_complex(points) @ onto_frame(prototype)
    relief = _relief(training, blended, blend.astype("f"), free, frames)
    head = kept.resumable(HEAD.name, learn_relief_and_expressions, training, shapes, relief, free, kept.log)
    gaze = kept.resumable(GAZE.name, learn_gaze, training, shapes, frames, kept.log)
    cascade = Cascade(N_SHAPE, tuple(stages), (head, gaze))
    return WholeFace(prototype.astype("f"), iris_start.astype("f"), cascade, blend.astype("f"), rigid_size)


def train_whole_face(build: Build) -> None:
    """Every build has the open one's renders."""
    model = facefit.load(build.model_file("landmarks"))
    studio = Open(build.work)
    anchors, point_map = head_anchors(studio)
    rigid = load_head(studio).neutral[anchors.vertices[RIGID]]
    every = examples(model, build.mesh_photos(), renders(studio), point_map, build)
    kept = Checkpoints(build.folder / "checkpoints", TrainingLog(verbose=True))
    recipe = (file.read_bytes() for file in sorted(Path(__file__).parent.glob("*.py")))
    kept = kept.depending_on(*recipe, every.points, every.mesh)
    whole_face = learn_whole_face(every[~every.measures], float(np.sqrt(rigid.var(axis=0).sum())), kept)
    replace(model, whole_face=whole_face).save(build.model_file("mesh"))
