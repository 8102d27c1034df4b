"""Augmented copies of training crops, in one pass: a smooth warp, patches, light, tone and noise."""

from typing import Any

import numpy as np

from facefit._native.jit import inner, kernel
from facefit._native.sampling import Pixels, clamp, interpolate, prepare
from facefit._native.simd import LANES, fill16, larger, load16, ramp16, repeat16, smaller, store

BUMPS, PATCHES = 9, 2

# A copy's pixel q shows its source at `matrix` of q plus the bumps' displacement. A bump is the product of a
# profile across and one down; its `effects` are the displacement (x, y) and the change of light.
COPY = np.dtype(
    [
        ("source", "i8"),
        ("coarseness", "i8"),
        ("noise_start", "i8"),
        ("matrix", "f4", (6,)),
        ("effects", "f4", (BUMPS, 3)),
        ("gain", "f4"),
        ("tone", "f4"),
        ("noise", "f4"),
    ]
)
# A patch covers where `outline` maps q into the unit disc or, as `squareness` nears 1, the unit square. There a
# pixel becomes `keep` of itself, plus `paste` of crop `source` at `matrix` of q, plus `flat`.
PATCH = np.dtype(
    [("source", "i8"), ("outline", "f4", (6,)), ("matrix", "f4", (6,))]
    + [(name, "f4") for name in ("squareness", "edge", "keep", "paste", "flat")]
)


@inner
def _mapped(m: np.ndarray, x: Any, y: Any) -> Any:
    return x * m[0] + y * m[1] + m[2], x * m[3] + y * m[4] + m[5]


@inner
def _source(sources: Pixels, index: int, factor: int, sums: np.ndarray, small: np.ndarray) -> Any:
    crop = Pixels(sources.data, index * sources.height * sources.width, *sources[2:])
    return prepare(crop, (0.0, 0.0, 1e9, 1e9), factor, sums, small)


@inner
def _paint(patch: Any, texture: Pixels, side: int, canvas: np.ndarray) -> None:
    outline = patch["outline"]
    slack = 1.0 + LANES * max(abs(outline[0]), abs(outline[3]))
    for y in range(side):
        for x in range(0, side, LANES):
            if (
                max(
                    abs(outline[0] * x + outline[1] * y + outline[2]),
                    abs(outline[3] * x + outline[4] * y + outline[5]),
                )
                > slack
            ):
                continue
            xs, ys = ramp16() + x, fill16(y)
            u, v = _mapped(outline, xs, ys)
            radius = larger(u * u, v * v) + smaller(u * u, v * v) * (1 - patch["squareness"])
            cover = smaller(larger((1.0 - radius) * patch["edge"], 0.0), 1.0)
            old = load16(canvas, y * side + x)
            u, v = _mapped(patch["matrix"], xs, ys)
            new = old * patch["keep"] + interpolate(texture, u, v) * patch["paste"] + patch["flat"]
            store(canvas, y * side + x, old + (new - old) * cover)


@inner
def _follow_bumps(effects: np.ndarray, profiles: np.ndarray, side: int, points: np.ndarray) -> None:
    """Solve q + displacement(q) = point for each point, by damped iteration."""
    for i in range(len(points)):
        x, y = points[i, 0], points[i, 1]
        for _ in range(40):
            miss_x, miss_y = x - points[i, 0], y - points[i, 1]
            u, v = clamp(x, 0.0, side - 1.001), clamp(y, 0.0, side - 1.001)
            for bump in range(BUMPS):
                across, down = 2 * bump * side + int(u), (2 * bump + 1) * side + int(v)
                height = profiles[across] + (profiles[across + 1] - profiles[across]) * (u - int(u))
                height *= profiles[down] + (profiles[down + 1] - profiles[down]) * (v - int(v))
                miss_x, miss_y = miss_x + height * effects[bump, 0], miss_y + height * effects[bump, 1]
            x, y = x - 0.85 * miss_x, y - 0.6 * miss_y
            if abs(miss_x) + abs(miss_y) < 0.03:
                break
        points[i, 0], points[i, 1] = x, y


@kernel
def render(
    sources: Pixels,
    copies: np.ndarray,
    patches: np.ndarray,
    profiles: np.ndarray,
    noise: np.ndarray,
    scratch: tuple[np.ndarray, np.ndarray, np.ndarray],
    points: np.ndarray,
    out: np.ndarray,
) -> None:
    """Fill the flat rows of `out`, and move `points`, already mapped by each copy's matrix, with its bumps."""
    sums, small, canvas = scratch
    side = profiles.shape[1] // (2 * BUMPS)
    for row in range(len(copies)):
        copy, profile, picture = copies[row], profiles[row], out[row]
        grey, (factor, left, top) = _source(sources, copy["source"], copy["coarseness"], sums, small)
        effects, matrix, shrinking = copy["effects"], copy["matrix"], 1 / factor
        tone, gain, grain, noise_start = copy["tone"] / 255, copy["gain"], copy["noise"], copy["noise_start"]
        for y in range(side):
            for bump in range(BUMPS):
                for k in range(3):
                    sums[3 * bump + k] = effects[bump, k] * profile[(2 * bump + 1) * side + y]
            for x in range(0, side, LANES):
                xs, ys, light = ramp16() + x, fill16(y), fill16(1.0)
                for bump in range(BUMPS):
                    across = load16(profile, 2 * bump * side + x)
                    xs += across * repeat16(sums, 3 * bump)
                    ys += across * repeat16(sums, 3 * bump + 1)
                    light += across * repeat16(sums, 3 * bump + 2)
                xs, ys = _mapped(matrix, xs, ys)
                value = interpolate(grey, (xs - left) * shrinking, (ys - top) * shrinking)
                store(canvas, y * side + x, value * larger(light, 0.15))
        for index in range(PATCHES):
            if patches[row, index]["edge"] > 0:
                texture, _ = _source(sources, patches[row, index]["source"], 1, sums, small)
                _paint(patches[row, index], texture, side, canvas)
        for at in range(0, side * side, LANES):
            value = smaller(load16(canvas, at), 255.0)
            value = (value + value * (255.0 - value) * tone) * gain
            value += load16(noise, noise_start + at) * grain + 0.5
            store(picture, at, smaller(larger(value, 0.0), 255.0))
        _follow_bumps(effects, profile, side, points[row])
