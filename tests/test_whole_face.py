"""The mesh, irises, gaze, expressions, position and masks, through every way in and out."""

import csv
import json
import re
from dataclasses import replace
from io import StringIO
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from scipy.ndimage import binary_fill_holes
from test_examples import write_video

import facefit
from facefit import FacefitError, mesh
from facefit.camera import intrinsics, sight_turns
from facefit.drawing import draw_faces
from facefit.geometry import fit_transforms, rotations
from facefit.mesh_assembly import RIGID
from facefit.pose import pose_angles, pose_matrices
from facefit.results.video_rows import frame_rows
from facefit.training.data.synthetic.blinks import _close
from facefit.training.data.synthetic.face import Face
from facefit.training.data.synthetic.jaws import drop_jaw

NEW = {"mesh": (478, 3), "irises": (2, 3), "gaze": (2,), "expressions": (52,), "position": (3,)}
BOX = [178, 80, 272, 176]
PUPILS = [(203.5, 101), (246.5, 103.5)]


@pytest.fixture(scope="module")
def model():
    return facefit.load()


@pytest.fixture(scope="module")
def face(model, photo):
    return model.detect(photo, mesh=True)


def expression(faces, name):
    return faces.expressions[0, facefit.EXPRESSIONS.index(name)]


def edited(photo, face, edit):
    drawn = Face(photo.copy(), face.points[0].astype(float), np.zeros(68), face.scheme)
    edit(drawn)
    return drawn.image


def test_every_way_in_gives_the_fields_only_when_asked_and_the_same_points(model, photo, photo_path):
    for fit in (
        lambda **more: model.detect(photo, **more),
        lambda **more: model.align(photo, BOX, **more),
        lambda **more: model.refine(photo, model.align(photo, BOX).points, **more),
        lambda **more: next(facefit.detect_files([photo_path], **more)).faces,
        lambda **more: facefit.Tracker(**more).update(photo),
    ):
        plain, whole = fit(), fit(mesh=True)
        assert {name: a.shape[1:] for name, a in whole.arrays.items() if name not in plain.arrays} == NEW
        assert all(getattr(whole, name).dtype == np.float32 for name in NEW)
        assert np.array_equal(plain.points, whole.points) and np.array_equal(plain.pose, whole.pose)
        np.testing.assert_allclose(whole.irises[0, :, :2], PUPILS, atol=1.5)


def test_no_face_gives_empty_fields_and_a_model_without_the_heads_gives_none(model, photo):
    blank = np.zeros((80, 80), np.uint8)
    for faces in model.detect(blank, mesh=True), facefit.Tracker(mesh=True).update(blank):
        assert {name: getattr(faces, name).shape for name in NEW} == {n: (0, *s) for n, s in NEW.items()}
    assert facefit.load("mix").detect(photo, mesh=True).mesh is None


def test_the_mesh_has_mediapipes_order_and_a_nose_that_is_nearest(face):
    (vertices,), (points,) = face.mesh, face.points
    np.testing.assert_allclose(vertices[[4, 33, 263, 61, 152], :2], points[[30, 36, 45, 48, 8]], atol=4)
    assert vertices[:, 2].argmin() in (1, 4) and 40 < vertices[234, 2] - vertices[4, 2] < 90
    assert (mesh.TRIANGLES.shape, mesh.TRIANGLES.max(), len(mesh.edges())) == ((898, 3), 467, 1365)
    for name, ring in mesh.REGIONS.items():
        x, y = vertices[list(ring), :2].T
        assert (x * np.roll(y, -1) - y * np.roll(x, -1)).sum() > 0, f"{name} runs clockwise"
    assert 3 < face.irises[0, :, 2].min() <= face.irises[0, :, 2].max() < 5.5


