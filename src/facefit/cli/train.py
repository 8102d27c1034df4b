import shutil
import sys
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import facefit
from facefit._util.files import check_output
from facefit.cli.options import Curves, Exif, Group, Images, MinScore, Overwrite, PtsBase, YUp
from facefit.errors import FacefitError
from facefit.formats import files_of
from facefit.schemes import Scheme


def train(
    data: Annotated[
        list[Path], Argument(help="Labelled pictures: annotation files or folders with the same points.")
    ],
    output: Annotated[Path, Option("--output", "-o", help="The model file to write (.safetensors).")],
    method: Annotated[str, Option(help="auto, sdm, ti-sdm, mix, hpr or neural.")] = "auto",
    points: Annotated[
        str | None,
        Option(help="Train a subset: parts, point names, indices and ranges, as in eyes,30,48-59."),
    ] = None,
    detector: Annotated[bool, Option("--detector", help="Also train a detector from the boxes.")] = False,
    face_detector: Annotated[
        str, Option(help="The detector to copy in for faces: open, default (not for commercial use) or none.")
    ] = "open",
    mirror: Annotated[bool, Option(help="Also learn from mirror images, if points have twins.")] = True,
    effort: Annotated[float, Option(help="Scales the training time.")] = 1.0,
    seed: int = 0,
    terms: Annotated[
        str, Option(help="The data's terms, kept in the model.")
    ] = "Those of its training data.",
    cluster: Annotated[
        str | None, Option(help="A Dask scheduler's address, for the linear methods' sums.")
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
    """Train a model on your own points. After an interruption, the same command resumes."""
    from facefit.executors import open_executor
    from facefit.training.train import MOST_FAILED

    parts = [
        facefit.read_dataset(
            path,
            images=images,
            y_up=y_up,
            exif=exif,
            pts_base=pts_base,
            group=group,
            curves=curves,
            min_score=min_score,
        )
        for path in data
    ]
    dataset = sum(parts[1:], parts[0])
    inputs = [file for path in data for file in files_of(path)]
    check_output(output, overwrite=overwrite, inputs=[*inputs, *dataset.by_image()])
    if points:
        dataset = dataset.select_points(_indices(points, dataset.scheme))
    checkpoints = output.with_name(f"{output.name}.facefit-checkpoints")
    with ExitStack() as stack:
        model = facefit.train(
            dataset,
            method,
            seed,
            effort=effort,
            detector=detector,
            face_detector=face_detector,
            mirror=mirror,
            terms=terms,
            checkpoints=checkpoints,
            executor=stack.enter_context(open_executor(cluster)) if cluster else None,
            verbose=True,
        )
    model.save(output)
    shutil.rmtree(checkpoints, ignore_errors=True)
    print(f"saved {output}")
    print(
        f"validation NME {model.info['validation_nme']:.2f}% on {model.info['validation_objects']} held-out objects"
    )
    if model.info["validation_failed"] > MOST_FAILED:
        sys.exit(1)


def _indices(text: str, scheme: Scheme) -> list[int]:
    chosen: list[int] = []
    for item in map(str.strip, text.split(",")):
        first, dash, last = item.partition("-")
        if item in scheme.parts:
            chosen += scheme.parts[item]
        elif first.isdecimal() and (last.isdecimal() or not dash):
            chosen += range(int(first), min(int(last or first), len(scheme) + int(first)) + 1)
        elif item in scheme.names:
            chosen.append(scheme.names.index(item))
        else:
            raise FacefitError(
                f"--points: {item!r} is no index, range, point or part ({', '.join(scheme.parts)})"
            )
    return list(dict.fromkeys(chosen))
