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
