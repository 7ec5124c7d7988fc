"""Writing and reading checkpoint files."""

import math
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import h5py
import numpy as np
from h5py import h5d, h5p, h5s, h5t

from eosplug.core.errors import EosError
from hydro.case.definition import Case
from hydro.case.mesh import Block
from hydro.output.fields import create_hdf5_file, split_into_slabs, write_slabs
from hydro.output.fingerprint import compute_fingerprint, list_changed_sections
from hydro.output.material_identity import Match, match_materials
from hydro.parallel.communicator import ChunkSource

Groups = Mapping[str, Mapping[str, Any]]
VERSION = 3  # 1 lacks the groups "materials" and "schedule"; 1 and 2 lack "mixed.materials"
MAX_BATCH_ROWS = 2**16
_HINT = "Run without --restart to start from t = 0."
_FORMAT = np.bytes_("eosplug checkpoint")


class Header(NamedTuple):
    """A checkpoint's progress, and how the case that wrote it differs from another."""

    time: float
    changes: list[str]  # what prevents a restart
    approximate_materials: list[str]
    is_finished: bool
    has_same_schedule: bool  # of snapshots and tracer samples


def split_state_array(state: Mapping[str, Any], block: Block, name: str) -> Iterator[Any]:
    """Yield this rank's chunks of the array `name`.

    The last axes of "cells.*" are the mesh's, and "mixed.*" has a row per material of each mixed cell.
    Other arrays are replicated on every rank.
    """
    return split_into_slabs(block, state[name]) if name.startswith("cells.") else iter([state[name]])


def write_checkpoint(path: Path, case: Case, groups: Groups, fetch_chunks: ChunkSource) -> None:
    """Write `groups` of arrays with checksums. Any number of ranks can read the file."""
    with create_hdf5_file(
        path, case, "checkpoint", libver="v110"
    ) as file:  # whose headers have checksums too
        # Bytes are stored in those headers. A str would go to the global heap, whose corruption hangs HDF5.
        file.attrs.update(format=_FORMAT, version=VERSION)
        schedule = {
            "end_time": case.end_time,
            "frames": case.output.frames,
            "tracer_samples": case.output.tracer_samples,
        }
        digests = {section: np.bytes_(digest) for section, digest in compute_fingerprint(case).items()}
        file.create_group("fingerprint").attrs.update(digests)
        for group, arrays in {**groups, "schedule": schedule}.items():
            for name, values in arrays.items():
                if name.startswith("cells."):
                    write_slabs(file, f"{group}/{name}", case.mesh, fetch_chunks(name), fletcher32=True)
                elif name.startswith("mixed."):
                    _write_rows(file, f"{group}/{name}", values, fetch_chunks(name))
                elif np.ndim(values) == 0:
                    _write_scalar(file.require_group(group), name, values)
                else:
                    file.create_dataset(f"{group}/{name}", data=values, fletcher32=np.size(values) > 0)


def _write_scalar(group: h5py.Group, name: str, value: Any) -> None:
    """Write `value` in compact layout, where the header's checksum covers it. h5py's API cannot."""
    array = np.asarray(value.encode() if isinstance(value, str) else value)
    compact = h5p.create(h5p.DATASET_CREATE)
    compact.set_layout(h5d.COMPACT)
    dataset = h5d.create(group.id, name.encode(), h5t.py_create(array.dtype), h5s.create(h5s.SCALAR), compact)
    dataset.write(h5s.ALL, h5s.ALL, array)


def _write_rows(file: h5py.File, name: str, prototype: Any, batches: Iterable[Any]) -> None:
    row_shape = prototype.shape[1:]
    dataset = file.create_dataset(
        name, (0, *row_shape), prototype.dtype, maxshape=(None, *row_shape), fletcher32=True
    )
    for rows in batches:
        dataset.resize(len(dataset) + len(rows), axis=0)
        dataset[len(dataset) - len(rows) :] = rows


def _read_block_rows(block: Block, dataset: h5py.Dataset, cells: h5py.Dataset) -> Any:
    """Return the rows of `dataset` whose `cells` [row, axis] lie in `block`."""
    lower = [span.start for span in block]
    upper = [span.stop for span in block]
    selected = [dataset[:0]]
    for start in range(0, len(cells), MAX_BATCH_ROWS):
        batch = slice(start, start + MAX_BATCH_ROWS)
        index = cells[batch]
        if (inside := ((index >= lower) & (index < upper)).all(axis=1)).any():
            selected.append(dataset[batch][inside])
    return np.concatenate(selected)


def read_checkpoint(path: Path, case: Case, block: Block) -> Groups:
    """Return the groups saved for `case`, restricted to the cells of `block`."""

    def read_array(name: str, dataset: h5py.Dataset) -> Any:
        if name.startswith("mixed."):
            return _read_block_rows(block, dataset, dataset.parent["mixed.cells"])
        return dataset[..., *block] if name.startswith("cells.") else dataset[()]

    header = read_header(path, case)
    if header.changes:
        raise EosError(f"{path} is from a case with other {' and '.join(header.changes)}. {_HINT}")
    if header.time > case.end_time:
        raise EosError(f"{path} is at t = {header.time:g}, after `end_time` = {case.end_time:g}.")
    with _open_checkpoint(path) as file:
        return {group: {name: read_array(name, file[group][name]) for name in file[group]} for group in file}


def read_header(path: Path, case: Case) -> Header:
    """Compare the checkpoint at `path` with `case`."""
    with _open_checkpoint(path) as file:
        saved = {section: np.bytes_(digest).decode() for section, digest in file["fingerprint"].attrs.items()}
        changes = list_changed_sections(saved, case)
        matches = {} if changes else match_materials(file, case)
        if changed_names := [repr(name) for name, match in matches.items() if match is Match.CHANGED]:
            changes.append(f"equations of state ({', '.join(changed_names)})")
        approximate_names = [name for name, match in matches.items() if match is Match.APPROXIMATE]
        time = float(file["simulation/clock"][0])
        if "schedule" not in file:
            return Header(time, changes, approximate_names, is_finished=False, has_same_schedule=True)
        end_time, frames, samples = (
            file["schedule"][key][()] for key in ("end_time", "frames", "tracer_samples")
        )
    output = case.output
    has_same_frames = frames == output.frames or math.isclose(
        end_time / frames, case.end_time / output.frames
    )
    return Header(
        time,
        changes,
        approximate_names,
        time >= end_time,
        has_same_frames and samples == output.tracer_samples,
    )


def read_frames_directory(path: Path) -> str:
    """Return the name of the directory of the snapshots that the checkpoint at `path` lists."""
    with _open_checkpoint(path) as file:
        return Path(file["frames/folder"][()].decode()).name


@contextmanager
def _open_checkpoint(path: Path) -> Iterator[h5py.File]:
    try:
        with h5py.File(path) as file:
            if np.bytes_(file.attrs.get("format", "")) != _FORMAT or file.attrs["version"] > VERSION:
                raise EosError(f"{path} is not a checkpoint of version {VERSION} or earlier.")
            yield file
    except (OSError, KeyError, RuntimeError, TypeError, ValueError) as error:
        raise EosError(f"Cannot read {path}: {error}. Move it away to start from t = 0.") from error
