"""What JAX trains is what the kernels and the reference run."""

from dataclasses import replace

import numpy as np
import pytest
import reference
from scipy.special import expit

import facefit
from facefit._native.sampling import as_pictures
from facefit.cascade.cascade import Cascade
from facefit.cascade.features import Features
from facefit.cascade.heads import NetworkHead, Probe
from facefit.geometry import unit_shapes

jax = pytest.importorskip("jax")

from facefit.training.detector import train as detector_training  # noqa: E402
from facefit.training.methods import network  # noqa: E402

UNIT = 0.03
N_PLAIN = 8  # shapes that the slow reference also fits: the score is one number for each


@pytest.mark.parametrize("outputs", [network.STEP_OUTPUTS, network.CONFIDENCE_OUTPUTS])
def test_an_exported_network_gives_what_jax_gave(photo, outputs):
    random, model = np.random.default_rng(0), facefit.load()
    mean, settings = unit_shapes(model.start), network.NetworkSettings(n_units=48)
    shapes = model.detect(photo).points + random.normal(0, 2, (40, 68, 2))
    features = Features(mean, 64, (3, 6), "affine", 10.0)
    seen = Cascade(68, (), (Probe(features),)).run(as_pictures(photo), shapes)
    descriptors = seen["features"].view(np.uint8).swapaxes(0, 1)
    parameters = network.initial_parameters(descriptors, outputs, settings, random)
    parameters = {
        name: [8 * weights if "." in name else weights, bias] for name, (weights, bias) in parameters.items()
    }
    batch = network.Batch(descriptors, 10 * (seen["nodes"] - mean))
    raw = {name: np.asarray(value) for name, value in network.forward(parameters, batch, outputs).items()}
    zoom = np.sqrt(np.linalg.det(seen["back"][..., :2]))[:, None, None]
    finish = {
        "step": lambda x: UNIT * x,
        "occlusion": expit,
        "error": lambda x: UNIT * zoom * np.exp(x),
        "score": np.array,
    }

    head = NetworkHead(*network.exported(parameters, features, outputs, model.scheme.mirror, UNIT))
    cascade = Cascade(68, (), (head,))
    kernel = cascade.run(as_pictures(photo), shapes)
    plain = [reference.fit(cascade, photo, shape) for shape in shapes[:N_PLAIN]]
    for name, value in raw.items():
        expected = finish[name](value).reshape(kernel[name].shape)
        assert np.abs(kernel[name] - expected).mean() < 0.05 * expected.std(), name
        misses = np.array([fit[name] for fit in plain]) - expected[:N_PLAIN]
        assert np.abs(misses).mean() < 0.1 * expected.std(), name

    recovered = network.forward(network.parameters_of(head.features, head.network), batch, outputs)
    last = outputs[-1].name
    assert np.abs(recovered[last].ravel() - kernel[last].ravel()).mean() < 0.05 * kernel[last].std()

    calibrated = tuple(network.rescaled(output, 2.0, 0.5) for output in head.network.outputs)
    again = Cascade(68, (), (replace(head, network=replace(head.network, outputs=calibrated)),))
    np.testing.assert_allclose(again.run(as_pictures(photo), shapes)[last], 2 * kernel[last] + 0.5, atol=1e-4)


def test_the_detectors_forward_pass_is_the_references(photo):
    detector, cells = (
        facefit.load().search.detector.scan,
        reference.cells(reference.pyramid_level(photo, 2)[:65, :110]),
    )
    parameters = [(layer.weights, layer.bias) for layer in detector.layers]
    outputs = detector_training.forward(
        parameters, [layer.stride for layer in detector.layers], cells[None].astype("f")
    )
    np.testing.assert_allclose(outputs[0], reference.convolved(cells, detector), atol=1e-3)
