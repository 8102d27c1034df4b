"""Objects that face any way, in five folds with no options. Sections: mouse, wings. WORK holds the public photos."""

import shutil
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

import numpy as np
import pandas
from PIL import Image

import facefit
from benchmarks.common import data_folder, table, wanted, work_folder
from facefit.geometry import box_centres, rotations
from facefit.video.read import Video
from weights.sources import MOUSE

N_FOLDS = 5
HEADER_ROWS = 3  # of DeepLabCut's table


def folds_of(count: int) -> np.ndarray:
    return np.random.default_rng(0).permutation(count) % N_FOLDS


def seconds_of(*words: object) -> float:
    start = perf_counter()
    subprocess.run([sys.executable, "-m", "facefit", *map(str, words)], check=True, capture_output=True)
    return perf_counter() - start


def mouse(folder: Path) -> Iterator[list[object]]:
    """Each fold is a copy of the project without those rows. Found is `detect`'s best fit lying on the mouse."""
    project = shutil.copytree(
        MOUSE.folder(work_folder()), folder / "project", ignore=shutil.ignore_patterns("*.h5")
    )
    every = facefit.read_dataset(project)
    (labels,) = project.glob("labeled-data/*/*.csv")
    lines = labels.read_text().splitlines(keepends=True)
    folds, errors, times = folds_of(len(every)), [], []
    for fold in range(N_FOLDS):
        labels.write_text("".join([*lines[:HEADER_ROWS], *np.array(lines[HEADER_ROWS:])[folds != fold]]))
        times.append(seconds_of("train", project, "-o", model := folder / f"{fold}.safetensors"))
        detect = facefit.load(model).detect
        for sample in every[folds == fold]:
            best = detect(sample.image)[:1]
            if (
                best
                and np.linalg.norm(box_centres(best.boxes[0] - sample.box))
                < np.ptp(sample.points, axis=0).max() / 2
            ):
                errors.append(np.linalg.norm(best.points[0] - sample.points, axis=-1).mean())
    yield ["Found", f"{len(errors)} of {len(every)}"]
    yield ["Mean error; the median frame's", f"{np.mean(errors):.2f} px; {np.median(errors):.2f} px"]
    yield ["The longest training", f"{max(times):.0f} s"]
    for path in project.glob("videos/*.mp4"):
        seconds = seconds_of("track", path, "--model", model, "-o", folder / "track.csv", "--overwrite")
        rows = pandas.read_csv(folder / "track.csv")
        with Video(path) as video:
            pace = video.duration / seconds
        share = rows.groupby("frame")["id"].count().gt(0).mean()
        yield [
            f"`track` on {path.name}",
            f"{rows['id'].nunique()} id(s); {share:.1%} of frames; {pace:.1f} times real time",
        ]


def turned(dataset: facefit.Dataset, folder: Path) -> facefit.Dataset:
    """Each picture by a random angle, on a canvas that holds all of it, filled with its median colour."""
    samples = []
    for sample, angle in zip(dataset, np.random.default_rng(0).uniform(0, 360, len(dataset)), strict=True):
        before = Image.open(sample.image).convert("L")
        after = before.rotate(-angle, Image.Resampling.BICUBIC, expand=True, fillcolor=int(np.median(before)))
        after.save(path := folder / f"{len(samples)}.png")
        old, new = (np.subtract(picture.size, 1) / 2 for picture in (before, after))
        samples.append(facefit.Sample(path, (sample.points - old) @ rotations(-np.radians(angle)) + new))
    return replace(dataset, samples=tuple(samples))


def wings(data: Path, folder: Path) -> Iterator[list[object]]:
    upright = facefit.read_dataset(data / "wings/landmark-examples/tps-example.tps")
    folds = folds_of(len(upright))
    for name, dataset in ("upright", upright), ("turned", turned(upright, folder)):
        errors = []
        for fold in range(N_FOLDS):
            model = facefit.train(dataset[folds != fold])
            for sample in dataset[folds == fold]:
                errors.append(
                    np.linalg.norm(model.detect(sample.image).points[0] - sample.points, axis=-1).mean()
                )
        yield [name, f"{np.mean(errors):.2f}", f"{np.median(errors):.2f}"]


if __name__ == "__main__":
    with TemporaryDirectory() as temporary:
        if wanted("mouse"):
            table(["DeepLabCut's mouse", ""], mouse(Path(temporary)))
        if wanted("wings"):
            table(["Wings", "mean error, px", "the median wing's"], wings(data_folder(), Path(temporary)))
