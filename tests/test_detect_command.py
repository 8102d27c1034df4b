import csv
import io
import json
import os
import shutil
import signal
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import facefit
from facefit.detection.search import Search

BOX = (70, 70, 180, 180)
COMMAND = [sys.executable, "-m", "facefit", "detect"]


@pytest.fixture(scope="module")
def model():
    return facefit.load()


@pytest.fixture(autouse=True)
def photos(photo, tmp_path, monkeypatch):
    """A working folder whose photos/ holds pictures of one, two and no faces."""
    monkeypatch.chdir(tmp_path)
    Path("photos/sub").mkdir(parents=True)
    head = photo[:240, 100:340]
    Image.fromarray(head).save("photos/a.jpg", quality=95)
    Image.fromarray(np.hstack([head, head[:, ::-1]])).save("photos/b.png", compress_level=1)
    Image.new("L", (80, 80)).save("photos/c.bmp")
    Image.fromarray(head[10:]).save("photos/sub/a.jpg", quality=95)


@pytest.fixture
def many():
    """200 pictures, of which an early and a late one are damaged."""
    Path("many").mkdir()
    for index in range(200):
        os.link("photos/b.png" if index % 3 else "photos/a.jpg", f"many/{index:03}.jpg")
    for name in ("001x.jpg", "190x.jpg"):
        Path("many", name).write_text("no picture")


def table(text):
    return list(csv.DictReader(io.StringIO(text)))


def points_of(rows):
    return np.array([[[row[f"{axis}_{i}"] for axis in "xy"] for i in range(68)] for row in rows], float)


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def started(*arguments):
    """A real process, once it has written some rows to out.csv."""
    process = subprocess.Popen([*COMMAND, *arguments, "-o", "out.csv"], stderr=subprocess.PIPE, text=True)
    while process.poll() is None and not (
        Path("out.csv").exists() and Path("out.csv").stat().st_size > 30_000
    ):
        time.sleep(0.005)
    return process


def test_a_folder_gives_a_row_a_face_as_the_library_does(run, model):
    status, output, log = run("detect", "photos")
    rows = table(output)
    names = ["photos/a.jpg", "photos/b.png", "photos/sub/a.jpg"]
    assert status == 0
    assert log.splitlines()[-1] == (
        "Found 4 face(s) in 4 picture(s); 1 had none and 0 failed. "
        "The smallest face looked for was 13 to 40 px."
    )
    assert [(row["file"], row["face"]) for row in rows] == [
        (names[i], f) for i, f in zip((0, 1, 1, 2), "0010", strict=True)
    ]
    expected = np.concatenate([model.detect(np.asarray(Image.open(name))).points for name in names])
    np.testing.assert_allclose(points_of(rows), expected, atol=6e-4)


def test_files_and_globs_keep_the_order_given(run):
    rows = table(run("detect", "photos/b.png", "photos/**/a.*")[1])
    assert [row["file"] for row in rows] == ["photos/b.png"] * 2 + ["photos/a.jpg", "photos/sub/a.jpg"]


def test_a_picture_that_is_named_twice_is_fitted_once(run):
    assert run("detect", "photos", "photos/sub", Path("photos/a.jpg").absolute()) == run("detect", "photos")


def test_a_glob_that_matches_only_folders_gives_their_pictures(run):
    assert run("detect", "ph*os") == run("detect", "photos")


