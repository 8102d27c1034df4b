"""Openings, events and summaries; the commands that measure people and crop videos."""

import csv
import json

import numpy as np
import pytest
from test_examples import write_video

import facefit
from facefit.measuring.people import Person
from facefit.measuring.signals import Signals
from facefit.pose import pose_matrices
from facefit.results.video_rows import frame_rows
from facefit.results.writer import ResultWriter
from facefit.schemes import IBUG68
from facefit.tracking.main_face import MainFace


def flat_face(left=0.3, right=0.3, mouth=0.0):
    """Eyes of width 30 whose outer corners lie 100 apart."""
    points = np.zeros((68, 2))
    for name, x, gap in (("image_left_eye", -50, left), ("image_right_eye", 20, right)):
        points[[*IBUG68.part(name)]] = np.column_stack(
            [x + np.array([0, 10, 20, 30, 20, 10]), 15 * gap * np.array([0, -1, -1, 0, 1, 1])]
        )
    points[[62, 66]] = [[0, 70], [0, 70 + 100 * mouth]]
    return points


def tracked(shapes, ids):
    count = len(ids)
    return facefit.Faces(
        np.array(shapes, "f"), IBUG68, np.ones(count), pose=np.zeros((count, 3)), ids=np.array(ids)
    )


@pytest.mark.parametrize("seed", range(5))
def test_openings_do_not_follow_the_pose(seed):
    pose = np.random.default_rng(seed).uniform([-40, -60, -180], [40, 60, 180], (1, 3))
    points = flat_face(0.3, 0.1, 0.4) @ pose_matrices(pose)[0, :2, :2].T
    faces = facefit.Faces(points[None], IBUG68, pose=pose)
    np.testing.assert_allclose([*faces.eye_openness[0], faces.mouth_opening[0]], [0.3, 0.1, 0.4], atol=1e-5)
    assert faces.to_pandas().loc[0, ["mouth_opening", "x_36"]].tolist() == pytest.approx([0.4, points[36, 0]])


@pytest.mark.parametrize(("rate", "usual"), [(30, 0.33), (15, 0.2), (60, 0.25)])
def test_events_adapt_to_the_person_and_hidden_eyes_are_unknown(rate, usual):
    times = np.arange(20 * rate) / rate
    eyes = np.random.default_rng(0).normal(usual, 0.005, (len(times), 2))
    mouth = np.full(len(times), 0.02)

    def during(start, end):
        return (times >= start - 1e-9) & (times < end - 1e-9)

    eyes[during(1, 1.2) | during(4, 6)] = 0.04
    eyes[during(8, 8.4), 1] = 0.04
    eyes[during(10, 12)] = np.nan
    eyes[during(13, 15)] *= 0.65  # a smile
    mouth[during(16, 17)] = 0.45
    person = Person(
        "a", 3, Signals(times, eyes, mouth, np.zeros((len(times), 3)), np.zeros(len(times), bool))
    )
    assert [event.event for event in person.events] == ["blink", "eyes_closed", "wink", "mouth_open"]
    np.testing.assert_allclose(
        [event[2:] for event in person.events], [[1, 1.2], [4, 6], [8, 8.4], [16, 17]], atol=1e-6
    )
    expected = {
        "seconds_in_view": 20,
        "seconds_eyes_seen": 18,
        "blinks": 1,
        "blinks_per_minute": 3.333,
        "winks": 1,
    }
    expected |= {
        "blink_seconds": 0.2,
        "seconds_eyes_closed": 2.2,
        "mouth_active_share": 0.05,
        "mouth_openings": 1,
    }
    assert {name: person.summary[name] for name in expected} == expected


def test_the_main_face_outlasts_a_gap_and_a_rival_of_like_size():
    main, face = MainFace(), flat_face()
    frames = [(0, [1, 0.9]), (0.1, [1, 1.1]), (0.2, [None, 1.1]), (2, [None, 1.1]), (2.1, [2, 1.1])]
    seen = (
        tracked([face * size for size in sizes if size], [n for n, s in enumerate(sizes) if s])
        for _, sizes in frames
    )
    assert [main.among(faces, time).ids.tolist() for faces, (time, _) in zip(seen, frames, strict=True)] == [
        [0],
        [0],
        [],
        [1],
        [0],
    ]


