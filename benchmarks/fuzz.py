"""Seeded bad input for every entry point, with the kernels' bounds checks on.

    python -m benchmarks.fuzz [--cases 10000] [--first 0]

A case passes if it gives sound faces or a one-line FacefitError. Any other exception or a numeric warning is
a fault, and is listed with the case's number. A crash or a hang ends the run with a non-zero status.
"""

import argparse
import faulthandler
import io
import json
import os
import sys
import tempfile
import warnings
from collections import Counter
from functools import cache
from pathlib import Path

import numpy as np
import pillow_heif
from PIL import Image
from safetensors import safe_open
from safetensors.numpy import save_file

import facefit
from benchmarks.common import table
from facefit.modelfile.container import checksum

PHOTO = np.asarray(Image.open(Path(__file__).parents[1] / "tests/data/astronaut.jpg"))[40:220, 140:310]
BOX = np.array([35.0, 35, 135, 140])
HANG_SECONDS = 180  # a case may have to compile the kernels
NUMBERS = (
    0,
    1,
    -1,
    0.5,
    1e-30,
    1e-6,
    7,
    255,
    65_535,
    65_536,
    999_999,
    -999_999,
    2**31,
    1e38,
    1e300,
    np.inf,
    np.nan,
)
VALUES = (
    *NUMBERS,
    2,
    3,
    16,
    17,
    67,
    68,
    383,
    385,
    2**63,
    10**400,
    None,
    True,
    "",
    "x",
    [],
    [[]],
    [0],
    {"mapping": {}},
)


def pick(random, options):
    return options[random.integers(len(options))]


@cache
def model_files():
    from facefit.modelfile.bundle import BUNDLED, BUNDLED_FOLDER

    return sorted(path for path in BUNDLED_FOLDER.iterdir() if path.stem in BUNDLED)


def any_model(random):
    return facefit.load(pick(random, model_files()).stem)


def odd_picture(random):
    """Valid, but tiny, thin, flat, noisy or laid out strangely."""
    sides = (1, 2, 3, 7, 15, 16, 17, 31, 33, 64, 150)
    shape = pick(
        random, [(pick(random, sides), pick(random, sides))] * 8 + [(1, 65_535), (65_535, 2), (40, 5000)]
    )
    shape += pick(random, [(), (1,), (2,), (3,), (4,)])
    flat = np.broadcast_to(np.uint8(pick(random, (0, 128, 255))), shape)
    array = pick(
        random, [PHOTO, PHOTO[: shape[0], -shape[1] :], flat, random.integers(256, size=shape, dtype="u1")]
    )
    array = array[:: pick(random, (1, 1, -1, 2, -3)), :: pick(random, (1, 1, -1, 2, -3))]
    return pick(random, [np.asarray, np.ascontiguousarray, np.asfortranarray, np.rot90])(array)


def spoiled(random, values):
    """Coordinates that are scaled, moved, flattened, shuffled, misshapen or hold odd numbers."""
    values = np.array(values, float)
    with np.errstate(all="ignore"):
        for _ in range(random.integers(1, 3)):
            match random.integers(7):
                case 0:
                    values *= 10 ** random.uniform(-9, 4)
                case 1:
                    values += random.normal() * 10 ** random.uniform(0, 6)
                case 2:
                    values.flat[random.integers(values.size)] = pick(random, NUMBERS)
                case 3:
                    values[..., 1::2] *= pick(random, (0, 1e-7, 1e-3, -1, 1e3))
                case 4:
                    values[..., 1::2] = values[..., ::2] * random.normal()
                case 5:
                    values = random.permuted(values, axis=0)
                case 6:
                    values += random.normal(size=values.shape) * 10 ** random.uniform(0, 5)
    return pick(
        random, [values] * 9 + [[values] * 3, values[:-1], values.T, [values, [1]], pick(random, VALUES)]
    )


