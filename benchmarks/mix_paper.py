"""The MIX paper's experiments on its protocol: train on LFPW and Helen; test on 300W and AFW."""

from pathlib import Path

import numpy as np

import facefit
from benchmarks.common import data_folder, pictures_of, table, trained
from facefit.geometry import box_sizes, placed
from facefit.training.methods.mix import MixRecipe

VARIANTS = {
    "SDM": MixRecipe(1, invariant=False, constrained=False),
    "TI-SDM": MixRecipe(1, constrained=False),
    "MIX(3) without constraints": MixRecipe(3, constrained=False),
    "MIX(3)": MixRecipe(3),
    "MIX(5)": MixRecipe(5),
}
PUBLISHED = {
    "MIX, published": (0.5945, 0.7810, 0.8482, 0.8828, 0.9043),
    "SDM, published": (0.4475, 0.6957, 0.7880, 0.8362, 0.8662),
}
LIMITS = (0.1, 0.2, 0.3, 0.4, 0.5)
DISPLACED = [19, 45]


def displaced_error(model: facefit.Model, test: facefit.Dataset) -> list[str]:
    """Fig. 3: a brow point and an outer eye corner start outside the box. Their median error, in % of the box."""
    starts, sizes = placed(model.start, test.boxes), box_sizes(test.boxes)
    wild = starts.copy()
    wild[:, DISPLACED] += np.array([[-0.35, -0.35], [0.45, -0.1]]) * sizes[:, None, None]
    errors = []
    for shapes in starts, wild:
        points = np.concatenate(
            [model.refine(*pair).points for pair in zip(pictures_of(test), shapes, strict=True)]
        )
        errors.append(
            np.median(np.linalg.norm(points - test.points, axis=-1)[:, DISPLACED].mean(axis=1) / sizes)
        )
    return [f"{100 * error:.1f}" for error in errors]


def main(data: Path) -> None:
    faces, test = (facefit.read_dataset(data / "300w" / part) for part in ("train", "test"))
    afw = np.array([sample.subset == "afw" for sample in faces])
    models = {name: trained(f"paper {name}", faces[~afw], recipe) for name, recipe in VARIANTS.items()}
    rows = [[name, *(f"{x:.4f}" for x in figures), "", ""] for name, figures in PUBLISHED.items()]
    for name, model in models.items():
        report = facefit.evaluate(model, test)
        figures = (*map(report.nauc, LIMITS), facefit.evaluate(model, faces[afw]).nauc())
        rows.append([name, *(f"{x:.4f}" for x in figures), f"{report.nme:.2f}"])
    table(["", *(f"NAUC {limit}" for limit in LIMITS), "AFW NAUC 0.1", "300W NME"], rows)
    rows = [[name, *displaced_error(models[name], test)] for name in ("MIX(3) without constraints", "MIX(3)")]
    table(["Error of the two points, % of the box", "usual start", "displaced start"], rows)


if __name__ == "__main__":
    main(data_folder())
