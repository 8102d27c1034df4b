"""Choosing a recipe for the data at hand, and checking that it fits in memory."""

import os
from dataclasses import replace
from typing import Protocol

import numpy as np

from facefit.cascade.cascade import Cascade
from facefit.errors import FacefitError, has_extra, require_extra
from facefit.schemes import Scheme
from facefit.training.context import TrainingContext
from facefit.training.data.crops import crop_side
from facefit.training.data.synthetic.edits import edits_for, with_winks
from facefit.training.methods.hpr import HprRecipe
from facefit.training.methods.linear import STARTS_A_COPY, sample_count
from facefit.training.methods.mix import MixRecipe

METHODS = ("auto", "sdm", "ti-sdm", "mix", "hpr", "neural")
MAX_EFFORT = 1000

_FEWEST_FOR_NETWORKS = 500
_FEWEST_FOR_EXPERTS = 1000
_SPANS = (144, 288)
_MOST_FOR_DETAIL = 1000  # objects
_CONFIDENCE_COPIES = 20_000
_COPY_AREA = 0.77  # of a crop's
_SOLVER_BYTES = 1.5e9


class Recipe(Protocol):
    """A frozen dataclass, whose `repr` tells all its settings."""

    @property
    def method(self) -> str: ...

    @property
    def effort(self) -> float: ...

    def train(self, context: TrainingContext) -> Cascade: ...


def choose_recipe(method: str | Recipe, objects: int, effort: float) -> Recipe:
    if not 0 < effort <= MAX_EFFORT:
        raise FacefitError(f"effort must lie between 0 and {MAX_EFFORT}, not {effort}")
    if not isinstance(method, str):
        return replace(method, effort=method.effort * effort)  # type: ignore[type-var]
    if method not in METHODS:
        raise FacefitError(f"unknown method {method!r}; choose from {', '.join(METHODS)}")
    if method == "neural" or (method == "auto" and objects >= _FEWEST_FOR_NETWORKS and has_extra("train")):
        require_extra("train", "the neural method")
        from facefit.training.methods.neural import NeuralRecipe

        return NeuralRecipe(effort)
    if method == "hpr":
        return HprRecipe(effort=effort)
    recipes = {
        "auto": MixRecipe(experts=3 if objects >= _FEWEST_FOR_EXPERTS else 1),
        "mix": MixRecipe(),
        "ti-sdm": MixRecipe(experts=1, constrained=False),
        "sdm": MixRecipe(experts=1, invariant=False, constrained=False),
    }
    return replace(recipes[method], effort=effort)


def crop_span(reaches: np.ndarray) -> int:
    """How many pixels of each object to keep: 144, or up to 288 if there are few and they have the detail."""
    return int(np.clip(np.median(reaches) / 2, *_SPANS)) if len(reaches) <= _MOST_FOR_DETAIL else _SPANS[0]


def memory_needed(recipe: Recipe, objects: int, extra: int, span: int, scheme: Scheme) -> float:
    """Bytes at the peak: the crops, their copies, and the solver's matrices."""
    copies = _CONFIDENCE_COPIES * min(recipe.effort, 1) * (_SPANS[0] / span) ** 2
    if recipe.method != "neural":
        copies += sample_count(objects, recipe.effort, crop_side(span)) / STARTS_A_COPY
    elif edited := sum(edit.share for edit in edits_for(scheme, with_winks(getattr(recipe, "winks", 0)))):
        # The edited crops, and all crops again when the two are joined.
        extra += int(objects * (1 + 2 * edited))
    return crop_side(span) ** 2 * (objects + extra + _COPY_AREA * copies) + _SOLVER_BYTES


def check_memory(needed: float) -> None:
    if hasattr(os, "sysconf") and needed > (
        installed := os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    ):
        raise FacefitError(
            f"training would need {needed / 1e9:.0f} GB of memory and this machine has {installed / 1e9:.0f}; "
            "use fewer pictures or a lower --effort"
        )
