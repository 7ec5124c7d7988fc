"""Snapshots, and the index through which ParaView reads them.

A snapshot is one file for each block of the mesh, so that each process writes its own. The index is a
temporal VTKHDF image whose virtual datasets join those files in space and time.
"""

import io
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from eosplug.core.atomic_write import write_atomically
from eosplug.core.errors import EosError
from eosplug.core.state import Array
from hydro.case.definition import Case
from hydro.case.mesh import Block
from hydro.output.fields import (
    create_hdf5_file,
    defer_interrupt,
    get_dataset_path,
    get_field_unit,
    open_hdf5_stream,
)


@dataclass
class Frames:
    """The snapshots in `directory`. `blocks` lists each one's blocks, which a restart may change.

    A snapshot that a restart found unreadable has no blocks.
    """

    directory: Path
    case: Case
    blocks: list[Sequence[Block]] = field(default_factory=list)

    def write_block(self, block: Block, fields: Mapping[str, Array], time: float) -> None:
        """Write `block` of the latest snapshot, in single precision and VTK order: [z, y, x, component]."""
        with create_hdf5_file(self.get_path(len(self.blocks) - 1, block), self.case, "frame") as file:
            file.attrs["time"] = time
            for name, values in fields.items():
                if name == "velocity":
                    image = np.zeros((*_get_vtk_shape(block), 3), np.float32)
                    image[..., : len(values)] = values.T
                else:
                    image = values.T.astype(np.float32).reshape(_get_vtk_shape(block))
                file.create_dataset(self._get_dataset_name(name), data=image).attrs["units"] = get_field_unit(
                    self.case, name
                )

    def read_field(self, frame: int, name: str = "rho", cell_indices: Sequence[Any] | None = None) -> Array:
        """Read a scalar field, indexed [x], [x, y] or [x, y, z], at the `cell_indices` of each axis."""
        if not self.blocks[frame]:
            raise EosError(f"Snapshot {frame} in {self.directory} is missing or corrupt.")
        cell_indices = cell_indices or [np.arange(n) for n in self.case.mesh.cells]
        values = np.empty([len(cells) for cells in cell_indices])
        for block in self.blocks[frame]:
            inside = [
                (i >= span.start) & (i < span.stop) for i, span in zip(cell_indices, block, strict=True)
            ]
            if not all(mask.any() for mask in inside):
                continue
            with self._open_block(frame, block) as file:
                block_values = file[self._get_dataset_name(name)][()].T.reshape(
                    _get_vtk_shape(block)[::-1][: len(block)]
                )
            local = (i[mask] - span.start for i, mask, span in zip(cell_indices, inside, block, strict=True))
            values[np.ix_(*inside)] = block_values[np.ix_(*local)]
        return values

    def write_index(self, path: Path, times: Sequence[float]) -> None:
        """Write the VTKHDF index of the existing snapshots. It must be in the parent of `directory`."""
        frames = self.list_existing_frames()
        mesh = self.case.mesh
        missing_axis_count = 3 - self.case.mesh.dimension_count
        with self._open_block(frames[-1], self.blocks[frames[-1]][0]) as last_file:
            components = {name: dataset.shape[3:] for name, dataset in last_file.items()}
        content = io.BytesIO()  # HDF5 crashes on a full disk while it writes virtual datasets
        with defer_interrupt(), open_hdf5_stream(content, self.case, "series") as file:
            image = file.create_group("VTKHDF")
            image.attrs.update(
                Version=[2, 2],
                Type=np.bytes_("ImageData"),
                WholeExtent=[end for cells in _get_vtk_shape(mesh.full_block)[::-1] for end in (0, cells)],
                Origin=[*mesh.lower, *[0.0] * missing_axis_count],
                Spacing=[*mesh.spacing, *[mesh.spacing[0]] * missing_axis_count],
                Direction=np.eye(3).ravel(),
            )
            if len(frames) > 1:
                image["Steps/Values"] = np.array(times)[frames]
                image["Steps"].attrs["NSteps"] = len(frames)
            for name, component_shape in components.items():
                image.create_virtual_dataset(
                    f"CellData/{name}",
                    self._build_virtual_layout(name, component_shape, frames),
                    fillvalue=np.nan,
                )
        with write_atomically(path) as temporary:
            temporary.write_bytes(content.getbuffer())

    def _build_virtual_layout(
        self, name: str, component_shape: tuple[int, ...], frames: list[int]
    ) -> h5py.VirtualLayout:
        steps = (len(frames),) if frames[1:] else ()  # VTK needs static data for one snapshot
        layout = h5py.VirtualLayout(
            (*steps, *_get_vtk_shape(self.case.mesh.full_block), *component_shape), np.float32
        )
        source_name = name.replace("%", "%%")  # HDF5 reads the name of a source as a printf format
        for step, frame in enumerate(frames):
            for block in self.blocks[frame]:
                relative_path = f"{self.directory.name}/{self.get_path(frame, block).name}"
                index = (step,) * len(steps) + _convert_to_vtk_order(block)
                layout[index] = h5py.VirtualSource(
                    relative_path, source_name, _get_vtk_shape(block) + component_shape
                )
        return layout

    def get_path(self, frame: int, block: Block) -> Path:
        return self.directory / f"{frame:04d}{_format_suffix(block)}"

    def _get_dataset_name(self, field_name: str) -> str:
        return get_dataset_path(self.case, field_name).replace("/", "_")

    def list_existing_frames(self) -> list[int]:
        """Return the snapshots of which every block's file exists."""
        paths = set(self.directory.glob("*.h5"))
        return [
            frame
            for frame, blocks in enumerate(self.blocks)
            if blocks and all(self.get_path(frame, block) in paths for block in blocks)
        ]

    def find_unreadable_frames(self) -> list[int]:
        """Return the snapshots of which a file is missing or does not open."""
        frames = []
        for frame, blocks in enumerate(self.blocks):
            try:
                for block in blocks:
                    self._open_block(frame, block).close()
            except EosError:
                frames.append(frame)
        return frames

    def find_later_snapshots(self, block: Block) -> list[Path]:
        """Return the existing paths that have the name of a snapshot of `block` after the listed ones."""
        paths = self.directory.glob("[0-9]" * 4 + _format_suffix(block))
        return sorted(path for path in paths if int(path.name[:4]) >= len(self.blocks))

    def _open_block(self, frame: int, block: Block) -> h5py.File:
        try:
            return h5py.File(self.get_path(frame, block))
        except OSError as error:
            raise EosError(f"The snapshot {self.get_path(frame, block)} is missing or corrupt.") from error

    def build_block_table(self) -> Any:
        """Return `blocks` as rows of the frame index and the start and stop on each axis."""
        rows = ((frame, block) for frame, blocks in enumerate(self.blocks) for block in blocks)
        table = [
            [frame, *(end for span in block for end in (span.start, span.stop))] for frame, block in rows
        ]
        return np.array(table, np.int64).reshape(-1, 1 + 2 * self.case.mesh.dimension_count)

    @classmethod
    def from_block_table(cls, directory: Path, case: Case, table: Any, frame_count: int) -> "Frames":
        """Invert `build_block_table`."""
        rows = (table[table[:, 0] == frame, 1:].tolist() for frame in range(frame_count))
        return cls(
            directory,
            case,
            [[tuple(map(slice, row[::2], row[1::2])) for row in frame_rows] for frame_rows in rows],
        )


def _format_suffix(block: Block) -> str:
    return "".join(f"_{span.start}-{span.stop}" for span in block) + ".h5"


def _convert_to_vtk_order(block: Block) -> Block:
    """Return `block` on the axes z, y, x."""
    return (*[slice(0, 1)] * (3 - len(block)), *reversed(block))


def _get_vtk_shape(block: Block) -> tuple[int, ...]:
    return tuple(span.stop - span.start for span in _convert_to_vtk_order(block))
