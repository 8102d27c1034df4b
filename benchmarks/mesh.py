"""The whole face beside MediaPipe's Face Landmarker. Sections: agreement, labels, winks, renders, jaw, speed.

MODEL names the model. WORK holds the public photos and the renders.
All but `speed` need the packages of `weights/requirements.txt`.
"""

import os
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

import facefit
from benchmarks.common import data_folder, one_core, run_peer, table, wanted, work_folder
from benchmarks.mapping import read_as_68
from benchmarks.timing import PASSES, milliseconds, tracked_milliseconds
from facefit.evaluation.metrics import nme, normalizers
from facefit.geometry import box_centres
from facefit.mesh import PUPILS
from facefit.pose import pose_matrices
from facefit.schemes import IBUG68
from facefit.training.data.synthetic.edits import DROPPED_JAW
from facefit.training.data.synthetic.face import Face
from weights.mesh.teacher import MeshTeacher
from weights.sources import FG_NET, MEDIAPIPE, WINKS
from weights.tables import Table, kept, rows_of
from weights.upright import face_frame, open_colour

MODEL = facefit.load(os.environ.get("MODEL", "default"))
VARYING = 0.05  # the deviation of an expression that counts
NAMED = ("eyeBlinkLeft", "eyeBlinkRight", "jawOpen", "mouthSmileLeft", "mouthSmileRight")
FG_NET_PUPILS = [31, 36]
UNCLEAR_WINKS = ("subject01", "subject07", "subject13")
YAWS = ((0, 30), (30, 60), (60, 93))
FIRST_MARGIN = 1.7  # of MediaPipe's first crop, around 68 points
REFINEMENTS = 2

Row = list[object]


def mediapipe(name: str, images: list[Path], points: np.ndarray) -> Table:
    """Its `mesh` and `expressions`, from a crop around the points and then from its own."""

    def look() -> Table:
        teacher, meshes = MeshTeacher(work_folder()), []
        for image, rough in zip(images, points, strict=True):
            looks, _ = teacher.looks(open_colour(image), face_frame(rough, FIRST_MARGIN), REFINEMENTS)
            meshes.append(looks[-1])
        return {"mesh": np.array(meshes), "expressions": np.array([teacher.expressions(m) for m in meshes])}

    return kept(work_folder() / f"mesh/measured/{name}.npz", look)


def both(name: str, dataset: facefit.Dataset) -> tuple[facefit.Faces, Table]:
    ours = facefit.Faces.joined([MODEL.align(s.image, s.box, mesh=True) for s in dataset])
    return ours, mediapipe(name, [sample.image for sample in dataset], dataset.points)


def agreement(test: facefit.Dataset) -> Iterator[Row]:
    ours, theirs = both("test", test)
    misses = 100 * (ours.mesh - theirs["mesh"]) / normalizers(test.points, IBUG68)[:, None, None]
    for name, distances in (
        ("x and y", np.linalg.norm(misses[..., :2], axis=-1)),
        ("z", np.abs(misses[..., 2])),
    ):
        yield [
            f"Mesh, {name}: % of the eye span, the median face's mean",
            f"{np.median(distances.mean(axis=1)):.2f}",
        ]
    pairs = zip(ours.expressions.T, theirs["expressions"].T, strict=True)
    correlations = np.array([np.corrcoef(pair)[0, 1] for pair in pairs])
    varies = theirs["expressions"].std(axis=0) > VARYING
    yield [
        f"Median correlation of the {varies.sum()} expressions that vary",
        f"{np.median(correlations[varies]):.3f}",
    ]
    yield [
        ", ".join(NAMED),
        ", ".join(f"{correlations[facefit.EXPRESSIONS.index(name)]:.3f}" for name in NAMED),
    ]


def labels(data: Path, test: facefit.Dataset) -> Iterator[Row]:
    training = facefit.read_dataset(data / "300w/train")
    known, unknown = (
        (ours.mesh, theirs["mesh"]) for ours, theirs in (both("train", training), both("test", test))
    )
    mapped = (
        read_as_68(a[..., :2].astype(float), training.points, b[..., :2])
        for a, b in zip(known, unknown, strict=True)
    )
    yield [
        "300W test: NME of the mesh, mapped to 68 points",
        *(f"{nme(p, test.points, IBUG68).mean():.2f}" for p in mapped),
    ]

    folder = FG_NET.folder(work_folder())
    files = {file.stem.lower(): file for file in folder.glob("points/*.pts")}
    found = {image: MODEL.detect(image, mesh=True)[:1] for image in FG_NET.pictures(work_folder())}
    images = [image for image, faces in found.items() if faces and image.stem.lower() in files]
    pupils = np.array(
        [np.loadtxt(files[i.stem.lower()], skiprows=3, max_rows=68)[FG_NET_PUPILS] - 1 for i in images]
    )
    ours = facefit.Faces.joined([found[image] for image in images])
    meshes = (ours.mesh, mediapipe(f"fg_net-{len(images)}", images, ours.points)["mesh"])
    spans = normalizers(ours.points, IBUG68)[:, None]
    errors = [100 * np.linalg.norm(mesh[:, PUPILS, :2] - pupils, axis=-1) / spans for mesh in meshes]
    for name, average in ("median", np.median), ("mean", np.mean):
        yield [
            f"FG-NET, {len(images)} faces: pupils' {name} error, % of the eye span",
            *(f"{average(e):.2f}" for e in errors),
        ]


