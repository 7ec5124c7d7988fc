"""The decomposition of a mesh into one block per rank."""

import itertools
import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from eosplug.core.errors import EosError
from hydro.case.mesh import Block, Mesh
from hydro.parallel.communicator import get_private_communicator


class DomainDecomposition:
    """A Cartesian grid of blocks, one per rank of the mpi4py communicator `comm`, or one if it is None."""

    def __init__(self, mesh: Mesh, comm: Any = None) -> None:
        self.communicator = get_private_communicator(comm)
        self.size = self.communicator.size
        self.rank = self.communicator.rank
        self.grid = choose_process_grid(mesh.cells, self.size)
        self.edges = [
            np.arange(block_count + 1) * n // block_count
            for n, block_count in zip(mesh.cells, self.grid, strict=True)
        ]
        grid_index = np.unravel_index(self.rank, self.grid)
        self.block: Block = tuple(
            slice(int(edges[i]), int(edges[i + 1])) for edges, i in zip(self.edges, grid_index, strict=True)
        )

    def find_owner_ranks(self, index: NDArray[np.int64]) -> NDArray[np.int64]:
        """Return the rank that owns each cell of `index` [axis, n]."""
        grid_index = [
            np.searchsorted(edges, i, side="right") - 1 for edges, i in zip(self.edges, index, strict=True)
        ]
        return np.asarray(np.ravel_multi_index(grid_index, self.grid))


def choose_process_grid(cells: tuple[int, ...], rank_count: int) -> tuple[int, ...]:
    """Return the block count on each axis that minimises the area between blocks."""
    divisors = [n for n in range(1, rank_count + 1) if rank_count % n == 0]
    grids = [
        grid
        for grid in itertools.product(reversed(divisors), repeat=len(cells))
        if math.prod(grid) == rank_count
        and all(block_count <= n for block_count, n in zip(grid, cells, strict=True))
    ]
    if not grids:
        shape = " x ".join(map(str, cells))
        raise EosError(f"A mesh of {shape} cells cannot be cut into {rank_count} blocks. Use fewer ranks.")
    return min(
        grids, key=lambda grid: sum((block_count - 1) / n for block_count, n in zip(grid, cells, strict=True))
    )
