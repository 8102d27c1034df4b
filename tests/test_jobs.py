"""What the runner gives every command: the guard, resuming, failures, and time that is linear."""

import cProfile
import errno
import json
import os
import pstats
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import facefit
from facefit._util import progress
from facefit.batch import journal
from facefit.results import writer

COMMANDS = [
    "detect photos -o out/o.csv --draw out/drawn",
    "detect photos -o out/o.json",
    "detect photos -o out/o.xml",
    "detect photos -o out/o.tps",
    "detect photos -o out/o.coco.json",
    "detect photos -o out/pts",
    "detect photos --format json --draw out",
    "crop photos -o out",
]


@pytest.fixture(autouse=True)
def save(photo, tmp_path, monkeypatch):
    """Saves a picture with some faces. The working folder's photos/ starts with one, two, none and one."""

    def save_picture(name, faces):
        head = photo[40:200, 140:300]
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(np.hstack([head] * faces or [head * 0])).save(name)

    monkeypatch.chdir(tmp_path)
    for name, faces in {"b.jpg": 1, "d.jpg": 2, "f.jpg": 0, "sub/h.jpg": 1}.items():
        save_picture(f"photos/{name}", faces)
    return save_picture


def contents(folder="."):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def results(run, command):
    """The status, standard output, and every file in out/ besides the journal."""
    status, printed, _ = run(*command.split())
    return (
        status,
        printed,
        {path: data for path, data in contents("out").items() if ".facefit" not in str(path)},
    )


def clean_results(run, command):
    shutil.rmtree("out", ignore_errors=True)
    return results(run, command)


def assert_refused(run, command, cause):
    before = contents()
    status, printed, log = run(*command.split())
    assert (status, printed, log.count("\n")) == (1, "", 1)
    assert cause in log
    assert contents() == before


@pytest.mark.parametrize(
    ("link", "target", "command", "cause"),
    [
        ("out/sub", "photos/sub", "detect photos --draw out", "out/sub/h.jpg: is one of the inputs"),
        ("out/b.jpg", "photos/d.jpg", "detect photos --draw out", "out/b.jpg: is one of the inputs"),
        ("out/b.jpg_1.png", "photos/d.jpg", "crop photos -o out", "out/b.jpg_1.png: is one of the inputs"),
        ("out/o.csv", "m.safetensors", "detect photos -o out/o.csv -m m.safetensors", "is one of the inputs"),
        ("out/b.jpg_0.png", "m.safetensors", "crop photos -o out -m m.safetensors", "is one of the inputs"),
    ],
)
def test_no_link_leads_an_output_to_an_input(run, link, target, command, cause):
    facefit.load().save("m.safetensors")
    Path("out").mkdir()
    for make in (os.symlink, os.link) if Path(target).is_file() else (os.symlink,):
        make(Path(target).absolute(), link)
        assert_refused(run, f"{command} --overwrite", cause)
        Path(link).unlink()


def test_outputs_that_would_be_one_file_are_refused(run, save):
    assert_refused(run, "detect photos -o out/b.jpg --format csv --draw out", "named twice")
    save("photos/h.jpg", 1)
    Path("out").mkdir()
    Path("out/sub").symlink_to(".")
    assert_refused(run, "detect photos --draw out", "out/sub/h.jpg: is named twice")
    assert_refused(run, "crop photos -o out", "out/sub/h.jpg_0.png: is named twice")


@pytest.mark.parametrize("command", COMMANDS)
def test_resuming_fits_what_was_added_or_changed_and_equals_a_clean_run(run, save, command):
    run(*command.split())
    save("photos/a.jpg", 1)
    save("photos/e.jpg", 2)
    save("photos/d.jpg", 1)
    assert "in 3 picture(s), after 3 done earlier" in run(*command.split(), "--resume")[2]
    assert "in 0 picture(s), after 6 done earlier" in run(*command.split(), "--resume")[2]
    assert results(run, f"{command} --resume") == clean_results(run, command)


