"""Each point's expected error, for the linear methods."""

import numpy as np

from facefit.cascade.features import Features
from facefit.cascade.heads import NetworkHead
from facefit.cascade.layers import Dense
from facefit.cascade.networks import Network, Output
from facefit.cascade.outputs import ERROR, POINTS
from facefit.evaluation.metrics import FAILURE_NME, known_mean
from facefit.training.data.confidence_samples import ConfidenceSamples
from facefit.training.solvers.ridge import Sums, cross_validated_ridge, tamed

_LEAST_DISTANCE = 1e-4  # in sizes of the shape
_MOST_SAMPLES = 6000
_FLOOR_QUANTILE = 0.25  # the fits that look best are all expected to be alike


def learn_error(features: Features, samples: ConfidenceSamples) -> NetworkHead:
    """A network of one unit: a ridge regression to the logarithm of the fit's mean error. That scales each point's
    own usual error, which is measured on sound fits of held-out objects."""
    scheme = samples.context.scheme
    labelled = samples.training[np.isfinite(samples.training.errors(scheme))]
    labelled = labelled[:: -(-len(labelled) // _MOST_SAMPLES)]
    seen = labelled.survey(features)
    inputs = tamed(seen.features.reshape(len(labelled), -1))
    distances = np.nan_to_num(np.linalg.norm(seen.steps, axis=-1).mean(axis=1, keepdims=True), nan=1)
    targets = np.log(distances.clip(_LEAST_DISTANCE, 1))
    folds = (Sums.of(inputs, targets - targets.mean(), labelled.rows % 2 == fold) for fold in range(2))
    weights = cross_validated_ridge(*folds).weights[:-1]
    hidden = Dense.of(weights, -np.quantile(inputs @ weights, _FLOOR_QUANTILE))

    def head(usual: np.ndarray) -> NetworkHead:
        output = Output(ERROR, (len(scheme),), "length", Dense.of(np.ones((1, len(scheme))), np.log(usual)))
        return NetworkHead(
            features, Network(features.width, hidden, Dense.of(np.zeros((1, 1)), np.zeros(1)), (output,))
        )

    held_out = samples.validation
    errors = held_out.errors(scheme)
    sound = held_out[errors <= max(FAILURE_NME, np.nanmin(errors))]
    fit = sound.fit(heads=[head(np.ones(len(scheme)))])
    ratios = np.linalg.norm(fit[POINTS] - sound.copies.labels[sound.rows], axis=-1) / fit[ERROR]
    usual = known_mean(ratios, axis=0)
    return head(np.where(np.isnan(usual), known_mean(ratios), usual).clip(_LEAST_DISTANCE))
