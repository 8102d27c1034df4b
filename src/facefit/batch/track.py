"""The job of `facefit track`: each video's rows, and its drawing."""

from collections.abc import Generator, Sequence
from contextlib import ExitStack
from dataclasses import asdict
from pathlib import Path
from time import monotonic

from facefit._util.progress import say
from facefit.batch.fitting import Fitter
from facefit.batch.inputs import Item
from facefit.batch.job import Home, Job, Part
from facefit.batch.videos import VIDEOS, Videos, stoppable_frames
from facefit.errors import require
from facefit.results.rows import result_kind
from facefit.results.video_rows import KINDS, OF_ONE_VIDEO, frame_rows
from facefit.results.writer import ResultWriter
from facefit.tracking.tracker import Tracker
from facefit.video.frame_folder import FrameFolder
from facefit.video.read import Video
from facefit.video.track import track_frame
from facefit.video.write import DRAWN_SUFFIXES, VideoWriter


class TrackJob(Job):
    """Follows the faces in one video after another.

    Args:
        output: a table; or, for many videos, a folder for one table each. None is standard output.
        format: of the rows; by default as the output's name says.
        count, largest: as for `Tracker`. DeepLabCut's format needs a count, and takes 1.
        draw: a video file; or, for many videos, a folder.

    Raises:
        FacefitError: the outputs do not suit the videos or the format.
    """

    media = VIDEOS
    is_streamed = True

    def __init__(
        self,
        fitter: Fitter,
        videos: Videos,
        *,
        output: Path | None,
        format: str | None,
        draw: Path | None,
        smooth: bool,
        count: int | None = None,
        largest: bool = False,
    ) -> None:
        self._videos = videos
        kind = format or (output and result_kind(output)) or "csv"
        self._tables = output if videos.is_many and output and not result_kind(output) else None
        self._draw = draw
        self._smooth = smooth
        self._largest = largest
        self._count = count or (1 if kind == "deeplabcut" else None)
        require(kind in KINDS, f"cannot write the format {format!r}; choose from {', '.join(KINDS)}")
        require(kind != "deeplabcut" or not fitter.options.mesh, "DeepLabCut's format cannot hold --mesh")
        if videos.is_many:
            if kind in OF_ONE_VIDEO:
                require(self._tables, f"{OF_ONE_VIDEO[kind]}'s format holds one video: give -o a folder")
            for folder in filter(None, (self._tables, draw)):
                require(not folder.is_file(), f"{folder}: is a file; several videos need a folder")
        else:
            require(
                not output or format or result_kind(output), f"{output}: name a .csv, .json or .jsonl file"
            )
            require(
                not draw or draw.suffix.lower() in DRAWN_SUFFIXES, f"{draw}: name an .mp4, .mov or .mkv file"
            )
        place = self._tables or draw
        home = Home(place, is_folder=videos.is_many) if place else None
        super().__init__(fitter, kind, table=None if self._tables else output, home=home)

    @property
    def prints_rows(self) -> bool:
        return not (self.table or self._tables)

    def settings(self) -> dict[str, object]:
        return {
            "the command": "track",
            # One video's rows do not name it, so no other video may add to them.
            "the video(s)": "many" if self._videos.is_many else str(next(iter(self._videos.items)).path),
            "--raw": not self._smooth or None,
            "--count": self._count,
            "--largest": self._largest or None,
            "--fps": self._videos.fps,
            "--draw": self._draw and str(self._draw),
        }

    def outputs(self, item: Item) -> Sequence[Path]:
        return [path for path in (self._table_path(item), self._drawing_path(item)) if path]

    def process(self, item: Item) -> Generator[Part, None, None]:
        table_path = self._table_path(item)
        drawing_path = self._drawing_path(item)
        with ExitStack() as stack:
            video = self._videos.open(item, keep_sound=bool(drawing_path))
            stack.enter_context(video)
            yield Part(files=len(self.outputs(item)))
            table = stack.enter_context(ResultWriter(table_path, self.kind)) if table_path else None
            drawing = stack.enter_context(VideoWriter(drawing_path, video)) if drawing_path else None
            label = str(item.path) if self._videos.is_many and not table else None
            yield from self._follow(video, label, table, drawing)

    def _follow(
        self,
        video: Video | FrameFolder,
        label: str | None,
        table: ResultWriter | None,
        drawing: VideoWriter | None,
    ) -> Generator[Part, None, None]:
        tracker = Tracker(
            self.fitter.model,
            smooth=self._smooth,
            count=self._count,
            largest=self._largest,
            **asdict(self.fitter.options),
        )
        began = monotonic()
        ids: set[int] = set()
        done = decoded = with_face = 0
        try:
            for frame in stoppable_frames(video):
                faces = track_frame(tracker, frame)
                rows = frame_rows(faces, self.kind, frame.number, frame.time, label, self._count or 1)
                if table:
                    table.write(rows)
                if drawing:
                    drawing.write(frame, faces)
                assert faces.ids is not None
                new_ids = set(faces.ids.tolist()) - ids
                ids |= new_ids
                min_face = None if done else self.fitter.min_face(*frame.grey().shape)
                done += 1
                decoded = frame.number + 1
                with_face += bool(faces)
                detail = _describe(video, frame.time, done, monotonic() - began)
                yield Part(None if table else rows, len(new_ids), min_face=min_face, detail=detail)
        finally:
            dropped = f"; {decoded - done:,} more dropped to keep up" if decoded > done else ""
            if done:
                one = "a face" if self.fitter.model.noun == "face" else "an object"
                say(
                    f"{video.name}: {len(ids):,} id(s); {one} in {with_face:,} of {done:,} frame(s){dropped}."
                )

    # Outputs keep a video's whole name, so that those of a.mp4 and a.mkv differ.
    def _table_path(self, item: Item) -> Path | None:
        return (
            self._tables
            and self._tables / f"{item.place}.{'csv' if self.kind in OF_ONE_VIDEO else self.kind}"
        )

    def _drawing_path(self, item: Item) -> Path | None:
        return self._draw / f"{item.place}.mp4" if self._draw and self._videos.is_many else self._draw


def _describe(video: Video | FrameFolder, time: float, frames: int, seconds: float) -> str:
    length = f" of {video.duration:.1f}" if video.duration else ""
    rate = f", {frames / seconds:.0f} frames a second" if seconds else ""
    return f"{video.name}: {time - video.start:.1f}{length} s{rate}"
