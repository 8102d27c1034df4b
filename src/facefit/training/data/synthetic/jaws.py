"""Screams and yawns, made from mouths that are a little open. Lengths are in the face's frame."""

import numpy as np

from facefit.training.data.synthetic.face import Face, lips_or_lids, ripples

LEAST_GAP = 0.05  # between the lips; a closed mouth has no inside to stretch

_DROPS = (0.08, 0.42)
_MOST_GAP = 0.68
_JAW_WIDTHS = (0.55, 0.8)  # from the middle, at which the drop has fallen to 1/e
_TEETH = (0.25, 0.6)  # the share of the gap that moves with the upper lip
_CHEEK = 0.3  # beside the mouth, the stretch spreads over twice this height
_NECK = 0.55  # takes up the drop, below the chin
_THROAT = (22.0, 8.0, 10.0)
_TONGUE = (0.75, 0.45, 0.5)  # times the skin's brightness


def lip_gap(face: Face) -> float:
    lips = face.part("inner_lips")
    return float((lips[3 * len(lips) // 4] - lips[len(lips) // 4]).imag)


def drop_jaw(face: Face, random: np.random.Generator) -> None:
    """Carry the lower lip and the chin down. Each column of the face is stretched piecewise linearly, so the points
    follow exactly."""
    lips = face.part("inner_lips")
    jaw = face.part("jaw")
    drop = min(random.uniform(*_DROPS), max(_MOST_GAP - lip_gap(face), 0))
    middle = lips.real.mean()
    half_width = max(np.ptp(lips.real) / 2, face.pixel)
    chin = jaw.imag.max() + 0.05
    neck = chin + drop + _NECK

    region = face.region(np.concatenate([jaw, jaw.real + 1j * neck]), 0.4)
    across, down = region.places.real, region.places.imag
    upper, lower = lips_or_lids(lips, across)
    aside = np.abs(across - middle) / half_width
    spread = _CHEEK * np.clip((aside - 0.55) / 1.6, 0, 1) ** 1.5 + face.pixel / 4
    top = upper + random.uniform(*_TEETH) * (lower - upper) - spread
    bottom = lower - 0.1 * (lower - upper) + spread
    drops = drop * np.exp(-((np.abs(across - middle) / random.uniform(*_JAW_WIDTHS)) ** 3))

    opening = ((down - top) / (bottom + drops - top)).clip(0, 1)
    backward = drops * opening * ((neck - down) / (neck - chin - drops)).clip(0, 1)
    forward = drops * ((down - top) / (bottom - top)).clip(0, 1) * ((neck - down) / (neck - chin)).clip(0, 1)
    face.warp(region, region.places - 1j * backward)
    face.points[:] = face.in_picture(region.on_points(region.places + 1j * forward))

    # Stretched teeth would give it away: the throat and the tongue fill what has opened.
    upper, lower = lips_or_lids(face.part("inner_lips"), across)
    teeth = random.uniform(0, 0.08, 2) * [1, random.random() < 0.6]
    depth = np.minimum(down - upper - teeth[0], lower - teeth[1] - down)
    height = (down - upper) / (lower - upper + 1e-6)
    tongue = np.clip((height - random.uniform(0.2, 0.9)) * 3 - aside**2, 0, 1) * random.uniform(0.3, 1)
    tongue *= 1 + 0.15 * ripples(region.places, 0.4, random)
    throat = face.colour(np.array(_THROAT)) * random.uniform(0.3, 2)
    colours = throat + tongue[:, None] * face.colour(np.array(_TONGUE)) * face.skin().mean()
    face.paint(region, colours, np.clip(depth / 0.03, 0, 1) * random.uniform(0.75, 1), hides=False)