def winks() -> Iterator[Row]:
    """The closed eye is the person's left."""
    files = [file for file in WINKS.folder(work_folder()).iterdir() if file.stem not in UNCLEAR_WINKS]
    faces = facefit.Faces.joined([MODEL.detect(Image.open(file), mesh=True)[0] for file in files])
    left, right = (faces.expressions[:, facefit.EXPRESSIONS.index(name)] for name in NAMED[:2])
    yield ["Winks on the right side", f"{(left > right).sum()} of {len(files)}"]


def renders(data: Path) -> Iterator[Row]:
    """From `detect`, on the held-out renders. Gaze counts wherever one is given."""
    from weights.open.build import Open
    from weights.open.renders import renders

    truth = renders(Open(work_folder()))
    truth = rows_of(truth, truth["measures"])
    found = [MODEL.detect(work_folder() / image, mesh=True) for image in truth["image"]]
    is_found = np.array(list(map(bool, found)))
    middles = truth["mesh"][..., :2].mean(axis=1)
    nearest = (
        f[int(np.linalg.norm(box_centres(f.boxes) - m, axis=1).argmin())]
        for f, m in zip(found, middles, strict=True)
        if f
    )
    faces, yaws, truth = (
        facefit.Faces.joined(list(nearest)),
        np.abs(truth["pose"][:, 1]),
        rows_of(truth, is_found),
    )
    spans = np.linalg.norm(truth["mesh"][:, 33] - truth["mesh"][:, 263], axis=-1)
    distances = 100 * np.linalg.norm((faces.mesh - truth["mesh"])[..., :2], axis=-1).mean(axis=1) / spans
    ours, exact = (
        pose_matrices(np.pad(gaze[:, :2], [(0, 0), (0, 1)]))[..., 2] for gaze in (faces.gaze, truth["gaze"])
    )
    angles = np.degrees(np.arccos((ours * exact).sum(axis=1).clip(-1, 1)))
    for least, most in (*YAWS, (YAWS[0][0], YAWS[-1][1])):
        is_in = (least <= yaws) & (yaws < most)
        own = is_in[is_found]
        figures = (np.median(distances[own]), np.nanmean(angles[own]), np.nanmedian(angles[own]))
        shares = (f"{share.mean():.0%}" for share in (is_found[is_in], np.isfinite(angles[own])))
        yield [f"{least} to {most}", is_in.sum(), *shares, *(f"{figure:.1f}" for figure in figures)]


def jaw(test: facefit.Dataset) -> Iterator[Row]:
    """Each test face with parted lips, before and after its jaw is dropped by a warp."""
    random, changes = np.random.default_rng(0), []
    for sample in test:
        face = Face(np.array(open_colour(sample.image)), sample.points.copy(), np.zeros(68), IBUG68)
        if DROPPED_JAW.suits(face):
            before = MODEL.align(face.image, sample.box).pose[0]
            DROPPED_JAW.apply(face, random)
            changes.append(MODEL.align(face.image, sample.box).pose[0] - before)
    yield [
        f"Mean size of the change of pitch, yaw and roll under {len(changes)} drawn open jaws, °",
        ", ".join(f"{x:.2f}" for x in np.abs(changes).mean(axis=0)),
    ]


def speed(data: Path, test: facefit.Dataset) -> Iterator[Row]:
    from benchmarks.speed import PHOTOS, scenes
    from benchmarks.tracking import RATE, signing_clips

    one_core()
    photos, clips = scenes(test, data, *PHOTOS[0]), list(signing_clips(data / "videos"))
    model = MEDIAPIPE.file(work_folder()).resolve()
    sides = {
        "A photo of 640×480": (
            partial(milliseconds, partial(MODEL.detect, mesh=True), photos),
            ("photos", model, photos),
        ),
        "A tracked frame": (
            partial(tracked_milliseconds, partial(facefit.Tracker, MODEL, mesh=True), clips, RATE),
            ("clips", model, clips, RATE),
        ),
    }
    for name, (ours, task) in sides.items():
        theirs = partial(run_peer, "mediapipe_landmarker", task, os.environ["MEDIAPIPE_PYTHON"])
        times = np.array([[ours(), theirs()] for _ in range(PASSES)])
        yield [
            name,
            *(f"{time:.2f}" for time in times.min(axis=0)),
            f"{(times[:, 1] / times[:, 0]).min():.1f}",
        ]


def main(data: Path) -> None:
    test = facefit.read_dataset(data / "300w/test")
    for section, heading, rows in (
        ("agreement", ["Against MediaPipe, on 300W test", ""], agreement(test)),
        ("labels", ["Against people's labels", "facefit", "MediaPipe"], labels(data, test)),
        ("winks", ["", ""], winks()),
        (
            "renders",
            ["Yaw, °", "renders", "found", "with a gaze", "mesh, median", "gaze, mean °", "median °"],
            renders(data),
        ),
        ("jaw", ["", ""], jaw(test)),
        ("speed", ["With everything on", "facefit, ms", "MediaPipe, ms", "times as fast"], speed(data, test)),
    ):
        if wanted(section):
            table(heading, rows)


if __name__ == "__main__":
    main(data_folder())
