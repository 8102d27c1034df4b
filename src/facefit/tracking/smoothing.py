"""A filter that averages a shape while it is still, and lets it go as soon as it moves.

Each frame's change is split into the head's motion (a similarity) and what is left at each point. Either is
averaged while it is no larger than its own noise, which is measured as the video runs. A larger change passes
whole, and so does what follows it closely: that keeps the slow turning point of a blink or a syllable.
"""

import math

import numpy as np

from facefit._native.jit import kernel

MEMORY = 0.4  # seconds over which a still point is averaged
HOLD = 0.05  # seconds in which the evidence of a movement fades by a factor of e
THRESHOLD = 3.0  # a change of this many times the noise is half believed
NOISE_MEMORY = 0.7  # seconds
MOST_NOISE = 0.005  # in sizes of the shape: more than this is movement, however irregular
LEAST_NOISE = 0.0001
POINT_NOISE = 2.0  # no point counts as noisier than this many times the mean, lest speech pass for noise

# A channel for each point, and a last one for the head.
_CHANNEL = np.dtype([("raw", "c16"), ("step", "c16"), ("noise", "f8"), ("activity", "f8"), ("weight", "f8")])


class Smoother:
    """Filters one face, starting from its first points, (p, 2) float32, and pose, (3,) degrees."""

    def __init__(self, points: np.ndarray, pose: np.ndarray) -> None:
        self._shape = as_complex(points).astype(np.complex128)
        self._pose = pose.astype(np.float64)
        self._channels = np.zeros(len(points) + 1, _CHANNEL)
        self._channels["raw"][:-1] = self._shape
        self._count = 0

    def smooth(self, points: np.ndarray, pose: np.ndarray, step: float) -> None:
        """Filter, in place, the points and pose that were measured `step` seconds after the last."""
        self._count += 1
        _smooth(as_complex(points), pose, step, self._count, self._shape, self._pose, self._channels)


def as_complex(points: np.ndarray) -> np.ndarray:
    """A view of float32 points, (..., p, 2), as x + iy: a similarity is then a product and a sum."""
    return points.view(np.complex64)[..., 0]


@kernel
def _smooth(
    raw: np.ndarray,
    raw_pose: np.ndarray,
    step: float,
    count: int,
    shape: np.ndarray,
    pose: np.ndarray,
    channels: np.ndarray,
) -> None:
    points, head = len(raw), channels[-1]
    middle, area, typical = 0j, 1e-12, 0.0
    for i in range(points):
        middle += raw[i] / points
        typical += channels[i]["noise"] / points
    for i in range(points):
        area += 8 * abs(raw[i] - middle) ** 2 / points
        channels[i]["weight"] = 1.0
    size = math.sqrt(area)

    # The head's similarity since the filtered shape (shift, turn), and since the last raw one (pace, spin).
    # The second round gives little weight to points that move on their own, or a blink would nod the head.
    for _ in range(2):
        centre = shift = pace = turn = spin = 0j
        total, spread = 0.0, 1e-12
        for i in range(points):
            total, centre = total + channels[i]["weight"], centre + channels[i]["weight"] * raw[i]
        centre /= total
        for i in range(points):
            share, arm = channels[i]["weight"] / total, raw[i] - centre
            change, stride = share * (raw[i] - shape[i]), share * (raw[i] - channels[i]["raw"])
            shift, turn = shift + change, turn + change * arm.conjugate()
            pace, spin = pace + stride, spin + stride * arm.conjugate()
            spread += share * abs(arm) ** 2
        turn, spin = turn / spread, spin / spread
        for i in range(points):
            own = raw[i] - shape[i] - shift - turn * (raw[i] - centre)
            channels[i]["weight"] = 1 / (1 + (abs(own) / (THRESHOLD * max(typical, LEAST_NOISE * size))) ** 2)

    resting = max(1 - math.exp(-step / MEMORY), 1 / (count + 1))
    learning = max(1 - math.exp(-step / NOISE_MEMORY), 1 / count)
    fading = math.exp(-step / HOLD)

    def gain(channel: np.void, change: float, stride: complex, most: float) -> float:
        noise = max(min(channel["noise"], most), LEAST_NOISE * size)
        channel["activity"] = max(
            min((change / (THRESHOLD * noise)) ** 2, 25.0), channel["activity"] * fading
        )
        # Steady motion has no second difference; noise has one of √6 times itself.
        jolt = min(abs(stride - channel["step"]) / math.sqrt(6), MOST_NOISE * size)
        channel["noise"] += learning * ((jolt if count < 4 else min(jolt, 3 * noise)) - channel["noise"])
        channel["step"] = stride
        return 1 - (1 - resting) / (1 + channel["activity"] ** 3)

    # The head's noise is a mean of the points', so it cannot be much larger than theirs.
    head_gain = gain(head, math.sqrt(abs(shift) ** 2 + abs(turn) ** 2 * spread), pace, typical)
    mean_gain = 0.0
    for i in range(points):
        channel, arm = channels[i], raw[i] - centre
        carried = shift + turn * arm
        own, stride = raw[i] - shape[i] - carried, raw[i] - channel["raw"] - pace - spin * arm
        own_gain = gain(channel, abs(own), stride, POINT_NOISE * typical)
        shape[i] += head_gain * carried + own_gain * own
        channel["raw"], raw[i] = raw[i], shape[i]
        mean_gain += own_gain / points
    for i in range(3):
        pose[i] += max(head_gain, mean_gain) * ((raw_pose[i] - pose[i] + 180) % 360 - 180)
        raw_pose[i] = (pose[i] + 180) % 360 - 180