@pytest.mark.parametrize("kind", ["csv", "json", "jsonl"])
def test_the_command_measures_a_table_and_resumes(tmp_path, run, kind):
    with ResultWriter(table := tmp_path / f"tracked.{kind}", kind) as writer:
        for number in range(60):
            gap = 0.03 if 20 <= number < 25 else 0.3
            faces = tracked([flat_face(gap, gap) + 100, flat_face() / 2 + 300], [0, 1])
            writer.write(frame_rows(faces[: 2 * (number != 40)], kind, number, number / 25, "=<b>.mp4"))
    people, events, page = tmp_path / "people.csv", tmp_path / "deep" / "events.csv", tmp_path / "page.html"
    outputs = ("-o", people, "--events", events, "--report", page)
    assert run("measure", table, *outputs)[0] == run("measure", table, *outputs, "--resume")[0] == 0
    rows = list(csv.DictReader(people.read_text().splitlines()))
    assert [(row["id"], row["blinks"], row["seconds_in_view"]) for row in rows] == [
        ("0", "1", "2.36"),
        ("1", "0", "2.36"),
    ]
    assert events.read_text() == "file,id,event,start,end\n'=<b>.mp4,0,blink,0.8,1.0\n"
    assert "<b>" not in page.read_text() and page.read_text().count("<picture>") == 2
    assert len(run("measure", table, "--largest")[1].splitlines()) == 2
    assert run("measure", table, "-o", people, "--overwrite")[0] == 0 and events.exists()


def test_the_command_spares_its_inputs_and_refuses_other_tables(tmp_path, run):
    (table := tmp_path / "labels.csv").write_text("image,x1,y1\na.jpg,1,2\n")
    assert "is not a table that track wrote" in run("measure", table)[2]
    assert "is one of the inputs" in run("measure", table, "--events", table, "--overwrite")[2]
    assert run("measure", table, "-o", tmp_path / "a.csv", "--events", tmp_path / "a.csv")[0] == 1
    assert table.read_text() == "image,x1,y1\na.jpg,1,2\n" and not (tmp_path / "a.csv").exists()


def test_a_video_and_its_table_give_the_same_people(tmp_path, photo, run):
    write_video(video := tmp_path / "a.mp4", photo)
    run("track", video, "-o", tmp_path / "a.csv")
    ((direct,), (from_table,)) = (facefit.measure(source) for source in (video, tmp_path / "a.csv"))
    np.testing.assert_allclose(direct.signals.eyes, from_table.signals.eyes, atol=1e-3)
    assert run("measure", video, "--report", tmp_path / "a.html")[0] == 0
    assert "data:image/jpeg" in (tmp_path / "a.html").read_text()


def test_crops_of_a_video_are_filtered_and_described(tmp_path, photo, run):
    write_video(
        video := tmp_path / "a.mp4", np.hstack([photo, np.pad(photo[::2, ::2], [(0, 256), (0, 0), (0, 0)])])
    )

    def crops(*options):
        status, output, _ = run("crop", video, "-o", tmp_path / "out", "--overwrite", *options)
        rows = [json.loads(line) for line in output.splitlines()]
        assert status == 0 and sorted(map(str, (tmp_path / "out").glob("*.png"))) == sorted(
            row["crop"] for row in rows
        )
        return rows

    assert [row["frame"] for row in crops("--every", 0)] == [0, 0, 1, 1, 2, 2]
    (row,) = crops("--largest")
    assert row["crop"].endswith("a.mp4_frame000000_0.png") and row["size"] > 80 and row["hidden"] < 0.1
    assert crops("--min-size", 70) == [row] and crops("--max-yaw", 0) == []
