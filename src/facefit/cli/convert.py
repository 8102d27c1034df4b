import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from facefit.cli.options import (
    Curves,
    Exif,
    Group,
    Images,
    MinScore,
    Overwrite,
    PtsBase,
    YUp,
    warn_of_missing_pictures,
)
from facefit.formats import files_of, read_dataset, writable_format, write_dataset


def convert(
    source: Annotated[Path, Argument(help="An annotation or result file, or a folder of them.")],
    target: Annotated[
        Path, Argument(help="A .json (COCO), .xml (imglab), .tps or .csv file; a folder for .pts.")
    ],
    format: Annotated[
        str | None, Option(help="coco, imglab, tps, csv or pts, whatever the extension.")
    ] = None,
    overwrite: Overwrite = False,
    images: Images = None,
    y_up: YUp = None,
    exif: Exif = None,
    pts_base: PtsBase = 1,
    group: Group = None,
    curves: Curves = False,
    min_score: MinScore = None,
) -> None:
    """Write annotations in another format, and say what that format cannot hold."""
    known = writable_format(target, format)
    dataset = read_dataset(
        source,
        images=images,
        y_up=y_up,
        exif=exif,
        pts_base=pts_base,
        group=group,
        curves=curves,
        min_score=min_score,
    )
    notes = write_dataset(dataset, target, format=format, overwrite=overwrite, inputs=files_of(source))
    warn_of_missing_pictures(dataset)
    for note in notes:
        print(f"facefit: {note}", file=sys.stderr)
    print(
        f"Wrote {len(dataset)} object(s) of {len(dataset.scheme)} points to {target} as {known.title}.",
        file=sys.stderr,
    )
