"""Training, on drawn kites whose six corners are known exactly."""

from dataclasses import replace

import numpy as np
import pytest
from kites import KITE, draw_kites
from PIL import Image

import facefit
from facefit.geometry import rotations, tight_boxes, unit_shapes
from facefit.modelfile.container import tree_digest
from facefit.schemes import IBUG68, numbered_scheme
from facefit.training import checkpoints
from facefit.training.data import shape_model, starts
from facefit.training.data.augment import Augmentation, copy_crops
from facefit.training.data.crops import cut_crops
from facefit.training.data.split import hold_out
from facefit.training.methods.mix import MixRecipe
from facefit.training.scenes import Scene
from facefit.training.solvers.classifiers import large_classifier, platt
from facefit.training.solvers.ridge import Sums, cross_validated_ridge

QUICK = 0.06


@pytest.fixture(scope="module")
def kites(tmp_path_factory):
    return draw_kites(tmp_path_factory.mktemp("kites"), 50)


@pytest.mark.parametrize("method", ["sdm", "ti-sdm", "mix", "hpr", "neural"])
def test_every_method_learns_any_object_and_survives_saving(kites, method, tmp_path):
    facefit.train(kites[:40], method, effort=QUICK).save(tmp_path / "kite.safetensors")
    model = facefit.load(tmp_path / "kite.safetensors")
    report = facefit.evaluate(model, kites[40:])  # the mean shape errs by about 9
    assert report.nme < 2.5
    assert (
        np.median(report.faces.confidence)
        > 0.5
        > model.detect(np.full((200, 200), 99, np.uint8)).confidence[0]
    )
    assert (model.info["method"], model.info["sources"], model.whole_image) == (method, ("kites",), True)
    if method in ("hpr", "neural"):
        assert model.info["occlusion_learnt_from"] == "synthetic occluders only"


def test_a_seed_repeats_a_run_and_checkpoints_resume_one(kites, tmp_path, capsys):
    def points(**options):
        return facefit.train(kites[:20], "sdm", effort=0.02, **options).detect(kites[45].image).points

    first = points(checkpoints=tmp_path)
    for late in tmp_path.glob("*/stage-[4-9].safetensors"):
        late.unlink()
    assert np.array_equal(points(checkpoints=tmp_path, verbose=True), first)
    assert capsys.readouterr().err.count("stage-3: resumed") == 1
    assert not np.array_equal(points(checkpoints=tmp_path, seed=1), first)


def test_checkpoints_do_not_outlive_the_code_or_the_network(kites, tmp_path, capsys, monkeypatch):
    from facefit.training.methods.neural import NeuralRecipe

    def resumes(recipe, **options):
        facefit.train(kites[:12], recipe, checkpoints=tmp_path, verbose=True, **options)
        return "resumed" in capsys.readouterr().err

    plan = NeuralRecipe().stages[0]
    recipe = NeuralRecipe(0.001, stages=(plan,))
    assert [resumes(recipe), resumes(recipe)] == [False, True]
    assert not resumes(replace(recipe, stages=(replace(plan, network=replace(plan.network, n_units=32)),)))
    monkeypatch.setattr(checkpoints, "_code_digest", lambda: b"edited")
    assert not resumes(recipe)


def test_a_checkpoints_key_covers_every_array(tmp_path):
    kept = checkpoints.Checkpoints(tmp_path, None)
    scene = Scene(np.zeros((2000, 2), np.uint8), np.empty((0, 4)), np.empty(0, bool), np.empty(0))
    other = scene._replace(picture=scene.picture.copy())
    assert kept.depending_on(*scene).folder == kept.depending_on(*other).folder
    other.picture[1000] = 1
    assert kept.depending_on(*scene).folder != kept.depending_on(*other).folder


def test_given_validation_objects_replace_the_held_out_tenth(kites):
    model = facefit.train(kites[:20], "sdm", effort=0.02, validation=kites[20:27])
    assert (model.info["training_objects"], model.info["validation_objects"]) == (20, 7)
    assert model.info["validation_nme"] == pytest.approx(facefit.evaluate(model, kites[20:27]).nme, rel=0.5)
    with pytest.raises(facefit.FacefitError, match="other points"):
        facefit.train(kites[:20], "sdm", validation=kites[20:27].select_points([0, 1, 2]))


