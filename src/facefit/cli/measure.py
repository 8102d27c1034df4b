import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from facefit.cli.options import (
    AnyRotation,
    Fps,
    Largest,
    ListFaceless,
    MinConfidence,
    MinFace,
    ModelName,
    Overwrite,
    Resume,
)
from facefit.errors import require


def measure(
    sources: Annotated[
        list[str], Argument(help="Videos, folders and globs of them, or tables that track wrote.")
    ],
    output: Annotated[
        Path | None, Option("--output", "-o", help="A .csv file with a row for each person.")
    ] = None,
    events: Annotated[
        Path | None, Option(help="A .csv file of blinks, closures, winks and open mouths.")
    ] = None,
    report: Annotated[Path | None, Option(help="An .html page with each person's time lines.")] = None,
    largest: Largest = False,
    fps: Fps = None,
    model: ModelName = "default",
    min_face: MinFace = None,
    min_confidence: MinConfidence = None,
    any_rotation: AnyRotation = False,
    overwrite: Overwrite = False,
    resume: Resume = False,
    list_faceless: ListFaceless = False,
) -> None:
    """Count each person's blinks, and measure their eyes, mouth and head over time."""
    from facefit.batch.fitting import Fitter
    from facefit.batch.measure import MeasureExport, MeasureJob
    from facefit.batch.runner import run_job
    from facefit.batch.videos import list_videos
    from facefit.measuring.signals import Signals
    from facefit.model import DetectOptions

    for path, suffixes in ((output, (".csv",)), (events, (".csv",)), (report, (".html", ".htm"))):
        require(not path or path.suffix.lower() in suffixes, f"{path}: name a {suffixes[0]} file")
    fitter = Fitter(model, DetectOptions(min_face, min_confidence, any_rotation))
    fitter.require_search()
    Signals.check(fitter.model.scheme)
    videos = list_videos(sources, fps=fps)
    require(
        videos.address is None,
        "measure needs a recording: run track on the camera or stream, and give it the table",
    )
    export = MeasureExport(output, events, report) if output or events or report else None
    job = MeasureJob(fitter, videos, export, largest)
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