def arrays(random, _):
    with np.errstate(all="ignore"):
        array = odd_picture(random) * float(pick(random, (1, 1, 1 / 255, 16, 257, *NUMBERS)))
        array = array.astype(
            pick(random, ["?", "u1", "i1", "u2", ">u2", "i4", "u8", "f2", "f4", "f8", "c8", "O", "m8[s]"])
        )
    array = pick(random, [array] * 5 + [array.T, array[None], array[0], array[:0]])
    return any_model(random).align(array, BOX, bgr=random.random() < 0.5)


def boxes(random, _):
    return any_model(random).align(odd_picture(random), spoiled(random, BOX), bgr=random.random() < 0.5)


def shapes(random, _):
    model = any_model(random)
    return model.refine(odd_picture(random), spoiled(random, model.start * 100 + 85))


def searches(random, _):
    return any_model(random).detect(
        odd_picture(random),
        min_face=pick(random, (None, 8, random.uniform(8, 200), pick(random, NUMBERS))),
        min_confidence=pick(random, (None, 0, 0, pick(random, NUMBERS))),
        any_rotation=random.random() < 0.5,
    )


def damaged(random, data, header):
    data = bytearray(data)
    for _ in range(random.integers(1, 6)):
        at = random.integers(min(len(data), pick(random, (header, len(data)))))
        data[at : at + pick(random, (1, 1, 1, 0, 4))] = pick(random, (b"\0", b"\xff", random.bytes(1)))
    return data[: pick(random, (None, None, random.integers(len(data))))]


@cache
def encoded(format, mode):
    picture, file, exif = Image.fromarray(PHOTO[::2, ::2]).convert(mode), io.BytesIO(), Image.Exif()
    exif[0x0112] = 6
    if format == "HEIF":
        pillow_heif.from_pillow(picture).save(file, exif=exif.tobytes())
    else:
        picture.save(file, format, exif=exif.tobytes())
    return file.getvalue()


def picture_files(random, scratch):
    kinds = [
        (name, "RGB")
        for name in ["JPEG", "PNG", "WEBP", "TIFF", "AVIF", "HEIF", "JPEG2000", "BMP", "GIF", "PPM"]
    ]
    kinds += [("JPEG", "CMYK"), ("JPEG", "L"), ("PNG", "P"), ("PNG", "LA"), ("TIFF", "F")]
    scratch.write_bytes(damaged(random, encoded(*pick(random, kinds)), 200))
    return any_model(random).detect(scratch)


def use(model):
    fits = [model.align(PHOTO, BOX), model.refine(PHOTO, model.align(PHOTO, BOX).points)]
    return sum(fits, model.detect(PHOTO, min_confidence=0))


def damaged_models(random, scratch):
    original = pick(random, model_files())
    scratch.write_bytes(damaged(random, original.read_bytes(), 20_000))
    faces = use(facefit.load(scratch))
    assert np.array_equal(faces.points, use(facefit.load(original)).points), "damage went unnoticed"
    return faces


