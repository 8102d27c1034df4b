import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from facefit.geometry import rotations, unit_shapes
from facefit.tracking.smoothing import Smoother

SHAPE = unit_shapes(np.random.default_rng(0).uniform(size=(68, 2))) * 160 + 300


def filtered(shapes, step=1 / 30, poses=None):
    shapes = np.array(shapes, np.float32)
    poses = np.zeros((len(shapes), 3), np.float32) if poses is None else poses
    first, *later = (
        {"points": points[None], "pose": pose[None]} for points, pose in zip(shapes, poses, strict=True)
    )
    smoother = Smoother(first)
    for fields in later:
        smoother.smooth(fields, step)
    return shapes


def still(frames, noise=0.2):
    return SHAPE + np.random.default_rng(1).normal(0, noise, (frames, 68, 2))


def jitter(shapes):
    return np.linalg.norm(np.diff(shapes[20:], axis=0), axis=-1).mean()


@pytest.mark.parametrize("noise", [0.03, 0.2, 0.6])
@pytest.mark.parametrize("rate", [15, 30, 120])
def test_a_still_shape_is_steadied_at_any_noise_and_frame_rate(noise, rate):
    raw = still(100, noise)
    assert jitter(filtered(raw, 1 / rate)) < jitter(raw) / 4


@pytest.mark.parametrize("speed", [0.5, 4, 30])
def test_motion_is_followed_without_lag_and_is_steadied_too(speed):
    travel = (speed * np.maximum(np.arange(80) - 20, 0))[:, None, None] * [1, 0]
    raw = still(80) + travel
    errors = filtered(raw) - SHAPE - travel
    assert np.abs(errors[21:].mean(axis=1)).max() < speed / 2
    assert jitter(errors) < jitter(raw - travel) / 3


@pytest.mark.parametrize("rate", [25, 30, 60])
def test_a_blink_keeps_its_travel_and_leaves_the_other_points_alone(rate):
    times, raw = np.arange(2 * rate) / rate, still(2 * rate)
    lids = 6 * np.sin(np.pi * np.clip((times - 1.5) / 0.15, 0, 1)) ** 2
    raw[:, :4, 1] += lids[:, None]
    moves = (filtered(raw, 1 / rate) - SHAPE)[rate:]
    assert moves[:, :4, 1].mean(axis=1).max() > 0.93 * lids.max()
    assert np.abs(moves[:, 4:].mean(axis=1)).max() < 0.15


def test_long_speech_is_not_mistaken_for_noise():
    raw, lips = still(600), 4 * np.sin(2 * np.pi * 5 * np.arange(600) / 30)
    raw[:, :10, 1] += lips[:, None]
    assert (filtered(raw) - SHAPE)[-60:, :10, 1].mean(axis=1).std() > 0.9 * lips.std()


def test_the_roll_is_averaged_across_half_a_turn():
    poses = np.zeros((40, 3), np.float32)
    poses[:, 2] = [179, -179] * 20
    filtered(still(40), poses=poses)
    assert np.abs(poses[20:, 2]).min() > 179.2


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.floats(-3, 3), st.floats(0.2, 5), st.floats(1e-4, 10))
def test_the_filter_does_not_depend_on_the_faces_size_or_roll(angle, scale, step):
    raw, turn = still(30), scale * rotations(np.array(angle))
    assert np.abs(filtered(raw @ turn, step) - filtered(raw, step) @ turn).max() < 0.02 * scale


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(0, 1000), st.floats(0, 30), st.floats(1e-4, 10))
def test_the_filtered_points_never_stray_far_from_the_raw_ones(seed, wildness, step):
    raw = SHAPE + np.random.default_rng(seed).normal(0, wildness, (30, 68, 2))
    assert np.linalg.norm(filtered(raw, step) - raw, axis=-1).max() < 0.04 * 160


def test_a_collapsed_shape_stays_finite():
    assert np.array_equal(filtered(np.ones((5, 3, 2))), np.ones((5, 3, 2)))
