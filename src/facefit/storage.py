"""The model file: one safetensors file whose metadata describes a tree of frozen dataclasses.

The metadata holds `format`, `version`, a CRC-32 `checksum`, and `objects`: a JSON list of records, each with
a `type` and that class's fields. A field refers to a tensor as {"array": name} and to an earlier record as
{"object": index}, so what a model shares is stored once. The last record is the root.
"""

import json
import zlib
from collections.abc import Iterable
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from facefit._util.files import PathLike, replacing
from facefit.errors import FacefitError, require

VERSION = 1
MAX_BYTES = 1 << 30

Root = TypeVar("Root")


def _flatten(root: object) -> tuple[str, dict[str, np.ndarray]]:
    records: list[dict[str, Any]] = []
    tensors: dict[str, np.ndarray] = {}
    references: dict[int, Any] = {}

    def encode(value: Any) -> Any:
        if id(value) in references:
            return references[id(value)]
        if isinstance(value, np.ndarray):
            references[id(value)] = {"array": str(len(tensors))}
            tensors[str(len(tensors))] = np.ascontiguousarray(value)
        elif is_dataclass(value):
            record = {field.name: encode(getattr(value, field.name)) for field in fields(value)}
            references[id(value)] = {"object": len(records)}
            records.append({"type": type(value).__name__, **record})
        elif isinstance(value, dict):
            return {"mapping": {key: encode(item) for key, item in value.items()}}
        elif isinstance(value, tuple | list):
            return [encode(item) for item in value]
        else:
            return value.item() if isinstance(value, np.generic) else value
        return references[id(value)]

    encode(root)
    return json.dumps(records, separators=(",", ":")), tensors


def tree_digest(root: object) -> str:
    return _checksum(*_flatten(root))


def write_tree(root: object, path: PathLike) -> None:
    objects, tensors = _flatten(root)
    checksum = _checksum(objects, tensors)
    metadata = {"format": "facefit", "version": str(VERSION), "checksum": checksum, "objects": objects}
    with replacing(path) as temporary:
        temporary.write_bytes(save(tensors, metadata))


def read_tree(path: PathLike, root: type[Root], parts: Iterable[type] = ()) -> Root:
    """Rebuild the tree from these classes alone; each checks its own fields as it is made."""
    try:
        require(
            Path(path).stat().st_size <= MAX_BYTES, f"is larger than a model may be ({MAX_BYTES >> 20} MB)"
        )
        with safe_open(path, "numpy") as opened:
            metadata = opened.metadata() or {}
            require(metadata.get("format") == "facefit", "is not a facefit model")
            version = int(metadata["version"])
            require(
                version <= VERSION, f"has format version {version}, from a newer facefit; upgrade to open it"
            )
            tensors = {name: opened.get_tensor(name) for name in opened.keys()}  # noqa: SIM118
        require(_checksum(metadata["objects"], tensors) == metadata["checksum"], "is damaged: wrong checksum")
        with np.errstate(all="raise", under="ignore"):
            tree = _build(json.loads(metadata["objects"]), tensors, {c.__name__: c for c in (root, *parts)})
        require(isinstance(tree, root), f"holds a {type(tree).__name__}, not a {root.__name__}")
        return tree
    except FacefitError as error:
        raise FacefitError(f"{path}: {error}") from error
    except OSError as error:
        raise FacefitError(f"{path}: cannot read the model: {error.strerror or error}") from error
    except (
        SafetensorError,
        LookupError,
        TypeError,
        ValueError,
        AttributeError,
        ArithmeticError,
        RecursionError,
    ) as error:
        raise FacefitError(f"{path}: is damaged, or not a model file: {error}") from error


def _build(records: list[dict[str, Any]], tensors: dict[str, np.ndarray], classes: dict[str, type]) -> Any:
    objects: list[Any] = []

    def decode(value: Any) -> Any:
        match value:
            case {"array": name}:
                return tensors[name]
            case {"object": index}:
                return objects[index]
            case {"mapping": mapping}:
                return {key: decode(item) for key, item in mapping.items()}
            case list():
                return tuple(map(decode, value))
        return value

    for tensor in tensors.values():
        require(tensor.dtype.kind != "f" or np.isfinite(tensor).all(), "is damaged: weights are not finite")
        tensor.flags.writeable = False
    for record in records:
        objects.append(classes[record.pop("type")](**{name: decode(value) for name, value in record.items()}))
    return objects[-1]


def _checksum(objects: str, tensors: dict[str, np.ndarray]) -> str:
    checksum = zlib.crc32(objects.encode())
    for name in sorted(tensors):
        checksum = zlib.crc32(tensors[name].data, checksum)
    return f"{checksum:08x}"
