"""Decoding a source into frames. Needs the `video` extra."""

import threading
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from fractions import Fraction
from time import monotonic
from typing import Self

import av

from facefit.errors import FacefitError, require
from facefit.video import sources
from facefit.video.clock import Clock
from facefit.video.connection import Connection, Picture
from facefit.video.convert import FrameConverter
from facefit.video.frame import Frame
from facefit.video.frame_folder import FrameFolder
from facefit.video.live_queue import LatestQueue

ARRIVAL_TIME_BASE = Fraction(1, 90_000)  # MPEG's
_RATES = (0.001, 10_000)


class Video:
    """An open file, camera or stream. Use it in a `with` block and iterate over it once.

    A live stream that breaks off is opened again, and goes on with rising frame numbers and times.

    Args:
        source: a path, a camera's number or name, or a stream's URL.
        keep_sound: collect the audio packets, for a `VideoWriter`.

    Attributes:
        name: for messages; of a stream's address it holds only the host.
        is_live: whether the source has no known end. Such a source drops frames that are not taken in time.
        start, duration: in seconds; the duration is None if it is not known.
        time_base: a unit of time, in seconds, that is fine enough for the frames' times.
        sound: with `keep_sound`, the audio packets read so far, for a writer to take.

    Raises:
        FacefitError: if the source cannot be opened; or after its last good frame, if it is damaged.
    """

    def __init__(self, source: sources.Source, *, keep_sound: bool = False) -> None:
        self._address = sources.locate(source)
        self.name = self._address.name
        try:
            self._first = self._latest = first = Connection(self._address)
        except FacefitError as error:
            raise FacefitError(f"{self.name}: {error}") from None
        follows_arrival = first.is_live and not first.has_clock
        self.is_live = first.is_live
        self.rate = first.rate
        self.start = 0.0 if follows_arrival else first.start
        self.duration = first.duration
        self.time_base = ARRIVAL_TIME_BASE if follows_arrival else first.time_base
        self.audio = first.audio if keep_sound else []
        self.sound: deque[av.Packet] = deque()
        self._clock = Clock(float(1 / self.rate), follows_arrival)
        self._n_frames = 0
        self._closed = threading.Event()
        self._live: LatestQueue[Frame] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._closed.set()
        if self._live:
            self._live.close()
        else:
            self._release()

    def __iter__(self) -> Iterator[Frame]:
        if not self.is_live:
            return self._frames()
        self._live = LatestQueue(self._frames(), self._release)
        return iter(self._live)

    def _release(self) -> None:
        self._latest.close()
        self._first.close()

    def _frames(self) -> Iterator[Frame]:
        converter = FrameConverter()
        fault = None
        try:
            for picture in self._pictures():
                time = self._clock.tick(picture.stamp, self._latest.heard)
                converted = converter.convert(picture.decoded, picture.pixel_aspect)
                yield Frame(self._n_frames, time, picture.duration, converted, converter.orientation)
                self._n_frames += 1
        except FacefitError as error:
            fault = str(error)
        except av.FFmpegError as error:
            fault = f"has pictures that cannot be converted: {error.strerror}"
        if fault or not self._n_frames:
            raise self._error(fault or "is empty")

    def _error(self, fault: str) -> FacefitError:
        if not self._n_frames:
            return FacefitError(f"{self.name}: {fault}; no frame could be read")
        return FacefitError(
            f"{self.name}: {fault}; read {self._n_frames} frames, to {self._clock.time:.2f} s"
        )

    def _pictures(self) -> Iterator[Picture]:
        """Those of one connection after another. Raises what ended the last that gave any."""
        yield from self._read(self._first)
        fruitful = self._first
        while fruitful.may_come_back and self._clock.time is not None:
            yield from self._resumed(fruitful)
            fruitful = self._latest
        if fruitful.fault:
            raise FacefitError(fruitful.fault)

    def _resumed(self, broken: Connection) -> Iterator[Picture]:
        """The pictures of the first new connection that has any."""
        deadline = broken.heard + sources.TIMEOUT
        fault = f"{broken.fault}, and it did not come back in {sources.TIMEOUT} s"
        # A server that accepts and then says nothing would hold the last try for as long again.
        patience = max(deadline - monotonic(), 0) + sources.LAST_TRY
        watchdog = threading.Timer(patience, self._give_up, [fault])
        watchdog.daemon = True
        watchdog.start()
        try:
            for connection in self._reconnections(deadline):
                if connection.repeats(broken):
                    raise FacefitError(broken.fault)
                self._clock.resume(connection.opened - broken.heard)
                pictures = self._read(connection)
                if picture := next(pictures, None):
                    break
            else:
                raise FacefitError(fault)
        finally:
            watchdog.cancel()
        yield picture
        yield from pictures

    def _give_up(self, fault: str) -> None:
        if self._live:
            self._live.end(self._error(fault))

    def _reconnections(self, deadline: float) -> Iterator[Connection]:
        """Each new connection that can be made, until a try that begins after the deadline has failed."""
        is_late = False
        while not is_late:
            if self._latest is not self._first or not self.audio:  # a writer needs the first one's streams
                self._latest.close()
            if self._closed.wait(sources.RETRY_PAUSE):
                return
            is_late = monotonic() > deadline
            with suppress(FacefitError):
                self._latest = Connection(self._address)
                yield self._latest

    def _read(self, connection: Connection) -> Iterator[Picture]:
        for item in connection.read():
            if isinstance(item, Picture):
                yield item
            elif self.audio:
                self._keep_sound(item, connection)

    def _keep_sound(self, packet: av.Packet, connection: Connection) -> None:
        """A later connection's sound continues the first one's tracks, if it is coded alike."""
        if connection is not self._first:
            pairs = zip(connection.audio, self.audio, strict=False)
            alike = (
                ours for theirs, ours in pairs if theirs is packet.stream and _coding(ours) == _coding(theirs)
            )
            if (track := next(alike, None)) is None:
                return
            if self._clock.offset is None or packet.pts is None:
                return
            packet.pts += round(self._clock.offset / float(packet.time_base))
            packet.stream = track
        self.sound.append(packet)


def _coding(track: av.AudioStream) -> tuple[object, ...]:
    codec = track.codec_context
    return codec.name, codec.sample_rate, codec.layout.nb_channels, codec.extradata, track.time_base


def open_video(
    source: sources.Source, *, keep_sound: bool = False, fps: float | None = None
) -> Video | FrameFolder:
    """`fps` is for a folder of frames."""
    require(
        fps is None or _RATES[0] <= fps <= _RATES[1],
        f"the frame rate must lie between {_RATES[0]} and {_RATES[1]}",
    )
    path = sources.locate(source).path
    return FrameFolder(path, fps) if path and path.is_dir() else Video(source, keep_sound=keep_sound)
