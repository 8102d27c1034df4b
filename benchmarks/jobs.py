"""Whether stopped jobs resume to a clean run's output, and how a job's time and memory grow with its items.

python -m benchmarks.jobs [kills] [growth] [memory]

Times are processor time. It needs no data.
Each run is a fork of this process, so that signals land in the work and not in the imports.
"""

import json
import os
import random
import shutil
import signal
import sys
import tempfile
import time
import traceback
from collections import Counter
from contextlib import chdir
from importlib import import_module
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

import av
import numpy as np
from PIL import Image

import facefit
from benchmarks.common import table
from facefit.cli import main

PHOTO = Path(__file__).parents[1] / "tests/data/astronaut.jpg"
KILLS = 200
SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGKILL)
SECOND_SIGNAL_SECONDS = 0.02  # at most this long after the first, so that it falls in the clean-up
COMMANDS = (
    "detect photos -o out/faces.json --draw out/drawn",
    "track clips -o out/all.json --draw out/drawn",
    "crop photos -o out",
    "detect photos -o out/faces.xml",
    "track clips -o out --format json",
    "detect photos -o out/faces.csv",
    "track clips/0.mp4 -o out/one.csv --draw out/one.mp4",
    "crop photos -o out --preset dlib --jpeg",
    "detect photos -o out/pts",
    "detect photos --draw out",
)
GROWTH = (
    ("detect photos -o out/faces.csv --draw out/drawn", 500),
    ("crop photos -o out", 500),
    ("track clips -o out --draw out", 200),
)


def head(shift=0):
    return np.asarray(Image.open(PHOTO))[40 + shift : 200 + shift, 140:300]


def write_clip(path, frames, shift=0):
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", 25, width=160, height=160)
        for number in range(frames):
            picture = np.ascontiguousarray(head(shift + number))
            container.mux(stream.encode(av.VideoFrame.from_ndarray(picture, format="rgb24")))
        container.mux(stream.encode())


def start(command):
    """Fork a run, with its standard output and standard error in files of the working folder."""
    sys.stdout.flush()
    if process := os.fork():
        return process
    status = 99
    try:
        for name, number in (("stdout", 1), ("stderr", 2)):
            os.dup2(os.open(name, os.O_WRONLY | os.O_CREAT | os.O_TRUNC), number)
        main(command.split())
    except SystemExit as stop:
        status = stop.code or 0
    except KeyboardInterrupt:  # before or after the command, where a real process would just end
        status = 128 + signal.SIGINT
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(status)


class Ended(NamedTuple):
    status: int  # as a shell gives it
    cpu_seconds: float
    peak_mb: float


def finish(process):
    _, status, usage = os.wait4(process, 0)
    code = os.waitstatus_to_exitcode(status)
    return Ended(
        128 - code if code < 0 else code, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6
    )


def complete(command):
    ended = finish(start(command))
    log = Path("stderr").read_text()
    assert ended.status in (0, 1) and "Found" in log, log
    return ended


def warm_up():
    """Load what the runs need, once for all forks."""
    for module in ("runner", "detect", "crop", "track", "annotations"):
        import_module(f"facefit.batch.{module}")

    facefit.Tracker(facefit.load()).update(head())
    assert facefit.load().fingerprint
    # A fork that has no handler of its own yet must die as a new process would.
    signal.signal(signal.SIGINT, signal.SIG_DFL)


def outputs():
    """Every file that a run has left, hidden ones too, but not its journal."""
    files = (path for path in Path("out").rglob("*") if path.is_file())
    kept = (path for path in files if not any(part.endswith(".facefit") for part in path.parts))
    return {path: path.read_bytes() for path in (*kept, Path("stdout"))}


def is_whole(path, content):
    try:
        if path.name.startswith("."):
            return False
        if path.suffix == ".json":
            json.loads(content)
        elif path.suffix == ".xml":
            ElementTree.fromstring(content)
        elif path.suffix == ".mp4":
            with av.open(str(path)) as container:
                return len(list(container.decode(video=0))) == container.streams.video[0].frames > 0
        elif path.suffix in (".png", ".jpg"):
            Image.open(path).load()
        else:
            return not content or content.endswith(b"}\n" if path.suffix == ".pts" else b"\n")
    except (ValueError, OSError, SyntaxError, av.FFmpegError):
        return False
    return True


def make_inputs(photos, clips, frames):
    Path("photos/sub").mkdir(parents=True)
    for index in range(photos):
        picture = np.hstack([head(index % 20)] * (index % 3)) if index % 3 else np.zeros((64, 64), np.uint8)
        Image.fromarray(picture).save(f"photos/{'sub/' * (index % 2)}{index}.jpg")
    Path("photos/bad.jpg").write_text("no picture")
    Path("clips").mkdir()
    for index in range(clips):
        write_clip(f"clips/{index}.mp4", frames, index)


