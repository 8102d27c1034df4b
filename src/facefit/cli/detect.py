import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing
from datetime import timedelta
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from facefit import formats
from facefit._util.files import check_output
from facefit.cli.options import (
    AnyRotation,
    Exif,
    Group,
    Images,
    MinConfidence,
    MinFace,
    ModelName,
    Overwrite,
    PtsBase,
    YUp,
)
from facefit.errors import FacefitError, require
from facefit.results.rows import RESULT_KINDS, result_kind

if TYPE_CHECKING:
    from facefit.batch.job import Box, Outcome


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
    overwrite: Overwrite = False,
    resume: Annotated[bool, Option("--resume", help="Continue the output of an interrupted run.")] = False,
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
    from facefit.batch.fitting import BLANK, Fitter
    from facefit.batch.job import Job
    from facefit.batch.outputs import write_annotations, write_rows
    from facefit.batch.pictures import Pictures
    from facefit.executors import in_order, open_executor

    kind, boxes = _kind(output, format), [_box(text) for text in box or ()]
    require(not resume or (kind and output), "--resume needs -o with a .csv, .json or .jsonl file")
    require(not (boxes and (min_face or any_rotation)), "--min-face and --any-rotation do not go with --box")
    require(
        0 <= (min_confidence or 0) <= 1, f"--min-confidence must lie between 0 and 1, not {min_confidence}"
    )
    pictures = Pictures(
        paths, {"images": images, "y_up": y_up, "exif": exif, "pts_base": pts_base, "group": group}, draw
    )
    require(not (boxes and pictures.annotations), "--box does not go with annotation files")
    total = sum(1 for _ in pictures)
    require(total, f"{paths[0]}: holds no pictures")
    spared = [Path(model), *pictures.annotation_files()]
    if output and (kind or not output.is_dir()):
        check_output(output, overwrite=overwrite or resume, inputs=chain(spared, (p.path for p in pictures)))
    if draw:
        require(draw.is_dir() or not draw.exists(), f"{draw}: is a file; --draw takes a folder")
        pictures.check_drawings(draw, may_exist=overwrite or resume)

    fitter = Fitter(model, min_face, min_confidence, any_rotation)
    no_faces = fitter.model.align(BLANK, [given for given in boxes if given])[:0]
    if not boxes and (fitter.model.search or not pictures.annotations):
        fitter.check()
    job = Job(fitter, kind, boxes, draw, overwrite)
    with ExitStack() as stack:
        executor = stack.enter_context(open_executor(cluster))

        def work(start: int) -> Iterator["Outcome"]:
            outcomes = stack.enter_context(closing(in_order(executor, job, islice(pictures, start, None))))
            return _with_progress(
                outcomes, start, total, shares_terminal=output is None and sys.stdout.isatty()
            )

        if kind:
            settings = f"{model=}, {box=}, {min_face=}, {min_confidence=}, {any_rotation=}"
            failures = write_rows(work, no_faces, output, kind, pictures, settings, resume=resume)
        else:
            assert output
            failures = write_annotations(
                work, no_faces, output, format=format, overwrite=overwrite, inputs=spared
            )
    for failure in failures:
        print(f"facefit: {failure}", file=sys.stderr)
    if failures:
        sys.exit(1)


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


def _with_progress(
    outcomes: Iterable["Outcome"], start: int, total: int, *, shares_terminal: bool
) -> Iterator["Outcome"]:
    """One line that renews itself on a terminal, and a line now and then in a log."""
    pause, end = (0.25, "\r") if sys.stderr.isatty() and not shares_terminal else (10, "\n")
    began = shown = time.monotonic()
    done = faces = empty = failed = 0
    for done, outcome in enumerate(outcomes, 1):
        yield outcome
        faces, failed = faces + outcome.faces, failed + bool(outcome.failure)
        empty += not (outcome.faces or outcome.failure)
        if (now := time.monotonic()) > shown + pause:
            shown, rate = now, done / (now - began)
            left = timedelta(seconds=round((total - start - done) / rate))
            print(
                f"{start + done:,} of {total:,}, {rate:.1f} a second, {left} left  ", end=end, file=sys.stderr
            )
    earlier = f", after {start:,} done earlier" if start else ""
    print(
        f"Found {faces:,} face(s) in {done:,} picture(s){earlier}; {empty:,} had none and {failed:,} failed.",
        file=sys.stderr,
    )
