"""Recognising the output of eosplug 0.1.0, which wrote no manifest.

Nothing shows whether such a file has been edited, so it is renamed where a recorded one would be replaced.
A file counts only if it has our format and lies among the unrecorded snapshots or checkpoints of a run.
"""

import json
import re
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from PIL import Image

from eosplug.core.catalog import is_model_file
from eosplug.table.file import MAGIC
from hydro.output.manifest import read_manifest

_REPORT_TEXT = b"One case, run with different equations of state for"
_DEMO_TITLE = b"Tantalum shells into lead and copper"
_ANIMATION_WIDTH = 630  # pixels
_CSV_HEADERS = {
    "tracers.csv": rb"tracer,material,time \[",
    "growth.csv": rb"time \[\w+\],position \[\w+\],amplitude \[",
}
_HEAD_BYTES = 2**14


def is_unrecorded_output(directory: Path, name: str) -> bool:
    """Whether `directory`/`name` is what a run, a comparison or the demo writes under that name."""
    path = directory / name
    if path.is_symlink() or not path.is_file():
        return False
    try:
        return _is_comparison_file(directory, path) or _is_run_file(directory, path)
    except (OSError, KeyError, RuntimeError, TypeError, ValueError):  # unreadable, so not recognised
        return False


def _holds_unrecorded_run(directory: Path) -> bool:
    recorded_paths = {directory / name for name in read_manifest(directory)}
    paths = (*directory.glob("checkpoint*.h5"), *directory.glob("frames-*/0000_*.h5"))
    return any(_has_eosplug_format(path) for path in paths if path not in recorded_paths)


def _is_run_file(directory: Path, path: Path) -> bool:
    if path.name == "checkpoint.h5":
        return _has_eosplug_format(path)
    if not _holds_unrecorded_run(directory):
        return False
    if path.name in _CSV_HEADERS:
        return re.match(_CSV_HEADERS[path.name], _read_head(path)) is not None
    if path.name == "summary.json":
        return {"version", "conservation_errors", "counters"} <= _read_keys(path)
    if path.name == "density.gif":
        with Image.open(path) as image:
            return image.format == "GIF" and image.width == _ANIMATION_WIDTH
    return _has_eosplug_format(path)


def _is_comparison_file(directory: Path, path: Path) -> bool:
    if not _holds_unrecorded_run(directory / "runs" / "0-truth"):
        return False
    head = _read_head(path)
    if path.name == "report.html":
        return _REPORT_TEXT in head
    if path.name == "summary.json":
        return {"version", "density_rms", "runs"} <= _read_keys(path)
    if not any(_DEMO_TITLE in _read_head(report) for report in directory.glob("report*.html")):
        return False
    return {
        ".toml": _DEMO_TITLE in head,
        ".model": is_model_file(path),
        ".eos": head.startswith(MAGIC),
        ".onnx": b"eosplug" in head[:64],  # the producer's name
    }.get(path.suffix, False)


def _has_eosplug_format(path: Path) -> bool:
    try:
        with h5py.File(path) as file:
            return np.bytes_(file.attrs.get("format", "")).startswith(b"eosplug ")
    except (OSError, KeyError, RuntimeError, TypeError, ValueError):
        return False


def _read_head(path: Path) -> bytes:
    with path.open("rb") as stream:
        return stream.read(_HEAD_BYTES)


def _read_keys(path: Path) -> set[Any]:
    return set(json.loads(path.read_bytes()))
