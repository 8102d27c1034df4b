"""The times of a video's frames, which go on rising when a stream is joined again."""

SHORTEST_STEP = 0.001  # seconds between frames that arrive together


class Clock:
    """Turns timestamps into times, in seconds.

    Args:
        interval: the time between frames that have no timestamp.
        follows_arrival: whether the source has no clock, so that frames are timed as they arrive, from 0.

    Attributes:
        time: that of the latest frame; None before the first.
        offset: what is added to the source's timestamps; None until a frame has shown it.
    """

    def __init__(self, interval: float, follows_arrival: bool) -> None:
        self.time: float | None = None
        self.offset: float | None = None if follows_arrival else 0.0
        self._interval = interval
        self._follows_arrival = follows_arrival
        self._step = 0.0  # to the next frame, unless its timestamp tells

    def tick(self, stamp: float | None, arrival: float) -> float:
        """The time of the next frame."""
        if self._follows_arrival:
            stamp = arrival
        time = (self.time or 0.0) + self._step
        self._step = self._interval
        if stamp is not None:
            self.offset = time - stamp if self.offset is None else self.offset
            time = stamp + self.offset
        if self._follows_arrival and self.time is not None:
            time = max(time, self.time + SHORTEST_STEP)
        self.time = time
        return time

    def resume(self, gap: float) -> None:
        """The source is back after `gap` seconds, and its timestamps may start anywhere."""
        if not self._follows_arrival:
            self.offset = None
            self._step = max(gap, self._interval)
