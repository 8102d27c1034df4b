"""A filter that averages a shape while it is still, and lets it go as soon as it moves.

Each frame's change is split into the head's motion (a similarity) and what is left at each point. Either is
averaged while it is no larger than its own noise, which is measured as the video runs. A larger change passes
whole, and so does what follows it closely: that keeps the slow turning point of a blink or a syllable.
Points are complex here, x + iy, so that a similarity is a product and a sum.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numba import types

from facefit._native.jit import array, inner, kernel
from facefit._native.memory import Complexes, Doubles, Struct, as_points, span_of, struct_at, struct_type
from facefit._native.simd import larger, smaller
from facefit.faces import FIELDS
from facefit.fields import Unit
from facefit.geometry import as_complex
from facefit.whole_face import EYE_AXIS, IRIS_MOVES, RELIEF

MEMORY = 0.4  # seconds over which a still point is averaged
HOLD = 0.05  # seconds in which the evidence of a movement fades by a factor of e
THRESHOLD = 3.0  # a change of this many times the noise is half believed
MOST_ACTIVITY = 25.0  # the evidence of a movement is capped, so that it fades soon
NOISE_MEMORY = 0.7  # seconds
MOST_NOISE = 0.005  # in sizes of the shape: more than this is movement, however irregular
LEAST_NOISE = 0.0001
POINT_NOISE = 2.0  # no point counts as noisier than this many times the mean, lest speech pass for noise
OUTLIER = 3.0  # once the noise is known, a frame may raise it as if by at most this factor
SETTLING = 4  # frames until it is known

# Other fields in these units follow the points' gain. Each has its period, or 0.
_FOLLOWING = {Unit.ANGLE: 360.0, Unit.POSITION: 0.0}
# So does a whole face's reading. But eyes dart while the head rests, so a change as large as this is half believed.
_JUMPS = {IRIS_MOVES: 0.006, RELIEF: 0.012, "expressions": 0.08, EYE_AXIS: 0.07}
_TINY = 1e-12


@dataclass(frozen=True, eq=False)
class _State(Struct):
    """`last_steps`, `noise` and `activity` have an entry for each point, and a last one for the head."""

    smoothed: Complexes
    raw: Complexes
    last_raw: Complexes
    weights: Doubles
    last_steps: Complexes
    noise: Doubles
    activity: Doubles


_STATE = struct_type(_State)


class Smoother:
    """Filters one face. `fields` are its arrays by name, as in a Faces of one row, and must be contiguous float32."""

    def __init__(self, fields: dict[str, np.ndarray]) -> None:
        shape = as_complex(fields["points"][0]).astype(complex)
        channels = len(shape) + 1
        self._state = _State(
            smoothed=shape,
            raw=shape.copy(),
            last_raw=shape.copy(),
            weights=np.ones(len(shape)),
            last_steps=np.zeros(channels, complex),
            noise=np.zeros(channels),
            activity=np.zeros(channels),
        )
        self._followers = [
            (name, _FOLLOWING[field.unit], fields[name].astype(float).ravel())
            for name, field in FIELDS.items()
            if name != "points" and name in fields and field.unit in _FOLLOWING
        ]
        self._reading: dict[str, np.ndarray] = {}
        self._count = 0
        self._gain = 1.0

    def smooth(self, fields: dict[str, np.ndarray], step: float) -> None:
        """Filter, in place, what was measured `step` seconds after the last."""
        self._count += 1
        self._gain = _smooth(self._state.address, fields["points"], step, self._count)
        for name, period, smoothed in self._followers:
            _follow(fields[name].reshape(-1), smoothed, self._gain, period, math.inf)

    def smooth_reading(self, reading: dict[str, np.ndarray]) -> None:
        """Filter, in place, a whole face's reading of the points that were smoothed last."""
        self._reading = self._reading or {
            name: values.astype(float).ravel() for name, values in reading.items()
        }
        for name, smoothed in self._reading.items():
            _follow(reading[name].reshape(-1), smoothed, self._gain, 0.0, _JUMPS[name])


class _Rates(NamedTuple):
    size: float
    resting: float  # the gain of a still channel
    learning: float  # of the noise
    fading: float  # of the activity
    is_settled: bool


@inner
def _length(z: complex) -> float:
    return math.sqrt(z.real * z.real + z.imag * z.imag)


