"""Splitting a dataset so that no photo has objects on both sides."""

from collections.abc import Sequence
from typing import TypeVar

import numpy as np

from facefit.dataset import Dataset

Item = TypeVar("Item")

HELD_OUT_EVERY = 10
MOST_HELD_OUT = 500


def photo_ranks(dataset: Dataset, seed: int) -> np.ndarray:
    """(n,) each sample's photo's place in a seeded shuffle. With under three photos, objects stand alone."""
    photos = list(dataset.by_image().values())
    if len(photos) < 3:
        photos = [[index] for index in range(len(dataset))]
    ranks = np.empty(len(dataset), int)
    for rank, photo in enumerate(np.random.default_rng(seed).permutation(len(photos))):
        ranks[photos[photo]] = rank
    return ranks


def hold_out(dataset: Dataset, seed: int) -> tuple[Dataset, Dataset]:
    """Training and validation parts: a tenth of the photos, at most 500, are held out."""
    ranks = photo_ranks(dataset, seed)
    held = ranks < np.clip(round((ranks.max() + 1) / HELD_OUT_EVERY), 1, MOST_HELD_OUT)
    return dataset[~held], dataset[held]


def hold_out_scenes(scenes: Sequence[Item]) -> tuple[list[Item], list[Item]]:
    """Training and validation parts: every tenth is held out."""
    return [scene for index, scene in enumerate(scenes) if index % HELD_OUT_EVERY], list(
        scenes[::HELD_OUT_EVERY]
    )
