"""Blinks, long closures, winks and wide openings of the mouth, against each person's own usual values."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.ndimage import percentile_filter
from scipy.signal import find_peaks

from facefit.evaluation.metrics import known_mean
from facefit.measuring.signals import Signals

BLINK, EYES_CLOSED, WINK, MOUTH_OPEN = ("blink", "eyes_closed", "wink", "mouth_open")

# An eye is judged by the share of its usual openness: that of the seconds around, or most of the person's own.
_AROUND = 3.0  # seconds
_USUAL_PERCENTILE = 75
_LEAST_OF_OWN = 0.75
_LEAST_USUAL = 0.16  # so that eyes which are shut throughout count as shut
_BLINKED = 0.6  # a blink goes under this,
_LEAST_DIP = 0.25  # and the eyes are so much more open before it and after it, even if they then only squint
_BLINK_LEVEL = 0.7  # it lasts while they are under this share of the way back up
_SHUT = 0.5
_LONGEST_BLINK = 0.5  # seconds shut
_LONGEST_DIP = 0.7  # seconds; a longer one that is not shut is a squint, or a look down
_WINK_CONTRAST = 0.3  # between the two eyes' shares
_SHORTEST_WINK = 0.12
# Above the person's resting mouth, in eye spans: a wide opening passes the first, and lasts while over the second.
_RESTING_PERCENTILE = 25
_WIDE = 0.25
_OPENING = 0.18
_SHORTEST_OPENING = 0.1
MOST_GAP = 2.5  # steps between two frames of one event


class Event(NamedTuple):
    """`event` is "blink", "eyes_closed", "wink" or "mouth_open"; `start` and `end` are in seconds."""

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
    found += [
        (EYES_CLOSED, run) for run in runs((both < _SHUT) & ~_within(found, len(times)), _LONGEST_BLINK)
    ]
    is_taken = _within(found, len(times))
    for known in runs(np.isfinite(both)):
        dips = (slice(known.start + first, known.start + stop) for first, stop in _dips(both[known], step))
        found += [(BLINK, dip) for dip in dips if seconds(dip) <= _LONGEST_DIP and not is_taken[dip].any()]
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


def _within(events: list[tuple[str, slice]], n_frames: int) -> np.ndarray:
    is_in = np.zeros(n_frames, bool)
    for _, run in events:
        is_in[run] = True
    return is_in


def _dips(shares: np.ndarray, step: float) -> Iterator[tuple[int, int]]:
    """The first frame of each, and the one after its last."""
    reach = max(round(_LONGEST_DIP / (step or 1)), 1)
    _, dips = find_peaks(
        -shares, -_BLINKED, prominence=_LEAST_DIP, width=0, wlen=2 * reach + 1, rel_height=_BLINK_LEVEL
    )
    firsts, stops = np.ceil(dips["left_ips"]).astype(int), dips["right_ips"].astype(int) + 1
    # Equal minima share one dip.
    return iter(dict.fromkeys(zip(firsts.tolist(), stops.tolist(), strict=True)))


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
