import json
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest

import facefit
from facefit.modelfile.bundle import BUNDLED


def call(*command, **options):
    return subprocess.run(command, capture_output=True, text=True, **options)


def succeed(*command, **options):
    done = call(*command, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    """Built by way of the source distribution, so that both are checked."""
    folder = tmp_path_factory.mktemp("dist")
    succeed(sys.executable, "-m", "build", "--outdir", folder, Path(__file__).parents[1])
    return next(folder.glob("*.whl"))


@pytest.fixture(scope="module")
def installed(wheel, tmp_path_factory):
    """The command, in an environment that has the wheel and no extras."""
    folder = tmp_path_factory.mktemp("environment")
    succeed(sys.executable, "-m", "venv", "--without-pip", folder)
    succeed(sys.executable, "-m", "pip", "--python", folder, "install", "--no-compile", wheel)
    return folder / "bin/facefit"


def test_the_wheel_is_small_and_states_the_terms_of_its_weights(wheel):
    assert wheel.stat().st_size <= 45_000_000
    with zipfile.ZipFile(wheel) as archive:
        names = archive.namelist()
        metadata = archive.read(next(name for name in names if name.endswith("/METADATA"))).decode()
        notice = archive.read(next(name for name in names if name.endswith("/NOTICE"))).decode()
        credits = archive.read(next(name for name in names if name.endswith("/PHOTOGRAPHERS"))).decode()
    assert all(source in " ".join(notice.split()) for source in facefit.load("open").info["sources"])
    assert credits.count("\t") > 1000
    assert {
        "facefit/py.typed",
        *(f"facefit/modelfile/bundled/{name}.safetensors" for name in BUNDLED),
    } <= set(names)
    assert "exclude commercial use" in metadata


def test_the_wheel_does_the_main_job_outside_the_checkout(installed, photo_path, tmp_path):
    command = (installed, "detect", photo_path, "--format", "json", "--draw", "drawn", "--overwrite")
    first, second = (succeed(*command, cwd=tmp_path) for _ in range(2))
    (face,) = json.loads(first.stdout)
    np.testing.assert_allclose(face["points"], facefit.load().detect(photo_path).points[0], atol=0.01)
    assert (tmp_path / "drawn/astronaut.jpg").is_file()
    assert first.stdout == second.stdout
    assert "compiling" in first.stderr
    assert "compiling" not in second.stderr


def test_a_missing_extra_is_one_line_with_the_install_command(installed, photo_path, tmp_path):
    assert "track" in succeed(installed, "--help", cwd=tmp_path).stdout
    done = call(installed, "detect", photo_path, "--cluster", "tcp://127.0.0.1:1", cwd=tmp_path)
    assert (done.returncode, done.stderr.count("\n")) == (1, 1)
    assert 'pip install ".[cluster]"' in done.stderr
