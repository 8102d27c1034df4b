"""From a dataset to a model."""

import logging
from collections.abc import Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from facefit._util.files import PathLike
from facefit._util.parallel import cores
from facefit.cascade.cascade import Cascade
from facefit.cascade.outputs import OCCLUSION
from facefit.dataset import Dataset
from facefit.detection.base import Detector
from facefit.detection.search import Search
from facefit.errors import require
from facefit.evaluation.metrics import FAILURE_NME
from facefit.geometry import box_centres, box_sizes, rotations
from facefit.model import Model
from facefit.training import recipes
from facefit.training.checkpoints import Checkpoints
from facefit.training.context import MOST_NME, TrainingContext
from facefit.training.data import validate
from facefit.training.data.crops import cut_crops, reaches
from facefit.training.data.headings import Headings, upright_poses
from facefit.training.data.samples import fair_errors
from facefit.training.data.shape_model import with_mirrors
from facefit.training.data.split import hold_out, hold_out_scenes, photo_ranks
from facefit.training.detector import calibrate
from facefit.training.finding import (
    DETECTOR_TERMS,
    FACE_DETECTOR,
    check_face_detector,
    choose_finding,
    with_diagonal_boxes,
)
from facefit.training.heads.label_offset import learn_label_offset
from facefit.training.heads.pose import learn_pose
from facefit.training.log import TrainingLog
from facefit.training.scenes import Scene

MOST_FAILED = 0.5  # of the held-out fits, for a training to count as a success

_CROPS_A_SCENE = 3
_NOT_TURNING = ("sdm", "hpr")  # their features are invariant to shift and scale alone
_FEW_OBJECTS = 30


