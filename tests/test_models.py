"""The bundled models, through the public interface."""

from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

import facefit
from facefit._native.sampling import as_pictures
from facefit.evaluation.metrics import nme
from facefit.geometry import apply_transforms, invert_transforms, rotations
from facefit.modelfile.bundle import BUNDLED, BUNDLED_FOLDER
from facefit.pose import pose_matrices
from facefit.training.data.synthetic.face import Face
from facefit.training.data.synthetic.jaws import drop_jaw
from facefit.training.data.synthetic.occluders import draw_mask

BOX = [178, 80, 272, 176]
# Model-labelled, and checked on the picture: the outer eye corners, the nose's tip and the mouth's corners.
KNOWN = {36: (195, 101), 45: (255, 104), 30: (225, 127), 48: (201, 140), 54: (246, 142)}


@pytest.fixture(params=BUNDLED)
def model(request):
    return facefit.load(request.param)


def transformed(photo, linear):
    """The photo under a linear map about the face, and that map."""
    matrix = np.column_stack([linear, np.array([256, 256]) - linear @ [225, 128]])
    back = invert_transforms(matrix)
    back[:, 2] += 0.5 - back[:, :2].sum(axis=1) / 2  # Pillow counts from pixels' corners
    picture = Image.fromarray(photo).transform(
        (512, 512), Image.Transform.AFFINE, back.ravel(), Image.Resampling.BICUBIC
    )
    return np.asarray(picture), matrix


def test_detect_align_and_refine_agree_on_the_known_points(model, photo):
    found = model.detect(photo)
    for faces in found, model.align(photo, BOX), model.refine(photo, found.points + 4):
        assert faces.points.shape == (1, 68, 2)
        assert faces.points.dtype == np.float32
        np.testing.assert_allclose(faces.points[0, list(KNOWN)], list(KNOWN.values()), atol=4)
        assert faces.confidence[0] > 0.9


def test_fields_that_a_model_cannot_estimate_are_none(photo):
    fields = ("occlusion", "error", "pose", "ids")
    present = {
        name: [f for f in fields if getattr(facefit.load(name).detect(photo), f) is not None]
        for name in BUNDLED
    }
    assert present == {
        "default": ["occlusion", "error", "pose"],
        "open": ["occlusion", "error", "pose"],
        "mix": ["error"],
        "hpr": ["occlusion", "error", "pose"],
    }


def test_no_face_gives_an_empty_result_and_a_box_on_none_gives_no_confidence(model, photo):
    assert model.detect(photo[300:]).points.shape == (0, 68, 2)
    assert (model.align(photo, [[330, 300, 450, 420], [20, 20, 120, 120]]).confidence < 0.5).all()


@pytest.mark.parametrize("name", ["mix", "default"])
def test_turning_and_shearing_the_photo_and_its_start_gives_the_same_points(name, photo):
    model = facefit.load(name)
    start = facefit.geometry.placed(model.start, np.array([BOX]))
    picture, matrix = transformed(photo, rotations(1.2) @ [[1.1, 0.2], [0, 1.05]])
    moved = model.refine(picture, apply_transforms(matrix, start)).points
    assert (
        nme(
            apply_transforms(invert_transforms(matrix), moved),
            model.refine(photo, start).points,
            model.scheme,
        )
        < 1
    )


@pytest.mark.parametrize("degrees", [-40, 0, 40, 90, 135, 180, -110])
def test_rolled_faces_are_found_with_the_right_roll(photo, degrees):
    model, (picture, matrix) = facefit.load(), transformed(photo, rotations(np.radians(degrees)))
    upright, faces = model.detect(photo), model.detect(picture, any_rotation=abs(degrees) > 45)
    faces = faces[faces.confidence > 0.9]  # on its side, the badge on the suit passes for a doubtful face
    assert len(faces) == 1
    assert nme(faces.points, apply_transforms(matrix, upright.points), model.scheme) < 2
    expected = pose_matrices(np.array([[0, 0, degrees]])) @ pose_matrices(upright.pose)
    np.testing.assert_allclose(pose_matrices(faces.pose), expected, atol=0.08)


@pytest.mark.parametrize("window", [np.s_[78:180, 176:276], np.s_[90:170, 186:266], np.s_[:300, 190:]])
def test_faces_that_fill_or_touch_the_frame_are_found(photo, window):
    faces = facefit.load().detect(photo[window])
    assert len(faces) == 1
    np.testing.assert_allclose(
        faces.points[0, 30] + [window[1].start, window[0].start or 0], KNOWN[30], atol=5
    )


def test_min_face_sets_the_smallest_face(photo):
    scene = np.full((600, 800, 3), 128, np.uint8)
    scene[:103, :103] = Image.fromarray(photo).reduce(5)
    assert [len(facefit.load().detect(scene, min_face=size)) for size in (18, 60)] == [1, 0]


@pytest.mark.parametrize("name", ["hpr", "default"])
def test_a_covered_mouth_is_reported_hidden(name, photo):
    covered, model = photo.copy(), facefit.load(name)
    covered[134:175, 190:260] = photo[400:441, 300:370]
    clear, faces = model.align(photo, BOX), model.align(covered, BOX)
    assert (
        faces.occlusion[0, 48:].mean()
        > 0.5
        > 0.2
        > max(clear.occlusion[0, 48:].mean(), faces.occlusion[0, 36:48].mean())
    )
    if name == "default":
        assert faces.error[0, 48:].mean() > 1.5 * clear.error[0, 48:].mean()


