"""The gaze has a small head of its own. One that sees the whole face learns the renders by heart."""

from typing import Any

import numpy as np

from facefit.cascade.cascade import Cascade
from facefit.cascade.heads import POSE, NetworkHead
from facefit.pose import pose_matrices
from facefit.training.data.shape_model import mean_shape
from facefit.training.heads.pose import pose_head
from facefit.training.log import TrainingLog
from facefit.training.methods import network
from facefit.training.methods.network import Declared, NetworkSettings
from facefit.whole_face import EYE_AXIS
from weights.mesh.examples import Examples
from weights.mesh.networks import EYES, LINEAR_EXAMPLES, N_SHAPE, Plan, Task, in_frames, learn_head, lengths

_TEMPLES_AND_NOSE = (0, 2, 14, 16, 27, 30, 31, 35)  # they say how the head is turned
_NETWORK = NetworkSettings(n_features=16, n_units=128, dropout=0.0, rate=1.5e-3, decay=0.15, whitens=True)
GAZE = Plan("gaze", (*EYES, *_TEMPLES_AND_NOSE), 128, (3,), _NETWORK, 20_000, 0.002)

_OUTPUTS = (Declared(EYE_AXIS, "plain", per_point=False, n_items=3),)
_UNIT = 0.15
_GUESSED_WEIGHT = 0.15  # of a photo's gaze, against a render's
_MOST_SHUT = 0.5  # of the eye that is more open, for a render to teach gaze


def _with_guesses(training: Examples, shapes: np.ndarray, is_known: np.ndarray) -> np.ndarray:
    """The renders' gaze. The photos get what the renders teach of points and irises, which mean the same on both."""
    rows = np.flatnonzero(is_known)
    mean = mean_shape(shapes[:LINEAR_EXAMPLES])
    head = pose_head(mean, shapes[rows], training.gaze[rows], rows % 2, np.random.default_rng(0))
    guessed = Cascade(N_SHAPE, (), (head,)).run(training.pictures, shapes)[POSE]
    return np.where(training.is_render[:, None], training.gaze, guessed)


def _loss(parameters: network.Parameters, labelled: tuple) -> Any:
    batch, axes, weights = labelled
    estimates = network.forward(parameters, batch, _OUTPUTS, _NETWORK.whitens)[EYE_AXIS][..., 0]
    return (lengths(estimates - axes) * weights).mean()


def learn_gaze(training: Examples, shapes: np.ndarray, frames: np.ndarray, log: TrainingLog) -> NetworkHead:
    """`frames` are the faces' (n, 1) complex sizes and rolls."""
    is_known = training.is_render & (training.shut.min(axis=1) < _MOST_SHUT)
    axes = pose_matrices(_with_guesses(training, shapes, is_known))[:, None, :, 2]
    axes = (in_frames(axes, frames / np.abs(frames))[:, 0] / _UNIT).astype("f")
    weights = np.where(training.is_render, is_known, _GUESSED_WEIGHT).astype("f")
    task = Task(_OUTPUTS, (axes.mean(axis=0),), (axes, weights), _loss)
    parameters, features = learn_head(GAZE, task, training, shapes, log)
    for array in parameters[f"{EYE_AXIS}.joint"]:
        array *= _UNIT
    return NetworkHead(*network.exported(parameters, features, _OUTPUTS, None, 1.0))