def train(
    dataset: Dataset,
    method: "str | recipes.Recipe" = "auto",
    seed: int = 0,
    *,
    effort: float = 1.0,
    detector: bool = False,
    face_detector: str | Detector = "open",
    mirror: bool = True,
    validation: Dataset | None = None,
    scenes: Sequence[Scene] = (),
    terms: str = "Those of its training data.",
    checkpoints: PathLike | None = None,
    executor: Executor | None = None,
    verbose: bool = False,
) -> Model:
    """Train a model on any number of points of any object. The same data and seed give the same model.

    A tenth of the photos is held out; `model.info` has the error on them, and the share that failed. If most did,
    a warning to the `facefit` logger says why that may be.

    Args:
        method: "sdm", "ti-sdm", "mix", "hpr", "neural", a recipe object, or "auto" to choose by the amount of
            data and the installed extras.
        effort: scales the number of samples, or of gradient steps, and with it the time. It multiplies a
            recipe's own.
        detector: also train a detector from the boxes. Otherwise faces get `face_detector`, and objects that
            are alone in their pictures and have no boxes get one only if they lie all over those pictures.
        face_detector: the bundled model whose detector is copied in: "open"; "default", which finds more faces and
            excludes commercial use; or "none". Or a detector itself.
        mirror: also learn from mirror images, if the points have left and right twins.
        validation: objects to calibrate and measure on, in place of that tenth. Give it if the dataset repeats
            objects, or holds labels that a model made.
        scenes: pictures with boxes only, or with no object, which sharpen and calibrate the confidence.
        terms: of the data, to be recorded in the model.
        checkpoints: a folder that keeps finished stages, so that the same call resumes.
        executor: runs the linear methods' sums; a Dask client's spreads them over a cluster.
        verbose: report progress on standard error.

    Raises:
        FacefitError: if the data cannot be learnt from, a picture is missing, or the run would not fit in memory.

    Example:
        >>> eyes = facefit.load().detect(photo).part("eyes")[0]
        >>> dataset = facefit.Dataset(facefit.Scheme("eyes", tuple("abcdefghijkl")), [facefit.Sample(photo, eyes)] * 6)
        >>> facefit.train(dataset, "sdm", effort=0.01).detect(photo).points.shape
        (1, 12, 2)
    """
    is_seed = isinstance(seed, int | np.integer) and seed >= 0
    require(is_seed, f"the seed must be a whole number from 0 up, not {seed}")
    check_face_detector(face_detector)
    log = TrainingLog(verbose)
    kept = Checkpoints(Path(checkpoints) if checkpoints else None, log)
    # Work is spread over the cores in whole chunks: quicker than BLAS's threads, and the same on any number.
    with threadpool_limits(1, "blas"), ThreadPoolExecutor(cores()) as threads:
        dataset = validate.usable(dataset, log)
        recipe = recipes.choose_recipe(method, len(dataset), effort)
        span = recipes.crop_span(reaches(dataset.points, dataset.boxes))
        memory = recipes.memory_needed(
            recipe, len(dataset), _CROPS_A_SCENE * len(scenes), span, dataset.scheme
        )
        recipes.check_memory(memory)
        settings = _plain_settings(recipe)
        listed = ", ".join(f"{name}={value}" for name, value in settings.items())
        log.say(f"{len(dataset)} objects of {len(dataset.scheme)} points; method {recipe.method}: {listed}")
        log.say(f"this needs about {memory / 1e9:.1f} GB of memory")
        if not mirror:
            dataset = replace(dataset, scheme=replace(dataset.scheme, mirror=None))
        search, dataset, finder = choose_finding(dataset, detector, face_detector, seed, effort, kept)
        dataset, headings = _with_headings(dataset, recipe, mirror, log)
        log.say(f"detect will use {finder}; pictures are {'' if dataset.scheme.mirror else 'not '}mirrored")

        if validation is None:
            training, validation = hold_out(dataset, seed)
        else:
            training, validation = dataset, _like(dataset, validate.usable(validation, log), search, headings)
        context = _context(
            training, validation, headings, search, scenes, span, seed, kept, executor or threads
        )
        poses = upright_poses(training.poses, headings.rolls(training.points))
        context = replace(context, pose=learn_pose(context, poses, context.training.points))
        context = replace(context, checkpoints=kept.depending_on(recipe, poses, *_inputs_of(context)))
        cascade = replace(_with_last_heads(recipe.train(context), context, poses), headings=headings.count)
        start = context.start @ rotations(-headings.tilt)
        if scenes and search and search.detector:
            search = calibrate.calibrated_search(
                search, cascade, start, hold_out_scenes(scenes)[1], validation
            )
        model = Model(dataset.scheme, cascade, start, search, {})
        errors = _held_out_errors(model, context, validation)
    error = float(np.nanmean(np.minimum(errors, MOST_NME)))
    failed = float(np.mean(errors > FAILURE_NME))
    log.say(f"validation NME {error:.2f} on {len(validation)} held-out objects")
    if finder == FACE_DETECTOR and isinstance(face_detector, str):
        terms = f"{terms} {DETECTOR_TERMS[face_detector]}"
    info: dict[str, Any] = {
        "method": recipe.method,
        "recipe": {**settings, "seed": int(seed)},
        "sources": dataset.sources,
        "terms": terms,
        "training_objects": len(training),
        "validation_objects": len(validation),
        "validation_nme": round(error, 3),
        "validation_failed": round(failed, 3),
        "finds_objects_with": finder,
    }
    if OCCLUSION in cascade.outputs:
        has_labels = np.isfinite(training.hidden).any()
        info["occlusion_learnt_from"] = (
            "labels and synthetic occluders" if has_labels else "synthetic occluders only"
        )
    if failed > MOST_FAILED:
        logging.getLogger("facefit").warning(
            "training failed: %.0f%% of the held-out fits have an NME over %g. %s",
            *(100 * failed, FAILURE_NME, _likely_causes(model, recipe, len(training))),
        )
    return replace(model, info=info)


def _with_headings(
    dataset: Dataset, recipe: recipes.Recipe, mirror: bool, log: TrainingLog
) -> tuple[Dataset, Headings]:
    """How the objects lie, and the dataset with the mirror and the boxes that suit that."""
    headings = Headings.of(dataset.points, dataset.scheme.mirror)
    cannot_turn = recipe.method in _NOT_TURNING
    if not mirror or (cannot_turn and not headings.are_upright):
        dataset = replace(dataset, scheme=replace(dataset.scheme, mirror=None))
        headings = Headings.of(dataset.points, None)
    if cannot_turn:
        return dataset, replace(headings, count=1)
    if headings.count > 1:
        log.say(f"the objects face many ways, so a fit will try {headings.count} headings")
        dataset = with_diagonal_boxes(dataset)
    return dataset, headings