@pytest.mark.parametrize("part", ["image_left_eye", "image_right_eye", "outer_lips", "inner_lips"])
def test_lips_and_lids_pass_through_the_points_even_when_smoothed(photo, part):
    tracker, random = facefit.Tracker(mesh=True), np.random.default_rng(0)
    for shift in (0, 0, 0, 1, 3, 3):
        faces = tracker.update(
            (np.roll(photo, shift, 1) + random.normal(0, 4, photo.shape)).clip(0, 255).astype("B")
        )
    ring = faces.mesh[0, list(mesh.REGIONS[part]), :2]
    outline = np.linspace(ring, np.roll(ring, -1, axis=0), 33).reshape(-1, 2)
    assert np.linalg.norm(faces.part(part)[0, :, None] - outline, axis=-1).min(axis=1).max() < 0.15


@settings(max_examples=10, deadline=None, derandomize=True)
@given(st.integers(0, 2**32), st.floats(0.2, 5), st.floats(-3, 3))
def test_the_kernel_assembles_what_plain_numpy_does(model, face, seed, zoom, roll):
    whole, random = model.whole_face, np.random.default_rng(seed)
    points = (zoom * (face.points + random.normal(0, 0.1, (3, 68, 2))) @ rotations(roll)).astype("f")
    shapes = {"iris_moves": (10, 2), **whole.cascade.outputs}
    reading = {name: random.normal(0, 0.002, (3, *shape)).astype("f") for name, shape in shapes.items()}
    fields = whole.assembled(
        whole.placed(points), reading, np.zeros((3, 68), "f"), intrinsics((301, 401), 700)
    )

    turns = fit_transforms(whole.prototype, points)[..., :2].swapaxes(1, 2)
    irises = whole.iris_start @ points + reading["iris_moves"] @ turns
    sizes = np.sqrt(np.linalg.det(turns))[:, None]
    flat = whole.blend @ np.hstack([points, irises]) + reading["relief"][..., :2] @ turns
    vertices = np.dstack([flat, sizes * reading["relief"][..., 2]])
    axes = np.hstack([(reading["eye_axis"][:, None, :2] @ turns)[:, 0], sizes * reading["eye_axis"][:, 2:]])
    rigid = vertices[:, RIGID]
    seen_at = np.column_stack([rigid.mean(axis=1)[:, :2] - [200, 150], np.full(3, 700)])
    millimetres = whole.rigid_size / np.sqrt(rigid.var(axis=1).sum(axis=1, keepdims=True))
    np.testing.assert_allclose(fields["mesh"], vertices, atol=0.02)
    np.testing.assert_allclose(fields["irises"][..., :2], flat[:, mesh.PUPILS], atol=0.02)
    np.testing.assert_allclose(fields["position"], seen_at * millimetres, rtol=1e-3, atol=0.1)
    looks = pose_matrices(np.pad(fields["gaze"], [(0, 0), (0, 1)]))[..., 2]
    np.testing.assert_allclose(looks, axes / np.linalg.norm(axes, axis=1, keepdims=True), atol=1e-3)


def test_a_turned_and_enlarged_picture_turns_and_enlarges_everything(model, photo, face):
    turned = model.detect(np.rot90(photo, -1).repeat(2, 0).repeat(2, 1), mesh=True, any_rotation=True)[0]
    expected = 2 * (face.mesh[0, :, :2] @ rotations(-np.pi / 2) + [511, 0]) + 0.5
    assert np.abs(turned.mesh[0] - np.column_stack([expected, 2 * face.mesh[0, :, 2]])).mean() < 1.5
    np.testing.assert_allclose(turned.gaze[0], face.gaze[0, ::-1] * [1, -1], atol=6)
    np.testing.assert_allclose(turned.position[0, 2], face.position[0, 2], rtol=0.04)
    np.testing.assert_allclose(face.transformed(2, 1).irises, 2 * face.irises + [1, 1, 0], rtol=1e-6)


