"""One opening of a file, a camera or a stream: its pictures and sound, and how they came to an end."""

import time
from collections.abc import Iterator
from contextlib import ExitStack
from fractions import Fraction
from typing import Any, NamedTuple

import av
from av.stream import Disposition

from facefit.errors import FacefitError
from facefit.video import sources
from facefit.video.http_relay import HttpRelay

SLACK = 0.2  # seconds by which a whole file may fall short of its stated length, besides two frames
DEFAULT_RATE = 25  # frames a second, as FFmpeg assumes
MAX_PIXEL_ASPECT = 8  # a stated pixel that is longer than this is a mistake
CAMERA_PAUSE = 0.002  # seconds to wait for a camera that has no frame ready
FINE_CLOCK = 1e-6  # seconds; before Python 3.13, the clock on Windows is coarser
# A look at the network can end before PyAV's clock has ticked. Asked this often, a closed connection shows itself.
_ASKINGS = 1000

# Before version 19, PyAV refuses a file whose tags are not UTF-8 unless told otherwise.
_LENIENT: dict[str, Any] = {"metadata_errors": "replace"} if av.__version__ < "19" else {}


class Picture(NamedTuple):
    """A decoded picture. Times are seconds; `pixel_aspect` is a pixel's width over its height."""

    decoded: av.VideoFrame
    stamp: float | None
    duration: float
    pixel_aspect: float


class _ReadTimeout:
    """A value for PyAV's timeout, which PyAV reads anew for each `demux`. A negative one is no limit."""

    seconds = -1.0

    def __float__(self) -> float:
        return self.seconds