@inner
def _motion(state: _State, before: Complexes) -> tuple[complex, complex, complex, float]:
    """The weighted similarity that leads to the raw points: each has moved by `shift + turn * (raw - centre)`.

    Gives the centre, the shift, the turn, and the points' mean squared distance from the centre.
    """
    centre = shift = turn = 0j
    total = 0.0
    for i in range(len(before)):
        total += state.weights[i]
        centre += state.weights[i] * state.raw[i]
    centre *= 1 / total
    spread = _TINY
    for i in range(len(before)):
        share = state.weights[i] / total
        arm = state.raw[i] - centre
        change = share * (state.raw[i] - before[i])
        shift += change
        turn += change * complex(arm.real, -arm.imag)
        spread += share * (arm.real * arm.real + arm.imag * arm.imag)
    return centre, shift, turn * (1 / spread), spread


@inner
def _gain(
    state: _State, channel: int, change: float, step: complex, most_noise: float, rates: _Rates
) -> float:
    """How much of a channel's `change` from its smoothed value passes. Also learns its noise from its raw `step`."""
    noise = larger(smaller(state.noise[channel], most_noise), LEAST_NOISE * rates.size)
    ratio = change / (THRESHOLD * noise)
    activity = larger(smaller(ratio * ratio, MOST_ACTIVITY), state.activity[channel] * rates.fading)
    state.activity[channel] = activity
    # Steady motion has no second difference; noise has one of √6 times itself.
    jolt = smaller(_length(step - state.last_steps[channel]) / math.sqrt(6.0), MOST_NOISE * rates.size)
    if rates.is_settled:
        jolt = smaller(jolt, OUTLIER * noise)
    state.noise[channel] += rates.learning * (jolt - state.noise[channel])
    state.last_steps[channel] = step
    return 1 - (1 - rates.resting) / (1 + activity * activity * activity)


@kernel(types.intp, array(types.float32, 3), types.float64, types.intp)
def _smooth(state_address: int, shape: np.ndarray, seconds: float, count: int) -> float:
    """Filter the `count`th shape after the first, in place. Gives the gain for what follows the points.

    Requires as many points as the state has.
    """
    state = struct_at(state_address, _STATE)
    n_points = len(state.raw)
    points = as_points(span_of(shape), n_points)
    typical_noise = 0.0
    for i in range(n_points):
        state.raw[i] = complex(points[i][0], points[i][1])
        state.weights[i] = 1.0
        typical_noise += state.noise[i] / n_points

    # The head's motion. Points that move on their own then get little weight, or a blink would nod the head.
    centre, shift, turn, spread = _motion(state, state.smoothed)
    size = math.sqrt(8 * spread)
    for i in range(n_points):
        own = _length(state.raw[i] - state.smoothed[i] - shift - turn * (state.raw[i] - centre))
        ratio = own / (THRESHOLD * larger(typical_noise, LEAST_NOISE * size))
        state.weights[i] = 1 / (1 + ratio * ratio)
    centre, shift, turn, spread = _motion(state, state.smoothed)
    _, raw_shift, raw_turn, _ = _motion(state, state.last_raw)

    resting = larger(1 - math.exp(-seconds / MEMORY), 1 / (count + 1))
    learning = larger(1 - math.exp(-seconds / NOISE_MEMORY), 1 / count)
    rates = _Rates(size, resting, learning, math.exp(-seconds / HOLD), count >= SETTLING)
    # The head's noise is a mean of the points', so it cannot be much larger than theirs.
    head_change = _length(complex(_length(shift), _length(turn) * math.sqrt(spread)))
    head_gain = _gain(state, n_points, head_change, raw_shift, typical_noise, rates)
    mean_gain = 0.0
    for i in range(n_points):
        arm = state.raw[i] - centre
        carried = shift + turn * arm
        own_change = state.raw[i] - state.smoothed[i] - carried
        own_step = state.raw[i] - state.last_raw[i] - raw_shift - raw_turn * arm
        own_gain = _gain(state, i, _length(own_change), own_step, POINT_NOISE * typical_noise, rates)
        smoothed = state.smoothed[i] + head_gain * carried + own_gain * own_change
        state.smoothed[i] = smoothed
        state.last_raw[i] = state.raw[i]
        points[i] = smoothed.real, smoothed.imag
        mean_gain += own_gain / n_points
    return larger(head_gain, mean_gain)


@kernel(array(types.float32), array(types.float64), types.float64, types.float64, types.float64)
def _follow(measured: np.ndarray, smoothed: np.ndarray, gain: float, period: float, jump: float) -> None:
    """Move both toward each other, in place, the short way round if there is a period. Requires equal lengths."""
    for i in range(len(smoothed)):
        change = span_of(measured)[i] - span_of(smoothed)[i]
        if period:
            change -= period * math.floor(change / period + 0.5)
        activity = (change / jump) * (change / jump)
        value = span_of(smoothed)[i] + change - change * (1 - gain) / (1 + activity * activity)
        if period:
            value -= period * math.floor(value / period + 0.5)
        span_of(measured)[i] = span_of(smoothed)[i] = value
