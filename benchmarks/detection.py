"""Finding faces, beside YuNet and MediaPipe's detectors. Sections: crowds, photos, masks, clips.

WORK names the folder that `weights.sources` filled. YuNet needs its makers' `yuface` package.
"""

import csv
import os
from functools import partial
from itertools import chain
from pathlib import Path

import numpy as np
from PIL import Image

import facefit
from benchmarks.common import data_folder, run_peer, table, wanted, work_folder
from benchmarks.recall import MIN_FACE, RATES, hits
from facefit.evaluation.metrics import FAILURE_NME, nme
from facefit.geometry import box_sizes
from facefit.images import image_size
from facefit.modelfile.bundle import BUNDLED
from facefit.training.scenes import read_scene
from facefit.video.read import Video
from weights.default.boxes import wider_boxes
from weights.default.find import yunet, yunet_on_small
from weights.sources import MEASURING, PETS, PROFILE_CLIP, REAL_MASKS, SKIN_TYPES, TALKING, WIDER
from weights.upright import open_colour

SKIN_GROUPS = {"I, II": ("I", "II"), "III, IV": ("III", "IV"), "V, VI": ("V", "VI")}
LEAST_MASKED = 100  # pixels of a picture's shorter side
YUNET_DEFAULT = 0.5
PROFILE_FRAMES = slice(43, 82)
LEAST_PROFILE = 130  # pixels: the audience behind it is smaller
YUNET_SIDE = 320  # of the portraits that it is given: it is made for faces of up to 300 pixels


def detector_alone(picture: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    found = facefit.load().search.detector.find(picture, MIN_FACE, -5)
    return found.logits, found.boxes


def with_fit(model: facefit.Model, picture: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    faces = model.detect(picture, min_face=MIN_FACE, min_confidence=0)
    return faces.confidence, faces.boxes


def crowds(work: Path) -> None:
    boxed = [scene for scene in wider_boxes(work) if WIDER.tenth(work, scene.picture) == MEASURING]
    scenes = [read_scene(*scene[:3]) for scene in boxed]
    places = {
        f"images/{scene.picture.relative_to(WIDER.folder(work)).as_posix()}": n
        for n, scene in enumerate(boxed)
    }
    with SKIN_TYPES.file(work).open(encoding="utf-8") as file:
        typed = [row for row in csv.DictReader(file) if row["file"] in places]
    groups = [
        [(places[row["file"]], int(row["face"])) for row in typed if row["perceived_skin"] in types]
        for types in SKIN_GROUPS.values()
    ]

    def row(name: str, find: object, *, in_grey: bool = False) -> list[str]:
        found = hits(scenes, (find((scene.in_grey() if in_grey else scene).picture) for scene in scenes))
        by_skin = (np.nanmean([found[scene][face, 0] for scene, face in group]) for group in groups)
        return [name, *(f"{share:.3f}" for share in (*np.nanmean(np.concatenate(found), axis=0), *by_skin))]

    rows = [row(f"{name}, `detect`", partial(with_fit, facefit.load(name))) for name in BUNDLED]
    rows.append(row("default, in grey", partial(with_fit, facefit.load()), in_grey=True))
    rows.append(row("the detector alone", detector_alone))
    rows.append(row("YuNet", partial(yunet, least=0.2)))
    skins = (
        f"skin types {name} ({len(group)} faces)" for name, group in zip(SKIN_GROUPS, groups, strict=True)
    )
    table(["WIDER val", *(f"recall at {rate} false faces an image" for rate in RATES), *skins], rows)


def photos(data: Path, work: Path) -> None:
    test = facefit.read_dataset(data / "300w/test")
    pets = [path for path in PETS.pictures(work) if PETS.tenth(work, path) == MEASURING]
    rows = []
    for name in BUNDLED:
        detect = facefit.load(name).detect
        fitted = [(nme(detect(s.image).points, s.points, test.scheme) <= FAILURE_NME).any() for s in test]
        false = (
            np.mean([len(detect(path)) for path in paths]) for paths in (data.glob("no_faces/val/*"), pets)
        )
        crews = (detect(data / "photos/crew_3.jpg"), detect(data / "photos/crew_13.jpg", any_rotation=True))
        rows.append([name, f"{np.mean(fitted):.1%}", *(f"{mean:.3f}" for mean in false), *map(len, crews)])
    heading = ["300W test found and fitted", "faces a photo without any", "faces a photo of a cat or dog"]
    table(["Default settings", *heading, "crew of 3", "crew of 13, any rotation"], rows)


def masks(work: Path) -> None:
    paths = [path for path in REAL_MASKS.pictures(work) if min(image_size(path)) >= LEAST_MASKED]
    pictures = [np.array(open_colour(path)) for path in paths]
    rows = []
    for name in ("default", "open"):
        found = filter(None, map(facefit.load(name).detect, pictures))
        largest = [faces[int(box_sizes(faces.boxes).argmax())] for faces in found]
        hidden = np.mean([face.occlusion[0, list(face.scheme.part("mouth"))] > 0.5 for face in largest])
        rows.append([name, f"{len(largest) / len(pictures):.1%}", f"{hidden:.1%}"])
    short, full = run_peer("mediapipe_detectors", pictures, os.environ["MEDIAPIPE_PYTHON"])
    of_yunet = np.mean(
        [len(yunet_on_small(Image.fromarray(p), YUNET_SIDE, YUNET_DEFAULT)[0]) > 0 for p in pictures]
    )
    peers = {"MediaPipe, short range": short, "MediaPipe, full range": full, "YuNet": of_yunet}
    rows += [[name, f"{share:.1%}", ""] for name, share in peers.items()]
    table([f"{len(pictures)} real masks", "found", "mouth points flagged hidden"], rows)


def has_profile(boxes: np.ndarray) -> bool:
    return bool((box_sizes(boxes) > LEAST_PROFILE).any())


def clips_row(name: str, work: Path) -> list[object]:
    model = facefit.load(name)
    runs = {
        path.stem: [faces.ids.tolist() for _, faces in facefit.track(path, model)]
        for path in sorted(TALKING.folder(work).glob("*.mp4"))
    }
    others = [f"{clip}: {count}" for clip, ids in runs.items() if (count := len(set(chain(*ids)))) != 1]
    followed = np.mean([bool(ids) for ids in chain(*runs.values())])
    frames = facefit.track(PROFILE_CLIP.file(work), model)
    profile = [has_profile(faces.boxes) for _, faces in frames][PROFILE_FRAMES]
    single = f"{len(runs) - len(others)} of {len(runs)}"
    return [name, single, ", ".join(others), f"{followed:.1%}", f"{sum(profile)} of {len(profile)}"]


def clips(work: Path) -> None:
    heading = [
        "with one id",
        "the others' ids",
        "frames with a face",
        "frames of a large profile with a face",
    ]
    rows = [clips_row(name, work) for name in ("default", "open")]
    with Video(PROFILE_CLIP.file(work)) as video:
        pictures = [frame.rgb() for frame in video][PROFILE_FRAMES]
    n_boxed = sum(has_profile(yunet(picture, YUNET_DEFAULT)[1]) for picture in pictures)
    rows.append(["YuNet, boxes alone", "", "", "", f"{n_boxed} of {len(pictures)}"])
    table(["One-person clips", *heading], rows)


def main(data: Path, work: Path) -> None:
    if wanted("crowds"):
        crowds(work)
    if wanted("photos"):
        photos(data, work)
    if wanted("masks"):
        masks(work)
    if wanted("clips"):
        clips(work)


if __name__ == "__main__":
    main(data_folder(), work_folder())
