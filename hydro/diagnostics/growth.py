"""Diagnostics of an unstable interface."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from eosplug.core.state import Array
from hydro.case.mesh import AXES, Block, Mesh
from hydro.parallel.communicator import Communicator

# Each measure, and the quantity that gives its unit.
QUANTITIES = {
    "position": "length",
    "amplitude": "length",
    "growth_rate": "velocity",
    "mixing_width": "length",
}


@dataclass(frozen=True)
class GrowthHistory:
    """An interface at each frame. The values are NaN while its two materials do not touch."""

    time: Array
    position: Array  # midway between the furthest bubble and spike
    amplitude: Array  # half the distance between them
    mixing_width: Array  # the integral of 4 <a> <b>, for volume fractions averaged along the interface

    @property
    def growth_rate(self) -> Array:
        return np.gradient(self.amplitude, self.time)

    def build_summary(self) -> dict[str, float | None]:
        """Return the final values, with the growth rate as a linear fit from the minimum amplitude on."""
        finite_indices = np.flatnonzero(np.isfinite(self.amplitude))
        if not finite_indices.size:
            return dict.fromkeys(QUANTITIES)
        growth_indices = finite_indices[np.argmin(self.amplitude[finite_indices]) :]
        rate = (
            np.polyfit(self.time[growth_indices], self.amplitude[growth_indices], 1)[0]
            if growth_indices.size > 1
            else 0.0
        )
        return {
            "position": float(self.position[finite_indices[-1]]),
            "amplitude": float(self.amplitude[finite_indices[-1]]),
            "growth_rate": float(rate),
            "mixing_width": float(self.mixing_width[finite_indices[-1]]),
        }


def measure_interface(
    mesh: Mesh, block: Block, axis: str, fractions: Sequence[Array], communicator: Communicator
) -> tuple[float, float, float]:
    """Return the position, amplitude and mixing width of the interface between two `fractions`."""
    normal = AXES.index(axis)
    index_range = block[normal]
    width = mesh.spacing[normal]
    volumes = np.broadcast_to(mesh.compute_volumes(block), fractions[0].shape)
    columns = np.stack(
        [
            np.moveaxis(f, normal, 0).reshape(index_range.stop - index_range.start, -1)
            for f in (*fractions, volumes)
        ]
    )

    sums = np.zeros((3, mesh.cells[normal]))
    sums[:, index_range] = [*(columns[:2] * columns[2]).sum(axis=2), columns[2].sum(axis=1)]
    # An interface may lie between this block's last layer and the next block's first.
    tangential_ranges = block[:normal], block[normal + 1 :]
    is_lower_neighbour = [
        end == (tangential_ranges, index_range.start)
        for end in communicator.allgather((tangential_ranges, index_range.stop))
    ]
    layers = communicator.alltoall(
        [columns[:2, :1] if is_neighbour else None for is_neighbour in is_lower_neighbour]
    )
    upper_layers = [layer for layer in layers if layer is not None]
    crossings = _find_crossings(*np.concatenate([columns[:2], *upper_layers], axis=1)) + index_range.start

    gathered = communicator.allgather((sums, crossings.min(initial=np.inf), crossings.max(initial=-np.inf)))
    first, second, volume = np.sum([entry[0] for entry in gathered], axis=0)
    min_crossing = min(entry[1] for entry in gathered)
    max_crossing = max(entry[2] for entry in gathered)
    if min_crossing > max_crossing:
        return np.nan, np.nan, np.nan
    middle = mesh.lower[normal] + width * (min_crossing + max_crossing) / 2
    return (
        middle,
        width * (max_crossing - min_crossing) / 2,
        4 * width * float((first / volume) @ (second / volume)),
    )


def _find_crossings(first: Array, second: Array) -> Array:
    """Return where `first` - `second` [cell, column] changes sign, in cells from the lower edge."""
    difference = first - second
    total = first + second
    cell, column = np.nonzero(
        ((difference[:-1] > 0) != (difference[1:] > 0)) & (total[:-1] > 0.5) & (total[1:] > 0.5)
    )
    # The two cells' volume fractions locate a sharp interface exactly, unlike linear interpolation.
    before, after = (difference[i, column] / total[i, column] for i in (cell, cell + 1))
    return cell + 1 + np.sign(before - after) * (before + after) / 2
