"""Training with default settings beside dlib's trainer with its own. Sections: wings, few, all, tenfold.

dlib takes over ten minutes on all of 300W, so its predictor and its time are kept, and used again.
"""

import resource
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from time import perf_counter

import dlib
import numpy as np

import facefit
from benchmarks.common import KEPT, data_folder, pictures_of, table, wanted
from facefit._util.parallel import cores
from facefit.evaluation.metrics import nme
from facefit.images import image_size


def rectangles(dataset: facefit.Dataset) -> list:
    """The data's boxes or, as for facefit where there are none, the whole pictures."""
    boxes = (sample.box if sample.has_box else (0, 0, *image_size(sample.image)) for sample in dataset)
    return [dlib.rectangle(*map(round, box)) for box in boxes]


def dlib_trainer(training: facefit.Dataset, kept: Path | None = None) -> Callable:
    if kept and kept.exists():
        predictor = dlib.shape_predictor(str(kept))
    else:
        options = dlib.shape_predictor_training_options()
        options.num_threads = cores()
        shapes = [[dlib.point(*map(round, point)) for point in sample.points] for sample in training]
        labels = [
            [dlib.full_object_detection(*pair)] for pair in zip(rectangles(training), shapes, strict=True)
        ]
        predictor = dlib.train_shape_predictor(pictures_of(training), labels, options)
        if kept:
            kept.parent.mkdir(parents=True, exist_ok=True)
            predictor.save(str(kept))

    def errors(test: facefit.Dataset) -> np.ndarray:
        fits = map(predictor, pictures_of(test), rectangles(test))
        return nme(
            np.array([[(p.x, p.y) for p in fit.parts()] for fit in fits], float), test.points, test.scheme
        )

    return errors


def our_trainer(training: facefit.Dataset) -> Callable:
    evaluate = partial(facefit.evaluate, facefit.train(training))
    return lambda test: evaluate(test).errors


def measure(trainer: Callable, splits: list) -> tuple[float, float]:
    """The mean error over all test objects, and the longest training in seconds."""
    errors, times = [], []
    for training, test in splits:
        start = perf_counter()
        score = trainer(training)
        times.append(perf_counter() - start)
        errors += score(test).tolist()
    return float(np.mean(errors)), max(times)


def compare(name: str, splits: list) -> list[str]:
    kept = KEPT / "dlib.dat" if name == "all" else None
    ours, our_time = measure(our_trainer, splits)
    theirs, their_time = measure(partial(dlib_trainer, kept=kept), splits)
    if kept:
        if not (note := kept.with_suffix(".seconds")).exists():
            note.write_text(str(their_time))
        their_time = float(note.read_text())
    return [
        name,
        f"{ours:.2f}",
        f"{theirs:.2f}",
        f"{ours / theirs:.2f}",
        f"{our_time:.0f}",
        f"{their_time:.0f}",
    ]


def main(data: Path) -> None:
    faces, test = (facefit.read_dataset(data / "300w" / part) for part in ("train", "test"))
    wings, random = (
        facefit.read_dataset(data / "wings/landmark-examples/tps-example.tps"),
        np.random.default_rng(0),
    )
    folds = random.permutation(len(wings)) % 5
    cases = {
        "wings": [(wings[folds != fold], wings[folds == fold]) for fold in range(5)],
        "few": [(faces[random.choice(len(faces), 80, replace=False)], test)],
        "all": [(faces, test)],
    }
    rows = (compare(name, splits) for name, splits in cases.items() if wanted(name))
    table(["", "NME", "dlib's", "ratio", "seconds", "dlib's"], rows)
    if wanted("tenfold"):
        _, seconds = measure(our_trainer, [(replace(faces, samples=faces.samples * 10), test)])
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
        table(["", "seconds", "peak GB"], [[f"{10 * len(faces)} faces", f"{seconds:.0f}", f"{peak:.1f}"]])


if __name__ == "__main__":
    main(data_folder())
