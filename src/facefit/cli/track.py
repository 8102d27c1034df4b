import sys
from contextlib import ExitStack
from pathlib import Path
from time import monotonic
from typing import TYPE_CHECKING, Annotated, NamedTuple

from typer import Argument, Option

import facefit
from facefit._util.files import check_output
from facefit.cli.options import AnyRotation, MinConfidence, MinFace, ModelName, Overwrite
from facefit.errors import FacefitError, require, require_extra
from facefit.results.rows import result_kind
from facefit.results.video_rows import KINDS, frame_rows
from facefit.results.writer import ResultWriter
from facefit.video.sources import list_videos, locate

if TYPE_CHECKING:
    from facefit.video.read import Video


class _Job(NamedTuple):
    source: str
    table: Path | None  # None is standard output
    drawing: Path | None
    label: str | None = None  # the `file` column


def track(
    source: Annotated[
        str, Argument(help="A video, a folder of videos, a camera's number or a stream's URL.")
    ],
    output: Annotated[
        Path | None,
        Option("--output", "-o", help="A .csv, .json or .jsonl file; or a folder, for a folder of videos."),
    ] = None,
    format: Annotated[
        str | None, Option(help="csv, json, jsonl or openface. Default: by extension, or else csv.")
    ] = None,
    draw: Annotated[
        Path | None, Option(help="An .mp4, .mov or .mkv file for a copy with landmarks; or a folder.")
    ] = None,
    raw: Annotated[bool, Option("--raw", help="Give each frame's own fit, without smoothing.")] = False,
    model: ModelName = "default",
    min_face: MinFace = None,
    min_confidence: MinConfidence = None,
    any_rotation: AnyRotation = False,
    overwrite: Overwrite = False,
) -> None:
    """Follow the faces in a video and write their landmarks, one row a face and frame."""
    require_extra("video", "facefit track")
    from facefit.video.read import Video

    kind = format or (output and result_kind(output)) or "csv"
    require(kind in KINDS, f"cannot write the format {kind!r}; choose from {', '.join(KINDS)}")
    path = locate(source).path
    if path and path.is_dir():
        jobs = _folder_jobs(path, output, draw, kind)
    else:
        require(not output or format or result_kind(output), f"{output}: name a .csv, .json or .jsonl file")
        jobs = [_Job(source, output, draw)]
    _check_outputs(jobs, Path(model), overwrite)
    fitter = facefit.load(model)
    require(fitter.search, f"{model}: this model has no detector; train it with --detector")

    has_failed, writer = False, None
    with ExitStack() as tables:
        for job in jobs:
            tracker = facefit.Tracker(
                fitter,
                smooth=not raw,
                min_face=min_face,
                min_confidence=min_confidence,
                any_rotation=any_rotation,
            )
            try:
                with Video(job.source, keep_sound=bool(job.drawing)) as video:
                    if writer is None or writer.path != job.table:
                        tables.close()
                        writer = tables.enter_context(ResultWriter(job.table, kind))
                    _follow(video, tracker, writer, job)
            except FacefitError as error:
                has_failed = True
                print(f"facefit: {error}", file=sys.stderr)
    if has_failed:
        sys.exit(1)


def _folder_jobs(folder: Path, output: Path | None, draw: Path | None, kind: str) -> list[_Job]:
    """One table for all the videos, or one each; outputs keep the whole name, so that a.mp4 and a.mkv differ."""
    names = list_videos(folder, skip=[draw] if draw else [])
    require(names, f"{folder}: holds no videos")
    tables = None if output is None or result_kind(output) else output
    require(tables or kind != "openface", "OpenFace's format holds one video: give -o a folder")
    for place in filter(None, (tables, draw)):
        require(
            place.is_dir() or not place.exists(), f"{place}: is a file; a folder of videos needs a folder"
        )
    return [
        _Job(
            str(folder / name),
            tables / f"{name}.{kind.replace('openface', 'csv')}" if tables else output,
            draw and draw / f"{name}.mp4",
            None if tables else str(folder / name),
        )
        for name in names
    ]


def _check_outputs(jobs: list[_Job], model: Path, overwrite: bool) -> None:
    from facefit.video.write import DRAWN_SUFFIXES

    inputs = [model, *(locate(job.source).path for job in jobs)]
    for job in jobs:
        if drawing := job.drawing:
            require(drawing.suffix.lower() in DRAWN_SUFFIXES, f"{drawing}: name an .mp4, .mov or .mkv file")
            require(not job.table or job.table.resolve() != drawing.resolve(), f"{drawing}: is named twice")
    for path in dict.fromkeys(path for job in jobs for path in (job.table, job.drawing) if path):
        check_output(path, overwrite=overwrite, inputs=inputs)


def _follow(video: "Video", tracker: "facefit.Tracker", writer: ResultWriter, job: _Job) -> None:
    """Write one video's rows and drawing. Progress renews one line on a terminal, and is sparse in a log."""
    from facefit.video.write import VideoWriter

    is_own_terminal = sys.stderr.isatty() and not (job.table is None and sys.stdout.isatty())
    pause, end = (0.25, "\r") if is_own_terminal else (10, "\n")
    began = shown = monotonic()
    done = decoded = with_face = ids = 0
    try:
        with ExitStack() as stack:
            drawing = job.drawing and stack.enter_context(VideoWriter(job.drawing, video))
            for frame in video:
                faces = tracker.update(frame.grey(), frame.time)
                writer.write(frame_rows(faces, writer.kind, frame.number, frame.time, job.label))
                done, decoded, with_face = done + 1, frame.number + 1, with_face + bool(faces)
                if faces and faces.ids is not None:
                    ids = max(ids, int(faces.ids[-1]) + 1)
                if drawing:
                    drawing.write(frame, faces)
                if (now := monotonic()) > shown + pause:
                    shown, share = now, f" of {video.duration:.1f}" if video.duration else ""
                    place = (
                        f"{frame.time - video.start:.1f}{share} s, {done / (now - began):.0f} frames a second"
                    )
                    print(f"{video.name}: {place}  ", end=end, file=sys.stderr)
    except KeyboardInterrupt:
        print(f"facefit: {video.name}: interrupted; the first {done:,} frame(s) are written", file=sys.stderr)
        sys.exit(130)
    dropped = f"; {decoded - done:,} more dropped to keep up" if decoded > done else ""
    print(
        f"{video.name}: {ids:,} id(s); a face in {with_face:,} of {done:,} frame(s){dropped}.",
        file=sys.stderr,
    )
