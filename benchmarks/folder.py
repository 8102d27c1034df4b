"""`facefit detect` as a whole process, beside a dlib script and a MediaPipe script on the same cores.

    MEDIAPIPE_PYTHON=/path/to/python python -m benchmarks.folder DATA [--photos 10000] [--only PART ...]

The photos are 640×480 JPEGs of quality 90: a face of `300w/test`, 120 to 240 pixels in size, on a picture of
`no_faces/val`. Each of the 676 faces is made once and linked as often as needed. Linux only.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import numpy as np
from PIL import Image

import facefit
from benchmarks.common import table
from facefit.geometry import box_centres, box_sizes, tight_boxes
from facefit.images import read_image

PEERS = Path(__file__).parent / "peers"
SIZE = np.array([640, 480])
DLIB_SMALLEST = 80  # its detector's window
LADDER, FACES_A_STEP = range(30, 130, 10), 40
# A process's peak memory starts from its parent's, so a small parent has to ask.
PEAK = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


class Bench:
    def __init__(self, data, scratch, count, model):
        self.scratch, self.count, self.model, self.output = scratch, count, model, scratch / "out.csv"
        self.faces = facefit.read_dataset(data / "300w/test")
        self.backdrops = sorted((data / "no_faces/val").glob("*.jpg"))
        self.random = np.random.default_rng(0)
        sizes = self.random.uniform(120, 240, min(count, len(self.faces)))
        self.photos = [self.photo(index, size) for index, size in enumerate(sizes)]
        self.folder = self.fill("photos", self.photos, count)
        # Python may keep its byte code, as it does for an installed package.
        self.environment = os.environ | {
            "PYTHONDONTWRITEBYTECODE": "",
            "PYTHONPYCACHEPREFIX": str(scratch / "bytes"),
        }
        self.run(self.ours(self.folder / "0/0.jpg"))

    def photo(self, index, size):
        sample = self.faces[index]
        box, source = tight_boxes(sample.points), Image.open(sample.image).convert("RGB")
        scale = size / box_sizes(box)
        corner = self.random.uniform(0.75 * size, SIZE - 0.75 * size) - box_centres(box) * scale
        picture = Image.open(self.backdrops[index % len(self.backdrops)]).convert("RGB").resize(SIZE.tolist())
        resized = source.resize(np.multiply(source.size, scale).astype(int).tolist(), Image.LANCZOS)
        picture.paste(resized, corner.astype(int).tolist())
        return picture

    def fill(self, name, pictures, count):
        """A tree of `count` files, a thousand a folder."""
        paths = [self.scratch / f"{name}/{index // 1000}/{index}.jpg" for index in range(count)]
        for index, path in enumerate(paths):
            path.parent.mkdir(parents=True, exist_ok=True)
            if index < len(pictures):
                pictures[index].save(path, quality=90)
            else:
                os.link(paths[index % len(pictures)], path)
        return self.scratch / name

    def ours(self, source, *options):
        command = [sys.executable, "-m", "facefit", "detect", source, "-m", self.model]
        return [*command, "-o", self.output, "--overwrite", *options]

    def dlib(self, source):
        return [sys.executable, PEERS / "dlib_folder.py", source, self.output]

    def mediapipe(self, source):
        return [os.environ["MEDIAPIPE_PYTHON"], PEERS / "mediapipe_folder.py", source, self.output]

    def run(self, command, cores=None, **variables):
        """Seconds from start to exit, and the process."""
        pin = cores and (lambda: os.sched_setaffinity(0, cores))
        command, start = list(map(str, command)), time.perf_counter()
        done = subprocess.run(
            command, capture_output=True, text=True, env=self.environment | variables, preexec_fn=pin
        )
        if done.returncode:
            raise SystemExit(f"{' '.join(command)} failed:\n{done.stderr}")
        return time.perf_counter() - start, done

    def found(self):
        """The photos in which the last run found a face."""
        return {Path(row.partition(",")[0]) for row in self.output.read_text().splitlines()} - {Path("file")}


def mediapipe_smallest(bench):
    """It has no such setting: this is the least size at which it finds half of the faces."""
    pictures = [bench.photo(13 * index, size) for size in LADDER for index in range(FACES_A_STEP)]
    bench.run(bench.mediapipe(bench.fill("ladder", pictures, len(pictures))))
    found = Counter(LADDER[int(path.stem) // FACES_A_STEP] for path in bench.found())
    return min(size for size in LADDER if found[size] >= FACES_A_STEP / 2)


def peers(bench):
    smallest, folder = mediapipe_smallest(bench), bench.folder
    bench.run(bench.dlib(folder / "0/0.jpg"))
    runs = [("dlib", DLIB_SMALLEST, bench.dlib(folder)), ("MediaPipe", smallest, bench.mediapipe(folder))]
    runs += [
        ("facefit", size, bench.ours(folder, "--min-face", size))
        for size in sorted({40, DLIB_SMALLEST, smallest})
    ]
    rows, times = [], []
    for name, size, command in runs:
        times.append(seconds := bench.run(command)[0])
        rows.append((name, size, f"{len(bench.found()):,}", f"{seconds:.1f}", f"{bench.count / seconds:.0f}"))
    header = (
        f"{bench.count:,} photos, {len(os.sched_getaffinity(0))} cores",
        "Smallest face, px",
        "Photos with a face",
    )
    table(
        (*header, "Seconds", "Photos a second", "× dlib", "× MediaPipe"),
        (
            (*row, f"{times[0] / own:.2f}", f"{times[1] / own:.2f}")
            for row, own in zip(rows, times, strict=True)
        ),
    )


def threads(bench):
    cores, paths = sorted(os.sched_getaffinity(0)), sorted(bench.folder.rglob("*.jpg"))[:1000]
    one, two = (bench.run(bench.ours(bench.folder), cores[:count])[0] for count in (1, 2))
    start = time.perf_counter()
    for path in paths:
        read_image(path)
    decoding = (time.perf_counter() - start) / len(paths)
    table(
        (f"{bench.count:,} photos, default settings", ""),
        [
            ("One thread", f"{one:.1f} s"),
            ("Two threads", f"{two:.1f} s, {one / two:.2f}×"),
            (
                "Decoding",
                f"{decoding * 1e3:.2f} ms a photo, {decoding * bench.count / one:.0%} of one thread's run",
            ),
        ],
    )


def memory(bench):
    small, counts = [photo.reduce(4) for photo in bench.photos], (bench.count, 10 * bench.count)
    commands = ([sys.executable, "-c", PEAK, *bench.ours(bench.fill(f"small{n}", small, n))] for n in counts)
    peaks = [int(bench.run(command)[1].stdout) * 1024 / 1e6 for command in commands]
    rows = (
        (f"{count:,}", f"{peak:.0f} MB", f"{peak / peaks[0]:.2f}")
        for count, peak in zip(counts, peaks, strict=True)
    )
    table(("Photos of 160×120", "Peak resident memory", "Ratio"), rows)


def start(bench):
    photo = bench.folder / "0/0.jpg"
    times = [[bench.run(side(photo))[0] for side in (bench.ours, bench.dlib)] for _ in range(7)]
    ours, dlib = map(statistics.median, zip(*times, strict=True))
    first, done = bench.run(bench.ours(photo), NUMBA_CACHE_DIR=str(bench.scratch / "kernels"))
    table(
        ("One photo, whole process", "Seconds"),
        [
            ("facefit, median of 7", f"{ours:.2f}"),
            ("dlib, median of 7", f"{dlib:.2f}"),
            (
                f"facefit's first run, which {'says' if 'compiling' in done.stderr else 'does not say'} it compiles",
                f"{first:.1f}",
            ),
        ],
    )


def main():
    parts = {part.__name__: part for part in (peers, threads, memory, start)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--photos", type=int, default=10_000, help="memory is measured at ten times this too")
    parser.add_argument("--model", default="default")
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(options.data, Path(scratch), options.photos, options.model)
        for name in options.only:
            parts[name](bench)


if __name__ == "__main__":
    main()
