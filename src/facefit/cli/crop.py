import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from facefit.cli.options import (
    AnyRotation,
    ListFaceless,
    MinConfidence,
    MinFace,
    ModelName,
    Overwrite,
    Resume,
)
from facefit.errors import require


def crop(
    paths: Annotated[list[Path], Argument(help="Pictures, folders or globs.")],
    output: Annotated[Path, Option("--output", "-o", help="The folder for the crops.")],
    preset: Annotated[str, Option(help="arcface, ffhq or dlib.")] = "arcface",
    size: Annotated[int | None, Option(help="The crop's side. Default: 112, 1024 or 150, by preset.")] = None,
    padding: Annotated[float | None, Option(help="The dlib preset's margin. Default: 0.25.")] = None,
    jpeg: Annotated[bool, Option("--jpeg", help="Write JPEG instead of PNG.")] = False,
    model: ModelName = "default",
    min_face: MinFace = None,
    min_confidence: MinConfidence = None,
    any_rotation: AnyRotation = False,
    overwrite: Overwrite = False,
    resume: Resume = False,
    list_faceless: ListFaceless = False,
) -> None:
    """Write an aligned crop of every face, and print a line of JSON with each one's transform."""
    from facefit.batch.crop import CropJob
    from facefit.batch.fitting import Fitter
    from facefit.batch.inputs import PICTURES, list_items
    from facefit.batch.runner import run_job
    from facefit.model import DetectOptions

    require(not output.is_file(), f"{output}: is a file; -o takes a folder")
    fitter = Fitter(model, DetectOptions(min_face, min_confidence, any_rotation))
    job = CropJob(fitter, output, preset, size, padding, jpeg)
    items = list_items(paths, PICTURES, skip=[output])
    fitter.require_search()
    sys.exit(run_job(job, items, overwrite=overwrite, resume=resume, list_faceless=list_faceless))
