"""The bundled models on faces that they never saw. Sections: landmarks, profiles, boxes, confidence, mouths."""

from pathlib import Path

import numpy as np

import facefit
from benchmarks.common import aligned, data_folder, pictures_of, table, wanted, with_cascade
from benchmarks.mapping import read_as_68
from facefit._native.sampling import as_pictures
from facefit.cascade.heads import LabelOffset
from facefit.evaluation import metrics
from facefit.geometry import box_centres, box_sizes, square_boxes
from facefit.images import read_image
from facefit.modelfile.bundle import BUNDLED

WIDE_MOUTH = 0.3  # the gap between the lips, in eye spans
LOWER_LIP = [*range(55, 60), *range(65, 68)]


def lip_gaps(points: np.ndarray) -> np.ndarray:
    return np.linalg.norm(points[:, 62] - points[:, 66], axis=-1)


def are_wide(test: facefit.Dataset) -> np.ndarray:
    return lip_gaps(test.points) > WIDE_MOUTH * metrics.normalizers(test.points, test.scheme)


def landmarks(test: facefit.Dataset) -> None:
    gaps = lip_gaps(test.points)
    spans = metrics.normalizers(test.points, test.scheme)
    is_wide = are_wide(test)
    hard, rows = np.array([sample.subset == "ibug" for sample in test]), []
    models = {name: facefit.load(name) for name in BUNDLED}
    heads = tuple(head for head in models["default"].cascade.heads if not isinstance(head, LabelOffset))
    models["default without its label offset"] = with_cascade(models["default"], heads=heads)
    for name, model in models.items():
        report = facefit.evaluate(model, test)
        errors = [f"{part.mean():.2f}" for part in (report.errors[~hard], report.errors[hard], report.errors)]
        gap_error = np.abs(lip_gaps(report.faces.points) - gaps)[is_wide] / spans[is_wide]
        rows.append(
            [
                name,
                *errors,
                f"{report.nauc():.4f}",
                f"{report.failure_rate:.1%}",
                f"{100 * gap_error.mean():.1f}",
            ]
        )
    table(
        [
            "300W test",
            "NME common",
            "challenging",
            "full",
            "NAUC 0.1",
            "failed",
            f"lip gap of the {is_wide.sum()} widest mouths",
        ],
        rows,
    )


def mapped(test: facefit.Dataset, training: facefit.Dataset) -> None:
    """One linear map, fitted on the training faces, takes out where a model's labels put each point."""
    hard, rows = np.array([sample.subset == "ibug" for sample in test]), []
    for name in ("default", "open"):
        known, fitted = (facefit.evaluate(facefit.load(name), part).faces.points for part in (training, test))
        points = read_as_68(known.astype(float), training.points, fitted)
        errors = metrics.nme(points, test.points, test.scheme)
        rows.append([name, *(f"{part.mean():.2f}" for part in (errors[~hard], errors[hard], errors))])
    table(["300W test, mapped", "NME common", "challenging", "full"], rows)


def profiles(val: facefit.Dataset) -> None:
    pictures, poses, hidden, rows = pictures_of(val), val.poses, val.hidden, []
    covered = np.where(np.isnan(val.points[..., 0]), np.nan, hidden)
    for name in ("default", "open", "hpr"):
        faces = aligned(facefit.load(name), pictures, val.boxes)
        errors = (
            100
            * np.nanmean(np.linalg.norm(faces.points - val.points, axis=-1), axis=1)
            / box_sizes(val.boxes)
        )
        figures = [
            errors.mean(),
            errors[np.abs(poses[:, 1]) > 60].mean(),
            np.nanmean(np.abs((faces.pose - poses + 180) % 360 - 180)),
            *(metrics.recall_at_precision(faces.occlusion, labels) for labels in (hidden, covered)),
        ]
        rows.append(
            [
                name,
                *(f"{x:.2f}" for x in figures),
                f"{metrics.calibration_error(faces.occlusion, hidden):.3f}",
            ]
        )
    recalls = [f"{kind} points: recall at 80% precision" for kind in ("hidden", "covered")]
    table(
        ["MERL-RAV val", "NME by box", "beyond 60° of yaw", "pose error, °", *recalls, "calibration error"],
        rows,
    )