def test_the_summary_states_the_smallest_face_and_lists_the_faceless(run):
    log = run("detect", "photos", "--min-face", 55, "--list-faceless", "-o", "out.csv")[2]
    assert log.startswith("No face: photos/c.bmp\nFound")
    assert log.endswith("The smallest face looked for was 55 px.\n")
    assert run("detect", "photos", "--min-face", 55, "--list-faceless", "-o", "out.csv", "--resume")[2] == (
        "No face: photos/c.bmp\nFound 0 face(s) in 0 picture(s), after 4 done earlier; 0 had none and 0 failed.\n"
    )
    assert "looked for" not in run("detect", "photos", "--box", "whole")[2]


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
@pytest.mark.parametrize(
    ("output", "name", "is_held"),
    [
        ("o.xml", b"caf\xe9.jpg", False),
        ("o.xml", b"bell\x07.jpg", False),
        ("o.xml", b"two\nlines.jpg", False),
        ("o.tps", b"caf\xe9.jpg", False),
        ("o.tps", b"two\nlines.jpg", False),
        ("pts", b"caf\xe9.jpg", False),
        ("pts", b"n" * 251 + b".jpg", True),
        ("o.coco.json", b"caf\xe9.jpg", True),
    ],
    ids=lambda value: repr(value)[:16],
)
def test_a_name_that_the_format_cannot_hold_fails_alone(run, output, name, is_held):
    sys.stderr.reconfigure(errors="backslashreplace")  # as a real one has it
    shutil.copy("photos/b.png", Path("photos", os.fsdecode(name)))
    status, _, log = run("detect", "photos", "-o", output)
    assert (status, "cannot hold the name" in log.splitlines()[-1]) == (int(not is_held), not is_held)
    dataset = facefit.read_dataset(output)
    dataset.require_images()
    assert len(dataset) == 4 + 2 * is_held


def test_no_face_is_an_empty_table(run):
    assert run("detect", "photos/c.bmp")[1].startswith("file,face,box_x0")
    assert json.loads(run("detect", "photos/c.bmp", "--format", "json")[1]) == []
    assert run("detect", "photos/c.bmp", "-o", "none.xml")[0] == 0


@pytest.mark.parametrize(
    "output", ["o.csv", "o.json", "o.jsonl", "o.coco.json", "o.json --format coco", "o.xml", "o.tps", "pts"]
)
def test_every_format_reads_back(run, output):
    expected = points_of(table(run("detect", "photos")[1]))
    assert run("detect", "photos", "-o", *f"out/{output}".split())[0] == 0
    dataset = facefit.read_dataset(f"out/{output.split()[0]}", images="photos" if output == "pts" else None)
    samples = sorted(dataset, key=lambda sample: sample.image)
    assert samples[-1].image.samefile("photos/sub/a.jpg")
    np.testing.assert_allclose(
        [sample.points for sample in samples], expected, atol=0.501 if output == "o.xml" else 0.002
    )


def test_failures_come_last_and_set_the_status(run):
    Path("photos/0.jpg").write_bytes(Path("photos/a.jpg").read_bytes()[:3000])
    os.mkfifo("photos/pipe.png")
    for output in ((), ("-o", "o.tps")):
        status, _, log = run("detect", "photos", *output)
        assert status == 1
        assert "4 face(s)" in log
        assert log.splitlines()[-2].startswith(
            "facefit: photos/0.jpg: cannot read the image: image file is trunc"
        )
        assert log.splitlines()[-1] == "facefit: photos/pipe.png: is not a file"


def test_given_boxes_are_fitted(run, model):
    rows = table(run("detect", "photos/a.jpg", "--box", "70,70,180,180", "--box", "whole", "-m", "mix")[1])
    expected = facefit.load("mix").align("photos/a.jpg", [BOX, (0, 0, 240, 240)])
    np.testing.assert_allclose(points_of(rows), expected.points, atol=6e-4)
    boxes = ("--box", "-50,-50,-10,-10", "--box", "70,70,180,180")
    rows = table(run("detect", "photos/a.jpg", *boxes, "--min-confidence", 0.5)[1])
    np.testing.assert_allclose(points_of(rows), model.align("photos/a.jpg", BOX).points, atol=6e-4)


def test_the_search_options_reach_the_model(run):
    Image.open("photos/a.jpg").rotate(180).save("turned.png")
    assert table(run("detect", "photos/a.jpg", "--min-face", 220)[1]) == []
    (row,) = table(run("detect", "turned.png", "--any-rotation")[1])
    assert abs(float(row["roll"])) > 160


