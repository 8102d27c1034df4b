"""Blinks, long closures, winks and wide openings of the mouth, against each person's own usual values."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.ndimage import percentile_filter

from facefit.evaluation.metrics import known_mean
from facefit.measuring.signals import Signals

BLINK, EYES_CLOSED, WINK, MOUTH_OPEN = EVENTS = ("blink", "eyes_closed", "wink", "mouth_open")

# An eye is judged by the share of its usual openness: that of the seconds around, or most of the person's own.
_AROUND = 3.0  # seconds
_USUAL_PERCENTILE = 75
_LEAST_OF_OWN = 0.75
_LEAST_USUAL = 0.16  # so that eyes which are shut throughout count as shut
_BLINKED = 0.6  # a blink goes under this, and lasts while it is under the next
_CLOSING = 0.8
_SHUT = 0.5
_LONGEST_BLINK = 0.5  # seconds shut
_LONGEST_DIP = 1.0  # seconds; a longer one that is not shut is a squint, or a look down
_WINK_CONTRAST = 0.3  # between the two eyes' shares
_SHORTEST_WINK = 0.12
# Above the person's resting mouth, in eye spans: a wide opening passes the first, and lasts while over the second.
_RESTING_PERCENTILE = 25
_WIDE = 0.25
_OPENING = 0.18
_SHORTEST_OPENING = 0.1
MOST_GAP = 2.5  # steps between two frames of one event


class Event(NamedTuple):
    """`event` is one of EVENTS; `start` and `end` are in seconds."""

    id: int
    event: str
    start: float
    end: float


def find_events(identity: int, signals: Signals) -> list[Event]:
    """In the order of their starts. A frame that is unknown is in none."""
    times, step = signals.times, signals.step
    shares = np.column_stack([_share_of_usual(eye, step) for eye in signals.eyes.T])
    contrast = np.abs(shares[:, 0] - shares[:, 1])
    is_winking = (contrast > _WINK_CONTRAST) & (shares.min(axis=1) < _BLINKED)
    both = known_mean(shares, axis=1)
    above_rest = signals.mouth - resting_mouth(signals)

    def runs(is_in: np.ndarray, shortest: float = 0.0) -> Iterator[slice]:
        return (run for run in _runs(is_in, times, step) if seconds(run) >= shortest)

    def seconds(run: slice) -> float:
        return times[run.stop - 1] - times[run.start] + step

    found = [(WINK, run) for run in runs(is_winking, _SHORTEST_WINK)]
    in_wink = np.zeros(len(times), bool)
    for _, run in found:
        in_wink[run] = True
    for run in runs(both < _CLOSING):
        is_shut = (both[run] < _SHUT) & ~in_wink[run]
        if step * is_shut.sum() >= _LONGEST_BLINK:
            first, *_, last = run.start + np.flatnonzero(is_shut).repeat(2)
            found.append((EYES_CLOSED, slice(first, last + 1)))
        elif both[run].min() < _BLINKED and seconds(run) <= _LONGEST_DIP and not in_wink[run].any():
            found.append((BLINK, run))
    found += [
        (MOUTH_OPEN, run)
        for run in runs(above_rest > _OPENING, _SHORTEST_OPENING)
        if above_rest[run].max() > _WIDE
    ]
    events = (
        Event(identity, name, float(times[run.start]), float(times[run.stop - 1] + step))
        for name, run in found
    )
    return sorted(events, key=lambda event: event.start)


def resting_mouth(signals: Signals) -> float:
    known = signals.mouth[np.isfinite(signals.mouth)]
    return float(np.percentile(known, _RESTING_PERCENTILE)) if len(known) else np.nan


def _share_of_usual(eye: np.ndarray, step: float) -> np.ndarray:
    is_known = np.isfinite(eye)
    shares = np.full(len(eye), np.nan)
    if is_known.any():
        known = eye[is_known]
        window = int(np.clip(_AROUND / (step or _AROUND), 1, len(known)))
        own = max(_LEAST_OF_OWN * np.percentile(known, _USUAL_PERCENTILE), _LEAST_USUAL)
        shares[is_known] = known / np.maximum(percentile_filter(known, _USUAL_PERCENTILE, window), own)
    return shares


def _runs(is_in: np.ndarray, times: np.ndarray, step: float) -> Iterator[slice]:
    goes_on = is_in[:-1] & is_in[1:] & (np.diff(times) <= MOST_GAP * step)
    firsts = np.flatnonzero(is_in & ~np.r_[False, goes_on])
    lasts = np.flatnonzero(is_in & ~np.r_[goes_on, False])
    return map(slice, firsts.tolist(), (lasts + 1).tolist())
