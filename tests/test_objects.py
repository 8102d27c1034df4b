"""Objects that face any way, lie anywhere in their pictures, or cannot be learnt; and following them."""

import csv

import numpy as np
import pytest
from PIL import Image, ImageDraw

import facefit
from facefit.geometry import rotations
from facefit.pose import pose_matrices
from facefit.training.data.headings import Headings, upright_poses

ANIMAL = np.array([[0, -36], [-14, -16], [14, -16], [0, 36]])
SCHEME = facefit.Scheme("animal", ("snout", "left_ear", "right_ear", "tail"), mirror=(0, 2, 1, 3))


def posed(degrees, centre):
    return ANIMAL @ rotations(-np.radians(degrees)) + centre


def drawn(size, *animals):
    picture = Image.new("L", size, 220)
    pen = ImageDraw.Draw(picture)
    for points in animals:
        pen.polygon(points[[0, 1, 3, 2]].ravel().tolist(), fill=50)
        for x, y in points[1:3]:
            pen.ellipse([x - 5, y - 5, x + 5, y + 5], fill=120)
    return picture


def animals(folder, headings, size=(128, 128), scatter=3, count=80):
    random, samples = np.random.default_rng(0), []
    for number in range(count):
        centre = np.divide(size, 2) + random.uniform(-scatter, scatter, 2)
        points = posed(random.uniform(*headings), centre) + random.normal(0, 1.5, ANIMAL.shape)
        drawn(size, points).save(folder / f"{number}.png")
        samples.append(facefit.Sample(folder / f"{number}.png", points))
    return facefit.Dataset(SCHEME, samples)


@pytest.mark.parametrize("degrees", [0, 40, 90, 180, -110])
def test_the_upright_shape_is_its_own_mirror_image(degrees):
    headings = Headings.of(np.array([posed(degrees + turn, 50) for turn in (-9, 0, 9)]), SCHEME.mirror)
    np.testing.assert_allclose(headings.upright[list(SCHEME.mirror)] * [-1, 1], headings.upright, atol=1e-9)
    assert headings.count == 1 and np.sin(headings.tilt - np.radians(degrees)) == pytest.approx(0, abs=1e-9)


def test_a_pose_turns_with_its_picture():
    pose = np.array([[20.0, -35, 10]])
    turned = pose_matrices(upright_poses(pose, np.array([0.7])))
    np.testing.assert_allclose(rotations(0.7) @ turned[0, :2], pose_matrices(pose)[0, :2], atol=1e-9)


@pytest.mark.parametrize("headings", [(80, 100), (-180, 180)], ids=["sideways", "any way"])
def test_animals_are_learnt_whichever_way_they_face(tmp_path, headings):
    dataset = animals(tmp_path, headings)
    facefit.train(dataset[:60], effort=0.15).save(tmp_path / "m.safetensors")
    model = facefit.load(tmp_path / "m.safetensors")
    assert model.scheme.mirror and model.info["validation_nme"] < 3
    report = facefit.evaluate(model, dataset[60:])
    assert report.nme < 3 and report.faces.confidence.min() > 0.5
    assert report.faces.error.mean() == pytest.approx(report.pixel_errors.mean(), rel=0.5)
    assert model.align(dataset[0].image, [70, 70, 190, 190]).error.mean() > 3 * report.faces.error.mean()


def test_a_failed_training_says_so_and_why(tmp_path, run):
    facefit.write_dataset(animals(tmp_path, (-180, 180), count=30), labels := tmp_path / "in.csv")
    status, _, said = run(
        "train", labels, "-o", tmp_path / "m", "--method", "sdm", "--effort", 0.03, "--no-mirror"
    )
    assert status == 1 and "training failed" in said and "sdm cannot follow objects that turn" in said
    assert "not mirrored" in said and facefit.load(tmp_path / "m").scheme.mirror is None


@pytest.fixture(scope="module")
def finder(tmp_path_factory):
    """Trained with no options, on one small animal in each large picture."""
    pytest.importorskip("jax")
    folder = tmp_path_factory.mktemp("arena")
    model = facefit.train(animals(folder, (-180, 180), (320, 240), 70, 50), effort=0.2)
    model.save(folder / "m.safetensors")
    return folder / "m.safetensors"


def test_small_objects_in_large_pictures_get_a_detector(finder, tmp_path, run):
    truth = np.array([posed(200, [70, 80]), posed(60, [230, 150])])
    drawn((320, 240), *truth).save(tmp_path / "two.png")
    found = facefit.load(finder).detect(tmp_path / "two.png").points
    np.testing.assert_allclose(found[found[:, 0, 0].argsort()], truth, atol=4)
    assert "Found 2 object(s)" in run("detect", tmp_path / "two.png", "-m", finder)[2]


def test_a_folder_of_frames_keeps_two_ids_across_a_long_absence(finder, tmp_path, run):
    pytest.importorskip("av")
    (frames := tmp_path / "frames").mkdir()
    for number in range(24):
        second = [] if 6 <= number < 16 else [posed(90, [230, 60 if number < 6 else 190])]
        drawn((320, 240), posed(15 * number, [70, 120]), *second).save(frames / f"frame{number}.png")
    options = (
        "-m",
        finder,
        "--fps",
        4,
        "--count",
        2,
        "--raw",
        "--format",
        "deeplabcut",
        "-o",
        tmp_path / "out.csv",
    )
    assert run("track", frames, *options)[0] == run("track", frames, *options, "--resume")[0] == 0
    rows = list(csv.reader((tmp_path / "out.csv").read_text().splitlines()))
    assert [row[0] for row in rows] == ["scorer", "individuals", "bodyparts", "coords", *map(str, range(24))]
    assert [row[1:4] for row in rows[1:4]] == [["individual1"] * 3, ["snout"] * 3, ["x", "y", "likelihood"]]
    tracked = facefit.read_dataset(tmp_path / "out.csv")
    turner = tracked[[sample.points[:, 0].mean() < 150 for sample in tracked]]
    assert len(tracked) >= 37 and len({sample.id for sample in turner}) == 1
    np.testing.assert_allclose(turner.points, [posed(15 * number, [70, 120]) for number in range(24)], atol=4)