def test_an_annotation_file_has_its_boxes_fitted(run, model):
    Path("elsewhere/deep").mkdir(parents=True)
    box = "<box left='70' top='70' width='111' height='111'/>"
    images = f"<image file='a.jpg'>{box}</image><image file='b.png'/><image file='lost.jpg'>{box}</image>"
    Path("elsewhere/deep/boxes.xml").write_text(f"<dataset><images>{images}</images></dataset>")
    status, output, log = run("detect", "elsewhere/deep/boxes.xml", "--images", "photos")
    (given,) = facefit.formats.read_boxes("elsewhere/deep/boxes.xml", images="photos")[0].boxes
    np.testing.assert_allclose(points_of(table(output)), model.align("photos/a.jpg", given).points, atol=6e-4)
    assert status == 1
    assert "lost.jpg" in log.splitlines()[-1]


def test_a_tps_file_keeps_its_ids_and_scales(run, model):
    Path("photos/in.tps").write_text(
        "LM=0\nIMAGE=a.jpg\nID=fly 7\nSCALE=0.25\nLM=0\nIMAGE=sub/a.jpg\nID=8\nSCALE=0.5\n"
    )
    assert run("detect", "photos/in.tps", "-o", "once.tps")[0] == 0
    assert run("detect", "once.tps", "-o", "twice.tps")[0] == 0
    for name, tolerance in (("once.tps", 0.002), ("twice.tps", 4)):
        dataset = facefit.read_dataset(name)
        assert [(sample.id, sample.scale) for sample in dataset] == [("fly 7", 0.25), ("8", 0.5)]
        assert np.abs(dataset[0].points - model.detect("photos/a.jpg").points[0]).mean() < tolerance


def test_a_model_of_whole_pictures_does_not_start_from_the_labels(run, model):
    replace(model, search=Search(None, (0.02, 0.02, 0.45))).save("whole.safetensors")
    Path("photos/in.tps").write_text("LM=2\n1 1\n9 9\nIMAGE=a.jpg\n")
    plain, named = (
        table(run("detect", f"photos/{name}", "-m", "whole.safetensors")[1]) for name in ("a.jpg", "in.tps")
    )
    np.testing.assert_array_equal(points_of(named), points_of(plain))


def test_drawings_mirror_the_tree_and_are_not_taken_for_input(run):
    shutil.copy("photos/a.jpg", "photos/c.bmp.jpg")
    first = run("detect", "photos", "--draw", "photos/drawn")
    names = {str(path.relative_to("photos/drawn")) for path in Path("photos/drawn").rglob("?*.*")}
    assert names == {"a.jpg", "b.png", "c.bmp.jpg", "c.bmp.jpg.jpg", "sub/a.jpg"}
    changed = np.asarray(Image.open("photos/drawn/b.png")) != np.asarray(Image.open("photos/b.png"))
    assert changed[80:190].any()
    assert not changed[:50].any()
    assert run("detect", "photos", "--draw", "photos/drawn", "--overwrite") == first


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("missing.jpg", "no such file"),
        ("empty", "holds no pictures"),
        ("photos -o old.csv", "already exists"),
        ("photos -o old.tps", "already exists"),
        ("photos -o photos/a.jpg --format csv --overwrite", "is one of the inputs"),
        ("old.tps -o old.tps --overwrite", "is one of the inputs"),
        ("old.tps photos", "not both"),
        ("old.tps --box whole", "does not go with annotation"),
        ("photos -o out.docx", "cannot write this format"),
        ("photos -o old.csv/out.csv", "old.csv"),
        ("photos --format yaml", "choose from"),
        ("photos --format tps", "needs -o"),
        ("photos --draw photos --overwrite", "is one of the inputs"),
        ("photos/a.jpg --draw photos/sub", "already exists"),
        ("photos/a.jpg photos/sub/a.jpg --draw photos/sub --overwrite", "is one of the inputs"),
        ("photos --draw old.csv", "takes a folder"),
        ("photos --box 1,2,3", "X0,Y0,X1,Y1"),
        ("photos --box 9,9,1,1 -o old.csv --overwrite", "reversed"),
        ("photos --box 0,0,nan,5", "not finite"),
        ("photos --box whole --any-rotation", "do not go with --box"),
        ("photos --min-face 0 -o old.csv --overwrite", "min_face"),
        ("photos --box whole --min-confidence 7", "between 0 and 1"),
        ("photos --model nowhere", "no such model"),
        ("photos --model old.csv", "not a model"),
        ("photos --resume", "give -o"),
        ("photos --resume -o old.tps", "no journal"),
        ("photos --resume -o old.csv", "cannot resume"),
        ("photos --resume -o old.json", "cannot resume"),
    ],
)
def test_a_refusal_is_one_line_and_changes_no_file(run, arguments, cause):
    Path("empty").mkdir()
    Path("old.csv").write_text("my,own\n1,2\n")
    Path("old.json").write_text('{"a": 1}')
    Path("old.tps").write_text("LM=0\nIMAGE=photos/a.jpg\n")
    before = contents()
    status, output, log = run("detect", *arguments.split())
    assert (status, output, log.count("\n")) == (1, "", 1)
    assert cause in log
    assert contents() == before


