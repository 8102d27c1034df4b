import sys
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from facefit import formats
from facefit.cli.options import (
    AnyRotation,
    Exif,
    FocalLength,
    Group,
    Images,
    ListFaceless,
    Mesh,
    MinConfidence,
    MinFace,
    ModelName,
    Overwrite,
    PtsBase,
    Resume,
    YUp,
)
from facefit.errors import FacefitError, require
from facefit.results.rows import RESULT_KINDS, result_kind

if TYPE_CHECKING:
    from facefit.batch.detect import Box


def detect(
    paths: Annotated[
        list[Path], Argument(help="Pictures, folders and globs; or annotation files, whose boxes are fitted.")
    ],
    output: Annotated[
        Path | None,
        Option(
            "--output", "-o", help="A .csv, .json, .jsonl, .coco.json, .xml or .tps file; a folder for .pts."
        ),
    ] = None,
    format: Annotated[
        str | None,
        Option(help="csv, json, jsonl, coco, imglab, tps or pts. Default: by extension; csv without -o."),
    ] = None,
    model: ModelName = "default",
    draw: Annotated[
        Path | None, Option(help="A folder for copies of the pictures with their landmarks.")
    ] = None,
    box: Annotated[
        list[str] | None,
        Option(help="Fit X0,Y0,X1,Y1, or 'whole' for the picture, instead of searching. Repeatable."),
    ] = None,
    min_face: MinFace = None,
    min_confidence: MinConfidence = None,
    any_rotation: AnyRotation = False,
    mesh: Mesh = False,
    focal_length: FocalLength = None,
    overwrite: Overwrite = False,
    resume: Resume = False,
    list_faceless: ListFaceless = False,
    cluster: Annotated[
        str | None, Option(help="A Dask scheduler's address. Its workers must see the same files.")
    ] = None,
    images: Images = None,
    y_up: YUp = None,
    exif: Exif = None,
    pts_base: PtsBase = 1,
    group: Group = None,
) -> None:
    """Find the faces in photos and write their landmarks, one row a face."""
    import numpy as np

    from facefit.batch.detect import DetectJob
    from facefit.batch.fitting import Fitter
    from facefit.batch.inputs import PICTURES, Item, list_items
    from facefit.batch.runner import run_job
    from facefit.model import DetectOptions

    kind = _kind(output, format)
    boxes = [_box(text) for text in box or ()]
    require(not (boxes and (min_face or any_rotation)), "--min-face and --any-rotation do not go with --box")
    require(kind or not mesh, f"{output}: an annotation format cannot hold --mesh; write csv, json or jsonl")
    require(not (draw and draw.is_file()), f"{draw}: is a file; --draw takes a folder")
    fitter = Fitter(model, DetectOptions(min_face, min_confidence, any_rotation, mesh, focal_length))
    fitter.require_mesh()

    annotations = [
        path
        for path in dict.fromkeys(paths)
        if formats.is_annotation_file(path) or (images and path.is_dir())
    ]
    items: Iterable[Item]
    if annotations:
        from facefit.batch.annotations import annotated_items

        require(
            set(paths) == set(annotations), f"{annotations[0]}: give annotation files or pictures, not both"
        )
        require(not boxes, "--box does not go with annotation files")
        items = annotated_items(
            annotations, {"images": images, "y_up": y_up, "exif": exif, "pts_base": pts_base, "group": group}
        )
    else:
        items = list_items(paths, PICTURES, skip=[draw])
    if boxes:  # refuse a bad box once, rather than for every picture
        fitter.model.align(np.zeros((1, 1), np.uint8), [given for given in boxes if given])
    elif not annotations:
        fitter.require_search()

    scheme = fitter.model.scheme
    if kind:
        job = DetectJob(fitter, kind, table=output, export=None, boxes=boxes, draw=draw)
    else:
        from facefit.batch.annotations import AnnotationExport

        assert output
        export = AnnotationExport(output, formats.writable_format(output, format), scheme)
        job = DetectJob(fitter, "jsonl", table=None, export=export, boxes=boxes, draw=draw)
    spared = [file for path in annotations for file in formats.files_of(path)]
    sys.exit(
        run_job(
            job,
            items,
            overwrite=overwrite,
            resume=resume,
            list_faceless=list_faceless,
            cluster=cluster,
            spared=spared,
        )
    )


def _kind(output: Path | None, format: str | None) -> str | None:
    """The kind of result rows; None for an annotation format."""
    from facefit.formats.catalogue import FORMATS, WRITABLE

    choices = dict.fromkeys((*RESULT_KINDS, *WRITABLE))
    require(
        format in (None, *choices), f"cannot write the format {format!r}; choose from {', '.join(choices)}"
    )
    kind = format or (result_kind(output) if output else "csv")
    if kind in RESULT_KINDS:
        return kind
    if output is None:
        raise FacefitError(f"{FORMATS[kind or ''].title} needs -o with a place to write to")
    formats.writable_format(output, format)
    return None


def _box(text: str) -> "Box":
    try:
        x0, y0, x1, y1 = map(float, text.replace(",", " ").split())
        return x0, y0, x1, y1
    except ValueError:
        require(text == "whole", f"--box takes X0,Y0,X1,Y1 or 'whole', not {text!r}")
        return None
