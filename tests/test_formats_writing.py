"""Round trips, what each format loses, and the convert command."""

import csv
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from facefit import Dataset, FacefitError, Sample, Scheme, read_dataset, write_dataset
from facefit.schemes import IBUG68, numbered_scheme

TARGETS = {
    "out.json": {"box", "occluded", "id", "scale", "pose", "subset", "names"},
    "out.csv": {"box", "occluded", "id", "scale", "pose", "subset", "names"},
    "out.tps": {"id", "scale"},
    "out.xml": {"box", "names"},
    "out": {"box", "subset"},
}
SCHEMES = [
    numbered_scheme(1),
    numbered_scheme(2),
    numbered_scheme(12),
    numbered_scheme(120),
    IBUG68,
    IBUG68.subset(IBUG68.part("eyes")),
    Scheme("points3", ("tail", 'wing, "left" <1>', "=tête")),
]
PICTURES = ["a.jpg", "a_1.jpg", "sub/a.jpg", "=SUM(1,2) & 'é顔'.jpg"]


@pytest.fixture
def pictures(tmp_path):
    paths = [tmp_path / "data" / name for name in PICTURES]
    for orientation, path in zip((1, 6, 3, 7), paths, strict=True):
        exif = Image.Exif()
        exif[0x0112] = orientation
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.new("L", (120, 100)).save(path, exif=exif)
    return paths


def random_dataset(seed, pictures):
    random, scheme = np.random.default_rng(seed), SCHEMES[seed % len(SCHEMES)]

    def maybe(value):
        return value if random.random() < 0.6 else None

    samples = []
    for row in range(random.integers(1, 7)):
        points = random.uniform(0, 99, (len(scheme), 2))
        points[1:][random.random(len(scheme) - 1) < 0.2 * bool(row)] = np.nan
        occluded = np.where(np.isnan(points[:, 0]), np.nan, random.integers(2, size=len(scheme)))
        samples.append(
            Sample(
                pictures[random.integers(len(pictures))],
                points,
                maybe(random.uniform([-9, -9, 50, 50], [40, 40, 130, 130])),
                maybe(occluded),
                id=maybe(f"-{row}; é"),
                scale=maybe(random.random()),
                pose=maybe(random.normal(0, 30, 3)),
                subset=maybe("@easy") or "",
            )
        )
    return Dataset(scheme, samples)


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("seed", range(21))
def test_round_trip(tmp_path, pictures, target, seed):
    dataset, path = random_dataset(seed, pictures), tmp_path / "labels" / target
    write_dataset(dataset, path)
    again, kept = read_dataset(path), TARGETS[target]
    tolerance = 0.5 if target == "out.xml" else 1e-6
    assert len(again) == len(dataset)
    assert again.scheme == (dataset.scheme if "names" in kept else numbered_scheme(len(dataset.scheme)))
    for before in dataset:
        same_picture = [sample for sample in again if sample.image == before.image]
        after = min(same_picture, key=lambda sample: np.abs(sample.points[0] - before.points[0]).sum())
        np.testing.assert_allclose(after.points, before.points, atol=tolerance)
        if "box" in kept:
            np.testing.assert_allclose(after.box, before.box, atol=tolerance)
            assert after.has_box == before.has_box or target == "out.xml"
        for field in kept - {"box", "names"}:
            assert getattr(after, field) == pytest.approx(getattr(before, field), nan_ok=True), field


