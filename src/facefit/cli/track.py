import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from facefit.cli.options import (
    AnyRotation,
    FocalLength,
    Fps,
    Largest,
    ListFaceless,
    Mesh,
    MinConfidence,
    MinFace,
    ModelName,
    Overwrite,
    Resume,
)
from facefit.errors import require_extra


def track(
    sources: Annotated[
        list[str],
        Argument(help="Videos, folders and globs; or one folder of frames, camera's number or stream's URL."),
    ],
    output: Annotated[
        Path | None,
        Option("--output", "-o", help="A .csv, .json or .jsonl file; or a folder, for several videos."),
    ] = None,
    format: Annotated[
        str | None,
        Option(help="csv, json, jsonl, openface or deeplabcut. Default: by extension, or else csv."),
    ] = None,
    draw: Annotated[
        Path | None, Option(help="An .mp4, .mov or .mkv file for a copy with landmarks; or a folder.")
    ] = None,
    raw: Annotated[bool, Option("--raw", help="Give each frame's own fit, without smoothing.")] = False,
    count: Annotated[
        int | None, Option(min=1, help="How many objects there are; each keeps its id throughout.")
    ] = None,
    largest: Largest = False,
    fps: Fps = None,
    model: ModelName = "default",
    min_face: MinFace = None,
    min_confidence: MinConfidence = None,
    any_rotation: AnyRotation = False,
    mesh: Mesh = False,
    focal_length: FocalLength = None,
    overwrite: Overwrite = False,
    resume: Resume = False,
    list_faceless: ListFaceless = False,
) -> None:
    """Follow the faces in videos and write their landmarks, one row a face and frame."""
    require_extra("video", "facefit track")
    from facefit.batch.fitting import Fitter
    from facefit.batch.runner import run_job
    from facefit.batch.track import TrackJob
    from facefit.batch.videos import list_videos
    from facefit.model import DetectOptions

    fitter = Fitter(model, DetectOptions(min_face, min_confidence, any_rotation, mesh, focal_length))
    fitter.require_mesh()
    videos = list_videos(sources, skip=[draw], fps=fps)
    job = TrackJob(
        fitter, videos, output=output, format=format, draw=draw, smooth=not raw, count=count, largest=largest
    )
    fitter.require_search()
    sys.exit(
        run_job(
            job,
            videos.items,
            overwrite=overwrite,
            resume=resume,
            list_faceless=list_faceless,
            repeatable=videos.is_repeatable,
        )
    )