def test_effort_also_scales_a_recipe_object(kites):
    model = facefit.train(kites[:12], MixRecipe(experts=1, effort=0.1), effort=0.1)
    assert model.info["recipe"]["effort"] == pytest.approx(0.01)


def test_partly_labelled_objects_are_used(kites):
    gaps = np.random.default_rng(0).random((40, 6, 1)) < 0.2
    samples = [
        replace(sample, points=np.where(gap, np.nan, sample.points), has_box=True)
        for sample, gap in zip(kites[:40], gaps, strict=True)
    ]
    model = facefit.train(facefit.Dataset(kites.scheme, samples), "ti-sdm", effort=QUICK)
    assert facefit.evaluate(model, kites[40:]).nme < 4
    with pytest.raises(facefit.FacefitError, match="--detector"):
        model.detect(kites[0].image)


def test_a_detector_trained_from_the_points_finds_several_objects_and_is_resumed(kites, tmp_path, capsys):
    for _ in range(2):
        model = facefit.train(
            kites[:40], "ti-sdm", effort=QUICK, detector=True, checkpoints=tmp_path, verbose=True
        )
    assert capsys.readouterr().err.count("detector: resumed") == 1
    faces = model.detect(np.hstack([Image.open(sample.image) for sample in kites[40:43]]))
    in_order = faces.points[np.argsort(faces.boxes[:, 0])]
    np.testing.assert_allclose(
        in_order, kites[40:43].points + np.array([[[0, 0]], [[200, 0]], [[400, 0]]]), atol=8
    )


def test_the_command_trains_a_subset_and_protects_its_output(kites, run, tmp_path):
    facefit.write_dataset(kites[:20], tmp_path / "kites.tps")
    command = [
        "train",
        tmp_path / "kites.tps",
        "-o",
        tmp_path / "m.safetensors",
        "--points",
        "0-2,5",
        "--effort",
        0.02,
    ]
    status, out, err = run(*command)
    assert (status, facefit.load(tmp_path / "m.safetensors").scheme.names) == (0, ("0", "1", "2", "5"))
    # Still from the whole picture.
    assert len(facefit.load(tmp_path / "m.safetensors").detect(kites[45].image)) == 1
    assert "validation NME" in out
    assert "GB of memory" in err
    assert sorted(path.name for path in tmp_path.iterdir()) == ["kites.tps", "m.safetensors"]
    assert "--overwrite" in run(*command)[2]


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda kites: kites[:2], "at least 3"),
        (lambda kites: kites.select_points([0]), "at least two points"),
        (lambda kites: replace(kites, samples=[replace(kites[0], image="lost.png"), *kites[1:]]), "lost.png"),
        (
            lambda kites: replace(
                kites, samples=[replace(s, points=s.points * [*[[1]] * 5, [np.nan]]) for s in kites]
            ),
            "--points",
        ),
    ],
)
def test_data_that_cannot_be_learnt_from_is_refused_with_the_cause(kites, spoil, cause):
    with pytest.raises(facefit.FacefitError, match=cause):
        facefit.train(spoil(kites))


def test_no_photo_is_on_both_sides_of_the_split(kites):
    training, validation = hold_out(kites + kites, 0)
    assert (len(training), len(validation)) == (90, 10)
    assert not training.by_image().keys() & validation.by_image().keys()


def test_augmented_points_follow_the_picture(tmp_path):
    spots, grid = KITE * 55 + 120, np.arange(240)
    across, down = (np.exp(-(((grid - at[:, None]) / 3) ** 2)) for at in spots.T)
    Image.fromarray((250 * down.T @ across).astype(np.uint8)).save(tmp_path / "spots.png")
    dataset = facefit.Dataset(numbered_scheme(6), [facefit.Sample(tmp_path / "spots.png", spots)])
    crops, amounts = cut_crops(dataset, spots[None], 144), Augmentation(warp=1, roll=0.5, coarse=0.3)
    copies = copy_crops(crops, np.zeros(20, int), dataset.scheme, amounts, np.random.default_rng(0))
    places = np.stack(np.meshgrid(*[np.arange(copies.side)] * 2), axis=-1)
    for image, points in zip(copies.images, copies.points, strict=True):
        for point in points:
            light = image * (np.linalg.norm(places - point, axis=-1) < 12)
            np.testing.assert_allclose(np.tensordot(light, places, 2) / light.sum(), point, atol=0.35)


