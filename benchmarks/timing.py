"""How every side is timed, in whatever environment it runs: this needs NumPy alone."""

from collections.abc import Callable, Sequence
from time import perf_counter

import numpy as np

ROUNDS = 3  # over all inputs, of which each input's quickest counts
PASSES = 2  # of a whole comparison, of which the lowest ratio counts


def milliseconds(call: Callable, *columns: Sequence, rounds: int = ROUNDS) -> float:
    """The mean time of a call over different inputs, each at its quickest of a few rounds."""
    inputs = list(zip(*columns, strict=True))
    call(*inputs[0])
    seconds = np.empty((rounds, len(inputs)))
    for times in seconds:
        for index, arguments in enumerate(inputs):
            start = perf_counter()
            call(*arguments)
            times[index] = perf_counter() - start
    return 1000 * float(seconds.min(axis=0).mean())


def tracked_milliseconds(new_tracker: Callable, clips: Sequence[Sequence[np.ndarray]], rate: float) -> float:
    """The same for a frame, with a new tracker of facefit's for each clip."""
    trackers = {}

    def update(frame: np.ndarray, number: int) -> None:
        if number == 0:
            trackers["current"] = new_tracker()
        trackers["current"].update(frame, number / rate)

    frames = [frame for clip in clips for frame in clip]
    return milliseconds(update, frames, [number for clip in clips for number in range(len(clip))])
