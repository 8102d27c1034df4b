"""Decoding a source into frames. Needs the `video` extra."""

from collections import deque
from collections.abc import Iterator
from typing import Any, Self

import av
from av.stream import Disposition

from facefit.errors import FacefitError
from facefit.video.frame import Frame, Orientation
from facefit.video.live_queue import Freshest
from facefit.video.sources import Source, locate

SLACK = 0.2  # seconds by which a whole file may fall short of its stated length, besides two frames

# Before version 19, PyAV refuses a file whose tags are not UTF-8 unless told otherwise.
_LENIENT: dict[str, Any] = {"metadata_errors": "replace"} if av.__version__ < "19" else {}


class Video:
    """An open file, camera or stream. Use it in a `with` block and iterate over it once.

    A damaged source gives every frame that can be decoded, and then raises FacefitError.

    Attributes:
        name: for messages; of a stream's address it holds only the host.
        is_live: whether the source has no known end. Such a source drops frames that are not taken in time.
        start, duration: in seconds; the duration is None if it is not known.
        sound: with `keep_sound`, the audio packets read so far, for a writer to take.
    """

    def __init__(self, source: Source, *, keep_sound: bool = False) -> None:
        address = locate(source)
        self.name = address.name
        try:
            self._container = container = av.open(**address.arguments, mode="r", **_LENIENT)
        except av.FFmpegError as error:
            raise FacefitError(f"{self.name}: cannot read the video: {_cause(error)}") from None
        films = [s for s in container.streams.video if not s.disposition & Disposition.attached_pic]
        if not films or films[0].codec_context is None:
            container.close()
            raise FacefitError(f"{self.name}: holds no video that can be decoded")
        self.stream = films[0]
        self.audio = [stream for stream in container.streams.audio if keep_sound and stream.codec_context]
        self.rate = self.stream.guessed_rate or self.stream.average_rate or 25
        self.start = (container.start_time or 0) / av.time_base
        self.duration = container.duration / av.time_base if container.duration else None
        if container.format.name == "avi" and self.stream.frames and self.stream.time_base:
            self.duration = float(
                self.stream.frames * self.stream.time_base
            )  # FFmpeg's shrinks with the file
        self.is_live = address.path is None and not self.duration and (container.size or 0) <= 0
        self.sound: deque[av.Packet] = deque()
        self._live: Freshest[Frame] | None = None
        if not self.is_live:  # a decoder's threads each hold back a frame
            self.stream.thread_type = "AUTO"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        (self._live or self._container).close()

    def __iter__(self) -> Iterator[Frame]:
        if not self.is_live:
            return self._frames()
        self._live = Freshest(self._frames(), self._container.close)
        return iter(self._live)

    def _frames(self) -> Iterator[Frame]:
        faults: list[str] = []
        frame = None
        for number, decoded in enumerate(self._decoded(faults)):
            if (stamp := decoded.best_effort_timestamp) is not None and self.stream.time_base:
                time = float(stamp * self.stream.time_base)
            else:  # a bare stream of pictures
                time = frame.time + float(1 / self.rate) if frame else 0.0
            frame = Frame(number, time, decoded, frame.orientation if frame else Orientation.of(decoded))
            yield frame
        if frame is None:
            raise FacefitError(f"{self.name}: {faults[-1] if faults else 'is empty'}; no frame could be read")
        if faults:
            raise FacefitError(
                f"{self.name}: {faults[-1]}; read {frame.number + 1} frames, to {frame.time:.2f} s"
            )

    def _decoded(self, faults: list[str]) -> Iterator[av.VideoFrame]:
        """Every picture that can be had; what went wrong on the way is added to `faults`."""
        reached, is_damaged = 0.0, False
        try:
            for packet in self._container.demux():
                end = (packet.pts or packet.dts or 0) + (packet.duration or 0)
                reached = max(reached, float(end * (packet.time_base or 0)))
                if packet.stream in self.audio and packet.size:
                    self.sound.append(packet)
                elif packet.stream is self.stream and packet.size:
                    pictures = self._decode(packet)
                    is_damaged |= pictures is None or packet.is_corrupt or any(p.is_corrupt for p in pictures)
                    yield from pictures or ()
        except av.FFmpegError as error:
            faults.append(f"broke off: {_cause(error)}")
        last = self._decode(None)
        yield from last or ()
        if (is_damaged or last is None) and not self.is_live:  # a stream is joined in the middle of a picture
            faults.insert(0, "is damaged, and some frames are missing or wrong")
        # Some containers count their length from zero and others from their first timestamp.
        if self.duration and reached - min(self.start, 0) < self.duration - SLACK - 2 / self.rate:
            faults.append(f"is cut short of its {self.duration:.2f} s")

    def _decode(self, packet: av.Packet | None) -> list[av.VideoFrame] | None:
        try:
            return self.stream.codec_context.decode(packet)
        except av.FFmpegError:
            return None


def _cause(error: av.FFmpegError) -> str:
    """FFmpeg's own text also quotes the address, with any password in it."""
    if isinstance(error, av.error.InvalidDataError | av.error.ArgumentError | av.error.EOFError):
        return "the data is damaged, or is not a video"
    return str(error.strerror)
