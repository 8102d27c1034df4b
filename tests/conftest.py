import signal
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from facefit.cli import main

SHARED = Path(__file__).resolve().parents[2] / "shared" / "data"


@pytest.fixture(scope="session", autouse=True)
def _usual_signals():
    """A shell's `&` and `nohup` hand on ignored signals, which the commands rightly leave ignored."""
    signal.signal(signal.SIGINT, signal.default_int_handler)
    if hasattr(signal, "SIGHUP"):
        signal.signal(signal.SIGHUP, signal.SIG_DFL)


@pytest.fixture(scope="session")
def shared():
    """The folder of real data, which is not part of the project."""
    if not SHARED.is_dir():
        pytest.skip("needs the data in ../shared/data")
    return SHARED


@pytest.fixture(scope="session")
def photo_path():
    """Eileen Collins (NASA, public domain): 512×512, one face."""
    return Path(__file__).parent / "data" / "astronaut.jpg"


@pytest.fixture(scope="session")
def photo(photo_path):
    return np.asarray(Image.open(photo_path))


@pytest.fixture
def run(capsys):
    """Run the command in this process; gives its exit status, standard output and standard error."""

    def run_command(*arguments):
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        return (stop.value.code or 0, *capsys.readouterr())

    return run_command


@pytest.fixture
def save(tmp_path):
    """Writes a file into a folder that holds a.jpg, 100×80."""
    folder = tmp_path / "data"
    folder.mkdir()
    Image.new("L", (100, 80)).save(folder / "a.jpg")

    def write(name, content):
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write
