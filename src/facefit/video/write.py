"""A copy of a video with its faces drawn on it, at the same times and with the same sound."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Self

import av
import numpy as np

from facefit.drawing import draw_faces
from facefit.errors import FacefitError
from facefit.faces import Faces
from facefit.video.frame import Frame
from facefit.video.frame_folder import FrameFolder
from facefit.video.read import Video

DRAWN_SUFFIXES = (".mp4", ".mov", ".mkv")

_COPIED_SOUND = ("aac", "mp3", "ac3", "eac3", "alac")  # all three containers hold these; the rest becomes AAC
_SAMPLE_RATE = 48_000  # of sound that is not copied
# In seconds. A later first timestamp is a device's clock, and players would show a long blank.
_LATEST_START = 5.0
_BT601 = 6  # the matrix with which RGB is converted


class VideoWriter:
    """Writes H.264, upright. The file is playable however the `with` block ends.

    The source must have been opened with `keep_sound`.
    """

    def __init__(self, path: Path, source: Video | FrameFolder) -> None:
        self._path = path
        self._source = source
        self._origin = source.start if abs(source.start) > _LATEST_START else 0.0
        self._container: Any = None
        self._durations: dict[int, int] = {}
        self._last_picture = -(2**62)
        self._last_sound: dict[int, int] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._container:
            with self._reporting(), self._container:
                self._pass_sound()
                self._encode(None)
                for stream, is_copied in self._sounds.values():
                    self._container.mux([] if is_copied else stream.encode())

    def write(self, frame: Frame, faces: Faces) -> None:
        picture = np.asarray(draw_faces(frame.rgb(), faces, pose=True))
        height, width = picture.shape[:2]
        if height % 2 or width % 2:  # players need 4:2:0, which has even sides
            picture = np.pad(picture, ((0, height % 2), (0, width % 2), (0, 0)), "edge")
        drawn = av.VideoFrame.from_ndarray(picture, format="rgb24")
        with self._reporting():
            if self._container is None:
                self._open(drawn)
            drawn.time_base = tick = self._source.time_base
            drawn.pts = self._last_picture = max(
                round((frame.time - self._origin) / tick), self._last_picture + 1
            )
            self._durations[drawn.pts] = round(frame.duration / tick)
            self._encode(drawn)
            self._pass_sound()

    def _open(self, first: av.VideoFrame) -> None:
        self._path.parent.mkdir(parents=True, exist_ok=True)
        # Sound may start just before zero, for which Matroska would otherwise shift every frame.
        container = av.open(f"file:{self._path}", "w", container_options={"avoid_negative_ts": "disabled"})
        source = self._source
        # Without B-frames, packets stay in order and keep the durations of a variable frame rate.
        options = {"crf": "20", "preset": "veryfast", "bf": "0"}
        self._pictures = container.add_stream("libx264", source.rate, options)
        codec = self._pictures.codec_context
        codec.width, codec.height = first.width, first.height
        codec.colorspace = _BT601
        codec.time_base = self._pictures.time_base = source.time_base
        self._sounds: dict[int, tuple[Any, bool]] = {}
        for sound in source.audio:
            is_copied = sound.codec_context.codec.canonical_name in _COPIED_SOUND
            if is_copied:
                stream = container.add_stream_from_template(sound)
            else:
                layout = "mono" if sound.codec_context.layout.nb_channels == 1 else "stereo"
                stream = container.add_stream("aac", _SAMPLE_RATE, layout=layout)
            self._sounds[sound.index] = stream, is_copied
        container.start_encoding()
        self._container = container

    def _encode(self, picture: av.VideoFrame | None) -> None:
        for packet in self._pictures.encode(picture):
            packet.duration = self._durations.pop(packet.pts or 0, 0)
            self._container.mux(packet)

    def _pass_sound(self) -> None:
        while self._source.sound:
            packet = self._source.sound.popleft()
            index = packet.stream_index
            if packet.pts is None or packet.pts <= self._last_sound.get(index, packet.pts - 1):
                continue  # a muxer refuses time that runs backwards
            self._last_sound[index] = packet.pts
            stream, is_copied = self._sounds[index]
            packet.pts = packet.dts = packet.pts - round(self._origin / packet.time_base)
            if is_copied:
                packet.stream = stream
                self._container.mux(packet)
                continue
            with suppress(av.error.InvalidDataError):
                for samples in packet.decode():
                    self._container.mux(stream.encode(samples))

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except (av.FFmpegError, OSError) as error:
            raise FacefitError(f"{self._path}: cannot write: {error.strerror}") from error
