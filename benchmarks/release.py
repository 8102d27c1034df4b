"""This code beside an earlier release, in one run on one core, each with its own bundled weights.

RELEASE names the folder of a checkout of that release. With WEIGHTS, the folder of its models, both sides use those.
Sections: align, detect, track, recall, first.
"""

import os
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

import numpy as np

import facefit
from benchmarks.common import data_folder, one_core, pictures_of, run_peer, table, wanted
from benchmarks.recall import MIN_FACE, RATES, recalls
from benchmarks.speed import PHOTOS, scenes
from benchmarks.timing import PASSES, ROUNDS
from benchmarks.tracking import RATE, signing_clips
from facefit.evaluation.metrics import nme
from weights.default.data import wider_scenes


def sources() -> list[str]:
    """The release's, and this one's."""
    return [str(Path(os.environ["RELEASE"], "src")), str(Path(facefit.__file__).parents[1])]


def on_both(*task: object) -> list[tuple]:
    return [run_peer("facefit_release", task, PYTHONPATH=source) for source in sources()]


def timed(*task: object) -> tuple[list[str], list]:
    """Each side's quickest time and the lowest ratio, as cells; and each side's results."""
    passes = [on_both(*task) for _ in range(PASSES)]
    times = np.array([[time for time, _ in sides] for sides in passes])
    cells = [*(f"{time:.3f} ms" for time in times.min(axis=0)), f"{(times[:, 0] / times[:, 1]).min():.2f}×"]
    return cells, [results for _, results in passes[0]]


def first_run(source: str, data: Path) -> tuple[float, int]:
    """With no kernel cache: the seconds that the commands lose in all, and how many of them say that they compile."""
    photo, clip = data / "photos/crew_3.jpg", data / "videos/sign_eat.mkv"
    seconds, pauses = [], 0
    with TemporaryDirectory() as folder:
        environment = os.environ | {"PYTHONPATH": source, "NUMBA_CACHE_DIR": folder}
        for output in Path(folder, "cold"), Path(folder, "warm"):
            start = perf_counter()
            for words in (
                ["detect", photo, "--draw", output / "drawn"],
                ["crop", photo, "-o", output / "crops"],
                ["track", clip],
            ):
                command = [sys.executable, "-m", "facefit", *words]
                done = subprocess.run(command, env=environment, capture_output=True, text=True, check=True)
                pauses += "compiling" in done.stderr
            seconds.append(perf_counter() - start)
    return seconds[0] - seconds[1], pauses


def rows(data: Path) -> Iterator[list[str]]:
    test = facefit.read_dataset(data / "300w/test")
    for name in ("default", "mix", "hpr") if wanted("align") else ():
        cells, points = timed("align", name, pictures_of(test), test.boxes)
        yield [f"`align`, {name}", *cells]
        old, new = (nme(fitted, test.points, test.scheme).mean() for fitted in points)
        yield [f"NME, {name}", f"{old:.3f}", f"{new:.3f}", f"{new / old - 1:+.1%}"]
    for size, count in PHOTOS if wanted("detect") else ():
        cells, _ = timed("detect", scenes(test, data, size, count), 40, None, ROUNDS)
        yield [f"`detect`, {size[0]}×{size[1]}, `min_face=40`", *cells]
    if wanted("track"):
        yield ["A tracked frame", *timed("track", list(signing_clips(data / "videos")), RATE)[0]]
    if wanted("recall"):
        wider = wider_scenes(data / "wider/val.json")
        sides = on_both("detect", [scene.picture for scene in wider], MIN_FACE, 0, 0)
        for rate, old, new in zip(RATES, *(recalls(wider, found) for _, found in sides), strict=True):
            yield [
                f"WIDER recall at {rate} false faces an image",
                f"{old:.3f}",
                f"{new:.3f}",
                f"{new - old:+.3f}",
            ]
    if wanted("first"):
        pauses = ("{:.1f} s in {} pause(s)".format(*first_run(source, data)) for source in sources())
        yield ["First `detect`, `crop` and `track`", *pauses, ""]


if __name__ == "__main__":
    one_core()
    table(["", "the release", "this code", "change"], rows(data_folder()))
