import json
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Annotated

from PIL import Image
from typer import Argument, Option

import facefit
from facefit._util.files import check_output, replacing
from facefit._util.parallel import cores
from facefit.batch.inputs import list_pictures
from facefit.cli.options import AnyRotation, MinConfidence, MinFace, ModelName, Overwrite
from facefit.errors import FacefitError
from facefit.images import read_image
from facefit.images.align_crops import check_preset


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
) -> None:
    """Write an aligned crop of every face, and print a line of JSON with each one's transform."""
    check_preset(preset, size, padding)
    pictures = {place: path for path, place in list_pictures(paths, skip=output)}
    if not pictures:
        raise FacefitError(f"{paths[0]}: holds no pictures")
    fitter, inputs = facefit.load(model), {path.resolve() for path in pictures.values()}

    def crop_picture(place: Path) -> list[dict[str, object]] | FacefitError:
        try:
            pixels = read_image(pictures[place])
        except FacefitError as error:
            return error
        faces = fitter.detect(
            pixels, min_face=min_face, min_confidence=min_confidence, any_rotation=any_rotation
        )
        rows = []
        for index, face in enumerate(faces):
            (image,), (transform,) = face.crop(pixels, preset, size=size, padding=padding)
            target = output / f"{place}_{index}.{'jpg' if jpeg else 'png'}"
            check_output(target, overwrite=overwrite, inputs=inputs & {target.resolve()})
            with replacing(target) as temporary:
                Image.fromarray(image).save(temporary, quality=95, compress_level=3)
            rows.append(
                {
                    "file": str(pictures[place]),
                    "face": index,
                    "crop": str(target),
                    "transform": transform.round(8).tolist(),
                }
            )
        return rows

    written = unread = 0
    with ThreadPoolExecutor(cores()) as pool:
        for result in pool.map(crop_picture, pictures):
            if isinstance(result, FacefitError):
                unread += 1
                print(f"facefit: {result}", file=sys.stderr)
            else:
                written += len(result)
                sys.stdout.writelines(json.dumps(row) + "\n" for row in result)
    print(f"Wrote {written} crop(s) from {len(pictures) - unread} picture(s) to {output}.", file=sys.stderr)
    if unread:
        raise FacefitError(f"{unread} picture(s) could not be read")
