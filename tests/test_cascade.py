"""The compiled loop against plain NumPy, on small cascades with random weights."""

from dataclasses import replace

import numpy as np
import pytest
import reference
from scipy.special import expit, logit, softmax

from facefit import FacefitError, Scheme
from facefit._native.sampling import as_pixels
from facefit.cascade.cascade import Cascade
from facefit.cascade.judge import Judge
from facefit.cascade.packing import pair_lengths
from facefit.cascade.regressors import Dense, Linear, Network, Restart
from facefit.cascade.stages import Expert, Lean, Stage
from facefit.geometry import rotations, shape_sizes, unit_shapes
from facefit.kernels.judging import SURELY_HIDDEN, SURELY_VISIBLE, SWEEPS
from facefit.training.methods.hpr_parts import landmark_graph

POINTS, WIDTH = 9, 7
ALL = (tuple(range(POINTS)),)


class Toy:
    def __init__(self, photo, seed):
        self.random, self.image = np.random.default_rng(seed), photo[40:200, 150:310]
        self.mean = unit_shapes(self.random.uniform(-1, 1, (POINTS, 2)))
        self.points = 80 + 45 * self.near_mean() @ rotations(self.random.normal(0, 0.3))
        self.projection = self.layer(POINTS, 256, WIDTH - 2, gain=1)

    def near_mean(self):
        return unit_shapes(self.mean + self.random.normal(0, 0.04, (POINTS, 2)))

    def layer(self, *shape, gain=0.01):
        return Dense.of(
            self.random.normal(0, gain, shape), self.random.normal(0, gain, shape[:-2] + shape[-1:])
        )

    def expert(self, groups=ALL, prototype=None):
        layers = tuple(self.layer(len(group) * WIDTH, 2 * len(group)) for group in groups)
        return Expert(self.mean if prototype is None else prototype, self.projection, Linear(groups, layers))

    def stage(self, *experts, transform="affine", **settings):
        return Stage(48, (3, 5), transform, experts, rigidity=2.0, **settings)

    def run(self, *stages, **options):
        return Cascade(stages).run(as_pixels(self.image), self.points[None], **options)

    def see(self, stage, index=0, relu=False):
        return reference.features(self.image, self.points, stage, stage.experts[index], relu)

    def step(self, stage, index=0):
        inputs, _, back = self.see(stage, index)
        return reference.linear_step(stage.experts[index].regressor, inputs) @ back.T

    def judge(self, **settings):
        graph = landmark_graph(Scheme("toy", tuple("abcdefghi")), self.mean)
        pair_weights = self.random.normal(size=graph.pairs.shape)
        return Judge(graph, self.layer(POINTS, WIDTH, 2, gain=1), pair_weights, 0.5, **settings)


@pytest.fixture(params=range(3))
def toy(photo, request):
    return Toy(photo, request.param)


def assert_close(actual, expected):
    np.testing.assert_allclose(actual, expected, atol=0.02, rtol=2e-4)


@pytest.mark.parametrize("transform", ["scale", "similarity", "affine"])
@pytest.mark.parametrize("groups", [ALL, ((4, 0, 7), (8,), (1, 2, 3, 5, 6))])
def test_a_linear_stage(toy, transform, groups):
    stage = toy.stage(toy.expert(groups), transform=transform)
    assert np.abs(toy.step(stage)).max() > 1
    assert_close(toy.run(stage).points[0], toy.points + toy.step(stage))


def test_experts_are_averaged_by_a_softmax_of_their_misfit(toy):
    stage = toy.stage(*(toy.expert(prototype=toy.near_mean()) for _ in range(3)), sharpness=300.0)
    misfits = [
        ((toy.see(stage, i)[1] - e.prototype) ** 2).sum(axis=1).mean() for i, e in enumerate(stage.experts)
    ]
    steps = np.array([toy.step(stage, index) for index in range(3)])
    assert_close(
        toy.run(stage).points[0], toy.points + np.tensordot(softmax(-300 * np.array(misfits)), steps, 1)
    )


