"""Each person in a video, or in a table that `track` wrote."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from facefit._util.files import PathLike
from facefit.errors import require
from facefit.evaluation.metrics import known_mean
from facefit.measuring.events import BLINK, EYES_CLOSED, MOUTH_OPEN, WINK, Event, find_events, resting_mouth
from facefit.measuring.signals import Recorder, Signals
from facefit.model import Model
from facefit.results.rows import result_kind
from facefit.results.tracked import read_tracked
from facefit.tracking.main_face import MainFace
from facefit.video.track import track

COLUMNS = (
    *("id", "first_seen", "last_seen", "seconds_in_view", "seconds_eyes_seen"),
    *("blinks", "blinks_per_minute", "blink_seconds", "seconds_eyes_closed", "winks"),
    *("mouth_active_share", "mouth_openings", "pitch_range", "yaw_range", "roll_range", "doubtful_share"),
)
_ACTIVE_MOUTH = 0.04  # eye spans above its resting opening
_RANGE_PERCENTILES = (2.5, 97.5)


@dataclass(frozen=True)
class Person:
    """One id of one video.

    Attributes:
        file: the video or table; or the video that a table of several names.
        signals: the eyes, the mouth and the pose in each frame.

    Example:
        >>> (person,) = facefit.measure(video)
        >>> person.summary["blinks"], person.events, person.signals.eyes.shape
        (0, [], (3, 2))
    """

    file: str
    id: int
    signals: Signals

    @cached_property
    def events(self) -> list[Event]:
        """Each has `id`, `event`, `start` and `end`."""
        return find_events(self.id, self.signals)

    @cached_property
    def summary(self) -> dict[str, Any]:
        """The row that `facefit measure` writes. What was never seen is None."""
        signals = self.signals
        step = signals.step
        eyes_seen = step * np.isfinite(signals.eyes).any(axis=1).sum()
        blinks, closures, winks, openings = (
            np.array([event.end - event.start for event in self.events if event.event == name])
            for name in (BLINK, EYES_CLOSED, WINK, MOUTH_OPEN)
        )
        mouth = signals.mouth[np.isfinite(signals.mouth)]
        poses = signals.pose[np.isfinite(signals.pose).all(axis=1)]
        turns = np.unwrap(poses, period=360, axis=0)
        ranges = (
            np.ptp(np.percentile(turns, _RANGE_PERCENTILES, axis=0), axis=0) if len(poses) else [np.nan] * 3
        )
        of_eyes = (
            len(blinks),
            60 * len(blinks) / (eyes_seen or 1),
            known_mean(blinks),
            blinks.sum() + closures.sum(),
            len(winks),
        )
        of_mouth = (known_mean(1.0 * (mouth > resting_mouth(signals) + _ACTIVE_MOUTH)), len(openings))
        values = (
            *(self.id, signals.times[0], signals.times[-1], step * len(signals.times), eyes_seen),
            *(of_eyes if np.isfinite(signals.eyes).any() else [np.nan] * len(of_eyes)),
            *(of_mouth if len(mouth) else [np.nan] * len(of_mouth)),
            *(*ranges, signals.is_doubtful.mean()),
        )
        return dict(zip(COLUMNS, map(_plain, values), strict=True))


def _plain(value: Any) -> int | float | None:
    return value if isinstance(value, int) else None if np.isnan(value) else round(float(value), 3)


def people_of(file: str, recorder: Recorder) -> list[Person]:
    return [Person(file, identity, signals) for identity, signals in recorder.finished().items()]


def people_in_table(path: Path, largest: bool) -> Iterator[Person]:
    for file, frames in read_tracked(path):
        recorder = Recorder()
        main = MainFace()
        for time, faces in frames:
            recorder.add(time, main.among(faces, time) if largest else faces)
        yield from people_of(file or str(path), recorder)


def measure(
    source: PathLike, model: Model | None = None, *, largest: bool = False, **options: Any
) -> list[Person]:
    """Follow each face in a video, and find its blinks and other events.

    Args:
        source: a video, which needs the `video` extra; a folder of frames; or a table that `track` wrote.
        largest: keep only the main face of each frame.
        options: as for `facefit.track`. A table takes none.

    Raises:
        FacefitError: if the source cannot be read, or its points are not a face's.

    Example:
        >>> [(person.id, person.summary["doubtful_share"]) for person in facefit.measure(video)]
        [(0, 0.0)]
    """
    if result_kind(str(source)):
        require(
            not (model or options), f"{source}: is a table, so it takes no model and no options of tracking"
        )
        return list(people_in_table(Path(source), largest))
    recorder = Recorder()
    for frame, faces in track(source, model, largest=largest, **options):
        recorder.add(frame.time, faces)
    return people_of(str(source), recorder)
