"""Blinks in real clips beside MediaPipe's `eyeBlink`; how far they move the pose; and `measure` on a long video.

WORK holds the public photos. Sections: blinks, pose, hour.
"""

import os
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

import av
import numpy as np
from PIL import Image
from scipy.ndimage import find_objects, label

import facefit
from benchmarks.blink_labels import HELD_OUT, LABELS, TUNING, Labels, Span
from benchmarks.common import run_peer, table, wanted, work_folder
from facefit.measuring.events import BLINK
from facefit.measuring.people import people_of
from facefit.measuring.signals import Recorder
from facefit.video.read import Video
from weights.sources import MEDIAPIPE, TALKING

SLACK = 2  # frames by which a reported blink may miss a labelled one
LONGEST_BLINK = 0.5  # seconds over MediaPipe's threshold
THRESHOLDS = np.arange(0.1, 0.9, 0.025)
BESIDE = 4  # frames before and after a blink, whose mean pose it is compared with
VARIANTS = {"as they are": (1, None), "at half the frame rate": (2, None), "at 320 px": (1, 320)}


def clip(name: str, every: int = 1, side: int | None = None) -> tuple[list[np.ndarray], np.ndarray]:
    """RGB frames, shrunk to this longer side, and their times."""
    frames, times = [], []
    with Video(TALKING.folder(work_folder()) / f"{name}.mp4") as video:
        for frame in video:
            if frame.number % every == 0:
                picture = Image.fromarray(frame.rgb())
                picture.thumbnail((side, side) if side else picture.size, Image.Resampling.BILINEAR)
                frames.append(np.asarray(picture))
                times.append(frame.time)
    return frames, np.array(times)


def our_blinks(frames: list[np.ndarray], times: np.ndarray) -> list[Span]:
    tracker, recorder = facefit.Tracker(), Recorder()
    for frame, time in zip(frames, times, strict=True):
        recorder.add(time, tracker.update(frame, time))
    events = [event for person in people_of("", recorder) for event in person.events if event.event == BLINK]
    return [
        (times.searchsorted(event.start - 1e-3), times.searchsorted(event.end - 1e-3) - 1) for event in events
    ]


def their_blinks(scores: np.ndarray, times: np.ndarray, threshold: float) -> list[Span]:
    """Runs in which both eyes' scores are over the threshold."""
    is_shut = (
        scores[:, [facefit.EXPRESSIONS.index(f"eyeBlink{side}") for side in ("Left", "Right")]] > threshold
    )
    runs = (run for (run,) in find_objects(label(is_shut.all(axis=1))[0]))
    return [
        (run.start, run.stop - 1) for run in runs if times[run.stop - 1] - times[run.start] < LONGEST_BLINK
    ]


def tally(found: list[Span], labels: Labels, every: int) -> np.ndarray:
    """Hits, false blinks and misses. A labelled blink is hit once."""
    left, n_false = list(labels.blinks), 0
    for first, last in found:

        def touched(spans: list[Span]) -> list[Span]:
            return [s for s in spans if s[0] - SLACK <= last * every and first * every <= s[1] + SLACK]  # noqa: B023

        if hit := touched(left):
            left.remove(hit[0])
        else:
            n_false += not touched(labels.unclear)
    return np.array([len(labels.blinks) - len(left), n_false, len(left)])


def f1(counts: np.ndarray) -> np.ndarray:
    return 2 * counts[..., 0] / (counts[..., 0] + counts.sum(axis=-1))


def blinks() -> Iterator[list[object]]:
    halves = [("tuning", TUNING, "as they are"), *(("held out", HELD_OUT, variant) for variant in VARIANTS)]
    for half, names, variant in halves:
        every, side = VARIANTS[variant]
        ours, theirs = 0, 0
        for name in names:
            frames, times = clip(name, every, side)
            ours += tally(our_blinks(frames, times), LABELS[name], every)
            task = ("expressions", MEDIAPIPE.file(work_folder()).resolve(), frames, times.tolist())
            scores = run_peer("mediapipe_landmarker", task, os.environ["MEDIAPIPE_PYTHON"])
            theirs += np.array(
                [tally(their_blinks(scores, times, t), LABELS[name], every) for t in THRESHOLDS]
            )
        yield [f"{half}, {variant}", *ours, f"{f1(ours):.2f}", f"{f1(theirs).max():.2f}"]


def pose_changes(names: list[str]) -> np.ndarray:
    """(blinks, 2, 3) the unsmoothed pose in the middle of each blink, less the mean of before and after; and the same
    just afterwards, which shows how much these heads move anyway."""
    changes = []
    for name in names:
        tracked = facefit.track(TALKING.folder(work_folder()) / f"{name}.mp4", smooth=False, largest=True)
        poses = np.concatenate([faces.pose for _, faces in tracked])
        for first, last in LABELS[name].blinks:
            frames = np.array([first - BESIDE, (first + last) // 2, last + BESIDE])
            both = np.minimum([frames, frames + np.ptp(frames)], len(poses) - 1)
            changes.append([-0.5, 1, -0.5] @ poses[both])
    return np.array(changes)


def write_long(path: Path, minutes: float) -> None:
    """One clip's packets, over and over."""
    with av.open(TALKING.folder(work_folder()) / "d9.mp4") as source, av.open(path, "w") as target:
        video = source.streams.video[0]
        stream = target.add_stream_from_template(video)
        packets = [(bytes(p), p.pts, p.dts, p.is_keyframe) for p in source.demux(video) if p.size]
        for start in range(0, int(60 * minutes / video.time_base), video.duration):
            for content, pts, dts, is_key in packets:
                packet = av.Packet(content)
                packet.pts, packet.dts, packet.time_base = start + pts, start + dts, video.time_base
                packet.stream, packet.is_keyframe = stream, is_key
                target.mux(packet)


def hour(folder: Path) -> Iterator[list[object]]:
    for minutes in 6, 60:
        write_long(video := folder / f"{minutes}.mp4", minutes)
        outputs = ["--events", folder / "events.csv", "--report", folder / "page.html"]
        row: list[object] = [minutes]
        for command, more in ("track", []), ("measure", outputs):
            start = perf_counter()
            words = [
                sys.executable,
                "-m",
                "facefit",
                command,
                video,
                "-o",
                folder / f"{command}.csv",
                "--overwrite",
            ]
            with subprocess.Popen([*words, *more], stderr=subprocess.DEVNULL) as run:
                _, status, usage = os.wait4(run.pid, 0)
            assert status == 0
            row += [f"{perf_counter() - start:.1f}", f"{usage.ru_maxrss / 1000:.0f}"]
        yield row


if __name__ == "__main__":
    if wanted("hour"):  # first, since a child's peak memory starts at its parent's
        with TemporaryDirectory() as temporary:
            table(["Minutes", "`track`, s", "peak, MB", "`measure`, s", "peak, MB"], hour(Path(temporary)))
    if wanted("blinks"):
        table(["Blinks", "found", "false", "missed", "F1", "MediaPipe's F1"], blinks())
    if wanted("pose"):
        changes, anyway = pose_changes(HELD_OUT).swapaxes(0, 1)
        rows = {"mean": changes.mean(axis=0), "median size": np.median(np.abs(changes), axis=0)}
        rows["median size just afterwards"] = np.median(np.abs(anyway), axis=0)
        heading = [f"Change of pose in {len(changes)} held-out blinks, °", "pitch", "yaw", "roll"]
        table(heading, ([name, *(f"{value:z.2f}" for value in values)] for name, values in rows.items()))
