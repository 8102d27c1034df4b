"""Jaws, blinks, masks, hands and glasses that training draws: the labels must follow the picture."""

from dataclasses import replace

import numpy as np
import pytest

import facefit
from facefit.schemes import IBUG68
from facefit.training.data.confidence_samples import confidence_odds
from facefit.training.data.crops import cut_crops
from facefit.training.data.synthetic.blinks import close_eyes
from facefit.training.data.synthetic.edits import EDITS, with_edits
from facefit.training.data.synthetic.face import Face
from facefit.training.data.synthetic.jaws import drop_jaw, lip_gap
from facefit.training.data.synthetic.occluders import draw_glasses, draw_hand, draw_mask

SEEDS = range(6)
ZOOM = 2


@pytest.fixture(scope="module")
def points(photo):
    return ZOOM * facefit.load().detect(photo).points[0].astype(float) - [300, 80]


def face_on(picture, points):
    return Face(picture.copy(), points.copy(), np.zeros(68), IBUG68)


def at(picture, points):
    return picture[tuple(np.rint(points).astype(int).T[::-1])].astype(int)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("edit", [drop_jaw, close_eyes])
def test_a_warp_carries_the_picture_with_the_points(points, edit, seed):
    rows, columns = np.indices((400, 300))
    ruler = np.dstack([columns - 20, rows - 80, 0 * rows]).clip(0, 255).astype(np.uint8)
    face = face_on(ruler, points)
    edit(face, np.random.default_rng(seed))
    (moved,) = np.nonzero(np.abs(face.points - points)[:60].max(axis=1) > 2)
    above = np.array([0, edit is close_eyes])  # what is left of an eye is squeezed under its lid
    assert np.abs(at(face.image, face.points[moved] - above) - at(ruler, points[moved] - above)).max() <= 3
    assert not face.hidden.any()


@pytest.mark.parametrize("seed", SEEDS)
def test_a_dropped_jaw_opens_the_mouth_and_leaves_the_eyes(points, seed):
    face = face_on(np.full((400, 300, 1), 200, np.uint8), points)
    before = lip_gap(face)
    drop_jaw(face, np.random.default_rng(seed))
    assert lip_gap(face) > before + 0.07
    assert face.points[8, 1] - points[8, 1] == pytest.approx(face.points[57, 1] - points[57, 1], abs=1)
    np.testing.assert_allclose(face.points[17:48], points[17:48], atol=0.01)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("edit", [draw_mask, draw_hand, draw_glasses])
def test_points_that_are_called_hidden_are_painted_over(points, edit, seed):
    stripes = np.tile(np.array([[90], [170]], np.uint8), (200, 300))[..., None].repeat(3, axis=2)
    face = face_on(stripes, points)
    edit(face, np.random.default_rng(seed))
    contrast = np.abs(at(face.image, points) - at(face.image, points + np.array([0, 1]))).mean(axis=1)
    assert np.array_equal(face.points, points)
    assert np.median(contrast[face.hidden == 0]) > 60
    assert not face.hidden.any() or np.median(contrast[face.hidden == 1]) < 20
    if edit is draw_mask:
        assert face.hidden[48:].all() and not face.hidden[36:48].any()


@pytest.mark.parametrize("edit", EDITS, ids=lambda edit: edit.apply.__name__)
@pytest.mark.parametrize("place", [(-100, 0), (900, 900), "point", "line"])
def test_a_face_off_its_picture_or_without_a_shape_is_no_error(points, edit, place):
    odd = points * {"point": 0, "line": [0, 1]}[place] + 50 if isinstance(place, str) else points + place
    face = face_on(np.full((400, 300, 1), 99, np.uint8), odd)
    edit.apply(face, np.random.default_rng(0))
    assert np.isfinite(face.points).all()


@pytest.fixture
def crops(photo, photo_path):
    dataset = facefit.Dataset(
        IBUG68, [facefit.Sample(photo_path, facefit.load().detect(photo).points[0])] * 50
    )
    return cut_crops(dataset, dataset.points, 144)


def test_further_winks_close_one_eye_of_either_side_and_leave_the_other(crops):
    usual = with_edits(crops, IBUG68, np.random.default_rng(0))
    winking = with_edits(crops, IBUG68, np.random.default_rng(0), winks=0.4).points[len(usual) :]
    gaps, before = (np.linalg.norm(p[:, [37, 43]] - p[:, [41, 47]], axis=-1) for p in (winking, crops.points))
    shares = gaps / before[0]
    assert len(shares) == 20
    assert shares.min(axis=1).max() < 0.6
    assert shares.max(axis=1) == pytest.approx(1)
    assert set(shares.argmin(axis=1)) == {0, 1}


def test_only_whole_faces_gain_copies_and_the_originals_stay(crops):
    more = with_edits(crops, IBUG68, np.random.default_rng(0))
    assert 60 <= len(more) <= 65
    assert all(np.array_equal(image, crops.images[0]) == (row < 50) for row, image in enumerate(more.images))
    assert with_edits(crops, IBUG68.subset(range(17, 68)), np.random.default_rng(0)) is crops


def test_the_confidence_favours_a_teachers_covered_faces_and_keeps_the_share_of_peoples_labels(crops):
    hidden = np.full((50, 68), 0.1)
    hidden[:5] = 0
    plain = confidence_odds(replace(crops, hidden=hidden))
    hidden[5:15, :3] = 0.9
    odds = confidence_odds(replace(crops, hidden=hidden))
    assert odds[5] == pytest.approx(4 * odds[15])
    assert odds[:5] == pytest.approx(plain[:5])