def moved(boxes: np.ndarray, shift: float, scale: float, random: np.random.Generator) -> np.ndarray:
    """Each box shifted by exactly this share of its size, in a random direction, and scaled."""
    angles, sizes = random.uniform(0, 2 * np.pi, len(boxes)), box_sizes(boxes)
    offsets = np.column_stack([np.cos(angles), np.sin(angles)]) * shift * sizes[:, None]
    return square_boxes(box_centres(boxes) + offsets, sizes * scale)


def box_tolerance(test: facefit.Dataset) -> None:
    pictures, random, errors = pictures_of(test), np.random.default_rng(0), {}
    changes = [(shift, 1) for shift in (0, 0.05, 0.1, 0.15, 0.2, 0.3)] + [
        (0, s) for s in (0.6, 0.75, 1.2, 1.4, 1.7)
    ]
    for shift, scale in changes:
        faces = aligned(facefit.load(), pictures, moved(test.boxes, shift, scale, random))
        errors[f"×{scale}" if scale != 1 else f"{shift:.0%}"] = metrics.nme(
            faces.points, test.points, test.scheme
        ).mean()
    rises = [f"{error / errors['0%'] - 1:+.1%}" for error in errors.values()]
    table(
        ["Box shift or scale", *errors],
        [["NME", *(f"{error:.2f}" for error in errors.values())], ["change", *rises]],
    )


def confidence(test: facefit.Dataset, empty: list[np.ndarray]) -> None:
    """Natural failures are few, so every face is also fitted from a box that is 30 to 70% off."""
    pictures, rows, random = pictures_of(test), [], np.random.default_rng(0)
    displaced = moved(test.boxes, random.uniform(0.3, 0.7, (len(test), 1)), 1, random)
    sides = np.array([picture.shape[1::-1] for picture in empty * 5])
    stray = square_boxes(
        sides * random.uniform(0.3, 0.7, sides.shape),
        sides.min(axis=1) * random.uniform(0.15, 0.6, len(sides)),
    )
    for name in BUNDLED:
        model = facefit.load(name)
        faces = aligned(model, pictures * 2, np.vstack([test.boxes, displaced]))
        good = metrics.nme(faces.points, np.tile(test.points, (2, 1, 1)), test.scheme) <= metrics.FAILURE_NME
        scores = np.append(faces.confidence, aligned(model, empty * 5, stray).confidence)
        labels, real = np.append(good, np.zeros(len(stray))), np.arange(len(scores)) < len(good)
        areas = [metrics.roc_auc(scores[kept], labels[kept]) for kept in (real, ~real | (labels == 1))]
        rows.append(
            [name, (~good).sum(), *(f"{x:.3f}" for x in (*areas, metrics.calibration_error(scores, labels)))]
        )
    table(
        ["Confidence", "failed fits", "AUC against them", "AUC against non-faces", "calibration error"], rows
    )


def wrong_mouths(wide: facefit.Dataset) -> None:
    """What the heads say of each fit, and of the same with its lower lip moved onto the upper."""
    pictures, rows = pictures_of(wide), []
    for name in ("default", "open"):
        model = facefit.load(name)
        said = []
        for picture, fitted in zip(pictures, aligned(model, pictures, wide.boxes).points, strict=True):
            shapes = np.array([fitted, fitted])
            shapes[1, LOWER_LIP] += fitted[62] - fitted[66]
            heads = model.cascade.run(as_pictures(picture), shapes, len(model.cascade.stages))
            errors = heads["error"][:, model.scheme.part("mouth")].mean(axis=1)
            said.append([*heads["confidence"], errors[1] / errors[0]])
        rows.append([name, *(f"{median:.2f}" for median in np.median(said, axis=0))])
    heading = ["confidence as fitted", "fitted shut", "the mouth's `error` grows by a factor of"]
    table([f"The {len(wide)} widest mouths, medians", *heading], rows)


def main(data: Path) -> None:
    test = facefit.read_dataset(data / "300w/test")
    if wanted("landmarks"):
        landmarks(test)
        mapped(test, facefit.read_dataset(data / "300w/train"))
    if wanted("profiles"):
        profiles(facefit.read_dataset(data / "merl_rav/val.json"))
    if wanted("boxes"):
        box_tolerance(test)
    if wanted("confidence"):
        confidence(test, [read_image(path) for path in sorted(data.glob("no_faces/val/*"))])
    if wanted("mouths"):
        wrong_mouths(test[are_wide(test)])


if __name__ == "__main__":
    main(data_folder())
