"""Model files: a NumPy zip of one JSON tree and the arrays that it references. It holds no code."""

import dataclasses
import importlib
import io
import json
import pkgutil
import zipfile
import zlib
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from eosplug.core.atomic_write import PathLike, write_atomically
from eosplug.core.catalog import MODEL_HEADER_MEMBER
from eosplug.core.errors import EosError
from eosplug.core.protocols import Storable

FORMAT_VERSION = 1
MAX_UNCOMPRESSED_BYTES = 2**31
_REGISTERING_PACKAGES = ("eosplug.models", "eosplug.fitting", "eosplug.fluids")  # imported on demand
_CORRUPT_FILE_ERRORS = (
    OSError,
    EOFError,
    ValueError,
    LookupError,
    TypeError,
    RuntimeError,
    zipfile.BadZipFile,
    zlib.error,
)
_CLASSES: dict[str, Any] = {}


def register_type[Class: type](type_name: str) -> Callable[[Class], Class]:
    """Return a class decorator that makes instances storable in model files.

    An instance is rebuilt as `cls(**arguments)`. The arguments are the result of its method `arguments()`,
    or else its dataclass fields: numbers, strings, None, arrays, tensors, other registered objects, and
    lists, tuples and dicts of those.

    Args:
        type_name: The name of the class in model files.
    """

    def add_class(cls: Class) -> Class:
        _CLASSES[type_name] = cls
        return cls

    return add_class


def get_registered_classes() -> list[type]:
    return list(_CLASSES.values())


def is_builtin_class(cls: type) -> bool:
    return cls.__module__.startswith("eosplug.")


def write_model(model: Any, path: PathLike) -> None:
    content = serialize_model(model)
    with write_atomically(path) as temporary:
        temporary.write_bytes(content)


def serialize_model(model: Any, allows_user_types: bool = True) -> bytes:
    """Return the content of a model file. One without user types opens in any process."""
    type_names = {cls: name for name, cls in _CLASSES.items() if allows_user_types or is_builtin_class(cls)}
    arrays: list[np.ndarray] = []
    header = {
        "version": FORMAT_VERSION,
        "name": model.name,
        "units": model.units.name,
        "rho_range": list(model.rho_range),
        "temperature_range": list(model.temperature_range),
        "model": _encode_value(model, arrays, type_names),
    }
    if report := getattr(model, "parameter_report", None):
        header["parameter_report"] = _encode_value(report, arrays, type_names)
    members: dict[str, Any] = {MODEL_HEADER_MEMBER: np.frombuffer(json.dumps(header).encode(), np.uint8)}
    members |= {str(index): array for index, array in enumerate(arrays)}
    file = io.BytesIO()
    np.savez_compressed(file, **members)
    return file.getvalue()


def read_model(file: PathLike | io.BytesIO, label: str | None = None) -> object:
    """Rebuild the object in a model file, which errors call `label`. The caller must check its type."""
    path = label or file
    try:
        with zipfile.ZipFile(file) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_UNCOMPRESSED_BYTES:
                raise EosError(f"it holds more than {MAX_UNCOMPRESSED_BYTES >> 30} GB.")
            header = json.loads(_read_member(archive, MODEL_HEADER_MEMBER).tobytes())
            if header["version"] != FORMAT_VERSION:
                raise EosError(
                    f"it has format version {header['version']}, and this eosplug reads {FORMAT_VERSION}."
                )
            model = _decode_node(header["model"], archive)
            if "parameter_report" in header:
                model.parameter_report = _decode_node(header["parameter_report"], archive)
            return model
    except EosError as error:
        raise EosError(f"Cannot load the model file {path}: {error}") from error
    except _CORRUPT_FILE_ERRORS as error:
        raise EosError(f"The model file {path} is truncated or corrupt ({error}). Write it again.") from error


def _read_member(archive: zipfile.ZipFile, name: str | int) -> np.ndarray:
    """Read an array. The whole member is read first, so its checksum is verified before NumPy parses it."""
    return np.load(io.BytesIO(archive.read(f"{name}.npy")), allow_pickle=False)


def _encode_value(value: Any, arrays: list[np.ndarray], type_names: dict[type, str]) -> Any:
    """JSON in which every object is a one-key dict that names its type."""
    type_name = type_names.get(type(value))
    if type_name is not None:
        if isinstance(value, Storable):
            arguments = value.arguments()
        else:
            arguments = {f.name: getattr(value, f.name) for f in dataclasses.fields(value) if f.init}
        return {type_name: {key: _encode_value(item, arrays, type_names) for key, item in arguments.items()}}
    if isinstance(value, torch.Tensor | np.ndarray):
        is_tensor = isinstance(value, torch.Tensor)
        arrays.append(torch.as_tensor(value).detach().cpu().numpy() if is_tensor else np.asarray(value))
        return {"tensor" if is_tensor else "array": len(arrays) - 1}
    if isinstance(value, dict):
        return {"dict": {key: _encode_value(item, arrays, type_names) for key, item in value.items()}}
    if isinstance(value, list | tuple):
        return {
            "list" if isinstance(value, list) else "tuple": [
                _encode_value(item, arrays, type_names) for item in value
            ]
        }
    if value is None or isinstance(value, str | int | float | np.generic):
        return value.item() if isinstance(value, np.generic) else value
    raise EosError(
        f"A model file holds no code, so it cannot hold a {type(value).__name__}. "
        "Save eosplug.tabulate(model), or export the model to ONNX."
    )


def _decode_node(node: Any, archive: zipfile.ZipFile) -> Any:
    if not isinstance(node, dict):
        return node
    ((type_name, content),) = node.items()
    if type_name in ("array", "tensor"):
        return (
            _read_member(archive, content)
            if type_name == "array"
            else torch.from_numpy(_read_member(archive, content))
        )
    if type_name in ("list", "tuple"):
        return (list if type_name == "list" else tuple)(_decode_node(item, archive) for item in content)
    items = {key: _decode_node(content[key], archive) for key in content}
    return items if type_name == "dict" else _find_class(type_name)(**items)


def _find_class(type_name: str) -> Any:
    for package in _REGISTERING_PACKAGES if type_name not in _CLASSES else ():
        for module in pkgutil.walk_packages(importlib.import_module(package).__path__, f"{package}."):
            if type_name in _CLASSES:
                break
            importlib.import_module(module.name)
    if type_name not in _CLASSES:
        raise EosError(f"it holds the unknown type {type_name!r}.")
    return _CLASSES[type_name]
