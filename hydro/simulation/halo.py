"""Halo exchange: fills a block's ghost cells from boundary conditions and from other ranks."""

from typing import Any

import numpy as np

from eosplug.core.state import Array
from hydro.parallel.decomposition import DomainDecomposition
from hydro.scheme.ghost_cells import copy_cells
from hydro.scheme.layout import GHOST_COUNT, MATERIAL_STATE_DTYPE, Cells, Integers
from hydro.simulation.block import BlockLayout
from hydro.simulation.mixed_cells import gather_mixed_states, store_mixed_states


class Halo:
    """The ghost cells that a sweep along `axis` reads or, if `axis` is None, the layer that output reads.

    Along the other axes a sweep reads one layer, for the interface normals. Each ghost cell maps directly
    to its source cell, so corners need no second exchange.
    """

    def __init__(self, layout: BlockLayout, decomposition: DomainDecomposition, axis: int | None) -> None:
        self.layout = layout
        self.communicator = decomposition.communicator
        self.signs = layout.compute_reflection_signs()
        ghosts = _list_ghost_cells(layout, axis)
        sources, reflection_masks = _apply_boundary_conditions(layout, ghosts)
        targets = layout.to_flat_index(ghosts)
        owners = decomposition.find_owner_ranks(sources)
        is_local = owners == decomposition.rank
        self.local_copy_arguments = (
            targets[is_local],
            layout.to_flat_index(sources[:, is_local]),
            reflection_masks[is_local],
            self.signs,
        )
        self.incoming: dict[int, tuple[Integers, Array]] = {}
        self.outgoing: dict[int, Integers] = {}
        self.bytes_sent = 0  # in the last exchange
        if self.communicator.size > 1:
            for rank in np.unique(owners[~is_local]).tolist():
                self.incoming[rank] = targets[owners == rank], self.signs[:, reflection_masks[owners == rank]]
            requests = [
                sources[:, owners == rank] if rank in self.incoming else None
                for rank in range(decomposition.size)
            ]
            received_requests = enumerate(self.communicator.alltoall(requests))
            self.outgoing = {
                rank: layout.to_flat_index(cells) for rank, cells in received_requests if cells is not None
            }

    def fill_ghost_cells(self, cells: Cells, state_count: int) -> Cells:
        """Fill the ghost cells of `cells`. Received mixed states are stored after the first `state_count`."""
        copy_cells(cells.fields, cells.material_ids, *self.local_copy_arguments)
        if self.communicator.size == 1:
            return cells
        messages = {rank: _pack_message(cells, sources) for rank, sources in self.outgoing.items()}
        self.bytes_sent = sum(message.nbytes for message in messages.values())
        receive_buffers = self.communicator.exchange_buffers(messages, self.incoming)
        for rank, (targets, signs) in self.incoming.items():
            message = receive_buffers[rank]
            cells, state_count = _unpack_message(message, cells, state_count, targets, signs)
        return cells


def _pack_message(cells: Cells, sources: Integers) -> Array:
    """Concatenate the fields and material ids of `sources`, and each mixed state's cell index and values."""
    material_ids = cells.material_ids[sources]
    indices, states = gather_mixed_states(cells, material_ids)
    fields = cells.fields.take(sources, axis=1).ravel()
    return np.concatenate([fields, material_ids, indices, states.view(np.float64)])


def _unpack_message(
    message: Array, cells: Cells, state_count: int, targets: Integers, signs: Array
) -> tuple[Cells, int]:
    fields, material_ids, remainder = np.split(message, [signs.size, signs.size + len(targets)])
    cells.fields[:, targets] = signs * fields.reshape(signs.shape)
    cells.material_ids[targets] = material_ids
    count = remainder.nbytes // (remainder.itemsize + MATERIAL_STATE_DTYPE.itemsize)
    states = remainder[count:].view(MATERIAL_STATE_DTYPE)
    return store_mixed_states(
        cells, state_count, targets[remainder[:count].astype(int)], states
    ), state_count + count


def _list_ghost_cells(layout: BlockLayout, axis: int | None) -> Integers:
    """Return the global mesh indices [axis, n] of the ghost cells."""
    depths = [GHOST_COUNT if a == axis else 1 for a in range(len(layout.block))]
    ranges: list[Any] = [np.arange(axis_range.start, axis_range.stop) for axis_range in layout.block]
    slabs = []
    for a in layout.get_sweep_frame(axis or 0)[: len(depths)]:
        axis_range = layout.block[a]
        depth = depths[a]
        ranges[a] = np.r_[
            axis_range.start - depth : axis_range.start, axis_range.stop : axis_range.stop + depth
        ]
        slabs.append(np.array(np.meshgrid(*ranges, indexing="ij")).reshape(len(depths), -1))
        ranges[a] = np.arange(axis_range.start - depth, axis_range.stop + depth)
    return np.hstack(slabs)


def _apply_boundary_conditions(layout: BlockLayout, ghosts: Integers) -> tuple[Integers, Integers]:
    """Return the source cell of each of `ghosts`, and a mask of the axes in which it is reflected."""
    sources = ghosts.copy()
    reflection_masks = np.zeros(ghosts.shape[1], np.int64)
    for axis, (index, n, sides) in enumerate(
        zip(sources, layout.mesh.cells, layout.mesh.boundary_pairs, strict=True)
    ):
        for _ in range(GHOST_COUNT):  # a mesh narrower than the halo is crossed more than once
            for side, is_outside, edge in zip(sides, (index < 0, index >= n), (0, n), strict=True):
                if side == "wall":
                    index[is_outside] = 2 * edge - 1 - index[is_outside]
                    reflection_masks[is_outside] ^= 1 << axis
                else:
                    index[is_outside] = index[is_outside] % n if side == "periodic" else min(edge, n - 1)
    return sources, reflection_masks