def stop_once(command, number, delay, chance):
    """Signal a run, and one time in two again during its clean-up. Gives whether it was still running, and faults."""
    Path("stdout").write_bytes(b"")
    Path("stderr").write_bytes(b"")
    process = start(command)
    time.sleep(delay)
    os.kill(process, number)
    if number != signal.SIGKILL and chance.random() < 0.5:
        time.sleep(chance.uniform(0, SECOND_SIGNAL_SECONDS))
        os.kill(process, number)
    status = finish(process).status
    log = Path("stderr").read_text()
    faults = [f"status {status}: {log}"] if status not in (0, 1, 128 + number) or "Traceback" in log else []
    if number != signal.SIGKILL:
        faults += [
            f"{path} is not whole" for path, content in outputs().items() if not is_whole(path, content)
        ]
    return status == 128 + number, faults


def kills(count, photos=60, clips=3, frames=20):
    """Stop runs at seeded moments until `count` signals have hit a running one, and resume each.

    One run in four is itself resuming, after the first of its inputs has been added to a finished output.

    Returns:
        The number of hits for each command and signal, and a line for each fault.
    """
    warm_up()
    hits = Counter()
    faults = []
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        make_inputs(photos, clips, frames)
        clean = {}
        seed = 0
        while hits.total() < count:
            seed += 1
            chance = random.Random(seed)
            command = COMMANDS[hits.total() % len(COMMANDS)]
            number = SIGNALS[hits.total() % len(SIGNALS)]
            shutil.rmtree("out", ignore_errors=True)
            if command not in clean:
                began = time.perf_counter()
                complete(command)
                clean[command] = time.perf_counter() - began, outputs()
                shutil.rmtree("out")
            seconds, expected = clean[command]
            is_extending = chance.random() < 0.25 and "0.mp4" not in command
            if is_extending:
                first = Path("clips/0.mp4" if "clips" in command else "photos/2.jpg")
                first.rename("aside")
                complete(command)
                Path("aside").rename(first)
            stopped = f"{command} --resume" if is_extending else command
            is_hit, found = stop_once(stopped, number, chance.uniform(0, seconds), chance)
            hits[command.split()[0], number.name] += is_hit
            finish(start(f"{command} --resume"))
            if outputs() != expected:
                found.append(f"resumed to another output: {Path('stderr').read_text()}")
            faults += [f"seed {seed}, {command}, {number.name}: {fault}" for fault in found]
    return hits, faults


def link_inputs(count):
    """Many photos and clips of one frame, in folders of a hundred."""
    Image.fromarray(head()).save("photo.jpg")
    write_clip("clip.mp4", 1)
    for source, top in (("photo.jpg", "photos"), ("clip.mp4", "clips")):
        for index in range(count):
            target = Path(top, f"{index // 100:04}", f"{index:06}{Path(source).suffix}")
            if index % 100 == 0:
                target.parent.mkdir(parents=True)
                first = shutil.copy(source, target)
            else:
                os.link(first, target)


def runs(command, count, options):
    """Several runs on the same outputs, one with each option."""
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        link_inputs(count)
        return [complete(f"{command} {option}") for option in options]


def growth():
    for command, count in GROWTH:
        few, many = (runs(command, n, ("", "--overwrite", "--resume")) for n in (count, 10 * count))
        pairs = ((a.cpu_seconds, b.cpu_seconds) for a, b in zip(few, many, strict=True))
        cells = (f"{a:.2f} → {b:.2f} s, {b / a:.1f}×" for a, b in pairs)
        yield f"`{command}`", f"{count:,} → {10 * count:,}", *cells


def memory():
    for count in (10_000, 100_000):
        measured = runs("detect photos -o out/faces.csv --box whole", count, ("", "--resume"))
        yield f"{count:,}", *(f"{run.peak_mb:.0f} MB, {run.cpu_seconds:.1f} s" for run in measured)


if __name__ == "__main__":
    sections = sys.argv[1:] or ("kills", "growth", "memory")
    warm_up()
    faults = []
    if "kills" in sections:
        hits, faults = kills(KILLS)
        names = [number.name for number in SIGNALS]
        rows = (
            [command, *(hits[command, name] for name in names)] for command in ("detect", "track", "crop")
        )
        table(["Runs stopped", *names], rows)
        print("", *faults, f"{len(faults)} fault(s) in {hits.total()} kills", sep="\n")
    if "growth" in sections:
        table(["Command", "Items", "First run", "`--overwrite`", "`--resume`"], growth())
    if "memory" in sections:
        table(["Photos", "First run", "`--resume`"], memory())
    sys.exit(bool(faults))
