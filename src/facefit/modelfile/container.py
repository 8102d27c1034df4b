"""A tree of parts as one safetensors file. docs/architecture.md describes the format."""

import hashlib
import json
import sys
import zlib
from collections.abc import Callable
from dataclasses import fields
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from facefit._util.files import PathLike, replacing
from facefit.errors import FacefitError, require
from facefit.modelfile import v1
from facefit.modelfile.schema import ARITHMETIC, MODEL_TAG, PARTS, VERSION

MAX_BYTES = 1 << 30
READ_EVENT = "facefit.read_model"  # for audit hooks, which do not see safetensors open a file
_LARGEST_WHOLE = 2**128  # above any seed, and within a float's range

Root = TypeVar("Root")
Tensors = dict[str, np.ndarray]

_TAGS = {part: tag for tag, part in PARTS.items()}
# What a file that has the right checksum and the wrong contents can make a part raise.
_MALFORMED = (
    SafetensorError,
    LookupError,
    TypeError,
    ValueError,
    AttributeError,
    ArithmeticError,
    RecursionError,
)


def write_tree(root: object, path: PathLike) -> None:
    objects, tensors = _flatten(root)
    metadata = {
        "format": "facefit",
        "version": str(VERSION),
        "arithmetic": json.dumps(ARITHMETIC),
        "checksum": checksum(objects, tensors),
        "objects": objects,
    }
    with replacing(path) as temporary:
        temporary.write_bytes(save(tensors, metadata))


def read_tree(path: PathLike, root: type[Root]) -> Root:
    """Rebuild a tree from a file of any version. Each part checks its own fields as it is made."""
    try:
        metadata, tensors = _read(path)
        records = json.loads(metadata["objects"], parse_int=_whole_number)
        with np.errstate(all="raise", under="ignore"):
            if metadata["version"] == "1":
                tree = v1.migrate(_build(records, tensors, v1.record), root)
            else:
                _check_arithmetic(json.loads(metadata["arithmetic"]))
                classes = PARTS | {MODEL_TAG: root}
                tree = _build(records, tensors, lambda tag, values: classes[tag](**values))
        require(isinstance(tree, root), f"holds no {_TAGS.get(root, MODEL_TAG)}")
        return tree
    except FacefitError as error:
        raise FacefitError(f"{path}: {error}") from error
    except OSError as error:
        raise FacefitError(f"{path}: cannot read the model: {error.strerror or error}") from error
    except _MALFORMED as error:
        raise FacefitError(f"{path}: is damaged, or not a model file: {error}") from error


def tree_digest(root: object) -> str:
    """The same for two trees if, and only if, they would be saved alike."""
    objects, tensors = _flatten(root)
    digest = hashlib.sha256(objects.encode())
    for tensor in tensors.values():
        digest.update(tensor.data)
    return digest.hexdigest()


def checksum(objects: str, tensors: Tensors) -> str:
    crc = zlib.crc32(objects.encode())
    for name in sorted(tensors):
        crc = zlib.crc32(tensors[name].data, crc)
    return f"{crc:08x}"


def _flatten(root: object) -> tuple[str, Tensors]:
    """The records as JSON, and the tensors. What the tree shares is stored once, under the first path to it."""
    records: list[dict[str, Any]] = []
    tensors: Tensors = {}
    references: dict[int, Any] = {}

    def encode(value: Any, path: tuple[str, ...]) -> Any:
        if id(value) in references:
            return references[id(value)]
        if isinstance(value, np.ndarray):
            tensors[".".join(path)] = np.ascontiguousarray(value)
            references[id(value)] = {"array": ".".join(path)}
        elif type(value) in _TAGS or value is root:
            record = {
                field.name: encode(getattr(value, field.name), (*path, field.name)) for field in fields(value)
            }
            references[id(value)] = {"object": len(records)}
            records.append({"type": _TAGS.get(type(value), MODEL_TAG), **record})
        elif isinstance(value, dict):
            return {"mapping": {key: encode(item, (*path, key)) for key, item in value.items()}}
        elif isinstance(value, tuple | list):
            return [encode(item, (*path, str(index))) for index, item in enumerate(value)]
        else:
            return value.item() if isinstance(value, np.generic) else value
        return references[id(value)]

    encode(root, ())
    return json.dumps(records, separators=(",", ":")), tensors


def _read(path: PathLike) -> tuple[dict[str, str], Tensors]:
    require(Path(path).stat().st_size <= MAX_BYTES, f"is larger than a model may be ({MAX_BYTES >> 20} MB)")
    sys.audit(READ_EVENT, path)
    with safe_open(path, "numpy") as opened:
        metadata = opened.metadata() or {}
        require(metadata.get("format") == "facefit", "is not a facefit model")
        version = int(metadata["version"])
        require(version <= VERSION, f"has format version {version}, from a newer facefit; upgrade to open it")
        tensors = {name: opened.get_tensor(name) for name in opened.keys()}  # noqa: SIM118
    require(checksum(metadata["objects"], tensors) == metadata["checksum"], "is damaged: wrong checksum")
    for tensor in tensors.values():
        require(tensor.dtype.kind != "f" or np.isfinite(tensor).all(), "is damaged: weights are not finite")
        tensor.flags.writeable = False
    return metadata, tensors


def _whole_number(text: str) -> int:
    require(abs(int(text)) <= _LARGEST_WHOLE, "is damaged: a number is out of range")
    return int(text)


def _check_arithmetic(stated: dict[str, Any]) -> None:
    for name in sorted(stated.keys() | ARITHMETIC.keys()):
        ours = ARITHMETIC.get(name)
        require(
            stated.get(name) == ours,
            f"was trained with {name} {stated.get(name)}, and this facefit has {ours}",
        )


def _build(
    records: list[dict[str, Any]], tensors: Tensors, make: Callable[[str, dict[str, Any]], Any]
) -> Any:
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

    for record in records:
        tag = record.pop("type")
        objects.append(make(tag, {name: decode(value) for name, value in record.items()}))
    return objects[-1]
