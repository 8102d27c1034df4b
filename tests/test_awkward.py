"""Input and surroundings that have broken other landmark tools."""

import json
import multiprocessing
import os
import shutil
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pillow_heif
import pytest
from PIL import Image
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

import facefit
from facefit import FacefitError
from facefit.detection.base import Detections
from facefit.modelfile import container, schema

BOX = np.array([172.0, 70, 278, 180])
FIELDS = ("points", "confidence", "occlusion", "error", "pose")


@pytest.fixture(scope="module")
def model():
    return facefit.load()


@pytest.fixture(scope="module")
def clean(model, photo):
    faces = model.detect(photo)
    assert len(faces) == 1
    return faces


def assert_same(faces, expected):
    for name in FIELDS:
        np.testing.assert_array_equal(getattr(faces, name), getattr(expected, name))


def distance(faces, points):
    """The mean over the points of one face, which is about 95 pixels wide in the photo."""
    assert len(faces) == 1
    return np.linalg.norm(faces.points - points, axis=-1).mean()


def python(script, *arguments, **options):
    done = subprocess.run(
        [sys.executable, "-c", script, *arguments], capture_output=True, text=True, **options
    )
    assert done.returncode == 0, done.stderr
    return done


def read_only(array):
    return np.frombuffer(array.tobytes(), np.uint8).reshape(array.shape)


ARRAYS = {
    "fortran": np.asfortranarray,
    "read-only": read_only,
    "turned view": lambda a: np.rot90(np.rot90(a).copy(), -1),
    "flipped view": lambda a: a[::-1, ::-1, ::-1].copy()[::-1, ::-1, ::-1],
    "every other pixel": lambda a: a.repeat(2, 0).repeat(2, 1)[::2, ::2],
    "planar": lambda a: np.moveaxis(np.moveaxis(a, 2, 0).copy(), 0, 2),
    "opaque rgba": lambda a: np.dstack([a, np.full_like(a[..., 0], 255)]),
    "padded rgb": lambda a: np.dstack([a, np.zeros_like(a[..., 0])]),
    "rgba sliced": lambda a: np.dstack([a, a[..., 0]])[..., :3],
    "16 bits": lambda a: a.astype(np.uint16) * 257,
    "12 bits in 16": lambda a: a.astype(np.uint16) << 4,
    "int64": lambda a: a.astype(np.int64),
    "floats to 1": lambda a: a / 255,
    "floats to 255": lambda a: a.astype(np.float32),
    "pil": Image.fromarray,
}


@pytest.mark.parametrize("form", ARRAYS)
def test_any_form_of_an_array_gives_the_clean_faces(model, photo, clean, form):
    image = ARRAYS[form](photo)
    assert_same(model.detect(image), clean)
    assert_same(model.align(image, BOX), model.align(photo, BOX))
    assert_same(model.refine(image, clean.points), model.refine(photo, clean.points))


def test_bgr_arrays_give_the_clean_faces_and_stay_as_they_were(model, photo, clean):
    for array in (photo[..., ::-1].copy(), ARRAYS["opaque rgba"](photo[..., ::-1])):
        before = array.copy()
        assert_same(model.detect(array, bgr=True), clean)
        assert array.flags.writeable
        np.testing.assert_array_equal(array, before)


def test_grey_in_any_number_of_channels_is_the_same(model, photo, clean):
    grey = np.asarray(Image.fromarray(photo).convert("L"))
    expected = model.detect(grey)
    assert distance(expected, clean.points) < 0.5
    assert_same(model.detect(np.asfortranarray(grey)), expected)
    opaque = np.full_like(grey, 255)
    for channels in ([grey], [grey, opaque], [grey] * 3, [grey, grey, grey, opaque]):
        assert_same(model.detect(np.dstack(channels)), expected)


def test_a_path_gives_the_faces_of_its_pixels(model, photo_path, clean):
    assert_same(model.detect(photo_path), clean)