@pytest.mark.parametrize("beta", [0.0, 1000.0])
def test_the_view_is_chosen_by_both_likelihoods_and_then_kept(toy, beta):
    views = toy.layer(POINTS * WIDTH, 3, gain=0.2)
    stage = toy.stage(
        *(toy.expert() for _ in range(3)), transform="scale", gate="view", views=views, sharpness=beta
    )
    steps = [toy.step(stage, index) for index in range(3)]
    lengths = np.sqrt(np.square(steps).sum(axis=-1).mean(axis=-1)) / shape_sizes(toy.points)
    chosen = np.argmax(np.log(expit(reference.dense(views, toy.see(stage)[0].ravel()))) - beta * lengths)
    assert_close(toy.run(stage).points[0], toy.points + steps[chosen])
    assert toy.run(stage).views == [chosen]
    kept = toy.run(replace(stage, gate="keep", views=None), views=np.array([2]))
    assert_close(kept.points[0], toy.points + steps[2])


def test_a_restart_and_the_lean_move_in_the_prototypes_frame(toy):
    shape, size = toy.near_mean(), shape_sizes(toy.points)
    stage = toy.stage(Expert(toy.mean, toy.projection, Restart(shape)), transform="scale")
    assert_close(toy.run(stage).points[0], toy.points.mean(axis=0) + size * shape)
    leaning = Cascade((stage,), lean=Lean(shape, np.tile([0.1, 0], (POINTS, 1))))
    moved = leaning.run(as_pixels(toy.image), toy.points[None]).points - toy.run(stage).points
    assert_close(moved[0], [[0.1 * size, 0]] * POINTS)


def test_a_network_stage(toy):
    sizes = (POINTS * WIDTH, 20), (20, 20), (20, 5 * POINTS + 1), (POINTS, WIDTH, 4)
    network = Network(*(toy.layer(*size, gain=0.1) for size in sizes))
    stage = toy.stage(Expert(toy.mean, toy.projection, network))
    inputs, _, back = toy.see(stage, relu=True)
    step, occlusion, error, score = reference.network_outputs(network, inputs)
    fit = toy.run(stage)
    assert_close(fit.points[0], toy.points + step @ back.T)
    assert_close(fit.occlusion[0], expit(occlusion))
    assert_close(np.log(fit.error[0]), error + np.log(np.linalg.det(back)) / 2)
    assert_close(fit.score[0], score)


def test_the_score_propagation_and_zeroing(toy):
    judge = toy.judge(spread=0.6, calibration=(1.5, 0.2), zero_above=0.5)
    stage, graph = toy.stage(toy.expert(), judge=judge), judge.graph
    inputs, nodes, back = toy.see(stage)
    unary, own = reference.dense(judge.local, inputs).T
    lengths, own = pair_lengths(graph, nodes), expit(own)
    pairwise = np.column_stack([lengths, np.abs(lengths - pair_lengths(graph, toy.mean))])
    spread = own.copy()
    for point in np.tile(
        np.flatnonzero(np.where(unary < 0, own <= SURELY_HIDDEN, own >= SURELY_VISIBLE)), SWEEPS
    ):
        spread[point] = 0.4 * own[point] + 0.6 * graph.affinity[point] @ spread[graph.neighbours[point]]
    hidden = expit(1.5 * logit(spread) + 0.2)
    inputs[hidden > 0.5, :-2] = 0
    fit = toy.run(stage)
    assert fit.score[0] == pytest.approx(0.5 + unary.sum() + (judge.pair_weights * pairwise).sum(), abs=0.1)
    assert_close(fit.occlusion[0], hidden)
    assert_close(
        fit.points[0], toy.points + reference.linear_step(stage.experts[0].regressor, inputs) @ back.T
    )


def test_the_score_halts_and_rejects(toy):
    stage = toy.stage(toy.expert(), judge=toy.judge())
    score = float(toy.run(stage).score[0])
    halted = toy.run(replace(stage, halt=score - 1), stage)
    assert halted.stages == [1]
    assert_close(halted.points[0], toy.points)
    assert toy.run(replace(stage, halt=score + 1), stage).stages == [2]
    doubted = replace(stage, reject=score + 1), stage
    assert toy.run(*doubted, screened=np.array([True])).score == [-np.inf]
    assert toy.run(*doubted).stages == [1]


def test_parts_that_do_not_fit_together_are_refused(toy):
    with pytest.raises(FacefitError, match="linear regressor has shape"):
        toy.stage(replace(toy.expert(), regressor=Linear(ALL, (toy.layer(10, 2 * POINTS),))))
    with pytest.raises(FacefitError, match="miss some points"):
        toy.stage(toy.expert(((0, 1, 2),)))