def test_dlib_loads_our_xml_with_the_points_in_order(tmp_path, photo, photo_path):
    dlib = pytest.importorskip("dlib")
    points = np.random.default_rng(0).integers(100, 300, (120, 2))
    scheme = Scheme("words", tuple(f"{'zyx'[i % 3]}{'a' * i}" for i in range(120)))
    options = dlib.shape_predictor_training_options()
    options.cascade_depth = options.num_trees_per_cascade_level = options.oversampling_amount = 1
    for written in (numbered_scheme(120), scheme):
        write_dataset(
            Dataset(written, [Sample(photo_path, points, [90, 90, 310, 310])]),
            tmp_path / "a.xml",
            overwrite=True,
        )
        dlib.train_shape_predictor(str(tmp_path / "a.xml"), str(tmp_path / "a.dat"), options)
        shape = dlib.shape_predictor(str(tmp_path / "a.dat"))(photo, dlib.rectangle(90, 90, 310, 310))
        assert [[part.x, part.y] for part in shape.parts()] == points.tolist()


def test_written_text_follows_each_format(tmp_path, pictures):
    dataset, folder = (
        Dataset(numbered_scheme(1), [Sample(pictures[0], [[10, 20.5]], id="=7", scale=0.5)]),
        tmp_path / "data",
    )
    for name in ("a.pts", "a.tps", "a.csv"):
        write_dataset(dataset, folder / name)
    assert (folder / "a.pts").read_text() == "version: 1\nn_points: 1\n{\n11 21.5\n}\n"
    assert (folder / "a.tps").read_text() == "LM=1\n10 79.5\nIMAGE=a.jpg\nID==7\nSCALE=0.5\n"
    assert (folder / "a.csv").read_text() == "file,id,scale,x_0,y_0\na.jpg,'=7,0.5,10,20.5\n"


def test_losses_are_reported(tmp_path, pictures):
    sample = Sample(pictures[0], [[1.5, 2], [3, 4]], [0, 0, 9, 9], [0, 1], id="a", pose=[1, 2, 3])
    dataset = Dataset(Scheme("pair", ("this", "that"), mirror=(1, 0)), [sample])
    assert write_dataset(dataset, tmp_path / "a.json") == []
    assert read_dataset(tmp_path / "a.json").scheme.mirror == (1, 0)
    assert write_dataset(dataset, tmp_path / "a.tps") == [
        "TPS cannot hold boxes, visibility, poses, point names, mirror pairs"
    ]
    assert "fractions of a pixel" in write_dataset(dataset, tmp_path / "a.xml")[0]


def test_y_is_never_turned_over_without_the_picture(tmp_path, run):
    source = tmp_path / "deep" / "in.tps"
    source.parent.mkdir()
    source.write_text("LM=2\n1 2\n3 4\nIMAGE=lost.jpg\nID=1\n")
    status, _, errors = run("convert", source, source.with_name("out.json"))
    assert status == 1 and "lost.jpg" in errors and "--images" in errors
    status, _, errors = run("convert", source, source.with_name("out.tps"))
    assert status == 0 and "lost.jpg" in errors
    assert source.with_name("out.tps").read_text() == source.read_text()
    assert run("convert", source, source.with_name("out.csv"), "--y-down")[0] == 0
    assert list(csv.reader(source.with_name("out.csv").read_text().splitlines()))[1][2:] == [*"1234"]
    with pytest.raises(FacefitError, match=r"lost\.jpg"):
        write_dataset(read_dataset(source.with_name("out.csv")), tmp_path / "back.tps")


def test_convert_says_what_is_lost_and_spares_files(tmp_path, pictures, run):
    source, target = tmp_path / "pts", tmp_path / "out.tps"
    sample = replace(random_dataset(2, pictures)[0], box=np.array([0, 0, 9, 9]), has_box=True)
    write_dataset(Dataset(numbered_scheme(12), [sample]), source)
    status, output, errors = run("convert", source, target)
    assert (status, output) == (0, "") and "TPS cannot hold boxes" in errors
    assert "--overwrite" in run("convert", source, target)[2]
    assert run("convert", source, target, "--overwrite")[0] == 0
    for mine in (source, source / "boxes.csv"):
        assert "is one of the inputs" in run("convert", source, mine, "--overwrite")[2]
    assert "cannot write this format" in run("convert", source, tmp_path / "out.yaml")[2]
