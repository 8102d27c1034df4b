import json
import shutil

import numpy as np
import pytest
from PIL import Image

import facefit
from facefit import FacefitError, Faces
from facefit.geometry import apply_transforms, rotations
from facefit.images.align_crops import PRESET_SIZES
from facefit.schemes import IBUG68, WFLW98, numbered_scheme

ARCFACE = np.array(
    [[38.2946, 51.6963], [73.5318, 51.5014], [56.0252, 71.7366], [41.5493, 92.3655], [70.7299, 92.2041]]
)


def face_on(five, scheme=IBUG68):
    """A face whose eyes, nose and mouth corners are the given points."""
    points = np.tile(np.mean(five[3:], axis=0), (len(scheme), 1))
    for name, point in zip(("image_left_eye", "image_right_eye", "nose"), five, strict=False):
        points[[*scheme.part(name)]] = point
    points[[48, 54] if scheme is IBUG68 else [76, 82]] = five[3:]
    return Faces(points[None], scheme)


def placed(scale, angle=0.4):
    return face_on((((ARCFACE - 56) @ rotations(angle).T + 120) * scale).round())


def spot_image(faces, scale):
    across, down = (
        np.exp(-(((np.arange(int(240 * scale)) - at) / (3 * scale)) ** 2)) for at in faces.five_points[0, 0]
    )
    return (250 * np.outer(down, across)).round().astype(np.uint8)


def centre_of_light(image):
    return (np.indices(image.shape)[::-1] * image).sum(axis=(1, 2)) / image.sum()


@pytest.mark.parametrize("scheme", [IBUG68, WFLW98])
@pytest.mark.parametrize(
    ("size", "targets"), [(112, ARCFACE), (224, 2 * ARCFACE), (256, 2 * ARCFACE + [16, 0])]
)
def test_arcface_puts_the_five_points_on_its_template(photo, scheme, size, targets):
    faces = face_on(1.7 * ARCFACE @ rotations(0.5).T + 150, scheme)
    images, transforms = faces.crop(photo, "arcface", size=size)
    assert images.shape == (1, size, size, 3)
    np.testing.assert_allclose(apply_transforms(transforms, faces.five_points)[0], targets, atol=1e-3)


def test_an_aligned_face_is_copied_exactly(photo):
    crop = face_on(ARCFACE + np.array([170, 50])).crop(photo).images[0]
    assert np.abs(crop.astype(int) - photo[50:162, 170:282]).max() <= 1


def test_ffhq_square(photo):
    # Eyes 40 apart and the mouth 50 below: half the side is 1.8 × 50, and the centre 5 below the eyes.
    faces = face_on(np.array([[180, 100], [220, 100], [200, 120], [185, 150], [215, 150]]))
    (transform,) = faces.crop(photo, "ffhq", size=64).transforms
    np.testing.assert_allclose(
        apply_transforms(transform, np.array([[110, 15], [290, 195]])), [[-0.5] * 2, [63.5] * 2]
    )


@pytest.mark.parametrize("preset", PRESET_SIZES)
@pytest.mark.parametrize("scale", [0.6, 1, 5.3])
def test_pixels_land_where_the_transform_says(preset, scale):
    faces = placed(scale)
    (image,), (transform,) = faces.crop(spot_image(faces, scale), preset, size=112)
    np.testing.assert_allclose(
        centre_of_light(image), apply_transforms(transform, faces.five_points[0])[0], atol=0.1
    )


@pytest.mark.parametrize(("scale", "size", "padding"), [(0.7, 150, 0.25), (1, 200, 0.2), (2, 150, 0.5)])
def test_dlib_chip_agrees_with_dlib(scale, size, padding):
    dlib, faces = pytest.importorskip("dlib"), placed(scale)
    faces.points[:] = faces.points.round()
    image = np.dstack([spot_image(faces, scale)] * 3)
    shape = dlib.full_object_detection(
        dlib.rectangle(0, 0, 9, 9), [dlib.point(*map(int, p)) for p in faces.points[0]]
    )
    ours, theirs = (
        faces.crop(image, "dlib", size=size, padding=padding).images[0],
        dlib.get_face_chip(image, shape, size, padding),
    )
    np.testing.assert_allclose(centre_of_light(ours[..., 0]), centre_of_light(theirs[..., 0]), atol=0.15)


