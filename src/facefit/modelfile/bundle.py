"""The files that come with the package."""

from pathlib import Path

BUNDLED = ("default", "open", "mix", "hpr")
BUNDLED_FOLDER = Path(__file__).parent / "bundled"
