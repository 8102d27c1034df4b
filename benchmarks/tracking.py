"""The tracker beside MediaPipe's Face Mesh in tracking mode, both on one core.

    MEDIAPIPE_PYTHON=/path/to/python python -m benchmarks.tracking DATA [--memory] [--model NAME]

DATA holds `videos`, `300w/test` and `no_faces/val`. Made clips are 640×480 at 30 frames a second: labelled faces,
drawn at random, are set upright at a size of 160 pixels and moved over a photo, under fresh Gaussian noise of 4 grey
levels in each frame. Each row's function says how it is measured.
"""

import argparse
import os
import subprocess
import tempfile
from dataclasses import dataclass
from functools import cache, partial
from itertools import chain, pairwise
from pathlib import Path
from time import process_time

import numpy as np
from PIL import Image

import facefit
from benchmarks.common import one_core
from benchmarks.timing import ROUNDS
from facefit.evaluation.metrics import nme
from facefit.geometry import apply_transforms, fit_transforms, invert_transforms, rotations, unit_shapes
from facefit.images import read_image
from facefit.schemes import IBUG68
from facefit.video.read import Video

RATE, WIDTH, HEIGHT = 30, 640, 480
FACE, PATCH, NOISE = 160, 300, 4
SETTLE = 15  # frames at the start of a clip that are not measured
# Mesh points on the jaw, brows, nose, eyes and lips, in numbers like the 68 points'.
MESH = [
    *(127, 234, 93, 132, 58, 172, 150, 176, 152, 400, 379, 397, 288, 361, 323, 454, 356),
    *(70, 63, 105, 66, 107, 336, 296, 334, 293, 300, 168, 197, 5, 4, 98, 97, 2, 326, 327),
    *(33, 160, 158, 133, 153, 144, 362, 385, 387, 263, 373, 380),
    *(61, 39, 37, 0, 267, 269, 291, 405, 314, 17, 84, 181, 78, 82, 13, 312, 308, 317, 14, 87),
]
UPPER_LIDS, LOWER_LIDS = [37, 38, 43, 44], [41, 40, 47, 46]