@pytest.mark.parametrize(
    ("stop", "status"), [(signal.SIGKILL, -9), (signal.SIGINT, 130), (signal.SIGHUP, 129)]
)
def test_a_stopped_run_is_resumed_with_no_row_or_failure_lost(run, many, stop, status):
    clean = run("detect", "many")
    process = started("many")
    process.send_signal(stop)
    assert "Traceback" not in process.communicate()[1]
    assert process.returncode == status
    assert Path("out.csv").stat().st_size < len(clean[1])
    assert "was begun with" in run("detect", "many", "-o", "out.csv", "--resume", "--min-face", 50)[2]
    status, _, log = run("detect", "many", "-o", "out.csv", "--resume")
    assert Path("out.csv").read_text() == clean[1]
    assert "done earlier" in log
    assert (status, log.splitlines()[-2:]) == (1, clean[2].splitlines()[-2:])


def test_a_run_under_nohup_ignores_a_hang_up(many):
    before = signal.signal(signal.SIGHUP, signal.SIG_IGN)
    process = started("many")
    signal.signal(signal.SIGHUP, before)
    process.send_signal(signal.SIGHUP)
    assert "in 202 picture(s)" in process.communicate()[1]


def test_one_photo_imports_nothing_that_it_does_not_need():
    done = subprocess.run(
        [sys.executable, "-X", "importtime", *COMMAND[1:], "photos/a.jpg", "-o", "out.csv"],
        capture_output=True,
        text=True,
    )
    imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "facefit.batch.runner" in imported
    assert not imported & {"rich", "distributed", "av", "facefit.drawing", "facefit.formats.write"}


def test_a_closed_pipe_ends_the_run_quietly(many):
    with subprocess.Popen([*COMMAND, "many"], stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.stdout.readline().startswith(b"file,face,")
        process.stdout.close()
        assert process.stderr.read() == b""
    assert process.returncode == 1


def test_names_that_the_console_cannot_encode_are_written_as_they_are():
    names = ["写真.jpg".encode(), b"caf\xe9.jpg"] if sys.platform == "linux" else ["写真.jpg".encode()]
    Path("odd").mkdir()
    for name in names:
        shutil.copy("photos/a.jpg", Path("odd", os.fsdecode(name)))
    Path("odd/顔.jpg").touch()
    done = subprocess.run(
        [*COMMAND, "odd"], capture_output=True, env=os.environ | {"PYTHONIOENCODING": "cp1252"}
    )
    assert {row.split(b",")[0] for row in done.stdout.splitlines()[1:]} == {b"odd/" + name for name in names}
    assert done.stderr.splitlines()[-1] == rb"facefit: odd/\u9854.jpg: is empty"
