"""Forty small faces in large photos, at default settings: how many are found, and at what peak memory."""

import json
import os
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

import numpy as np
from PIL import Image

import facefit
from benchmarks.common import data_folder, table

SIZES = ((4000, 3000), (6000, 4000), (8000, 6000))
COLUMNS, ROWS = 8, 5
FACE = 60
TILE = (500, 400)
API = """
import json, sys, facefit
print(json.dumps([{"points": points} for points in facefit.load().detect(sys.argv[1]).points.tolist()]))
"""


def write_crowd(path: Path, size: tuple[int, int], data: Path) -> np.ndarray:
    """Test faces on a mosaic of photos without any. Returns the middles of their points."""
    scene = Image.new("RGB", size)
    backgrounds = sorted(data.glob("no_faces/val/*"))
    corners = [(x, y) for x in range(0, size[0], TILE[0]) for y in range(0, size[1], TILE[1])]
    for index, corner in enumerate(corners):
        scene.paste(Image.open(backgrounds[index % len(backgrounds)]).resize(TILE), corner)
    test = facefit.read_dataset(data / "300w/test")
    middles = []
    for cell, sample in zip(np.ndindex(COLUMNS, ROWS), test[:: len(test) // (COLUMNS * ROWS)], strict=False):
        face = Image.open(sample.image)
        zoom = FACE / (sample.box[2] - sample.box[0])
        corner = ((np.array(cell) + 0.3) * size / (COLUMNS, ROWS)).astype(int)
        scene.paste(face.resize((round(face.width * zoom), round(face.height * zoom))), corner.tolist())
        middles.append(corner + zoom * sample.points.mean(axis=0))
    scene.save(path, quality=92)
    return np.array(middles)


def measure(arguments: list, middles: np.ndarray) -> list[object]:
    """Of a whole process that prints faces as JSON: those found, the others, seconds and peak megabytes."""
    start = perf_counter()
    with subprocess.Popen(
        [sys.executable, *arguments], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
    ) as run:
        faces = json.load(run.stdout)
        peak = os.wait4(run.pid, 0)[2].ru_maxrss / 1000
    seconds = perf_counter() - start
    centres = np.array([np.mean(face["points"], axis=0) for face in faces])
    is_near = np.linalg.norm(centres[:, None] - middles, axis=-1) < FACE / 4
    return [is_near.any(axis=0).sum(), (~is_near.any(axis=1)).sum(), f"{seconds:.1f}", f"{peak:.0f}"]


def main(data: Path, path: Path) -> None:
    command = ["-m", "facefit", "detect", path, "--format", "json"]
    rows = []
    for size in SIZES:
        # In a process of its own, since a child's peak starts at its parent's.
        with ProcessPoolExecutor(1) as pool:
            middles = pool.submit(write_crowd, path, size, data).result()
        ways = {"`detect`": ["-c", API, path], "`facefit detect`": command}
        if size == SIZES[1]:
            ways["the same, `--min-face 8`"] = [*command, "--min-face", "8"]
        megapixels = size[0] * size[1] // 10**6
        rows += [[megapixels, 3 * megapixels, way, *measure(words, middles)] for way, words in ways.items()]
    table(["Megapixels", "decoded, MB", "", "found of 40", "other faces", "seconds", "peak, MB"], rows)


if __name__ == "__main__":
    with TemporaryDirectory() as folder:
        main(data_folder(), Path(folder, "crowd.jpg"))
