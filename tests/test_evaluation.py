import json
import re
import shutil
import subprocess
import sys
from dataclasses import dataclass, replace

import numpy as np
import pytest

import facefit
from facefit import Dataset, FacefitError, Faces, Sample, Scheme
from facefit.evaluation import metrics
from facefit.evaluation.evaluate import evaluate_predictions
from facefit.evaluation.suspects import find_suspects
from facefit.schemes import IBUG68, numbered_scheme

SQUARE = np.array([[0, 0], [100, 0], [100, 100], [0, 100.0]])
CORNERS = Scheme("corners", ("a", "b", "c", "d"), mirror=(1, 0, 3, 2))


@dataclass
class BoxCorners:
    """Stands in for a model: answers with the corners of each box."""

    scheme: Scheme = CORNERS
    whole_image: bool = False

    def align(self, image, boxes):
        points, count = boxes[:, [[0, 1], [2, 1], [2, 3], [0, 3]]][:, : len(self.scheme)], len(boxes)
        occlusion = np.tile([0.9, 0.6, 0.2, 0.1][: len(self.scheme)], (count, 1))
        return Faces(points, self.scheme, occlusion=occlusion, pose=np.tile([0, 10, 179.0], (count, 1)))

    def detect(self, image, min_confidence):
        return self.align(image, np.array([[0, 0, 100, 100]]))


@pytest.fixture
def squares(tmp_path, photo_path):
    """Squares whose boxes are 1, 20 and 3 pixels off; the first and the last share a picture."""
    first, second = (shutil.copy(photo_path, tmp_path / name) for name in ("a.jpg", "b.jpg"))
    settings = [(first, 0, 1, "easy"), (second, 0, 20, "hard"), (first, 200, 3, "easy")]
    samples = [
        Sample(
            image,
            SQUARE + at,
            np.add([off, 0, 100 + off, 100], at),
            [1, 0, 1, 0],
            pose=[1, 7, -179],
            subset=subset,
        )
        for image, at, off, subset in settings
    ]
    return Dataset(CORNERS, samples)


def test_nme_uses_the_eye_corners_or_else_the_box():
    truth = np.zeros((2, 68, 2))
    truth[:, 45], truth[:, 8], truth[1, 36] = (50, 0), (200, 200), np.nan
    np.testing.assert_allclose(metrics.nme(truth + np.array([3, 4]), truth, IBUG68), [10, 2.5])


def test_nauc_is_on_49_points_by_the_eye_centres():
    truth = np.zeros((2, 68, 2))
    truth[:, 42:48] = (100, 0)
    predicted = truth + np.array([[[4, 0]], [[30, 0]]])
    predicted[:, [*range(17), 60, 64]] += 500
    assert metrics.nauc(predicted, truth, IBUG68) == pytest.approx(0.3)
    assert metrics.nauc(predicted, truth, IBUG68, 0.4) == pytest.approx((0.9 + 0.25) / 2)


def test_measures_of_probabilities():
    scores, labels = np.array([0.95, 0.85, 0.85, 0.45, 0.15, 0.5]), np.array([1, 1, 0, 1, 0, np.nan])
    assert metrics.roc_auc(scores, labels) == pytest.approx(4.5 / 6)
    assert [metrics.recall_at_precision(scores, labels, p) for p in (0.8, 0.75)] == pytest.approx([1 / 3, 1])
    assert metrics.calibration_error(scores, labels) == pytest.approx((0.05 + 0.7 + 0.55 + 0.15) / 5)
    assert np.isnan([metrics.roc_auc(scores[:2], labels[:2]), metrics.recall_at_precision([], [])]).all()


def test_metrics_import_no_plotting_and_no_kernels():
    code = "import sys, facefit.evaluation.metrics; print({'matplotlib', 'numba'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_report_figures(squares):
    report = facefit.evaluate(BoxCorners(), squares)
    np.testing.assert_allclose(report.errors, [1, 20, 3])
    figures = json.loads(json.dumps(report.to_dict(), allow_nan=False))
    assert [figures[key] for key in ("nme", "failure_rate", "rms_by_size")] == pytest.approx(
        [8, 1 / 3, 8], abs=1e-5
    )
    assert figures["nauc"]["0.1"] == pytest.approx((0.9 + 0.7) / 3, abs=1e-5)
    assert {name: part["nme"] for name, part in figures["subsets"].items()} == {"easy": 2, "hard": 20}
    assert figures["sizes"]["64 to 128 px"]["count"] == 3
    assert [figures["occlusion"][key] for key in ("precision", "recall")] == [0.5, 0.5]
    assert figures["pose_error"] == {"pitch": 1, "yaw": 3, "roll": 2}
    assert re.search(r"hard +1 +20.00 +20.00 +100.0%", str(report))


def test_what_has_no_labels_is_not_reported(squares):
    bare = Dataset(CORNERS, [Sample(sample.image, sample.points) for sample in squares])
    figures = facefit.evaluate(BoxCorners(), bare).to_dict()
    assert (figures["occlusion"], figures["pose_error"], figures["subsets"]) == (None, None, {})
    assert "tight around the labels" in figures["start"]


