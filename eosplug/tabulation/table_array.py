"""The header, patch records and appended blocks of a table's array."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from eosplug.core.state import Array
from eosplug.table import layout
from eosplug.tabulation.axis import Axis
from eosplug.tabulation.isochores import Domain

DENSITY_MARGIN = 1e-12  # relative: keeps the density bounds inside the table despite round-off
_TEMPERATURE_MARGIN = 1.002  # a factor: keeps the temperature bounds inside the table despite its error
_DENSE_GRUNEISEN_BOUNDS = 0.05, 4.0  # for the extrapolation above the maximum density


def get_volume_scale(source: Domain) -> float:
    """The product of rho and u. The cavitation density is just under u = 1, where two patches meet."""
    return (source.cavitation_density or source.rho_range[1]) * (1 - DENSITY_MARGIN)


def set_range_entries(data: Array, source: Domain, dense_gruneisen: float) -> None:
    """Set the header's volume scale, temperature bounds and high-density Gruneisen parameter."""
    data[[layout.VOLUME_SCALE, layout.PRESSURE_UNIT]] = get_volume_scale(source)
    data[[layout.T_LOW, layout.T_HIGH]] = _widen_range(source.temperature_range)
    data[layout.DENSE_GRUNEISEN] = np.clip(np.nan_to_num(dense_gruneisen), *_DENSE_GRUNEISEN_BOUNDS)


def append_block(data: Array, values: NDArray[Any]) -> tuple[Array, int]:
    """`data` followed by the bytes of `values`, and the index at which they start."""
    content = values.tobytes()
    return np.concatenate([data, np.frombuffer(content + bytes(-len(content) % 8))]), data.size


def insert_formula(data: Array, block: Array, temperature_range: tuple[float, float]) -> Array:
    """`data`, in SESAME units and with no guess tables, extended to `temperature_range` by a formula."""
    extended = np.concatenate([data[: layout.HEADER_SIZE], block, data[layout.HEADER_SIZE :]])
    extended[[layout.U_PATCHES, layout.W_PATCHES, layout.COLD_CURVE, layout.ENTROPY]] += block.size
    if data[layout.CELL_MAP]:
        extended[[layout.CELL_MAP, layout.CELL_TYPES, layout.ROWS, layout.SEGMENTS, layout.TRIANGLES]] += (
            block.size
        )
    extended[layout.FORM_VOLUME_SCALE] = data[layout.VOLUME_SCALE]
    extended[[layout.T_LOW, layout.T_HIGH]] = _widen_range(temperature_range)
    return extended


def _widen_range(temperature_range: tuple[float, float]) -> Array:
    return np.multiply(temperature_range, [1 / _TEMPERATURE_MARGIN, _TEMPERATURE_MARGIN])


def _build_patch_records(axes: list[Axis]) -> tuple[int, Array]:
    """The biased exponent of the first octave, and the patch record of each octave."""
    lower = np.concatenate([axis.edges[:-1] for axis in axes])
    cells = np.concatenate([axis.cell_counts for axis in axes])
    inverse_width = 1 / np.concatenate([axis.widths for axis in axes])
    first = np.r_[0, np.cumsum(cells + 3)[:-1]]
    first_exponent, last_exponent = np.array([lower[0], axes[-1].edges[-1]]).view(np.int64) >> 52
    starts = np.maximum(np.ldexp(1.0, np.arange(first_exponent, last_exponent + 1) - 1023), lower[0])
    patch = np.searchsorted(lower, starts, side="right") - 1
    # Add 4 ulp, so that round-off cannot map a patch's lower bound to the preceding cell.
    intercept = first - lower * inverse_width + 4 * np.spacing(first + lower * inverse_width)
    return first_exponent, np.column_stack([inverse_width, intercept])[patch].ravel()


def pack_spline(subaxes: list[Axis], w_axis: Axis, cold: Array, entropy: Array) -> Array:
    """Return the table array: the header, the patch records, and the `cold` and `entropy` coefficients."""
    (u_exponent, u_records) = _build_patch_records(subaxes)
    (w_exponent, w_records) = _build_patch_records([w_axis])
    # At the upper bound of an axis, a lookup reads one more coefficient with zero weight.
    blocks = [
        np.zeros(layout.HEADER_SIZE),
        u_records,
        w_records,
        cold,
        entropy.ravel(),
        np.zeros(entropy.shape[1] + 1),
    ]
    data = np.concatenate(blocks)
    starts = np.cumsum([block.size for block in blocks])
    data[[layout.ENERGY_SCALE, layout.ENERGY_UNIT]] = 1.0
    data[[layout.U_LOW, layout.U_HIGH]] = subaxes[0].edges[0], subaxes[-1].edges[-1]
    data[[layout.W_LOW, layout.W_HIGH]] = w_axis.edges[[0, -1]]
    data[layout.U_PATCHES] = starts[0] - layout.OCTAVE_RECORD_SIZE * u_exponent
    data[layout.W_PATCHES] = starts[1] - layout.OCTAVE_RECORD_SIZE * w_exponent
    data[[layout.COLD_CURVE, layout.ENTROPY, layout.STRIDE]] = starts[2], starts[3], entropy.shape[1]
    return data
