"""The HPR paper's Fig. 5, and what each piece of the method gives. Sections: boxes, ablation."""

from dataclasses import replace
from pathlib import Path

import numpy as np

import facefit
from benchmarks.common import aligned, data_folder, pictures_of, table, trained, wanted, with_cascade
from benchmarks.timing import milliseconds
from facefit.evaluation.metrics import nme, recall_at_precision
from facefit.geometry import box_sizes, tight_boxes
from facefit.training.methods.hpr import HprRecipe
from weights.default.data import landmark_faces

LEVELS = (0, 0.05, 0.1, 0.15, 0.2)
PART_LAYERS = 2  # the last stages
_WHOLE = HprRecipe(effort=0.2)  # five trainings, each on a fifth of the bundled model's samples
VARIANTS = {
    "all of HPR": _WHOLE,
    "no views": replace(_WHOLE, views=False),
    "parts trained directly": replace(_WHOLE, parts="direct"),
    "no zeroing": replace(_WHOLE, zeroing=False),
    "no propagation": replace(_WHOLE, propagation=False),
}


def blacked_out(pictures: list[np.ndarray], truth: np.ndarray, share: float) -> list[np.ndarray]:
    """A black square on a random landmark of each face, over this share of the landmarks' box."""
    random, covered = np.random.default_rng(0), [picture.copy() for picture in pictures]
    for picture, points in zip(covered, truth, strict=True):
        half = np.sqrt(share) * box_sizes(tight_boxes(points)) / 2
        (x0, y0), (x1, y1) = np.rint(random.choice(points) + half * np.array([[-1], [1]])).astype(int).clip(0)
        picture[y0:y1, x0:x1] = 0
    return covered


def main(data: Path) -> None:
    faces, test = landmark_faces(data), facefit.read_dataset(data / "300w/test")
    covered = {level: blacked_out(pictures_of(test), test.points, level) for level in LEVELS}

    def error(model: facefit.Model, level: float) -> str:
        return (
            f"{nme(aligned(model, covered[level], test.boxes).points, test.points, test.scheme).mean():.2f}"
        )

    if wanted("boxes"):
        models = {
            "sdm": trained("sdm", faces, "sdm"),
            **{name: facefit.load(name) for name in ("mix", "hpr", "default")},
        }
        rows = ([name, *(error(model, level) for level in LEVELS)] for name, model in models.items())
        table(["NME under a black box of", *(f"{level:.0%}" for level in LEVELS)], rows)
    if wanted("ablation"):
        models = {name: trained(f"hpr {name}", faces, recipe) for name, recipe in VARIANTS.items()}
        whole, val = models["all of HPR"], facefit.read_dataset(data / "merl_rav/val.json")
        stages = whole.cascade.stages
        models["no parts"] = with_cascade(whole, stages=stages[:-PART_LAYERS])
        models["no halting"] = with_cascade(
            whole, stages=tuple(replace(stage, halt_above=None) for stage in stages)
        )
        rows = []
        for name, model in models.items():
            fits = aligned(model, pictures_of(val), val.boxes)
            figures = (
                nme(fits.points, val.points, val.scheme).mean(),
                recall_at_precision(fits.occlusion, val.hidden),
            )
            time = milliseconds(model.align, covered[0], test.boxes)
            rows.append([name, error(model, 0), error(model, 0.15), *(f"{x:.2f}" for x in (*figures, time))])
        table(["", "300W NME", "under a 15% box", "MERL-RAV NME", "hidden points' recall", "ms"], rows)


if __name__ == "__main__":
    main(data_folder())