@pytest.mark.parametrize("command", [COMMANDS[0], COMMANDS[1], COMMANDS[5], COMMANDS[7]])
def test_a_kill_at_any_step_is_resumed(run, save, monkeypatch, command):
    """Copies of the outputs before each write and rename stand for kills, of a first run and a resumed one."""
    copies = []

    def copy_outputs():
        state = contents("out")
        if state not in copies:
            copies.append(state)

    def write_in_halves(file, data):
        for half in (data[: len(data) // 2], data[len(data) // 2 :]):
            file.write(half)
            file.flush()
            copy_outputs()

    def copy_and_rename(path, target, rename=Path.replace):
        copy_outputs()
        return rename(path, target)

    with monkeypatch.context() as patch:
        patch.setattr("facefit.batch.runner.in_order", lambda _, work, items: (work(item) for item in items))
        patch.setattr(journal, "write_all", write_in_halves)
        patch.setattr(writer, "write_all", write_in_halves)
        patch.setattr(Path, "replace", copy_and_rename)
        run(*command.split())
        save("photos/a.jpg", 1)
        run(*command.split(), "--resume")
    expected = clean_results(run, command)
    assert len(copies) > 20
    for state in copies:
        shutil.rmtree("out")
        for path, data in state.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(data)
        assert results(run, f"{command} --resume") == expected


@pytest.mark.parametrize("output", ["o.json", "o.tps"])
def test_the_results_of_a_vanished_picture_stay_in_place(run, output):
    command = f"detect photos -o out/{output}"
    before = results(run, command)
    Path("photos/d.jpg").unlink()
    assert "1 picture(s) done earlier are not among the inputs" in run(*command.split(), "--resume")[2]
    assert results(run, f"{command} --resume") == before


def test_a_failed_picture_is_tried_again(run, save):
    Path("photos/c.jpg").write_text("no picture")
    for _ in range(2):
        status, _, log = run("detect", "photos", "-o", "out/o.csv", "--resume")
        assert (status, "photos/c.jpg: is not an image" in log) == (1, True)
    save("photos/c.jpg", 1)
    command = "detect photos -o out/o.csv"
    assert results(run, f"{command} --resume") == clean_results(run, command)


def test_changed_boxes_in_an_annotation_file_are_fitted_again(run):
    boxes = "image,x0,y0,x1,y1\nphotos/b.jpg,30,30,140,140\nphotos/d.jpg,{},30,{},140\n"
    command = "detect boxes.csv -o out/o.csv"
    Path("boxes.csv").write_text(boxes.format(30, 140))
    first = results(run, command)
    Path("boxes.csv").write_text(boxes.format(190, 300))
    assert "in 1 picture(s), after 1 done earlier" in run(*command.split(), "--resume")[2]
    assert first != results(run, f"{command} --resume") == clean_results(run, command)


@pytest.mark.parametrize(
    ("command", "lost"),
    [
        (COMMANDS[0], "drawn/b.jpg"),
        (COMMANDS[0], "o.csv"),
        (COMMANDS[2], "o.xml"),
        (COMMANDS[7], "d.jpg_1.png"),
    ],
)
def test_a_deleted_output_is_made_again(run, command, lost):
    expected = results(run, command)
    Path("out", lost).unlink()
    assert results(run, f"{command} --resume") == expected


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("photos --box 1,1,90,90", "begun with --box unset"),
        ("photos --min-face 50", "begun with --min-face unset"),
        ("photos --format jsonl", "begun with --format csv"),
        ("photos --draw drawn", "begun with --draw unset"),
        ("photos --model mix", "begun with another model"),
        ("photos/sub/..", "it was named photos/b.jpg before"),
    ],
)
def test_a_finished_file_is_not_resumed_with_other_settings(run, arguments, cause):
    run("detect", "photos", "-o", "o.csv")
    assert_refused(run, f"detect {arguments} -o o.csv --resume", cause)


def test_a_model_is_known_by_its_contents(run):
    model = facefit.load()
    run("detect", "photos", "-o", "o.csv")
    model.save("m.safetensors")
    assert run("detect", "photos", "-o", "o.csv", "--resume", "-m", "m.safetensors")[0] == 0
    replace(model, info={**model.info, "terms": "other"}).save("m.safetensors")
    assert_refused(run, "detect photos -o o.csv --resume -m m.safetensors", "another model")


@pytest.mark.parametrize(("output", "cause"), [("o.csv", "has been changed"), ("o.xml", "already exists")])
def test_an_edited_output_is_not_resumed(run, output, cause):
    run("detect", "photos", "-o", output)
    written = Path(output).read_bytes()
    for edited in (written.replace(b"b.jpg", b"B.jpg"), written + b"a note\n", written[:-1]):
        Path(output).write_bytes(edited)
        assert_refused(run, f"detect photos -o {output} --resume", cause)


def test_a_damaged_journal_is_refused_and_overwrite_starts_anew(run):
    command = "detect photos -o out/o.csv"
    expected = results(run, command)
    Path("out/.o.csv.facefit/log").write_text("nonsense\n")
    assert_refused(run, f"{command} --resume", "its journal is damaged")
    assert results(run, f"{command} --overwrite") == expected