@dataclass
class Actor:
    """A head, cut out as an RGBA patch, with its labels about the patch's centre and a photo to move over."""

    patch: np.ndarray
    points: np.ndarray
    backdrop: Image.Image

    def draw(self, centre, angle=0.0, closed=0.0, over=None):
        """A frame without noise, and the true points in it."""
        patch = Image.fromarray(self._blinking(closed) if closed else self.patch)
        corner = np.floor(centre).astype(int) - PATCH // 2
        forward = np.column_stack([rotations(np.array(angle)), centre - corner])
        back = invert_transforms(forward) + np.array([0, 0, PATCH // 2])
        patch = warped(patch, back) if angle or np.any(np.mod(centre, 1)) else patch
        frame = (over or self.backdrop).copy()
        frame.paste(patch, corner.tolist(), patch)
        return frame, apply_transforms(forward, self.points) + corner

    def _blinking(self, closed):
        """The skin above each eye, stretched down over that share of the eye."""
        patch, rows = self.patch.copy(), np.arange(PATCH)
        for eye in self.points[36:48].reshape(2, 6, 2) + PATCH // 2:
            for x in range(int(eye[0, 0]) + 1, int(eye[3, 0]) + 1):
                upper, lower = np.interp(x, *eye[:4].T), np.interp(x, *eye[[0, 5, 4, 3]].T)
                top, lash = upper - 0.06 * FACE, upper - 0.015 * FACE
                drop = closed * max(lower - upper, 0)
                source = np.interp(rows, [top, lash + drop, upper + drop], [top, lash, upper])
                lid = (rows > top) & (rows <= upper + drop + 0.5)
                for channel in range(3):
                    patch[lid, x, channel] = np.interp(source[lid], rows, self.patch[:, x, channel])
        return patch


def warped(picture, matrix):
    """A patch whose pixel (x, y) shows `matrix @ (x, y, 1)`. Pillow puts pixel centres at halves."""
    shifted = np.column_stack([matrix[:, :2], matrix[:, 2] + 0.5 - matrix[:, :2].sum(axis=1) / 2])
    return picture.transform((PATCH, PATCH), Image.AFFINE, shifted.ravel().tolist(), Image.BILINEAR)


def cast(faces, backdrops, count):
    dataset, random = facefit.read_dataset(faces), np.random.default_rng(0)
    upright = np.mean(unit_shapes(dataset.points), axis=0) * FACE
    radii = np.hypot(*((np.indices((PATCH, PATCH)) - PATCH // 2) / np.array([145, 118])[:, None, None]))
    photos, actors = sorted(backdrops.glob("*.jpg")), []
    for index in random.choice(len(dataset), count, replace=False):
        sample = dataset[int(index)]
        forward = fit_transforms(sample.points, upright)
        back = invert_transforms(forward + np.array([0, 0, PATCH // 2]))
        patch = np.array(warped(Image.fromarray(read_image(sample.image)).convert("RGBA"), back))
        patch[..., 3] = patch[..., 3] * np.clip(10 * (1 - radii), 0, 1)
        backdrop = Image.open(photos[len(actors)]).convert("RGB").resize((WIDTH, HEIGHT))
        actors.append(Actor(patch, apply_transforms(forward, sample.points), backdrop))
    return actors


@cache
def grain():
    return np.random.default_rng(0).normal(0, NOISE, 8 * HEIGHT * WIDTH).round().astype(np.int16).repeat(3)


def filmed(pictures):
    """Each picture with a stretch of a long run of noise, which starts at random."""
    random = np.random.default_rng(1)
    for picture in map(np.asarray, pictures):
        noise = grain()[3 * random.integers(7 * HEIGHT * WIDTH) :][: picture.size]
        yield (picture + noise.reshape(picture.shape)).clip(0, 255).astype(np.uint8)


@dataclass
class Run:
    """What one tracker made of a clip: for each frame a dictionary of points by id, and CPU seconds."""

    faces: list
    seconds: np.ndarray

    def near(self, centres):
        """The id (-1 for none) and points (NaN) of the face at each frame's centre, or at one for all."""
        ids, shapes = np.full(len(self.faces), -1), np.full((len(self.faces), 68, 2), np.nan)
        for number, centre in enumerate(np.broadcast_to(centres, (len(ids), 2))):
            for identity, points in self.faces[number].items():
                if np.hypot(*(points.mean(axis=0) - centre)) < FACE / 4:
                    ids[number], shapes[number] = identity, points
        return ids, shapes


def ours(model, frames, faces=1, smooth=True):
    """The tracker is not told how many faces there are."""
    tracker, found, seconds = facefit.Tracker(model, smooth=smooth), [], []
    for number, frame in enumerate(frames):
        start = process_time()
        result = tracker.update(frame, number / RATE)
        seconds.append(process_time() - start)
        found.append(dict(zip(result.ids.tolist(), result.points, strict=True)))
    return Run(found, np.array(seconds))


def mediapipe(process, frames, faces=1):
    """It has no ids: a face's place in its list stands in for one."""
    with tempfile.TemporaryDirectory() as folder:
        np.savez(path := Path(folder, "clip.npz"), frames=frames, faces=faces)
        print(path, file=process.stdin, flush=True)
        if not process.stdout.readline():
            raise SystemExit("MediaPipe stopped; is MEDIAPIPE_PYTHON an interpreter that has it?")
        with np.load(path) as result:
            shapes = result["points"][:, :, MESH]
            found = [{row: p for row, p in enumerate(frame) if np.isfinite(p).all()} for frame in shapes]
            return Run(found, result["seconds"])


CENTRE = np.array([WIDTH / 2, HEIGHT / 2])


def signing_clips(videos):
    for path in sorted(videos.glob("sign_*")):
        with Video(path) as video:
            yield [frame.rgb() for frame in video]


def signing(sides, videos):
    """CPU time of a call, as a mean over every frame of the signing clips, searches included; each frame counts at
    its quickest of a few rounds. Both sides get RGB frames that are already decoded. Also the number of ids in
    each clip, and the share of frames with a face.
    """
    runs = [[] for _ in sides]
    for frames in signing_clips(videos):
        for side, results in zip(sides, runs, strict=True):
            rounds = [side(frames) for _ in range(ROUNDS)]
            results.append(Run(rounds[0].faces, np.min([run.seconds for run in rounds], axis=0)))
    mine, theirs = (1000 * np.concatenate([run.seconds for run in results]).mean() for results in runs)
    ids = ", ".join(str(len(set(chain(*run.faces)))) for run in runs[0])
    shares = [np.mean([bool(faces) for run in results for faces in run.faces]) for results in runs]
    yield "Time a frame, signing clips", f"{mine:.2f} ms ({theirs / mine:.1f}×)", f"{theirs:.2f} ms"
    yield "Ids in each signing clip", ids, "has no ids"
    yield "Frames with a face, signing clips", *(f"{share:.1%}" for share in shares)


def movement(shapes):
    return np.linalg.norm(np.diff(shapes[SETTLE:], axis=0), axis=-1).mean()


def shared_means(table):
    """Each column's mean over the clips in which every column has the face throughout, and their number."""
    complete = np.isfinite(table).all(axis=1)
    return np.array(table)[complete].mean(axis=0), f"{complete.sum()} of {len(table)} faces"


def jitter(sides, actors):
    """Mean movement of the points from frame to frame on a still face. Face Mesh does not smooth, so its like is
    the raw fit.
    """
    table = []
    for actor in actors:
        frames = list(filmed([actor.draw(CENTRE)[0]] * 60))
        table.append(
            [movement(side(frames).near(CENTRE)[1]) for side in (partial(sides[0], smooth=False), *sides)]
        )
    (raw, smoothed, theirs), used = shared_means(table)
    yield f"Jitter without smoothing, {used}", f"{raw:.3f} px", f"{theirs:.3f} px"
    yield "Jitter with smoothing, the default", f"{smoothed:.3f} px", "does not smooth"


def lag(sides, actors):
    """A face rests, then moves at 4 px a frame. Lag is how far the mean of the points trails the truth, less the
    same at rest, over that speed. It is the mean over all moving frames, the first included.
    """
    centres = CENTRE + [[4 * max(number - SETTLE, 0) - 80, 0] for number in range(SETTLE + 31)]
    table = []
    for actor in actors:
        frames = list(filmed(actor.draw(centre)[0] for centre in centres))
        behind = [centres[:, 0] - side(frames).near(centres)[1][..., 0].mean(axis=1) for side in sides]
        table.append([(gap[SETTLE + 1 :].mean() - gap[5 : SETTLE + 1].mean()) / 4 for gap in behind])
    means, used = shared_means(table)
    yield f"Lag at 4 px a frame, {used}", *(f"{mean:z.2f} frames" for mean in means)


def blink(sides, actors):
    """The lids are drawn shut and open again in 150 ms, as a squared sine. Travel is the gap between the lids at
    rest less its smallest value. Smoothed travel is compared with raw travel, and both with the drawn travel.
    """
    closing = np.sin(np.pi * np.clip((np.arange(45) - 35) / (0.15 * RATE), 0, 1)).round(6) ** 2

    def opening(shapes):
        return (shapes[..., LOWER_LIDS, 1] - shapes[..., UPPER_LIDS, 1]).mean(axis=-1)

    table = []
    for actor in actors:
        frames = list(filmed(actor.draw(CENTRE, closed=closed)[0] for closed in closing))
        gaps = [opening(side(frames).near(CENTRE)[1]) for side in (partial(sides[0], smooth=False), *sides)]
        table.append(
            [opening(actor.points) * closing.max(), *(g[SETTLE:35].mean() - g[35:].min() for g in gaps)]
        )
    (drawn, raw, mine, theirs), used = shared_means(table)
    yield (
        f"Blink of 150 ms: travel that smoothing keeps, {used}",
        f"{mine / raw:.0%}",
        "does not smooth",
    )
    yield "Blink of 150 ms: share of the drawn travel", f"{mine / drawn:.0%}", f"{theirs / drawn:.0%}"


def drift(side, model, actors):
    """NME against the labels over the last 40 of 1,040 frames, in which a face circles and rocks by 15°. The fresh
    fit is `detect` on each of the same frames.
    """
    phases, table = np.arange(40) * 2 * np.pi / 40, []
    centres = CENTRE + np.column_stack([40 * np.cos(phases), 20 * np.sin(phases)])
    for actor in actors:
        pictures, truth = zip(*map(actor.draw, centres, np.radians(15) * np.sin(phases)), strict=True)
        frames = list(filmed(pictures * 3))
        followed = Run(side((frames * 9)[:1040]).faces[-40:], None)
        fresh = Run([dict(enumerate(model.detect(frame).points)) for frame in frames[40:80]], None)
        table.append([nme(run.near(centres)[1], np.array(truth), IBUG68).mean() for run in (followed, fresh)])
    (followed, fresh), used = shared_means(table)
    yield (
        f"NME after 1,000 frames, {used}",
        f"{followed:.2f} (fresh fit {fresh:.2f})",
        "not run",
    )


def crossing(sides, actors):
    """Two faces change places at 6 px a frame each; one passes fully behind the other. A pair is swapped if either
    face ends with the id that the other began with, and kept if both end with their own. Some patches hold
    part of a bystander's face, as their photos do.
    """
    paths = [CENTRE + [[way * 6 * (number - 28), 10 * way] for number in range(57)] for way in (1, -1)]
    ends = [[] for _ in sides]
    for back, front in zip(actors[::2], actors[1::2], strict=True):
        pictures = (front.draw(b, over=back.draw(a)[0])[0] for a, b in zip(*paths, strict=True))
        frames = list(filmed(pictures))
        for side, results in zip(sides, ends, strict=True):
            run = side(frames, faces=2)
            results.append([run.near(path)[0][[2, -1]] for path in paths])
    cells = []
    for first, last in (np.moveaxis(results, -1, 0) for results in ends):
        swapped, kept = ((first >= 0) & (first == ids) for ids in (last[:, ::-1], last))
        cells.append(f"{swapped.any(axis=1).sum()} swapped, {kept.all(axis=1).sum()} kept")
    yield f"Two faces pass, {len(actors) // 2} pairs", *cells


def newcomer(sides, actors):
    """While one face is followed a second appears, a frame later in each clip; the delay until it is given."""
    left, right, delays = CENTRE - [150, 0], CENTRE + np.array([150, 0]), []
    for wait, (first, second) in enumerate(pairwise(actors), 1):
        alone = first.draw(left)[0]
        frames = list(filmed([alone] * wait + [second.draw(right, over=alone)[0]] * 20))
        seen = [side(frames, faces=2).near(right)[0][wait:] >= 0 for side in sides]
        delays.append([frame.argmax() / RATE if frame.any() else np.nan for frame in seen])
    cells = [f"at most {np.nanmax(d):.2f} s; {np.isnan(d).sum()} missed" for d in np.transpose(delays)]
    yield f"A new face, {len(delays)} clips", *cells


def memory(model, actors):
    """Resident memory after 10,000 and 100,000 frames of 160×120, in which faces come, go and are replaced."""
    shots = [[actor.draw(CENTRE)[0]] * 95 + [actor.backdrop] * 5 for actor in actors[:4]]
    frames = [np.asarray(picture.reduce(4)) for shot in shots for picture in shot]
    tracker, sizes = facefit.Tracker(model), []
    for number in range(1, 100_001):
        tracker.update(frames[number % len(frames)], number / RATE)
        if number in (10_000, 100_000):
            sizes.append(
                int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 1e6
            )
    yield "Memory after 10,000 and 100,000 frames", "{:.1f} MB, {:.1f} MB".format(*sizes), "not run"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--model", default="default")
    parser.add_argument("--memory", action="store_true", help="add the row of 100,000 frames")
    options = parser.parse_args()
    one_core()  # MediaPipe's process inherits the core
    model = facefit.load(options.model)
    actors = cast(options.data / "300w/test", options.data / "no_faces/val", 24)
    ours(model, filmed([actors[0].draw(CENTRE)[0]] * 3))  # loading the kernels is not timed
    command = [os.environ["MEDIAPIPE_PYTHON"], Path(__file__).parent / "peers/mediapipe_video.py"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, text=True, **pipes) as process:
        sides = partial(ours, model), partial(mediapipe, process)
        print("| | facefit | MediaPipe |\n|---|---|---|")
        for row in chain(
            signing(sides, options.data / "videos"),
            jitter(sides, actors[:12]),
            lag(sides, actors[:12]),
            blink(sides, actors[:12]),
            drift(sides[0], model, actors[:12]),
            crossing(sides, actors),
            newcomer(sides, actors[:16]),
            memory(model, actors) if options.memory else (),
        ):
            print("| " + " | ".join(row) + " |", flush=True)


if __name__ == "__main__":
    main()