class Connection:
    """An open source. Read it once, and close it.

    Attributes:
        is_live: whether it has no known end and does not wait for its reader.
        has_clock: whether its timestamps are its own; FFmpeg makes them up for MJPEG and bare streams.
        opened, heard: when it was asked for, and when its latest packet came, by `time.monotonic`.
        fault: after reading, what went wrong; None if nothing did.

    Raises:
        FacefitError: with the cause alone, if the source cannot be opened or holds no video.
    """

    def __init__(self, address: sources.Address) -> None:
        self.opened = self.heard = time.monotonic()
        self.fault: str | None = None
        self._scheme = address.scheme
        self._has_broken_off = False
        self._pixel_aspect: float | None = None
        self._first_coded_aspect: float | None = None
        self._read_timeout = _ReadTimeout()
        with ExitStack() as resources:
            self._relay = HttpRelay() if self._scheme.startswith("http") else None
            if self._relay:
                resources.callback(self._relay.close)
            self._container = container = resources.enter_context(self._open(address))
            films = [s for s in container.streams.video if not s.disposition & Disposition.attached_pic]
            if not films or films[0].codec_context is None:
                raise FacefitError("holds no video that can be decoded")
            self._resources = resources.pop_all()
        self.stream = films[0]
        self.audio = [stream for stream in container.streams.audio if stream.codec_context]
        self.time_base = _fraction(self.stream.time_base)
        rates = [self.stream.guessed_rate, self.stream.average_rate]
        if self._scheme:  # FFmpeg was given no frames to guess from
            rates = [self.stream.average_rate, self.stream.codec_context.framerate]
        self.rate = _fraction(next(filter(None, rates), DEFAULT_RATE))
        self.start = (container.start_time or 0) / av.time_base
        self.duration = container.duration / av.time_base if container.duration else None
        if container.format.name == "avi" and self.stream.frames:  # FFmpeg's duration shrinks with the file
            self.duration = float(self.stream.frames * self.time_base)
        self.is_live = address.path is None and not self.duration and (container.size or 0) <= 0
        self.has_clock = av.format.Flags.no_timestamps not in av.format.Flags(container.format.flags)
        self._is_endless = self.is_live or (container.format.name == "hls" and not self.duration)
        if not self.is_live:  # a decoder's threads each hold back a frame
            self.stream.codec_context.thread_type = "AUTO"

    def close(self) -> None:
        self._resources.close()

    @property
    def may_come_back(self) -> bool:
        """After reading, whether it is a stream that broke off and is worth opening again."""
        if self._relay and (self._relay.has_given_up or self._relay.has_ended):
            return False
        return self._is_endless and self._has_broken_off and self._scheme not in ("", "udp")

    def repeats(self, earlier: "Connection") -> bool:
        """Whether the server is playing the same recording from its start again."""
        return bool(self._relay and earlier._relay and self._relay.repeats(earlier._relay))

    def read(self) -> Iterator[Picture | av.Packet]:
        """Every picture that can be had, and every packet of sound."""
        reached = 0.0
        is_damaged = False
        cause = None
        try:
            for packet in self._packets():
                end = (packet.pts or packet.dts or 0) + (packet.duration or 0)
                reached = max(reached, float(end * (packet.time_base or 0)))
                if packet.stream in self.audio:
                    yield packet
                elif packet.stream is self.stream:
                    pictures = self._decode(packet)
                    is_damaged |= pictures is None or packet.is_corrupt
                    is_damaged |= any(picture.decoded.is_corrupt for picture in pictures or ())
                    yield from pictures or ()
            if self._scheme.startswith("rtsp") and self.is_live and not self._has_said_goodbye():
                cause = "the server closed the connection"
        except av.FFmpegError as error:
            cause = _cause(error)
        if self._relay:
            cause = self._relay.fault or cause
            is_damaged |= self._relay.has_gap
        last = self._decode(None)
        yield from last or ()
        self._has_broken_off = cause is not None
        self.fault = self._name_fault(cause, reached, is_damaged or last is None)

    def _open(self, address: sources.Address) -> av.container.InputContainer:
        arguments = {**address.arguments, **_LENIENT}
        if self._relay:
            arguments["file"] = self._relay.local_url(arguments["file"])
        if self._scheme.startswith("rtsp"):
            arguments["timeout"] = (None, self._read_timeout)
        try:
            return av.open(**arguments, mode="r")
        except av.FFmpegError as error:
            cause = (self._relay and self._relay.fault) or _cause(error)
            raise FacefitError(f"cannot read the video: {cause}") from None

    def _packets(self) -> Iterator[av.Packet]:
        self.heard = time.monotonic()
        while True:
            try:
                for packet in self._container.demux():
                    if packet.size:
                        self.heard = time.monotonic()
                        yield packet
                return
            except av.error.BlockingIOError:  # how a camera on macOS says that its next frame is not ready
                if time.monotonic() - self.heard > sources.TIMEOUT:
                    raise
                time.sleep(CAMERA_PAUSE)
            except av.error.InvalidDataError:  # FFmpeg takes MJPEG's last boundary for a broken picture
                if self._container.format.name != "mpjpeg" or time.monotonic() - self.heard > sources.TIMEOUT:
                    raise

    def _has_said_goodbye(self) -> bool:
        """Whether an RTSP stream ended with RTCP's BYE. FFmpeg reports a closed connection as the same end.

        But only after a BYE does it answer without trying the network, for which it is now given no time.
        """
        if time.get_clock_info("monotonic").resolution > FINE_CLOCK:  # PyAV would not see that time run out
            return False
        self._read_timeout.seconds = 0.0
        try:
            return not any(packet.size for _ in range(_ASKINGS) for packet in self._container.demux())
        except av.FFmpegError:
            return False

    def _decode(self, packet: av.Packet | None) -> list[Picture] | None:
        """None if the packet is damaged."""
        try:
            return [self._describe(decoded) for decoded in self.stream.codec_context.decode(packet)]
        except av.FFmpegError:
            return None

    def _describe(self, decoded: av.VideoFrame) -> Picture:
        ticks = decoded.best_effort_timestamp
        stamp = None if ticks is None else float(ticks * self.time_base)
        duration = float(decoded.duration * self.time_base or 1 / self.rate)
        # The decoder runs ahead of its output, but pixels can change their shape only at a key frame.
        if decoded.key_frame or self._pixel_aspect is None:
            self._pixel_aspect = self._read_pixel_aspect()
        return Picture(decoded, stamp, duration, self._pixel_aspect)

    def _read_pixel_aspect(self) -> float:
        """The container's word holds for as long as the codec's stays what it was at first."""
        coded = float(self.stream.codec_context.sample_aspect_ratio or 1)
        self._first_coded_aspect = self._first_coded_aspect or coded
        stated = self.stream.sample_aspect_ratio if coded == self._first_coded_aspect else None
        aspect = float(stated or coded)
        return aspect if 1 / MAX_PIXEL_ASPECT <= aspect <= MAX_PIXEL_ASPECT else 1.0

    def _name_fault(self, cause: str | None, reached: float, is_damaged: bool) -> str | None:
        # Some containers count their length from zero and others from their first timestamp.
        is_short = self.duration and reached - min(self.start, 0) < self.duration - SLACK - 2 / self.rate
        if is_short and not (self._relay and self._relay.fault):
            return f"is cut short of its {self.duration:.2f} s"
        if cause:
            return f"broke off: {cause}"
        if is_damaged and not self._is_endless:  # a stream is joined in the middle of a picture
            return "is damaged, and some frames are missing or wrong"
        return None


def _fraction(rational: Any) -> Fraction:
    """PyAV's rationals are of a class of its own since version 19."""
    return Fraction(rational.numerator, rational.denominator)


def _cause(error: av.FFmpegError) -> str:
    """FFmpeg's own text also quotes the address, with any password in it."""
    if isinstance(error, av.error.InvalidDataError | av.error.ArgumentError | av.error.EOFError):
        return "the data is damaged, or is not a video"
    return str(error.strerror)
