"""The open detector's scenes: FairFace's photos with their bystanders, photos of other things, and renders."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from facefit._util.parallel import in_parallel
from facefit.training.scenes import Scene
from weights.build import Build
from weights.open.faces import rough_faces
from weights.open.find import photos, tenths
from weights.open.renders import renders
from weights.scenes import Split, photo_scene, portrait
from weights.sources import FAIRFACE, FLOWERS, MEASURING, OBJECTS
from weights.tables import rows_of

# For each source: its photos' scale and odds, and the detector's score from which an unconfirmed box may be a face.
_SOURCES = {FAIRFACE: (0.67, 1.0, 0.0), OBJECTS: (1.0, 5.0, 0.65), FLOWERS: (1.0, 0.8, 0.75)}
_HARD_ODDS = 2.5  # of a photo whose faces MediaPipe is not sure of
_LEAST_SCORE = 0.6  # of a face that is not FairFace's subject, if the mesh is not firm either
_N_RENDERS = 5000
_RENDER_ODDS = 0.5


def scenes(build: Build) -> Split:
    faces = rough_faces(build)
    rows = defaultdict(list)
    for row, image in enumerate(faces["image"]):
        rows[image].append(row)

    def scene_of(image: str) -> Scene:
        path = build.work / image
        source = next(source for source in _SOURCES if path.is_relative_to(source.folder(build.work)))
        scale, odds, least = _SOURCES[source]
        own = rows_of(faces, np.array(rows[image], int))
        is_sure = own["is_subject"] | (own["is_face"] & (own["is_firm"] | (own["score"] > _LEAST_SCORE)))
        ignored = own["box"][~is_sure & (own["is_face"] | (own["score"] > least))]
        random = np.random.default_rng(list(image.encode()))
        scene = photo_scene(path, own["points"][is_sure], ignored, scale, random)
        return scene._replace(odds=odds if own["is_sure"][is_sure].all() else max(odds, _HARD_ODDS))

    images = np.array([path.relative_to(build.work).as_posix() for path in photos(build.work)])
    images = images[tenths(images) != MEASURING]
    return Split.of(zip(tenths(images), in_parallel(scene_of, images), strict=True))


def rendered_portraits(build: Build) -> Iterator[Scene]:
    heads = renders(build, _N_RENDERS)
    heads = rows_of(heads, ~heads["measures"])
    random = np.random.default_rng(0)
    for image, points in zip(heads["image"], heads["points"], strict=True):
        yield portrait(build.work / image, points, _RENDER_ODDS, random)