@pytest.mark.parametrize(("turns", "axis"), [(0, 1), (-1, 0)])
def test_gaze_follows_the_irises_and_is_signed_as_the_pose(model, photo, face, turns, axis):
    """A look to the image's left is a look up, once the picture is turned clockwise."""
    inside = face.mask("eyes", photo.shape)[..., None]
    looks = (inside * np.roll(photo, shift, axis=1) + (1 - inside) * photo for shift in (-2, 2))
    left, right = (model.detect(np.rot90(p.astype("B"), turns), mesh=True, any_rotation=True) for p in looks)
    assert 12 < (left.gaze - right.gaze)[0, axis] < 40


def test_a_closed_eye_has_no_iris_and_two_have_no_gaze(model, photo, face):
    winking = edited(photo, face, lambda drawn: _close(drawn, "image_right_eye", 0.95))
    wink = model.detect(winking, mesh=True)
    assert np.isnan(wink.irises[0]).all(axis=1).tolist() == [False, True] and np.isfinite(wink.gaze).all()
    assert expression(wink, "eyeBlinkLeft") > expression(wink, "eyeBlinkRight")
    shut = model.detect(edited(winking, face, lambda drawn: _close(drawn, "image_left_eye", 0.95)), mesh=True)
    assert np.isnan(shut.irises).all() and np.isnan(shut.gaze).all() and np.isfinite(shut.mesh).all()
    assert np.abs(shut.pose - face.pose).max() < 1


def test_covered_eyes_have_no_gaze(model, photo):
    covered = photo.copy()
    covered[88:116, 185:265] = 20
    assert np.isnan(model.align(covered, BOX, mesh=True).gaze).all()


def test_an_open_jaw_shows_in_the_expressions_and_not_in_the_pose(model, photo, face):
    yawning = model.detect(
        edited(photo, face, lambda drawn: drop_jaw(drawn, np.random.default_rng(0))), mesh=True
    )
    assert expression(face, "mouthSmileLeft") > 0.6 and expression(face, "jawOpen") < 0.2
    assert expression(yawning, "jawOpen") > expression(face, "jawOpen") + 0.15
    assert np.abs(yawning.pose - face.pose).max() < 1.5
    assert 0 <= yawning.expressions.min() <= yawning.expressions.max() <= 1


def test_position_follows_the_focal_length(model, photo, face, tmp_path):
    # Her outer eye corners are 60 px apart, and an adult's 89 mm.
    np.testing.assert_allclose(face.position[0], np.array([-32, -150, 0.8 * 512]) * 89 / 60, rtol=0.12)
    longer = model.detect(photo, mesh=True, focal_length=2 * 0.8 * 512)
    np.testing.assert_allclose(longer.position, face.position * [1, 1, 2], rtol=1e-5)
    Image.fromarray(photo).resize((2048, 2048)).save(tmp_path / "large.jpg")
    (found,) = facefit.detect_files(tmp_path, min_face=250, mesh=True, focal_length=4 * 0.8 * 512)
    np.testing.assert_allclose(found.faces.position, face.position, rtol=0.05)
    for wrong in (0, -5, np.nan, np.inf):
        with pytest.raises(FacefitError, match="focal_length"):
            model.align(photo, BOX, mesh=True, focal_length=wrong)


def test_the_smoother_steadies_every_field_and_lets_a_sudden_expression_through(photo, face):
    random = np.random.default_rng(0)
    yawn = edited(photo, face, lambda drawn: drop_jaw(drawn, np.random.default_rng(0)))
    frames = [(p + random.normal(0, 8, p.shape)).clip(0, 255).astype("B") for p in [photo] * 60 + [yawn]]
    smooth, raw = (
        facefit.Faces.joined(list(map(facefit.Tracker(mesh=True, smooth=is_on).update, frames)))
        for is_on in (True, False)
    )
    for name in NEW:
        steady, shaky = (
            np.abs(np.diff(getattr(faces, name)[8:-1], axis=0)).mean() for faces in (smooth, raw)
        )
        assert steady < 0.8 * shaky, name
    assert expression(smooth[-1], "jawOpen") > 0.85 * expression(raw[-1], "jawOpen") > 0.15