@pytest.mark.parametrize("period", [2, 3, 6])
def test_fine_stripes_do_not_alias(period):
    stripes = np.tile(np.arange(1280) % period < period / 2, (1280, 1)).astype(np.uint8) * 255
    assert placed(5.3).crop(stripes).images.std() < 3


def test_beyond_the_picture_is_black_except_for_ffhq():
    faces, grey = face_on(ARCFACE - 30), np.full((90, 90, 3), 200, np.uint8)
    crop = faces.crop(grey).images[0]
    assert not crop[:29].any() and (crop[31:, 31:] == 200).all()
    assert np.abs(faces.crop(grey, "ffhq", size=64).images - 200.0).max() <= 1
    assert not face_on(ARCFACE + 5000).crop(grey, "ffhq", size=64).images.any()


@pytest.mark.parametrize("preset", PRESET_SIZES)
def test_no_faces_give_empty_arrays(photo, preset):
    images, transforms = placed(1)[:0].crop(photo, preset, size=32)
    assert (images.shape, transforms.shape) == ((0, 32, 32, 3), (0, 2, 3))


@pytest.mark.parametrize(
    ("faces", "settings", "message"),
    [
        (placed(1), {"preset": "passport"}, "choose from arcface"),
        (placed(1), {"size": 0}, "size is 8 to"),
        (placed(1), {"padding": 0.3}, "dlib preset only"),
        (placed(np.nan), {}, "not finite"),
        (placed(0), {}, "eyes coincide"),
        (face_on(ARCFACE, WFLW98), {"preset": "dlib"}, "68 points"),
        (Faces(np.ones((1, 12, 2)), numbered_scheme(12)), {}, "eyes, nose and mouth"),
    ],
)
def test_what_cannot_be_cropped_is_refused(photo, faces, settings, message):
    with pytest.raises(FacefitError, match=message):
        faces.crop(photo, **settings)


def test_command_mirrors_the_tree_and_goes_on_after_a_bad_file(tmp_path, photo_path, run, monkeypatch):
    faces = placed(1) + placed(2)
    monkeypatch.setattr(facefit.Model, "detect", lambda *_, **__: faces)
    for folder in ("a", "b"):
        (tmp_path / folder).mkdir()
        shutil.copy(photo_path, tmp_path / folder / "x.jpg")
    (tmp_path / "a" / "bad.jpg").write_text("not a picture")
    arguments = "crop", tmp_path, "-o", tmp_path / "out", "--preset", "dlib", "--size", 64
    status, output, errors = run(*arguments)
    rows = [json.loads(line) for line in output.splitlines()]
    assert status == 1 and "bad.jpg" in errors
    assert [row["crop"] for row in rows] == [
        str(tmp_path / "out" / f / f"x.jpg_{i}.png") for f in "ab" for i in (0, 1)
    ]
    images, transforms = faces.crop(photo_path, "dlib", size=64)
    np.testing.assert_array_equal(Image.open(rows[1]["crop"]), images[1])
    np.testing.assert_allclose(rows[1]["transform"], transforms[1], atol=1e-7)
    assert "--overwrite" in run(*arguments)[2]
    assert run(*arguments, "--overwrite")[1] == output
    assert run("crop", tmp_path / "*" / "x.jpg", *arguments[2:], "--overwrite")[:2] == (0, output)


def test_a_name_too_long_for_its_crop_fails_alone(tmp_path, photo_path, run):
    for name in ("a" * 250 + ".jpg", "b.jpg"):
        shutil.copy(photo_path, tmp_path / name)
    status, output, errors = run("crop", tmp_path, "-o", tmp_path / "out")
    assert status == 1
    assert errors.splitlines()[-1].endswith("a.jpg_0.png: cannot write: File name too long")
    assert json.loads(output)["crop"] == str(tmp_path / "out/b.jpg_0.png")
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == [".facefit", "b.jpg_0.png"]


def test_a_later_crop_is_guarded_before_any_is_written(tmp_path, photo_path, run):
    (tmp_path / "astronaut.jpg_7.png").write_text("mine")
    status, _, errors = run("crop", photo_path, "-o", tmp_path)
    assert status == 1
    assert "astronaut.jpg_7.png: already exists" in errors
    assert [path.name for path in tmp_path.iterdir()] == ["astronaut.jpg_7.png"]
