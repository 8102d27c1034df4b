"""The compiled loop against the NumPy reference: on small cascades with random weights, and on the bundled models."""

import pickle
from dataclasses import replace

import numpy as np
import pytest
import reference

import facefit
from facefit import FacefitError, Scheme
from facefit._native.sampling import as_pictures
from facefit.cascade.cascade import Cascade
from facefit.cascade.features import Features
from facefit.cascade.heads import LabelOffset, NetworkHead, PoseHead, Probe, ScoreHead
from facefit.cascade.hpr_score import FitScorer
from facefit.cascade.layers import Dense
from facefit.cascade.networks import Network, Output
from facefit.cascade.regressors import Block, Linear, Restart
from facefit.cascade.stages import Expert, MixtureStage, ViewStage
from facefit.geometry import placed, rotations, shape_sizes, unit_shapes
from facefit.modelfile.bundle import BUNDLED
from facefit.pose import pose_matrices
from facefit.training.methods.hpr_parts import landmark_graph

POINTS, WIDTH, UNITS = 9, 7, 20
ALL = tuple(range(POINTS))
TWINS = (3, 4, 5, 0, 1, 2, 6, 7, 8)


class Toy:
    """Nine points on the sample photo, with a prototype that is its own mirror image."""

    def __init__(self, photo, seed):
        self.random, self.image = np.random.default_rng(seed), photo[40:200, 150:310]
        half = self.random.uniform(-1, 1, (POINTS, 2))
        self.mean = unit_shapes(half + half[list(TWINS)] * [-1, 1])
        self.points = 80 + 45 * self.near_mean() @ rotations(self.random.normal(0, 0.3))

    def near_mean(self):
        return unit_shapes(self.mean + self.random.normal(0, 0.04, (POINTS, 2)))

    def layer(self, *shape, gain=0.01):
        return Dense.of(
            self.random.normal(0, gain, shape), self.random.normal(0, gain, shape[:-2] + shape[-1:])
        )

    def features(self, transform="affine", prototype=None, **settings):
        prototype = self.mean if prototype is None else prototype
        projection = self.layer(len(prototype), 256, WIDTH - 2, gain=1)
        return Features(prototype, 48, (3, 5), transform, 2.0, projection, **settings)

    def linear(self, groups=(ALL,)):
        return Linear(
            tuple(Block(group, group, self.layer(len(group) * WIDTH, 2 * len(group))) for group in groups)
        )

    def network(self, *outputs, sampled=POINTS):
        return Network(
            WIDTH, self.layer(sampled * WIDTH, UNITS, gain=0.1), self.layer(UNITS, UNITS, gain=0.1), outputs
        )

    def step_output(self):
        layers = self.layer(UNITS, 2 * POINTS, gain=0.02), self.layer(POINTS, WIDTH, 2, gain=0.03)
        return Output(
            "step", (POINTS, 2), "plain", *layers, self.layer(UNITS, POINTS, gain=0.5), TWINS, (-1, 1)
        )

    def scorer(self, **settings):
        graph = landmark_graph(Scheme("toy", tuple("abcdefghi")), self.mean)
        pair_weights = self.random.normal(size=graph.pairs.shape)
        return FitScorer(graph, self.layer(POINTS, WIDTH, 2, gain=0.5), pair_weights, 0.5, **settings)

    def run(self, stages=(), heads=(), view=0):
        cascade = Cascade(POINTS, tuple(stages), tuple(heads))
        fit = cascade.run(as_pictures(self.image), self.points[None], views=np.array([view]))
        return {name: values[0] for name, values in fit.items()}

    def check(self, stages=(), heads=(), view=0, **tolerances):
        """Fit in both ways, and compare every output."""
        ours = self.run(stages, heads, view)
        expected = reference.fit(
            Cascade(POINTS, tuple(stages), tuple(heads)), self.image, self.points, view=view
        )
        assert ours.keys() == expected.keys()
        travel = np.abs(expected["points"] - self.points).max()
        tolerances = {
            "points": 0.001 + 0.07 * travel,
            "view": 0,
            "score": 0.3,
            "confidence": 0.06,
        } | tolerances
        for name, values in expected.items():
            np.testing.assert_allclose(ours[name], values, atol=tolerances.get(name, 0.04), err_msg=name)
        return ours


@pytest.fixture(params=range(3))
def toy(photo, request):
    return Toy(photo, request.param)