@pytest.mark.parametrize("with_mesh", [True, False])
def test_masks_cover_their_parts_and_leave_out_the_teeth(model, photo, with_mesh):
    faces = model.detect(photo, mesh=with_mesh)
    lips, eyes, brows, whole = (faces.mask(part, photo.shape) for part in ("lips", "eyes", "brows", "face"))

    def at(mask, *points):
        x, y = faces.points[0, list(points)].mean(axis=0).round().astype(int)
        return mask[y, x]

    assert (
        min(at(lips, 57, 66), at(eyes, 37, 40), at(eyes, 43, 46), at(brows, 19, 19, 19, 19, 19, 19, 37)) > 0.8
    )
    assert at(lips, 62, 66) == at(eyes, 27) == at(brows, 27) == whole[200, 225] == 0
    assert (whole >= np.maximum.reduce([lips, eyes, brows])).all() and whole[78, 225] == 1
    assert ((lips > 0.1) & (lips < 0.9)).sum() > 40
    assert not faces[:0].mask("face", (4, 4)).any()
    for part, shape in ("nose", (9, 9)), ("lips", (9,)), ("lips", (0, 9)):
        with pytest.raises(FacefitError, match="mask"):
            faces.mask(part, shape)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.floats(1e-3, 1e3), st.floats(-2e3, 2e3), st.sampled_from(["lips", "face"]))
def test_faces_of_any_size_and_place_are_safe(model, photo, face, zoom, shift, part):
    faces = model.refine(photo, face.points * zoom + shift, mesh=True)
    mask = faces.mask(part, (64, 48))
    assert np.isfinite(faces.mesh).all() and mask.shape == (64, 48) and 0 <= mask.min() <= mask.max() <= 1


def test_the_commands_write_the_fields_and_their_tables_are_read_back(run, photo, photo_path, face, tmp_path):
    status, text, _ = run("detect", photo_path, "--mesh", "--format", "json", "--focal-length", 900)
    (row,) = json.loads(text)
    assert status == 0 and list(row["expressions"]) == list(facefit.EXPRESSIONS)
    np.testing.assert_allclose(row["mesh"], face.mesh[0], atol=0.5)
    assert row["position"]["z"] == pytest.approx(face.position[0, 2] * 900 / (0.8 * 512), rel=0.03)

    assert run("detect", photo_path, "--mesh", "--box", "178,80,272,176", "-o", tmp_path / "a.csv")[0] == 0
    assert facefit.read_dataset(tmp_path / "a.csv").points.shape == (1, 68, 2)
    header = (tmp_path / "a.csv").read_text().splitlines()[0].split(",")
    assert header[2:] == list(face.to_pandas().columns[:-3])
    assert {"mesh_z_477", "iris_radius_image_right", "gaze_yaw", "position_z", "jawOpen"} < set(header)

    write_video(tmp_path / "v.mp4", photo)
    assert (
        run("track", tmp_path / "v.mp4", "--mesh", "-o", tmp_path / "v.csv", "--draw", tmp_path / "d.mp4")[0]
        == 0
    )
    assert facefit.measure(tmp_path / "v.csv")[0].signals.eyes.shape == (3, 2)
    for words, cause in [
        (["detect", photo_path, "--mesh", "-o", tmp_path / "a.xml"], "cannot hold --mesh"),
        (["track", tmp_path / "v.mp4", "--mesh", "--format", "deeplabcut"], "cannot hold --mesh"),
        (["detect", photo_path, "--mesh", "--model", "mix"], "mix: has no mesh"),
        (["detect", photo_path, "--focal-length", 900], "needs --mesh"),
        (
            ["track", tmp_path / "v.mp4", "-o", tmp_path / "v.csv", "--draw", tmp_path / "d.mp4", "--resume"],
            "--mesh",
        ),
    ]:
        status, _, error = run(*words)
        assert status == 1 and cause in error