@pytest.mark.parametrize(
    "name", ["portrait.jpg", "portrait.heic", "cmyk.jpg", "grey.jpg", "a.webp", "顔.tif"]
)
def test_photos_as_phones_and_printers_save_them(model, photo, clean, tmp_path, name):
    picture, exif = Image.fromarray(photo[:300, :400]), Image.Exif()
    if "portrait" in name:
        picture, exif[0x0112] = picture.transpose(Image.ROTATE_90), 6
    picture = picture.convert({"cmyk.jpg": "CMYK", "grey.jpg": "L"}.get(name, "RGB"))
    picture = pillow_heif.from_pillow(picture) if name.endswith("heic") else picture
    picture.save(tmp_path / name, exif=exif.tobytes(), **{} if name.endswith("tif") else {"quality": 90})
    assert distance(model.detect(tmp_path / name), clean.points) < 1


@pytest.mark.filterwarnings("error")
def test_a_200_megapixel_photo(model, photo, clean, tmp_path):
    large = Image.new("L", (16_320, 12_240), 90)
    large.paste(Image.fromarray(photo).convert("L").resize((4096, 4096), Image.BICUBIC), (11_001, 7003))
    large.save(tmp_path / "large.jpg")
    expected = (clean.points + 0.5) * 8 - 0.5 + (11_001, 7003)
    (detection,) = facefit.detect_files(tmp_path)
    for faces in (model.detect(tmp_path / "large.jpg"), detection.faces):
        assert distance(faces, expected) < 8 * 1.5


def test_a_small_face_in_a_large_frame_is_found_on_request(model, photo, clean):
    frame = np.full((1500, 3000, 3), 90, np.uint8)
    frame[900:1028, 2000:2128] = Image.fromarray(photo).reduce(4)
    assert distance(model.detect(frame, min_face=20), (clean.points + 0.5) / 4 - 0.5 + (2000, 900)) < 1


def test_forty_small_faces_in_a_large_photo_are_found_by_default(model, photo, clean):
    head = np.asarray(Image.fromarray(photo[:300, 100:350]).resize((150, 180), Image.BICUBIC))
    scene = np.tile(photo[212:, :400], (10, 10, 1))
    corners = [(100 + 490 * column, 100 + 590 * row) for column in range(8) for row in range(5)]
    for x, y in corners:
        scene[y : y + 180, x : x + 150] = head
    expected = (clean.points[0].mean(axis=0) - (100, 0)) * 0.6 + corners
    found = model.detect(scene).points.mean(axis=1)
    assert len(found) == 40
    assert np.linalg.norm(found[:, None] - expected, axis=-1).min(axis=0).max() < 2


def test_a_lone_small_face_in_a_large_photo_is_found_by_default(model, photo, clean):
    scene = np.full((4000, 6000, 3), 90, np.uint8)
    scene[3000:3256, 5000:5256] = Image.fromarray(photo).reduce(2)
    assert distance(model.detect(scene), (clean.points + 0.5) / 2 - 0.5 + (5000, 3000)) < 1


def test_a_sure_fit_is_a_face_however_unsure_the_detector(model, photo, clean):
    scene = np.pad(photo, ((0, 3500), (0, 5500), (0, 0)))
    face = model.search.propose(photo, 40).table[0]
    doubtful = Detections(np.array([[-9, *face[1:]], [-9, 200, 380, *face[3:]]]))
    assert distance(model.verify(scene, doubtful, 0.5), clean.points) < 1


def test_a_face_that_fills_the_frame_is_found(model, photo, clean):
    close = photo[72:184, 174:278]
    for faces in (model.detect(close), model.align(close, (0, 0, 104, 112))):
        assert distance(faces, clean.points - (174, 72)) < 3


def test_an_upside_down_face_is_fitted_rightly_or_not_trusted(model, photo, clean):
    turned = photo[::-1, ::-1]
    assert model.align(turned, 511 - BOX[[2, 3, 0, 1]]).confidence[0] < 0.5
    assert all(distance(face, 511 - clean.points) < 3 for face in model.detect(turned))
    assert distance(model.detect(turned, any_rotation=True), 511 - clean.points) < 1.5


@pytest.mark.parametrize("shape", [(1, 1), (3, 500), (64, 64, 3), (480, 640, 3)])
def test_no_face_is_an_empty_result(model, shape):
    noise = np.random.default_rng(0).integers(256, size=shape, dtype=np.uint8)
    for image in (noise, noise * 0):
        for faces in (model.detect(image), model.align(image, []), model.refine(image, np.empty((0, 68, 2)))):
            assert (faces.points.shape, faces.boxes.shape, faces.confidence.shape) == (
                (0, 68, 2),
                (0, 4),
                (0,),
            )


