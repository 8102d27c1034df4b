import json
from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import facefit
from facefit._util.files import check_output, replacing
from facefit._util.progress import with_progress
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
from facefit.errors import FacefitError
from facefit.evaluation.evaluate import evaluate_predictions
from facefit.evaluation.report import aligned_text, meanings, side_by_side
from facefit.formats import files_of, read_dataset


def evaluate(
    data: Annotated[Path, Argument(help="Labelled pictures: an annotation file or folder.")],
    model: Annotated[
        list[str] | None,
        Option("--model", "-m", help="A bundled model's name or a model file. Repeat to compare."),
    ] = None,
    predictions: Annotated[
        list[Path] | None, Option(help="Points from any tool, in any readable format. Repeat to compare.")
    ] = None,
    as_json: Annotated[
        bool, Option("--json", help="Print a line of JSON for each, instead of tables.")
    ] = False,
    plot: Annotated[Path | None, Option(help="Draw the error curves into a .png, .svg or .pdf file.")] = None,
    report: Annotated[Path | None, Option(help="Write a self-contained HTML page.")] = None,
    overwrite: Overwrite = False,
    images: Images = None,
    y_up: YUp = None,
    exif: Exif = None,
    pts_base: PtsBase = 1,
    group: Group = None,
    curves: Curves = False,
    min_score: MinScore = None,
) -> None:
    """Measure models, or files of predictions, against labels."""
    if plot and (plot == report or plot.suffix.lower() not in (".png", ".svg", ".pdf")):
        raise FacefitError(f"{plot}: --plot needs a .png, .svg or .pdf file of its own")
    files, names = predictions or [], model or []
    dataset = read_dataset(
        data,
        images=images,
        y_up=y_up,
        exif=exif,
        pts_base=pts_base,
        group=group,
        curves=curves,
        min_score=min_score,
    )
    for output in filter(None, (plot, report)):
        inputs = [*(file for path in (data, *files) for file in files_of(path)), *map(Path, names)]
        check_output(output, overwrite=overwrite, inputs=[*inputs, *dataset.by_image()])

    models = (
        {name: facefit.load(name) for name in names} if names or files else {"default model": facefit.load()}
    )
    reports = [
        facefit.evaluate(fitter, dataset, name=name, progress=partial(with_progress, label=name))
        for name, fitter in models.items()
    ]
    for file in files:
        # However unsure a tool was of a point, it is that tool's prediction.
        predicted = read_dataset(file, images=images, curves=curves, min_score=0, coco=data)
        reports.append(evaluate_predictions(predicted, dataset, name=str(file)))
    if as_json:
        print(*(json.dumps(each.to_dict()) for each in reports), sep="\n")
    else:
        compared = [f"Side by side\n{aligned_text(side_by_side(reports))}"] * (len(reports) > 1)
        print(*reports, *compared, "\n".join(meanings(reports)), sep="\n\n")
    warn_of_missing_pictures(dataset)
    if plot:
        from facefit.evaluation.plots import error_curves

        with replacing(plot) as temporary:
            error_curves(reports).savefig(temporary)
    if report:
        from facefit.evaluation.html import render_page

        with replacing(report) as temporary:
            temporary.write_text(render_page(reports), "utf-8", "replace")
