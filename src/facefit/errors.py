"""The one exception that users are meant to see."""

from collections.abc import Sequence
from importlib.util import find_spec

_EXTRAS = {
    "video": ("av", "fastapi", "uvicorn"),
    "train": ("jax", "optax"),
    "cluster": ("distributed",),
    "sleap": ("sleap_io",),
}


class FacefitError(ValueError):
    """A fault in the user's input. Its text is one line that names the file and the cause."""


def require(condition: object, fault: str) -> None:
    if not condition:
        raise FacefitError(fault)


def has_extra(extra: str) -> bool:
    return all(find_spec(module) is not None for module in _EXTRAS[extra])


def require_extra(extra: str, purpose: str) -> None:
    if not has_extra(extra):
        raise FacefitError(
            f"{purpose} needs the '{extra}' extra: run pip install \".[{extra}]\" in facefit's source folder"
        )


def listed(names: Sequence[object], most: int = 6) -> str:
    """For a message."""
    return ", ".join(map(str, names[:most])) + f" and {len(names) - most} more" * (len(names) > most)
