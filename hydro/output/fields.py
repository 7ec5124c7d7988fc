"""HDF5 files of global fields, which the root rank writes one slab at a time."""

import signal
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import h5py

from eosplug.core.atomic_write import write_atomically
from eosplug.labels import escape_unprintable
from hydro.case.definition import Case
from hydro.case.mesh import AXES, Block, Mesh
from hydro.output.names import escape_hdf5_name, escape_uniquely
from hydro.parallel.communicator import ChunkSource

VERSION = 1
MAX_CHUNK_BYTES = 2**24  # bounds an MPI message, and the root rank's buffer


@contextmanager
def defer_interrupt() -> Iterator[None]:
    """Deliver SIGINT after the block. HDF5 cannot recover from an exception in its stream's callbacks."""
    handler = signal.getsignal(signal.SIGINT)
    if threading.current_thread() is not threading.main_thread() or not callable(handler):
        yield
        return
    pending: list[Any] = []
    signal.signal(signal.SIGINT, lambda *arguments: pending.append(arguments))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
        if pending:
            handler(*pending[0])


@contextmanager
def create_hdf5_file(path: Path, case: Case, file_type: str, **options: Any) -> Iterator[h5py.File]:
    """Create an HDF5 file atomically. A full disk raises OSError, which is reported as `EosError`."""
    with (
        defer_interrupt(),
        write_atomically(path) as temporary,
        temporary.open("w+b") as stream,
        open_hdf5_stream(stream, case, file_type, **options) as file,
    ):
        yield file


def open_hdf5_stream(stream: IO[bytes], case: Case, file_type: str, **options: Any) -> h5py.File:
    """Create an HDF5 file in `stream`, with attributes for `file_type`, the units and the mesh."""
    mesh = case.mesh
    # HDF5 crashes if a write fails as a dataset closes, so the chunk cache is disabled.
    file = h5py.File(stream, "w", rdcc_nbytes=0, **options)
    file.attrs.update(
        format=f"eosplug {file_type}", version=VERSION, units=case.units, title=escape_unprintable(case.title)
    )
    file.attrs.update(geometry=mesh.geometry, cells=mesh.cells, lower=mesh.lower, upper=mesh.upper)
    return file


def get_field_unit(case: Case, field: str) -> str:
    return case.labels.get(field.split("/")[0], "1")


def get_dataset_path(case: Case, field: str) -> str:
    """Return the HDF5 path of `field`, which differs only for a material name that HDF5 cannot hold."""
    group, _, material = field.partition("/")
    if group != "volume_fraction":
        return field
    return f"{group}/{escape_uniquely(case.materials, escape_hdf5_name)[material]}"


def split_into_slabs(block: Block, values: Any) -> Iterator[tuple[Block, Any]]:
    """Yield (index ranges, slab) of `values`, whose last axes span `block`, of about `MAX_CHUNK_BYTES`."""
    first_range, *other_ranges = block
    row_count = first_range.stop - first_range.start
    rows_per_slab = max(1, row_count * MAX_CHUNK_BYTES // values.nbytes)
    for start in range(0, row_count, rows_per_slab):
        span = slice(
            first_range.start + start, min(first_range.start + start + rows_per_slab, first_range.stop)
        )
        yield (
            (span, *other_ranges),
            values[..., start : start + rows_per_slab, *[slice(None)] * len(other_ranges)],
        )


def write_slabs(
    file: h5py.File, name: str, mesh: Mesh, slabs: Iterable[tuple[Block, Any]], **options: Any
) -> h5py.Dataset:
    """Write the `slabs` of every block into the dataset `name`."""
    for block, slab in slabs:
        shape = (*slab.shape[: -mesh.dimension_count], *mesh.cells)
        dataset = file.require_dataset(name, shape, slab.dtype, **options)
        dataset[..., *block] = slab
    return dataset


def write_fields(
    path: Path, case: Case, names: Iterable[str], fetch_chunks: ChunkSource, **attributes: float
) -> None:
    """Write the fields `names` in double precision, with the cell centres as `x`, `y` and `z`."""
    with create_hdf5_file(path, case, "fields") as file:
        file.attrs.update(attributes, time_units=case.labels["time"])
        for name in names:
            dataset = write_slabs(file, get_dataset_path(case, name), case.mesh, fetch_chunks(name))
            dataset.attrs["units"] = get_field_unit(case, name)
        for axis, centers in zip(AXES, case.mesh.compute_centers(), strict=False):
            file.create_dataset(axis, data=centers).attrs["units"] = case.labels["length"]
