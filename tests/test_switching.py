"""Runs the snippets of docs/switching.md as they are printed."""

import re
import shutil
from pathlib import Path

import numpy as np
import pytest

PAGE = (Path(__file__).parents[1] / "docs" / "switching.md").read_text(encoding="utf-8")
NOSE_TIP = (224, 127)


def run_section(title, **given):
    start, *sections = PAGE.split("\n## ")
    text = start + next(section for section in sections if section.startswith(title))
    exec("\n".join(re.findall(r"```python\n(.*?)```", text, re.S)), given)
    return given


def test_from_dlib(photo):
    dlib = pytest.importorskip("dlib")
    result = run_section("From dlib", rgb=photo, rectangles=[dlib.get_frontal_face_detector()(photo)[0]])
    np.testing.assert_allclose(result["shapes"][:, 30], [NOSE_TIP], atol=4)
    shape = dlib.full_object_detection(
        result["rectangles"][0], [dlib.point(*p) for p in result["shapes"][0].tolist()]
    )
    assert np.abs(result["chips"][0] - dlib.get_face_chip(photo, shape).astype(float)).mean() < 6
    assert run_section("From dlib", rgb=photo, rectangles=[])["shapes"].shape == (0, 68, 2)


def test_from_face_alignment(photo, photo_path, tmp_path, monkeypatch):
    shutil.copy(photo_path, tmp_path / "photo.jpg")
    monkeypatch.chdir(tmp_path)
    result = run_section("From face-alignment", rgb=photo, detections=[[178, 62, 270, 178, 0.99]])
    for (points,) in (result["landmarks"], result["refitted"]):
        np.testing.assert_allclose(points[30], NOSE_TIP, atol=4)


def test_from_mediapipe(photo):
    result = run_section("From MediaPipe", frame=photo[:400, :, ::-1].copy())
    np.testing.assert_allclose(result["landmarks"][:, 4, :2], [np.divide(NOSE_TIP, (512, 400))], atol=0.01)
    assert result["left_eye"][..., 0].min() > NOSE_TIP[0]
    assert result["blendshapes"][0]["mouthSmileRight"] > 0.6
    (matrix,) = result["matrices"]
    assert np.diag(matrix).min() > 0.9 and np.sign(matrix[:3, 3]).tolist() == [-1, 1, -1]