def test_a_cut_copy_repeats_its_edge_and_hides_the_points_beyond_it(tmp_path):
    spots = KITE * 55 + 120
    Image.fromarray(np.random.default_rng(0).integers(256, size=(300, 300), dtype=np.uint8)).save(
        tmp_path / "a.png"
    )
    dataset = facefit.Dataset(numbered_scheme(6), [facefit.Sample(tmp_path / "a.png", spots)])
    crops = cut_crops(dataset, spots[None], 144)
    whole, cut = (
        copy_crops(
            crops, np.zeros(30, int), dataset.scheme, Augmentation(cut=share), np.random.default_rng(0)
        )
        for share in (0, 1)
    )
    assert (cut.hidden == 1).any()
    for image, original, points, hidden in zip(cut.images, whole.images, cut.points, cut.hidden, strict=True):
        is_same = image == original
        columns, rows = (np.flatnonzero(is_same.mean(axis) > 0.2)[[0, -1]] for axis in (0, 1))
        kept = original[rows[0] : rows[1] + 1, columns[0] : columns[1] + 1]
        beyond = [(first, cut.side - 1 - last) for first, last in (rows, columns)]
        np.testing.assert_array_equal(image, np.pad(kept, beyond, mode="edge"))
        first, last = np.transpose([columns, rows])
        np.testing.assert_array_equal(hidden == 1, ((points < first) | (points > last)).any(axis=1))


@pytest.mark.parametrize("scheme", [IBUG68, facefit.Scheme("plain", IBUG68.names)])
def test_clustering_sees_through_affine_maps(scheme):
    random, mean = np.random.default_rng(0), unit_shapes(facefit.load().start)
    kinds = mean + random.normal(0, 0.03, (3, 68, 2))
    seen = kinds[np.arange(90) % 3] @ (np.eye(2) + random.normal(0, 0.3, (90, 2, 2))) + random.normal(
        size=(90, 1, 2)
    )
    prototypes, misfit = shape_model.cluster_shapes(seen, mean, scheme, 3, random)
    assert misfit < 1e-8
    for kind in kinds:
        assert min(np.abs(shape_model.aligned(kind, p, affine=True) - p).max() for p in prototypes) < 1e-4
    assert np.abs(prototypes - mean).max() < 0.25  # the constraints keep them from collapsing


def test_missing_points_are_filled_in_from_the_shape_model():
    random = np.random.default_rng(0)
    true = facefit.load().start + (random.normal(size=(200, 2)) @ random.normal(0, 0.05, (2, 136))).reshape(
        -1, 68, 2
    )
    true = 100 * true @ rotations(random.uniform(-1, 1, 200))
    partial = np.where(random.random((200, 68, 1)) < 0.2, np.nan, true)
    misses = np.abs(shape_model.completed(partial, replace(IBUG68, mirror=None)) - true)
    assert misses[np.isnan(partial)].mean() < 0.5  # the mean shape misses by 5
    assert not misses[np.isfinite(partial)].any()


def test_mirror_pairs_are_kept_or_inferred_only_where_shapes_bear_them_out():
    face, random = facefit.load().start, np.random.default_rng(0)
    assert shape_model.checked_scheme(IBUG68, face[None]) is IBUG68
    assert shape_model.checked_scheme(IBUG68, random.normal(size=(1, 68, 2))).mirror is None
    assert shape_model.symmetry(unit_shapes(face[[36, 45, 30, 48, 54]])) == (1, 0, 2, 4, 3)
    assert shape_model.symmetry(unit_shapes(KITE)) is None


