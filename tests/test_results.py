import csv
import io
import json
import pickle
import zlib
from dataclasses import replace

import numpy as np
import pytest

from facefit import FacefitError, Faces, Sample
from facefit.results.rows import RESULT_KINDS, format_rows, result_kind, to_samples
from facefit.results.writer import ResultWriter
from facefit.schemes import numbered_scheme

NAMES = ["a.jpg", "=cmd|'x'!A1.jpg", 'two\nlines, "quoted".jpg', "empty.jpg", "'+顔.jpg", "z.jpg"]


def some_faces(count):
    random = np.random.default_rng(count)
    points = random.uniform(0, 100, (count, 3, 2)).astype(np.float32)
    return Faces(points, numbered_scheme(3), *(random.random((count, *s)) for s in [(), (3,), (3,), (3,)]))


def write_all(path, kind, names=NAMES, *place):
    """Gives the position after each picture's rows, and the header."""
    positions = []
    with ResultWriter(path, kind, *place) as writer:
        for name in names:
            rows = format_rows(some_faces(0 if name == "empty.jpg" else 2), kind, {"file": name})
            writer.write(pickle.loads(pickle.dumps(rows)))
            positions.append(writer.position)
    return positions, writer.header


def test_csv_has_a_column_for_each_value_and_none_for_missing_fields():
    faces = Faces(np.array([[[1, 2], [3.25, 8]]], np.float32), numbered_scheme(2), np.array([0.5]))
    assert format_rows(faces, "csv", {"file": "a.jpg"}) == (
        "file,face,box_x0,box_y0,box_x1,box_y1,confidence,x_0,y_0,x_1,y_1\n",
        "a.jpg,0,1.00,2.00,3.25,8.00,0.5000,1.000,2.000,3.250,8.000\n",
    )


def test_json_rows_hold_every_field():
    faces = replace(some_faces(2), ids=np.array([7, 9]))
    faces.error[1, 0] = np.nan
    row = json.loads(format_rows(faces, "jsonl", {"frame": 3, "time": 0.1}).text.splitlines()[1])
    assert " ".join(row) == "frame time face id box confidence pose points occlusion error"
    assert (row["frame"], row["time"], row["face"], row["id"], row["error"][0]) == (3, 0.1, 1, 9, None)
    assert row["pose"]["yaw"] == pytest.approx(faces.pose[1, 1], abs=0.006)
    np.testing.assert_allclose(row["points"], faces.points[1], atol=6e-4)


def test_no_face_gives_a_row_only_on_request():
    assert format_rows(some_faces(0), "csv", {"frame": 1}).text == ""
    header, row = csv.reader(
        io.StringIO("".join(format_rows(some_faces(0), "csv", {"frame": 1}, keep_empty=True)))
    )
    assert row == ["1"] + [""] * (len(header) - 1)
    text = format_rows(some_faces(0), "json", {"frame": 1}, keep_empty=True).text
    assert json.loads(text) == {"frame": 1, "face": None}


def test_names_stay_text_in_a_spreadsheet(tmp_path):
    write_all(tmp_path / "r.csv", "csv")
    with (tmp_path / "r.csv").open(newline="", encoding="utf-8") as file:
        names = [row["file"] for row in csv.DictReader(file)][::2]
    assert names == ["a.jpg", "'" + NAMES[1], NAMES[2], "''+顔.jpg", "z.jpg"]


def test_json_array_on_standard_output(capsys):
    write_all(None, "json")
    assert [row["face"] for row in json.loads(capsys.readouterr().out)] == [0, 1] * 5
    with ResultWriter(None, "json"):
        pass
    assert json.loads(capsys.readouterr().out) == []


@pytest.mark.parametrize("kind", RESULT_KINDS)
def test_going_on_from_any_position_gives_the_clean_file(tmp_path, kind):
    path = tmp_path / f"r.{kind}"
    positions, header = write_all(path, kind)
    clean = path.read_bytes()
    for done, position in enumerate(positions, 1):
        assert position.crc == zlib.crc32(clean[: position.offset])
        path.write_bytes(clean + b"half a row")
        assert write_all(path, kind, NAMES[done:], position, header)[0] == positions[done:]
        assert path.read_bytes() == clean


def test_other_columns_are_refused(tmp_path):
    path = tmp_path / "r.csv"
    positions, header = write_all(path, "csv")
    with (
        pytest.raises(FacefitError, match="other columns"),
        ResultWriter(path, "csv", positions[-1], header) as writer,
    ):
        writer.write(format_rows(replace(some_faces(1), pose=None), "csv", {"file": "z.jpg"}))


def test_kind_follows_the_name():
    names = ["r.CSV", "r.json", "r.jsonl", "r.coco.json", "r.tps"]
    assert [result_kind(name) for name in names] == ["csv", "json", "jsonl", None, None]


def test_samples_keep_what_their_originals_had():
    faces = some_faces(1)
    (sample,) = to_samples("a.jpg", faces, [Sample("a.jpg", np.zeros((3, 2)), id="w7", scale=0.5)])
    assert (sample.id, sample.scale, sample.has_box) == ("w7", 0.5, False)
    np.testing.assert_allclose(sample.points, faces.points[0], atol=6e-4)
    assert sample.occluded.tolist() == (faces.occlusion[0] > 0.5).tolist()
    np.testing.assert_allclose(to_samples("a.jpg", faces)[0].box, faces.boxes[0], atol=6e-4)
