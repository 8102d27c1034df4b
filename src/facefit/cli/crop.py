import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from facefit.cli.options import (
    AnyRotation,
    Largest,
    ListFaceless,
    MinConfidence,
    MinFace,
    ModelName,
    Overwrite,
    Resume,
)
from facefit.errors import require


def crop(
    paths: Annotated[list[Path], Argument(help="Pictures and videos, folders or globs.")],
    output: Annotated[Path, Option("--output", "-o", help="The folder for the crops.")],
    preset: Annotated[str, Option(help="arcface, ffhq or dlib.")] = "arcface",
    size: Annotated[int | None, Option(help="The crop's side. Default: 112, 1024 or 150, by preset.")] = None,
    padding: Annotated[float | None, Option(help="The dlib preset's margin. Default: 0.25.")] = None,
    jpeg: Annotated[bool, Option("--jpeg", help="Write JPEG instead of PNG.")] = False,
    every: Annotated[
        float | None,
        Option(
            help="Seconds between the frames taken of a video. Default: 1. With it, folders give their videos too."
        ),
    ] = None,
    largest: Largest = False,
    min_size: Annotated[float | None, Option(help="Leave out faces under this many pixels.")] = None,
    max_yaw: Annotated[float | None, Option(help="Leave out faces turned by more degrees.")] = None,
    max_hidden: Annotated[
        float | None, Option(min=0, max=1, help="Leave out faces with a larger share of hidden points.")
    ] = None,
    model: ModelName = "default",
    min_face: MinFace = None,
    min_confidence: MinConfidence = None,
    any_rotation: AnyRotation = False,
    overwrite: Overwrite = False,
    resume: Resume = False,
    list_faceless: ListFaceless = False,
) -> None:
    """Write an aligned crop of every face, and print a line of JSON with each one's transform and quality."""
    from facefit.batch.crop import USUAL_EVERY, CropFilter, CropJob, is_video
    from facefit.batch.fitting import Fitter
    from facefit.batch.inputs import PICTURES, Media, list_items
    from facefit.batch.runner import run_job
    from facefit.batch.videos import VIDEOS
    from facefit.model import DetectOptions

    require(not output.is_file(), f"{output}: is a file; -o takes a folder")
    fitter = Fitter(model, DetectOptions(min_face, min_confidence, any_rotation))
    takes_videos = every is not None or any(path.suffix.lower() in VIDEOS.suffixes for path in paths)
    media = Media("picture or video", {*PICTURES.suffixes, *VIDEOS.suffixes}) if takes_videos else PICTURES
    items = list_items(paths, media, skip=[output])
    every = (USUAL_EVERY if every is None else every) if any(map(is_video, items)) else None
    wanted = CropFilter(min_size, max_yaw, max_hidden, largest)
    job = CropJob(fitter, output, preset, size, padding, jpeg, wanted, every)
    fitter.require_search()
    sys.exit(run_job(job, items, overwrite=overwrite, resume=resume, list_faceless=list_faceless))
