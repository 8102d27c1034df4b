"""From a dataset to a model."""

import hashlib
from collections.abc import Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from facefit._util.files import PathLike
from facefit._util.parallel import cores
from facefit.dataset import Dataset
from facefit.detection.search import Search
from facefit.errors import require, require_extra
from facefit.evaluation.report import labelled_poses
from facefit.geometry import box_centres, box_sizes
from facefit.model import Model
from facefit.training import recipes
from facefit.training.context import Course
from facefit.training.data import validate
from facefit.training.data.crops import cut_crops, reaches
from facefit.training.data.shape_model import with_mirrors
from facefit.training.data.split import hold_out, photo_ranks
from facefit.training.detector import calibrate
from facefit.training.heads.pose import learn_pose
from facefit.training.methods.hpr_score import with_screen
from facefit.training.progress import Progress
from facefit.training.scenes import Scene, dataset_scenes

_DETECTOR_TERMS = "Includes facefit's face detector, trained on data whose terms exclude commercial use."


def train(
    dataset: Dataset,
    method: "str | recipes.Recipe" = "auto",
    seed: int = 0,
    *,
    effort: float = 1.0,
    detector: bool = False,
    scenes: Sequence[Scene] = (),
    terms: str = "Those of its training data.",
    checkpoints: PathLike | None = None,
    executor: Executor | None = None,
    verbose: bool = False,
) -> Model:
    """Train a model on any number of points of any object. The same data and seed give the same model.

    A tenth of the photos is held out; `model.info` has the error on them.

    Args:
        method: "sdm", "ti-sdm", "mix", "hpr", "neural", a recipe object, or "auto" to choose by the amount of
            data and the installed extras.
        effort: scales the number of samples, or of gradient steps, and with it the time.
        detector: also train a detector from the boxes. Otherwise faces get the bundled one, and objects that
            are alone in their pictures and have no boxes need none.
        scenes: pictures with boxes only, or with no object, which sharpen and calibrate the confidence.
        terms: of the data, to be recorded in the model.
        checkpoints: a folder that keeps finished stages, so that the same call resumes.
        executor: runs the linear methods' sums; a Dask client's spreads them over a cluster.
        verbose: report progress on standard error.
    """
    require(
        isinstance(seed, int | np.integer) and seed >= 0,
        f"the seed must be a whole number from 0 up, not {seed}",
    )
    progress = Progress(verbose)
    # Work is spread over the cores in whole chunks: quicker than BLAS's threads, and the same on any number.
    with threadpool_limits(1, "blas"), ThreadPoolExecutor(cores()) as threads:
        dataset = validate.usable(dataset, progress)
        recipe = recipes.choose_recipe(method, len(dataset), effort) if isinstance(method, str) else method
        span = recipes.crop_span(reaches(dataset.points, dataset.boxes))
        memory = recipes.memory_needed(recipe, len(dataset), 3 * len(scenes), span)
        recipes.check_memory(memory)
        progress.say(
            f"{len(dataset)} objects of {len(dataset.scheme)} points; method {recipe.method}: {recipe}"
        )
        progress.say(f"this needs about {memory / 1e9:.1f} GB of memory")
        search, dataset, finder = _choose_search(dataset, detector, seed, effort, progress)
        progress.say(
            f"detect will use {finder}; pictures are {'' if dataset.scheme.mirror else 'not '}mirrored"
        )

        training, validation = hold_out(dataset, seed)
        course = _course(training, validation, search, scenes, span, seed, progress, executor or threads)
        poses = labelled_poses(training)
        course = replace(course, pose=learn_pose(course, poses, course.training.points))
        if checkpoints:
            course = replace(course, checkpoints=Path(checkpoints) / _fingerprint(course, recipe))
        cascade = recipe.train(course)
        pose = learn_pose(course, poses, course.fitted(cascade.stages))
        cascade = replace(cascade, lean=course.lean(cascade.stages), pose=pose)
        if scenes and search and search.detector:
            cascade = with_screen(course, cascade)
            search = calibrate.calibrated_search(search, cascade, course.start, scenes[::10], validation)
        error = course.validation_error(cascade.stages)
    progress.say(f"validation NME {error:.2f} on {len(validation)} held-out objects")
    real = np.isfinite(training.hidden).any()
    info: dict[str, Any] = {
        "method": recipe.method,
        "recipe": {**asdict(recipe), "seed": int(seed)},  # type: ignore[call-overload]
        "sources": dataset.sources,
        "terms": f"{terms} {_DETECTOR_TERMS}" if search and search.detector and not detector else terms,
        "training_objects": len(training),
        "validation_objects": len(validation),
        "validation_nme": round(error, 3),
        "finds_objects_with": finder,
    }
    if cascade.has_occlusion:
        info["occlusion_learnt_from"] = (
            "labels and synthetic occluders" if real else "synthetic occluders only"
        )
    return Model(dataset.scheme, cascade, course.start, search, info)


def _choose_search(
    dataset: Dataset, own: bool, seed: int, effort: float, progress: Progress
) -> tuple[Search | None, Dataset, str]:
    if own:
        require_extra("train", "training a detector")
        from facefit.training.detector.train import train_detector

        steps = int(effort * np.clip(5 * len(dataset), 1000, 10_000))
        scenes, mirror = dataset_scenes(dataset), bool(dataset.scheme.mirror)
        detector = train_detector(scenes, max(steps, 300), mirror=mirror, seed=seed, progress=progress)
        return Search(detector), dataset, "its own detector"
    if search := calibrate.detector_search(calibrate.face_detector(), dataset):
        return search, validate.with_face_symmetry(dataset), "the bundled face detector"
    if len(dataset.by_image()) == len(dataset) and not any(sample.has_box for sample in dataset):
        return *calibrate.whole_image_search(dataset), "the whole picture"
    return None, dataset, "nothing, so the model needs boxes (--detector trains a detector)"


def _course(
    training: Dataset,
    validation: Dataset,
    search: Search | None,
    scenes: Sequence[Scene],
    span: int,
    seed: int,
    progress: Progress,
    executor: Executor,
) -> Course:
    everything, count, random = training + validation, len(training), np.random.default_rng(seed)
    crops = cut_crops(everything, validate.filled_points(everything), span)
    in_box = (crops.points - box_centres(crops.boxes)[:, None]) / box_sizes(crops.boxes)[:, None, None]
    start = with_mirrors(in_box[:count], training.scheme).mean(axis=0)
    extras = (
        calibrate.extra_crops(search, part, start, span, random)
        for part in ([scene for index, scene in enumerate(scenes) if index % 10], scenes[::10])
    )
    folds = photo_ranks(training, seed) % 2
    return Course(
        training.scheme,
        crops[:count],
        crops[count:],
        folds,
        next(extras),
        next(extras),
        start,
        seed,
        progress,
        executor,
    )


def _fingerprint(course: Course, recipe: recipes.Recipe) -> str:
    """Checkpoints serve only a run with the same crops, labels and settings."""
    digest = hashlib.sha256(repr((recipe, course.seed, course.scheme.mirror)).encode())
    for array in vars(course.training).values():
        digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()[:16]