def altered(random, value, records):
    """Another value for a field of a model file."""
    if isinstance(value, list) and value and random.random() < 0.8:
        at = random.integers(len(value))
        inside = [*value[:at], altered(random, value[at], records), *value[at + 1 :]]
        return pick(random, (inside, inside, value[:-1], value[::-1], value + value[-1:]))
    if isinstance(value, dict) and random.random() < 0.8:
        number = int(random.integers(len(records)))
        if "array" in value:
            return pick(
                random, [v for r in records for v in r.values() if isinstance(v, dict) and "array" in v]
            )
        return {"object": number}
    if isinstance(value, int | float) and random.random() < 0.5:
        return pick(random, (value + 1, value - 1, value * 2, value * 8, value // 2, -value))
    return pick(random, VALUES)


def altered_tensor(random, tensor):
    axis = random.integers(tensor.ndim)
    with np.errstate(all="ignore"):
        changes = (
            lambda: np.delete(tensor, -1, axis),
            lambda: np.concatenate([tensor, tensor], axis),
            lambda: np.take(tensor, np.arange(random.integers(2)), axis),
            lambda: pick(random, (tensor.T, tensor[None], tensor.ravel())),
            lambda: tensor.astype(pick(random, ["?", "u1", "i1", "i8", "f2", "f4", "f8"])),
            lambda: (tensor * np.float64(pick(random, NUMBERS))).astype(tensor.dtype),
        )
        return np.ascontiguousarray(pick(random, changes)())


def inconsistent_models(random, scratch):
    """The checksum is right, so only the checks of the contents stand between the file and the kernels."""
    original = pick(random, model_files())
    if random.random() < 0.5:  # the same model in today's format version
        facefit.load(original.stem).save(original := scratch)
    with safe_open(original, "numpy") as opened:
        metadata, tensors = opened.metadata(), {name: opened.get_tensor(name) for name in opened.keys()}  # noqa: SIM118
    records = json.loads(metadata["objects"])
    kind = pick(random, sorted({record["type"] for record in records}))
    record = pick(random, [record for record in records if record["type"] == kind])
    field = pick(random, [name for name in record if name != "type"])
    value = record[field]
    target = pick(random, value) if isinstance(value, list) and value else value
    if isinstance(target, dict) and "array" in target and random.random() < 0.8:
        tensors[target["array"]] = altered_tensor(random, tensors[target["array"]])
    else:
        record[field] = altered(random, value, records)
    objects = json.dumps(records)
    save_file(tensors, scratch, {**metadata, "objects": objects, "checksum": checksum(objects, tensors)})
    return use(facefit.load(scratch))


KINDS = (
    arrays,
    boxes,
    boxes,
    shapes,
    shapes,
    searches,
    picture_files,
    damaged_models,
    *[inconsistent_models] * 2,
)


def outcome(kind, number, scratch):
    try:
        faces = kind(np.random.default_rng(number), scratch)
    except facefit.FacefitError as error:
        assert len(str(error).splitlines()) == 1, f"not one line: {error}"
        return "refused"
    assert ((faces.confidence >= 0) & (faces.confidence <= 1)).all(), "a confidence is no probability"
    assert np.isfinite(faces.points[faces.confidence > 0]).all(), "points with a confidence are not finite"
    return "answered"


def fuzz(numbers):
    """How often each kind of case had each outcome, and a line for each fault."""
    counts, faults = Counter(), []
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings():
        warnings.simplefilter("error", RuntimeWarning)
        warnings.filterwarnings("ignore", module=r"PIL\.")
        for number in numbers:
            kind = KINDS[number % len(KINDS)]
            faulthandler.dump_traceback_later(HANG_SECONDS, exit=True)
            try:
                counts[kind.__name__, outcome(kind, number, Path(folder, "case"))] += 1
            except Exception as error:
                counts[kind.__name__, "faults"] += 1
                faults.append(f"case {number} ({kind.__name__}): {error!r}")
        faulthandler.cancel_dump_traceback_later()
    return counts, faults


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=10_000)
    parser.add_argument("--first", type=int, default=0, help="the first case's number")
    arguments = parser.parse_args()
    # Numba reads these when the first model is loaded.
    os.environ.update(NUMBA_BOUNDSCHECK="1", NUMBA_CACHE_DIR=str(Path("build/fuzz").resolve()))
    faulthandler.enable()
    counts, faults = fuzz(range(arguments.first, arguments.first + arguments.cases))
    names, columns = dict.fromkeys(kind.__name__ for kind in KINDS), ("answered", "refused", "faults")
    rows = ((name.replace("_", " "), *(counts[name, column] for column in columns)) for name in names)
    table(("Input", "Answered", "Refused in one line", "Faults"), rows)
    print(f"\n{arguments.cases:,} cases; no crash or hang; {len(faults)} fault(s).", *faults, sep="\n")
    sys.exit(bool(faults))


if __name__ == "__main__":
    main()