def test_descriptors_are_the_references_rounded_to_bytes(toy):
    features = replace(toy.features(), projection=None)
    seen, expected = toy.run(heads=[Probe(features)]), reference.Seen(toy.image, toy.points, features)
    gaps = np.abs(seen["features"].view(np.uint8) - 127 * expected.descriptors[0])
    assert gaps.mean() < 0.35 and gaps.max() < 2.5
    np.testing.assert_allclose(seen["nodes"], expected.nodes, atol=1e-5)
    np.testing.assert_allclose(seen["back"], expected.back, atol=1e-3)


def test_the_strongest_gradients_do_not_overflow_the_largest_cells(toy):
    toy.image = np.tile(np.uint8([0, 0, 255, 255]), (160, 40))
    toy.points = 80 + 48 * toy.mean
    features = Features(toy.mean, 48, (8,), "scale")
    expected = reference.Seen(toy.image, toy.points, features).descriptors[0]
    np.testing.assert_allclose(
        toy.run(heads=[Probe(features)])["features"].view(np.uint8), 127 * expected, atol=1
    )


@pytest.mark.parametrize("transform", ["scale", "similarity", "procrustes", "affine"])
@pytest.mark.parametrize("groups", [(ALL,), ((4, 0, 7), (8,), (1, 2, 3, 5, 6))])
def test_a_linear_stage(toy, transform, groups):
    fit = toy.check([MixtureStage((Expert(toy.features(transform), toy.linear(groups)),))])
    assert np.abs(fit["points"] - toy.points).max() > 1


@pytest.mark.parametrize("inverse_temperature", [300.0, 3000.0])
def test_experts_are_averaged_by_a_softmax_of_their_misfit(toy, inverse_temperature):
    experts = tuple(Expert(toy.features(prototype=toy.near_mean()), toy.linear()) for _ in range(3))
    toy.check([MixtureStage(experts, inverse_temperature)])


@pytest.mark.parametrize("beta", [0.0, 100.0])
def test_the_view_is_chosen_by_both_likelihoods_and_then_kept(toy, beta):
    regressors = tuple(toy.linear() for _ in range(3))
    stage = ViewStage(toy.features("scale"), regressors, toy.layer(POINTS * WIDTH, 3, gain=0.2), beta)
    toy.check([stage])
    assert toy.check([replace(stage, classifier=None)], view=2)["view"] == 2


def test_a_restart_and_the_label_offset_move_in_the_prototypes_frame(toy):
    shape, size = toy.near_mean(), shape_sizes(toy.points)
    stage = ViewStage(toy.features("scale"), (Restart(shape),))
    restarted = toy.check([stage])["points"]
    np.testing.assert_allclose(restarted, toy.points.mean(axis=0) + size * shape, atol=1e-3)
    shifted = toy.check([stage], [LabelOffset(shape, np.tile([0.1, 0], (POINTS, 1)))])["points"]
    np.testing.assert_allclose(shifted - restarted, [[0.1 * size, 0]] * POINTS, atol=1e-3)


@pytest.mark.parametrize("mirror", [None, TWINS])
def test_a_network_stage_alone_and_with_its_mirror_image(toy, mirror):
    toy.check(
        [MixtureStage((Expert(toy.features(relu=True, mirror=mirror), toy.network(toy.step_output())),))]
    )


@pytest.mark.parametrize("mirror", [None, TWINS])
def test_a_head_gives_the_outputs_that_it_declares_for_any_points(toy, mirror):
    def joint(count):
        return toy.layer(UNITS, count, gain=0.1)

    network = toy.network(
        Output(
            "occlusion",
            (POINTS,),
            "probability",
            joint(POINTS),
            toy.layer(POINTS, WIDTH, 1, gain=0.3),
            twins=TWINS,
        ),
        Output("radii", (2,), "length", joint(2), twins=(1, 0)),
        Output("outline", (20, 2), "position", joint(40), twins=tuple(range(20))[::-1], signs=(-1, 1)),
        Output("gaze", (1, 2), "plain", joint(2), signs=(1, -1)),
        Output("score", (), "plain", joint(1)),
    )
    head = NetworkHead(toy.features(relu=True, mirror=mirror), network)
    assert toy.check(heads=[head], radii=1.5, outline=1.0, score=0.03)["outline"].shape == (20, 2)


@pytest.mark.parametrize("is_network", [False, True])
def test_a_stage_may_sample_some_points_and_move_others(toy, is_network):
    sampled, moved = (7, 0, 3, 6), (8, 1, 2, 4, 5)
    features = toy.features("similarity", unit_shapes(toy.mean[list(sampled)]), sampled=sampled)
    if is_network:
        regressor = toy.network(Output("step", (5, 2), "plain", toy.layer(UNITS, 10, gain=0.03)), sampled=4)
    else:
        regressor = Linear((Block((0, 1, 2, 3), (0, 1, 2, 3, 4), toy.layer(4 * WIDTH, 10)),))
    fit = toy.check([MixtureStage((Expert(features, regressor),), moved=moved)])
    has_moved = np.abs(fit["points"] - toy.points).max(axis=1) > 1e-4
    assert np.flatnonzero(has_moved).tolist() == sorted(moved)