def test_a_whole_image_model_never_sees_the_boxes(squares):
    assert facefit.evaluate(BoxCorners(whole_image=True), squares[:2]).nme == 0


def test_points_are_matched_by_name(squares):
    assert facefit.evaluate(BoxCorners(), squares.select_points([2, 0, 1, 3])).nme == pytest.approx(8)
    assert facefit.evaluate(BoxCorners(CORNERS.subset([0, 1, 2])), squares).point_errors.shape == (3, 3)
    with pytest.raises(FacefitError, match="other points"):
        facefit.evaluate(BoxCorners(numbered_scheme(3)), Dataset(numbered_scheme(4), squares))


def test_missing_pictures_are_named(squares):
    squares[1].image.unlink()
    with pytest.raises(FacefitError, match=r"b\.jpg"):
        facefit.evaluate(BoxCorners(), squares)


def test_predictions_pair_up_in_any_order_and_misses_count_as_failures(squares):
    found = [Sample("elsewhere/a.jpg", SQUARE + at) for at in ([202, 200], [400, 0], [0, 4])]
    report = evaluate_predictions(Dataset(numbered_scheme(4), found), squares)
    np.testing.assert_allclose(report.errors, [4, np.inf, 2])
    assert (report.nme, report.failure_rate, report.nauc()) == pytest.approx((3, 1 / 3, 1.4 / 3))
    with pytest.raises(FacefitError, match="same pictures"):
        evaluate_predictions(Dataset(CORNERS, [Sample("c.jpg", SQUARE)]), squares)


def test_a_prediction_of_another_object_is_a_miss_although_the_counts_agree():
    labels = Dataset(CORNERS, [Sample(name, SQUARE, scale=0.5) for name in ("a.jpg", "b.jpg")])
    found = Dataset(CORNERS, [Sample("a.jpg", SQUARE + np.array([0, 4])), Sample("b.jpg", SQUARE + 300)])
    figures = evaluate_predictions(found, labels).to_dict()
    assert (figures["not_found"], figures["nme"], figures["pixels"], figures["physical"]) == (1, 4, 4, 2)


def test_two_close_points_that_are_swapped_are_judged_by_their_own_spread():
    fits = np.tile([[0.0, 0], [900, 0], [900, 500], [400, 300], [412, 300]], (20, 1, 1))
    labels = fits + np.random.default_rng(0).normal(0, [[3], [3], [3], [0.5], [0.5]], fits.shape)
    labels[6, [3, 4]] = labels[6, [4, 3]]
    sides = (
        Dataset(numbered_scheme(5), [Sample(f"{i}.jpg", p) for i, p in enumerate(s)]) for s in (fits, labels)
    )
    (suspect,) = find_suspects([evaluate_predictions(*sides)])
    assert (suspect.row, suspect.reason) == (6, "points 3 and 4 seem swapped")


def test_planted_label_faults_are_found_and_a_poor_fit_is_not():
    random = np.random.default_rng(0)
    fits = random.uniform(0, 100, (30, 68, 2))
    fits[:, [36, 45, 3, 13]] = [[20, 30], [80, 30], [0, 60], [99, 60]]
    labels = fits + random.normal(0, 1, fits.shape)
    labels[3], labels[5, [3, 13]] = labels[3, [*IBUG68.mirror]], labels[5, [13, 3]]
    labels[7, 30] += 30
    fits[9] += random.normal(0, 15, (68, 2))
    predicted, labelled = (
        Dataset(IBUG68, [Sample(f"{i}.jpg", p) for i, p in enumerate(side)]) for side in (fits, labels)
    )
    reasons = {
        suspect.row: suspect.reason for suspect in find_suspects([evaluate_predictions(predicted, labelled)])
    }
    assert list(reasons) == [3, 5, 7]
    assert (
        "left and right" in reasons[3] and "jaw_3 and jaw_13" in reasons[5] and "nose_bridge_3" in reasons[7]
    )


def test_command_compares_models_and_files_on_one_page(tmp_path, squares, run, monkeypatch):
    monkeypatch.setitem(vars(facefit), "load", lambda name: BoxCorners())
    marked = "<img src=x onerror=alert(1)> $\\frac{$"
    labels, theirs, page, plot = (tmp_path / name for name in ("l.json", "p.csv", "r.html", "c.svg"))
    facefit.write_dataset(Dataset(CORNERS, [replace(s, subset=marked, id=marked) for s in squares]), labels)
    facefit.write_dataset(squares[:2], theirs)
    arguments = (
        "evaluate",
        labels,
        "--model",
        marked,
        "--predictions",
        theirs,
        "--report",
        page,
        "--plot",
        plot,
    )
    status, output, _ = run(*arguments, "--json")
    assert status == 0 and plot.read_text().count("<svg") == 1
    assert [(row["nme"], row["not_found"]) for row in map(json.loads, output.splitlines())] == [
        (8, 0),
        (0, 1),
    ]
    html = page.read_text(encoding="utf-8")
    assert "<img src=x" not in html and "&lt;img src=x" in html
    assert re.findall(r'(?:src|srcset|href)="(\w+)', html) == ["data"] * 14
    assert "--overwrite" in run(*arguments)[2]
    assert "one of the inputs" in run("evaluate", labels, "--report", labels, "--overwrite")[2]