def test_ridge_recovers_a_weighted_map_and_shrinks_noise():
    random = np.random.default_rng(0)
    inputs, true = random.normal(size=(400, 30)), random.normal(size=(30, 2))
    weights = (np.arange(400) >= 40).astype(float)

    def solve(targets):
        return cross_validated_ridge(
            *(Sums.of(inputs[h::2], targets[h::2], weights[h::2]) for h in range(2))
        ).weights

    spoiled = inputs @ true + 3 + 100 * (1 - weights[:, None])
    np.testing.assert_allclose(solve(spoiled), np.vstack([true, [3, 3]]), atol=0.01)
    assert np.abs(solve(random.normal(size=(400, 2)))).max() < 0.05


@pytest.mark.parametrize("hinge", [True, False])
def test_classifiers_separate_and_calibrate(hinge):
    random = np.random.default_rng(0)
    inputs = random.normal(size=(4000, 5)).astype(np.float32)
    labels = random.logistic(size=4000) < 3 * inputs[:, 0] - 1
    solution = large_classifier(inputs, labels, 1e-3, hinge=hinge)
    slope, offset = platt(inputs @ solution[:-1] + solution[-1], labels.astype(float))
    np.testing.assert_allclose(slope * solution + np.eye(6)[5] * offset, [3, 0, 0, 0, 0, -1], atol=0.25)


@pytest.fixture(scope="module")
def five_point_faces(photo, tmp_path_factory):
    folder = tmp_path_factory.mktemp("five")
    points, samples = facefit.load().detect(photo).five_points[0], []
    for number in range(8):
        size = 400 + 30 * number
        Image.fromarray(photo).resize((size, size)).save(folder / f"{number}.png")
        samples.append(facefit.Sample(folder / f"{number}.png", points * size / 512))
    return facefit.Dataset(numbered_scheme(5), samples)


@pytest.mark.parametrize(
    ("options", "lender", "is_restricted"),
    [
        ((), "open", False),
        (("--face-detector", "default"), "default", True),
        (("--face-detector", "none"), None, False),
    ],
)
def test_a_model_of_faces_has_no_restricted_detector_unless_asked(
    five_point_faces, run, tmp_path, options, lender, is_restricted
):
    facefit.write_dataset(five_point_faces, tmp_path / "faces.tps")
    output = tmp_path / "own.safetensors"
    run("train", tmp_path / "faces.tps", "-o", output, "--method", "sdm", "--effort", 0.02, *options)
    model = facefit.load(output)
    detectors = {tree_digest(facefit.load(name).search.detector): name for name in ("default", "open")}
    assert (model.search.detector and detectors[tree_digest(model.search.detector)]) == lender
    assert ("exclude commercial use" in run("info", output)[1]) == is_restricted


def test_an_unknown_face_detector_is_refused(five_point_faces):
    with pytest.raises(facefit.FacefitError, match="choose open, default or none"):
        facefit.train(five_point_faces, face_detector="hpr")


def test_faces_with_other_points_get_a_face_detector(five_point_faces, photo):
    points = facefit.load().detect(photo).five_points[0]
    model = facefit.train(five_point_faces, "ti-sdm", effort=0.03)
    assert model.scheme.mirror == (1, 0, 2, 4, 3)
    np.testing.assert_allclose(
        model.detect(np.pad(photo, ((0, 0), (300, 0), (0, 0)))).boxes,
        [tight_boxes(points) + np.array([300, 0, 300, 0])],
        atol=3,
    )


@pytest.mark.parametrize("seed", range(3))
def test_a_part_is_swapped_mostly_for_a_plainly_other_form_and_stays_joined_at_a_point(seed):
    random = np.random.default_rng(seed)
    mouth = list(IBUG68.part("mouth"))
    shapes = facefit.load().start + random.normal(0, 0.001, (400, 68, 2))
    shapes[:200, mouth[7:12] + mouth[17:]] += 0, 0.3
    moves = np.linalg.norm(starts.with_swapped_part(shapes, mouth, random, 0.5) - shapes, axis=-1)
    swapped = moves[moves.any(axis=1)]
    assert 70 < len(swapped) < 130  # half of those whose partner is of the other kind
    assert (swapped.max(axis=1) > 0.2).mean() > 0.95
    assert not np.delete(swapped, mouth, axis=1).any()
    assert not swapped[:, mouth].min(axis=1).any()