def test_resuming_replaces_no_file_that_the_job_did_not_write(run, save):
    run(*COMMANDS[0].split())
    save("photos/a.jpg", 1)
    Path("out/drawn/a.jpg").write_text("mine")
    assert_refused(run, f"{COMMANDS[0]} --resume", "out/drawn/a.jpg: already exists")


def test_a_second_run_on_one_output_is_refused(run):
    run("detect", "photos", "-o", "o.csv")
    Path("link.csv").symlink_to("o.csv")
    with journal.Journal(Path("o.csv"), Path("o.csv")):
        for arguments in ("o.csv --resume", "o.csv --overwrite", "link.csv --overwrite"):
            assert_refused(run, f"detect photos -o {arguments}", "another run is writing to it")


def test_a_device_takes_rows_without_a_journal(run):
    assert run("detect", "photos", "-o", os.devnull, "--format", "csv", "--overwrite")[0] == 0


def test_a_drawing_that_cannot_be_written_is_listed_and_keeps_its_rows(run):
    Path("out").mkdir()
    Path("out/sub").write_text("in the way")
    status, printed, log = run("detect", "photos", "--draw", "out")
    assert (status, printed) == (1, run("detect", "photos")[1])
    assert log.splitlines()[-1].startswith("facefit: photos/sub/h.jpg: ")
    assert Path("out/f.jpg").is_file()


@pytest.mark.parametrize("failing", ["drawing", "table"])
def test_a_full_disk_ends_the_run_in_one_line_and_is_resumed(run, monkeypatch, failing):
    command = "detect photos -o out/o.json --draw out"

    def write_part(file, data):
        file.write(data[:100] if b"d.jpg" in data else data)
        if b"d.jpg" in data:
            fail()

    def fail(*_, **__):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(
            *((writer, "write_all", write_part) if failing == "table" else (Image.Image, "save", fail))
        )
        status, _, log = run(*command.split())
    assert (status, log.count("\n")) == (1, 1)
    assert log.endswith("cannot write: No space left on device\n")
    assert len(json.loads(Path("out/o.json").read_text())) == (failing == "table")
    assert results(run, f"{command} --resume") == clean_results(run, command)


@pytest.mark.parametrize("is_terminal", [False, True])
def test_progress_is_a_bar_on_a_terminal_and_lines_in_a_log(run, monkeypatch, is_terminal):
    monkeypatch.setattr(progress, "BAR_SECONDS", 0)
    monkeypatch.setattr(progress, "LOG_SECONDS", 0)
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys.stderr, "isatty", lambda: is_terminal)
    _, printed, log = run("crop", "photos", "-o", "out")
    assert "3 of 4, " in log
    assert ("━" in log) == is_terminal
    assert len([json.loads(line) for line in printed.splitlines()]) == 4


@pytest.mark.parametrize(
    "command", ["detect {0} -o {0}.csv --draw {0}.out", "crop {0} -o {0}.out", "track {0} -o {0}.out"]
)
def test_ten_times_the_items_take_no_more_than_ten_times_the_calls(run, save, command):
    if command.startswith("track"):
        source = Path("small.avi")
        av = pytest.importorskip("av")
        with av.open(str(source), "w") as container:
            stream = container.add_stream("mpeg4", 25, width=16, height=16)
            container.mux(stream.encode(av.VideoFrame(16, 16)) + stream.encode())
    else:
        source = Path("small.jpg")
        save(source, 1)

    def calls(count):
        Path(f"in{count}").mkdir()
        for index in range(count):
            shutil.copy(source, f"in{count}/{index}{source.suffix}")
        for options in ((), ("--overwrite",), ("--resume",)):
            with cProfile.Profile() as profile:
                assert run(*command.format(f"in{count}").split(), *options)[0] == 0
            yield pstats.Stats(profile).total_calls

    list(calls(1))  # imports
    assert all(many <= 10 * few for few, many in zip(calls(4), calls(40), strict=True))


@pytest.mark.skipif(not hasattr(os, "fork"), reason="the benchmark forks")
def test_seeded_kills_are_resumed_to_the_clean_output():
    pytest.importorskip("av")
    script = (
        "from benchmarks.jobs import kills; hits, faults = kills(10, 6, 2, 4); print(hits.total(), faults)"
    )
    done = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, cwd=Path(__file__).parents[1]
    )
    assert done.stdout == "10 []\n", done.stderr
