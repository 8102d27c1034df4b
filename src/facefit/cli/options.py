"""Options that several commands share. Those for annotation files are named as `read_dataset`'s keywords."""

from pathlib import Path
from typing import Annotated

from typer import Option

from facefit._util.progress import complain
from facefit.dataset import Dataset
from facefit.errors import FacefitError

_READING = "Reading annotations"

Images = Annotated[
    list[Path] | None,
    Option(
        "--images",
        help="The folder of the pictures that the annotations name. Repeatable.",
        rich_help_panel=_READING,
    ),
]
YUp = Annotated[
    bool | None,
    Option(
        "--y-up/--y-down",
        help="Whether y counts from the bottom in a CSV or TPS file. Default: up in TPS, down in CSV.",
        rich_help_panel=_READING,
    ),
]
Exif = Annotated[
    bool | None,
    Option(
        "--exif/--no-exif",
        help="Whether the labels were made on pictures turned upright. Default: as the format's tools do.",
        rich_help_panel=_READING,
    ),
]
PtsBase = Annotated[
    int,
    Option(
        "--pts-base",
        min=0,
        max=1,
        help="The first pixel's coordinate in .pts files.",
        rich_help_panel=_READING,
    ),
]
Group = Annotated[
    str | None,
    Option(
        "--group", help="The category, class, label, skeleton or group to read.", rich_help_panel=_READING
    ),
]
Curves = Annotated[
    bool, Option("--curves", help="Also read the points on a TPS file's curves.", rich_help_panel=_READING)
]
MinScore = Annotated[
    float | None,
    Option(
        help="A labelled point with a lower score is missing. Default: 0.5.",
        min=0,
        max=1,
        rich_help_panel=_READING,
    ),
]
ModelName = Annotated[str, Option("--model", "-m", help="A bundled model's name or a model file.")]
MinFace = Annotated[float | None, Option(help="The smallest face to look for, in pixels.")]
MinConfidence = Annotated[
    float | None, Option(help="Leave out faces below this. Default: 0.5; 0 for given boxes.")
]
AnyRotation = Annotated[bool, Option("--any-rotation", help="Find faces at any roll.")]
Mesh = Annotated[
    bool, Option("--mesh", help="Add the 3D mesh, irises, gaze, expressions and the head's position.")
]
FocalLength = Annotated[
    float | None, Option(help="The camera's, in pixels, for --mesh. Default: 0.8 of the longer side.")
]
Largest = Annotated[bool, Option("--largest", help="Keep only the main face.")]
Fps = Annotated[float | None, Option(help="Frames a second in a folder of frames. Default: 25.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace existing output files.")]
Resume = Annotated[
    bool,
    Option(
        "--resume", help="Do only what an earlier run left undone, and the inputs added or changed since."
    ),
]
ListFaceless = Annotated[bool, Option("--list-faceless", help="Name the inputs in which no face was found.")]


def warn_of_missing_pictures(dataset: Dataset) -> None:
    """For commands that can do their work without the pictures."""
    try:
        dataset[[sample.image is not None for sample in dataset]].require_images()
    except FacefitError as error:
        complain(str(error))