def test_a_box_partly_outside_the_picture_is_kept_as_given(model, photo, clean):
    faces = model.align(photo[80:, 195:], BOX - (195, 80, 195, 80))
    assert distance(faces, clean.points - (195, 80)) < 4
    assert faces.points[0, 0, 0] < 0  # points are not clipped to the picture


@pytest.mark.parametrize("name", ["default", "mix"])
def test_boxes_and_shapes_on_nothing_get_low_confidence(photo, clean, name):
    model, line = facefit.load(name), np.linspace(0, 1, 68)[:, None]
    outside, huge, tiny, thin = (
        BOX + 2000,
        (-9e5, -9e5, 9e5, 9e5),
        (220, 120, 220.01, 120.01),
        (0, 0, 500, 0.01),
    )
    boxes = [outside, -outside[[2, 3, 0, 1]], huge, tiny, thin, (380, 400, 480, 500)]
    shapes = [clean.points[0] + 5000, clean.points[0] * 3000, clean.points[0] * 1e-6]
    shapes += [line * (500, 0) + (0, 400), line * (100, 100) + (20, 300)]
    flat = model.align(np.full((300, 300), 128, np.uint8), BOX)
    faces = model.align(photo, boxes) + model.refine(photo, shapes) + flat
    assert faces.confidence.max() < 0.5, faces.confidence


@pytest.mark.parametrize(
    ("box", "cause"),
    [
        ((278, 70, 172, 180), "reversed"),
        ((5, 5, 5, 9), "empty"),
        ((0, 0, np.nan, 9), "not finite"),
        ((0, 0, np.inf, 9), "not finite"),
        ((0, 0, 1e30, 9), "beyond"),
        ((1, 2, 3), "shape"),
        ("box", "numbers"),
    ],
)
def test_impossible_boxes_are_refused(model, photo, box, cause):
    with pytest.raises(FacefitError, match=cause):
        model.align(photo, box)


@pytest.mark.parametrize(
    ("shape", "cause"),
    [(np.ones((68, 2)), "one place"), (np.full((68, 2), np.nan), "not finite"), (np.eye(5, 2), r"\(68, 2\)")],
)
def test_impossible_shapes_are_refused(model, photo, shape, cause):
    with pytest.raises(FacefitError, match=cause):
        model.refine(photo, shape)


def test_many_boxes_equal_single_calls_in_any_order(model, photo):
    boxes = BOX + np.random.default_rng(0).normal(0, [[3], [10], [60]] * 5, (15, 1))
    together = model.align(photo, boxes)
    for row in reversed(range(len(boxes))):
        assert_same(model.align(photo, boxes[row]), together[row])


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("method", ["threads", "fork", "spawn"])
def test_one_model_in_a_pool_gives_the_same_faces(model, photo, method):
    images = [photo[shift:, shift:] for shift in range(40 if method == "threads" else 4)]
    expected = [model.detect(image) for image in images]
    with (
        ThreadPoolExecutor(8)
        if method == "threads"
        else ProcessPoolExecutor(2, multiprocessing.get_context(method)) as pool
    ):
        for faces, wanted in zip(pool.map(model.detect, images, timeout=200), expected, strict=True):
            assert_same(faces, wanted)


def test_a_model_under_a_chinese_name(model, photo, clean, tmp_path):
    model.save(tmp_path / "模型/人脸.safetensors")
    assert_same(facefit.load(tmp_path / "模型/人脸.safetensors").detect(photo), clean)


def test_bad_model_files_are_refused_with_the_cause(model, tmp_path):
    path = tmp_path / "model.safetensors"
    model.save(path)
    data, tensors = path.read_bytes(), load_file(path)
    with safe_open(path, "numpy") as opened:
        metadata = opened.metadata()

    def refused(cause):
        with pytest.raises(FacefitError, match=f"model.safetensors: .*{cause}"):
            facefit.load(path)

    for damaged, cause in [
        (data[:-9], "damaged"),
        (data[:-1] + bytes([data[-1] ^ 1]), "checksum"),
        (b"<html>", "not a model"),
    ]:
        path.write_bytes(damaged)
        refused(cause)
    save_file(tensors, path, {**metadata, "version": str(schema.VERSION + 1)})
    refused("newer facefit")
    tensors["start"] = tensors["start"][:-1]
    save_file(tensors, path, {**metadata, "checksum": container.checksum(metadata["objects"], tensors)})
    refused("shape")
    os.truncate(path, 2 * container.MAX_BYTES)
    refused("larger than")