def test_the_score_propagation_and_zeroing(toy):
    scorer = toy.scorer(spread=0.6, calibration=(1.5, 0.2))
    stage = ViewStage(toy.features(), (toy.linear(),), scorer=scorer)
    whole = toy.check([stage])
    chances = np.sort(whole["occlusion"])
    gap = np.diff(chances).argmax()  # so that rounding cannot change which points are hidden
    zeroed = toy.check([replace(stage, scorer=replace(scorer, zero_above=chances[gap : gap + 2].mean()))])
    assert np.abs(zeroed["points"] - whole["points"]).max() > 0.5


def test_a_halted_fit_stays_where_it_is_and_keeps_that_score(toy):
    stage, head = (
        ViewStage(toy.features(), (toy.linear(),), scorer=toy.scorer()),
        ScoreHead(toy.features(), toy.scorer()),
    )
    score = float(toy.run([stage])["score"])
    halted = toy.check([replace(stage, halt_above=score - 1), stage], [head])
    assert halted["score"] == score
    np.testing.assert_allclose(halted["points"], toy.points, atol=1e-4)
    assert toy.run([replace(stage, halt_above=score + 1)], [head])["score"] != score


def test_the_pose_is_read_in_the_frame_that_it_was_trained_in():
    """On a profile, the least-squares scale and the one that matches sizes differ by a tenth."""
    model = facefit.load()
    (head,) = (head for head in model.cascade.heads if isinstance(head, PoseHead))
    depth = np.exp(-8 * ((head.prototype - head.prototype[30]) ** 2).sum(axis=1))
    for turn, roll in ((0, 0), (0.6, 0.5), (1.2, -2), (-1.3, 0)):
        shape = head.prototype * [np.cos(turn), 1] + np.outer(depth, [0.45 * np.sin(turn), 0])
        shape = 100 * shape @ rotations(roll)
        fit = Cascade(68, (), (head,)).run(as_pictures(np.zeros((1, 1), np.uint8)), shape[None])
        # As matrices, since pitch and roll are one turn on a profile.
        ours, expected = pose_matrices(np.array([fit["pose"][0], reference.pose_of(head, shape)]))
        np.testing.assert_allclose(ours, expected, atol=np.radians(1))


@pytest.mark.parametrize("name", BUNDLED)
@pytest.mark.parametrize("window", [np.s_[:, :], np.s_[:165, :]])
def test_a_whole_fit_of_each_bundled_model(photo, name, window):
    model, box = facefit.load(name), np.array([178.0, 80, 272, 176])
    faces = model.align(photo[window], box)
    expected = reference.fit(model.cascade, photo[window], placed(model.start, box[None])[0])
    assert np.linalg.norm(faces.points[0] - expected["points"], axis=1).mean() < 0.2  # of a face of 95 pixels
    tolerances = {"confidence": 0.02, "occlusion": 0.01, "error": 0.05, "pose": 0.4}
    for field in model.estimates:
        assert np.abs(getattr(faces, field)[0] - expected[field]).mean() < tolerances[field], field


def test_a_pickled_cascade_packs_itself_anew(toy):
    cascade = Cascade(POINTS, (MixtureStage((Expert(toy.features(), toy.linear()),)),))
    expected = cascade.run(as_pictures(toy.image), toy.points[None])["points"]
    text = pickle.dumps(cascade)
    assert b"Packed" not in text
    assert np.array_equal(
        pickle.loads(text).run(as_pictures(toy.image), toy.points[None])["points"], expected
    )


def test_parts_that_do_not_fit_together_are_refused(toy):
    features = toy.features()
    occlusion = Output("occlusion", (3,), "probability", toy.layer(UNITS, 3))
    for stage, heads, cause in [
        (
            Expert(features, Linear((Block(ALL, ALL, toy.layer(10, 2 * POINTS)),))),
            (),
            "linear regressor has shape",
        ),
        (Expert(features, toy.linear(((0, 1, 2),))), (), "miss some points"),
        (Expert(replace(features, sampled=(*ALL[1:], 9)), toy.linear()), (), "do not exist"),
        (Expert(features, toy.network(occlusion)), (), "the step alone"),
        (Expert(features, toy.linear()), [NetworkHead(features, toy.network(occlusion))], "two shapes"),
    ]:
        with pytest.raises(FacefitError, match=cause):
            toy.run([MixtureStage((stage,))], heads)