def _held_out_errors(model: Model, context: TrainingContext, validation: Dataset) -> np.ndarray:
    if model.cascade.headings == 1:
        return context.held_out.after(model.cascade.stages).errors(model.scheme)
    fits = [model.align(sample.image or "", sample.box).points[0] for sample in validation]
    return fair_errors(np.array(fits), validation.points, model.scheme)


def _likely_causes(model: Model, recipe: recipes.Recipe, n_objects: int) -> str:
    causes = {
        f"{n_objects} objects may be too few": n_objects < _FEW_OBJECTS,
        "the effort may be too low": recipe.effort < 1,
        f"{recipe.method} cannot follow objects that turn (try --method auto)": recipe.method in _NOT_TURNING,
        "left and right may not be mirror images (try --no-mirror)": bool(model.scheme.mirror),
        "the objects may lie too differently in their pictures (try --detector)": model.whole_image,
        "the points' order may differ between objects, or not fit the pictures (see evaluate --report)": True,
    }
    return f"Why: {'; '.join(cause for cause, applies in causes.items() if applies)}."


def _like(dataset: Dataset, validation: Dataset, search: Search | None, headings: Headings) -> Dataset:
    """Validation objects under the scheme, and with the kind of boxes, that training has settled on."""
    require(validation.scheme.names == dataset.scheme.names, "the validation objects have other points")
    validation = replace(validation, scheme=dataset.scheme)
    if search and not search.detector:
        return calibrate.with_whole_boxes(search, validation)
    return with_diagonal_boxes(validation) if headings.count > 1 else validation


def _plain_settings(recipe: Any) -> dict[str, Any]:
    """The recipe's numbers and words. The rest shows in the model itself."""
    values = {field.name: getattr(recipe, field.name) for field in fields(recipe)}
    return {name: value for name, value in values.items() if isinstance(value, int | float | str)}


def _context(
    training: Dataset,
    validation: Dataset,
    headings: Headings,
    search: Search | None,
    scenes: Sequence[Scene],
    span: int,
    seed: int,
    checkpoints: Checkpoints,
    executor: Executor,
) -> TrainingContext:
    everything = training + validation
    count = len(training)
    rolls = headings.rolls(everything.points)
    crops = cut_crops(everything, validate.filled_points(everything, rolls), span, rolls)
    in_box = (crops.points - box_centres(crops.boxes)[:, None]) / box_sizes(crops.boxes)[:, None, None]
    start = with_mirrors(in_box[:count], training.scheme).mean(axis=0)
    random = np.random.default_rng(seed)
    extra, extra_validation = (
        calibrate.extra_crops(search, part, start, span, random) for part in hold_out_scenes(scenes)
    )
    return TrainingContext(
        scheme=training.scheme,
        training=crops[:count],
        validation=crops[count:],
        folds=photo_ranks(training, seed) % 2,
        extra=extra,
        extra_validation=extra_validation,
        start=start,
        seed=seed,
        log=checkpoints.log,
        executor=executor,
        checkpoints=checkpoints,
        headings=headings.count,
    )


def _inputs_of(context: TrainingContext) -> list[object]:
    """All that a recipe learns from. The detector and the scenes are in it through the extra crops."""
    crops = (context.training, context.validation, context.extra, context.extra_validation)
    arrays = [getattr(part, field.name) for part in crops for field in fields(part)]
    return [context.seed, context.headings, vars(context.scheme), context.folds, *arrays]


def _with_last_heads(cascade: Cascade, context: TrainingContext, poses: np.ndarray) -> Cascade:
    """Add the heads that every method shares. The offset comes last, as the others learn from points without it."""
    pose = learn_pose(context, poses, context.fitted(cascade.stages), cascade.stages)
    offset = learn_label_offset(context, cascade.stages)
    return replace(cascade, heads=cascade.heads + tuple(head for head in (pose, offset) if head))