def test_importing_and_fitting_change_no_global_setting(photo, tmp_path):
    pillow_heif.from_pillow(Image.fromarray(photo[:64, :64])).save(tmp_path / "a.heic")
    script = """
import gc, logging, os, signal, sys, warnings, numba, numpy
from PIL import Image, ImageFile

def settings():
    return (dict(os.environ), os.getcwd(), numpy.geterr(), numpy.get_printoptions(), numpy.random.get_state()[2],
        Image.MAX_IMAGE_PIXELS, ImageFile.LOAD_TRUNCATED_IMAGES, "HEIF" in Image.OPEN, numba.config.THREADING_LAYER,
        numba.config.CACHE_DIR, logging.root.level, list(logging.root.handlers), signal.getsignal(signal.SIGINT),
        sys.getswitchinterval(), sys.getrecursionlimit(), gc.isenabled(), gc.get_freeze_count())

before = settings()
import facefit
assert [result.error for result in facefit.detect_files(sys.argv[1])] == [None]
assert settings() == before
assert not {"jax", "matplotlib", "distributed", "av", "rich"} & set(sys.modules)
"""
    assert python(script, tmp_path).stdout == ""


@pytest.mark.skipif(sys.platform != "linux", reason="needs /proc and RLIMIT_AS")
def test_under_a_memory_cap_large_pictures_fail_in_one_line(photo_path, tmp_path):
    data = photo_path.read_bytes()
    for side in (17_000, 60_000):
        header = b"\x08" + 2 * side.to_bytes(2)
        (tmp_path / f"{side}.jpg").write_bytes(data.replace(b"\x08\x02\x00\x02\x00", header))
    script = """
import resource, sys, facefit
from facefit.images import read_image
read_image(sys.argv[1])
used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + 2**27, -1))
for path in sys.argv[2:]:
    try:
        read_image(path)
    except facefit.FacefitError as error:
        print(error)
"""
    within, beyond = python(script, photo_path, *sorted(tmp_path.iterdir())).stdout.splitlines()
    assert within.endswith("17000.jpg: cannot read the image: not enough memory")
    assert beyond.endswith("300 megapixels in all, not 60000×60000")


@pytest.fixture(scope="module")
def bare_machine(tmp_path_factory, photo_path):
    """One process, as it has to compile: no place for a cache, no vector extensions, and bounds checks on."""
    folder = tmp_path_factory.mktemp("bare")
    source = Path(facefit.__file__).parent
    shutil.copytree(source, folder / "facefit", ignore=shutil.ignore_patterns("__pycache__"))
    # A file in a folder's place stops even root, whom permissions do not.
    for package in list(folder.rglob("__init__.py")):
        package.with_name("__pycache__").touch()
    blocked = folder / "facefit/__pycache__"
    before = set(folder.rglob("*"))
    script = """
import json, sys, facefit
from benchmarks.fuzz import fuzz
points = facefit.load().detect(sys.argv[1]).points.tolist()
counts, faults = fuzz(range(400))
print(json.dumps({"file": facefit.__file__, "points": points, "faults": faults, "cases": counts.total()}))
"""
    environment = {
        "HOME": str(blocked / "home"),
        "PYTHONPATH": os.pathsep.join([str(folder), str(Path(__file__).parents[1])]),
        "PYTHONDONTWRITEBYTECODE": "1",
        "NUMBA_CPU_NAME": "generic",
        "NUMBA_BOUNDSCHECK": "1",
    }
    done = python(script, photo_path, env=environment, cwd=folder)
    report = json.loads(done.stdout)
    assert report["file"].startswith(str(folder))
    return report | {"log": done.stderr, "written": set(folder.rglob("*")) - before}


def test_a_read_only_install_with_no_home_on_a_generic_processor(bare_machine, clean):
    assert distance(clean, bare_machine["points"]) < 0.15
    assert bare_machine["log"].count("is compiling") == 1
    assert not bare_machine["written"]


def test_seeded_bad_input_stays_within_bounds_and_ends_in_one_line(bare_machine):
    assert (bare_machine["cases"], bare_machine["faults"]) == (400, [])