def test_unseen_eyes_are_empty_cells_and_nulls(face):
    blind = replace(face, irises=face.irises * np.nan, gaze=face.gaze * np.nan, ids=np.array([0]))
    assert json.loads(frame_rows(blind, "jsonl", 0, 0).text)["gaze"] == {"pitch": None, "yaw": None}
    for kind, column, cell in ("csv", "gaze_yaw", ""), ("openface", "gaze_angle_x", "0.000"):
        assert next(csv.DictReader(StringIO("".join(frame_rows(blind, kind, 0, 0)))))[column] == cell


def test_openfaces_angles_are_relative_to_the_cameras_axes(face):
    """A head to the right of the axis that faces the camera is turned to the image's left."""
    level = np.zeros((1, 3), np.float32)
    aside = replace(
        face, pose=level, gaze=level[:, :2], position=np.array([[500.0, 0, 500]]), ids=np.array([0])
    )
    row = next(csv.DictReader(StringIO("".join(frame_rows(aside, "openface", 0, 0)))))
    assert list(row)[5:19:4] == ["gaze_0_x", "gaze_1_y", "pose_Tx", "pose_Ry"]
    expected = {
        "pose_Ry": np.pi / 4,
        "pose_Rx": 0,
        "gaze_angle_x": -np.pi / 4,
        "gaze_0_z": -(0.5**0.5),
        "pose_Tz": 500,
    }
    assert {name: float(row[name]) for name in expected} == pytest.approx(expected, abs=1e-3)
    header, text = frame_rows(aside[:0], "openface", 0, 0)
    assert header.strip().split(",") == list(row) and text.count(",") == header.count(",")


@settings(derandomize=True)
@given(st.tuples(st.floats(-170, 170), st.floats(-85, 85), st.floats(-170, 170)))
def test_angles_and_matrices_and_lines_of_sight_agree(angles):
    matrices = pose_matrices(np.array([angles]))
    np.testing.assert_allclose(pose_angles(matrices)[0], angles, atol=1e-6)
    np.testing.assert_allclose(sight_turns(7 * matrices[..., 2])[..., 2], matrices[..., 2], atol=1e-9)


def test_drawings_show_the_mesh(model, photo, face):
    plain, whole = (np.asarray(draw_faces(photo, faces), int) for faces in (model.detect(photo), face))
    changed = np.abs(plain - whole).max(axis=2) > 5
    assert changed[face.mask("face", photo.shape) == 1].mean() > 0.3 and not changed[250:].any()


def test_a_whole_face_of_other_shapes_is_refused(model):
    for change in ({"blend": model.whole_face.blend[1:]}, {"cascade": model.cascade}, {"rigid_size": "60"}):
        with pytest.raises(FacefitError, match="mesh"):
            replace(model.whole_face, **change)


def test_the_manuals_glasses_ring_the_eyes_and_its_lip_colour_spares_the_teeth(
    model, photo, face, photo_path
):
    page = (Path(__file__).parents[1] / "docs/whole-face.md").read_text(encoding="utf-8")
    names = {"model": model}
    for example in re.findall(r"```python\n(.*?)```", page, re.S):
        exec(example.replace('"photo.jpg"', repr(str(photo_path))), names)
    on_lips, on_glasses = (
        (np.asarray(names[name]) != photo).any(axis=2) for name in ("coloured", "bespectacled")
    )
    assert (
        on_lips.sum() > 200
        and not on_lips[tuple(face.points[0, [62, 66]].mean(axis=0)[::-1].round().astype(int))]
    )
    holes = binary_fill_holes(on_glasses) & ~on_glasses
    assert holes[face.mask("eyes", photo.shape) == 1].mean() > 0.98