def test_a_sure_detector_does_not_vouch_for_a_wrong_fit(photo):
    model = facefit.load()
    misplaced = replace(
        model,
        cascade=replace(model.cascade, stages=(), track_from=0, calm_from=None),
        start=model.start[:, ::-1],
    )
    assert (
        misplaced.detect(photo, min_confidence=0).confidence.max()
        < 0.7
        < 0.99
        < model.detect(photo).confidence[0]
    )


@pytest.mark.parametrize("seed", range(3))
def test_a_drawn_scream_is_followed_and_a_drawn_mask_is_found_and_flagged(photo, seed):
    model = facefit.load()
    points = model.detect(photo).points[0]
    screaming, masked = (Face(photo.copy(), points.copy(), np.zeros(68), model.scheme) for _ in range(2))
    drop_jaw(screaming, np.random.default_rng(seed))
    draw_mask(masked, np.random.default_rng(seed))
    np.testing.assert_allclose(model.detect(screaming.image).points[0, 66], screaming.points[66], atol=3)
    found = model.detect(masked.image)
    assert found.confidence[0] > 0.9 and found.occlusion[0, 48:].min() > 0.5 > found.occlusion[0, 36:48].max()


@pytest.mark.parametrize("seed", range(3))
def test_a_scream_that_is_fitted_shut_raises_the_error_and_lowers_the_confidence(photo, seed):
    model = facefit.load()
    screaming = Face(photo.copy(), model.detect(photo).points[0], np.zeros(68), model.scheme)
    drop_jaw(screaming, np.random.default_rng(seed))
    right = model.detect(screaming.image).points[0]
    shut = right.copy()
    shut[[*range(55, 60), *range(65, 68)]] += right[62] - right[66]
    heads = model.cascade.run(
        as_pictures(screaming.image), np.array([right, shut]), len(model.cascade.stages)
    )
    errors = heads["error"][:, 48:].mean(axis=1)
    assert heads["confidence"][0] > 0.95 > 0.6 > heads["confidence"][1]
    assert errors[1] > 2 * errors[0]


def test_info_names_the_data_and_their_terms(run):
    status, out, _ = run("info", "hpr")
    assert status == 0
    assert all(
        words in out for words in ("300w/train", "exclude commercial use", "labels and synthetic occluders")
    )


@pytest.mark.parametrize(("name", "megabytes"), [("default", 8), ("open", 8), ("mix", 10), ("hpr", 10.5)])
def test_bundled_models_are_small(name, megabytes):
    assert (BUNDLED_FOLDER / f"{name}.safetensors").stat().st_size <= megabytes * 1e6


@pytest.mark.parametrize(("name", "limit"), [("default", 3.35), ("mix", 4.3), ("hpr", 4.5)])
def test_accuracy_on_300w(shared, name, limit):
    assert facefit.evaluate(facefit.load(name), facefit.read_dataset(shared / "300w/test")).nme < limit


def test_pose_is_within_three_degrees_of_the_labels_and_holds_on_profiles(shared):
    dataset = facefit.read_dataset(shared / "merl_rav/val.json")
    gaps = np.abs(facefit.evaluate(facefit.load(), dataset).faces.pose - dataset.poses)
    assert np.nanmean(gaps) < 3.1
    assert gaps[np.abs(dataset.poses[:, 1]) > 60, 1].mean() < 6


def test_evaluation_keeps_every_field(photo_path):
    model = facefit.load()
    faces = model.align(photo_path, BOX)
    dataset = facefit.Dataset(model.scheme, [facefit.Sample(photo_path, faces.points[0], BOX)])
    report = facefit.evaluate(model, dataset.select_points([30, 8]))
    assert report.faces.arrays.keys() == faces.arrays.keys()
    assert np.array_equal(report.faces.error, faces.error[:, [30, 8]])


@pytest.mark.parametrize("size", [(3000, 4000), (900, 9000)])
def test_small_faces_in_a_large_picture_are_all_found_by_default(photo, size):
    picture, head = (
        np.full((*size, 3), 120, np.uint8),
        np.asarray(Image.fromarray(photo[20:220, 125:325]).resize((126, 126))),
    )
    corners = np.random.default_rng(0).integers(0, 50, (40, 2)) + np.argwhere(np.ones((5, 8))) * (
        np.array(size) // (5, 8)
    )
    for top, left in corners:
        picture[top : top + 126, left : left + 126] = head
    noses = facefit.load().detect(picture).points[:, 30, ::-1]
    assert len(noses) == 40
    assert np.linalg.norm(noses[:, None] - (corners + np.array([67, 63])), axis=-1).min(axis=0).max() < 4


def test_a_crew_in_free_fall_is_found_with_any_rotation(shared):
    assert len(facefit.load().detect(shared / "photos/crew_13.jpg", any_rotation=True)) == 13


def test_a_face_that_fills_its_picture_is_proposed_whole(photo):
    model = facefit.load()
    blind = replace(
        model, search=replace(model.search, detector=replace(model.search.detector, propose_above=99.0))
    )
    np.testing.assert_allclose(blind.detect(photo[75:170, 185:265]).points[:, 30], [[39, 52]], atol=4)
    assert not blind.detect(photo[300:395, 185:265]) and not blind.detect(photo)
