"""Detection of the defects of a grid: missing, clamped, noisy and non-monotonic values."""

import bisect

import numpy as np
from scipy import ndimage

from eosplug.core.grid import Grid
from eosplug.core.state import Array, Mask
from eosplug.tabulation.grid_import.segmentation import Indices, find_flat_edges

_NOISE_WINDOW = 5  # nodes along each axis, over which noise is measured
_MAX_REVERSAL_FRACTION = 0.4  # of nodes at which dP/drho changes sign. White noise has 2/3.
_MAX_FALLING_FRACTION = 0.25  # of edges along which e falls with T. Noise has 1/2.
_FILE_PRECISION = 2e-7  # the relative rounding error of a file's values
_MIN_JUMP = 0.4  # the relative step in P between isotherms that may be a discontinuity
_MIN_JUMP_SLOPE = 30.0  # dP/dT across a discontinuity, over that of the hottest edges
_MAX_GAS_SLOPE = 1.3  # of ln(P) in ln(rho)
_MAX_THERMAL_PRESSURE = 5.0  # of dP/dT over rho times the typical cv
_MAX_LATENT_HEAT = 6.0  # over cv T, in dense matter
_MIN_NONTHERMAL_FRACTION = 0.1  # of P: the part not proportional to T that requires e to vary with rho
_MIN_RUN_LENGTH = 3  # nodes of a constant run that is attributed to clamping


def _find_noise(is_suspect: Mask, max_fraction: float) -> Mask:
    """The nodes of each window in which more than `max_fraction` of `is_suspect` is set."""
    fraction = ndimage.uniform_filter(is_suspect.astype(float), _NOISE_WINDOW, mode="reflect")
    return ndimage.maximum_filter(fraction > max_fraction, _NOISE_WINDOW)


def find_noisy_pressures(grid: Grid, pressure: Array, typical_cv: float) -> Mask:
    signs = np.sign(np.diff(pressure, axis=0)) * ~find_flat_edges(
        grid.rho, pressure, typical_cv * grid.temperature
    )
    is_reversal = signs[1:] * signs[:-1] < 0
    is_reversal &= is_reversal.sum(axis=0) > 2  # a van der Waals loop has two, however few nodes lie between
    return _find_noise(np.pad(is_reversal, ((1, 1), (0, 0)), "edge"), _MAX_REVERSAL_FRACTION)


def mark_dense_runs(is_constant: Mask) -> Mask:
    """Return the nodes of each long run of `is_constant` edges that ends at the maximum density."""
    is_in_run = np.logical_and.accumulate(np.pad(is_constant, ((0, 1), (0, 0)), "edge")[::-1], axis=0)[::-1]
    # Include adjacent isotherms with shorter runs, and those in which only the last node is clamped.
    is_clamped = ndimage.binary_propagation(is_in_run & is_in_run[-_MIN_RUN_LENGTH], mask=is_in_run)
    is_clamped[-1] = (
        ndimage.maximum_filter1d(is_clamped[-1], _NOISE_WINDOW)
        if is_clamped[-1].sum() > _NOISE_WINDOW
        else is_clamped[-1]
    )
    return is_clamped


def _find_clamped_energies(grid: Grid) -> Mask:
    """Return the nodes where e is constant in rho although P is not proportional to T, and colder ones."""
    t = grid.temperature
    pressure = grid.pressure
    is_thermal = ~(
        np.abs(np.diff(pressure / t)) > _MIN_NONTHERMAL_FRACTION * np.abs(pressure[:, :-1] * np.diff(1 / t))
    )
    is_clamped = mark_dense_runs(np.diff(grid.energy, axis=0) == 0) & ~np.append(
        is_thermal[-1], is_thermal[-1, -1]
    )
    is_cold = np.arange(t.size) < t.size // 2
    return is_clamped | np.logical_or.accumulate((is_clamped & is_cold)[:, ::-1], axis=1)[:, ::-1]


def _count_clamped_isochores(grid: Grid) -> int:
    """Return the number of low-density isochores with constant P, if the next ones are a gas."""
    hottest_pressure = grid.pressure[:, -1]
    count = int(np.argmin(find_flat_edges(grid.rho, hottest_pressure))) + 1
    if count == 1 or count + 2 > hottest_pressure.size:
        return 0
    growth = (grid.rho[count + 1] / grid.rho[count]) ** np.array([1 / _MAX_GAS_SLOPE, _MAX_GAS_SLOPE])
    return (
        count
        if growth[0] * hottest_pressure[count]
        < hottest_pressure[count + 1]
        < growth[1] * hottest_pressure[count]
        else 0
    )


def find_nodes_below_jumps(grid: Grid, pressure: Array, typical_cv: float) -> Mask:
    """Return the nodes of each isochore that are colder than an unphysical discontinuity in P or e."""
    pressure_steps = np.abs(np.diff(pressure))
    slopes = pressure_steps / np.diff(grid.temperature)
    reference_slope = np.fmax(np.fmin.reduce(slopes[:, -_NOISE_WINDOW:], axis=1), grid.rho * typical_cv)[
        :, None
    ]
    is_jump = (pressure_steps > _MIN_JUMP * np.abs(pressure[:, 1:])) & (
        slopes > _MIN_JUMP_SLOPE * reference_slope
    )
    energy_steps = np.abs(np.diff(grid.energy))
    hotter_cv = ndimage.minimum_filter1d(
        energy_steps / np.diff(grid.temperature), _NOISE_WINDOW, origin=-2, mode="nearest"
    )
    is_jump |= np.isfinite(pressure_steps) & (
        energy_steps > _MAX_LATENT_HEAT * np.fmax(hotter_cv, typical_cv) * grid.temperature[1:]
    )
    is_jump &= pressure[:, 1:] > _MAX_THERMAL_PRESSURE * typical_cv * np.outer(grid.rho, grid.temperature[1:])
    # A jump into a hot defect does not invalidate the colder nodes.
    is_jump &= np.isfinite(pressure[:, -_NOISE_WINDOW:]).all(axis=1, keepdims=True)
    return np.pad(np.logical_or.accumulate(is_jump[:, ::-1], axis=1)[:, ::-1], ((0, 0), (0, 1)))


def _find_longest_nondecreasing(values: Array) -> Indices:
    """The indices of a longest subsequence that does not fall by more than the rounding of a file."""
    tolerance = _FILE_PRECISION * np.abs(values)
    if np.all(np.diff(values) >= -tolerance[1:]):
        return np.arange(values.size)
    tails: list[float] = []
    lengths = []
    for value, value_tolerance in zip(values.tolist(), tolerance.tolist(), strict=True):
        length = bisect.bisect_right(tails, value + value_tolerance)
        tails[length : length + 1] = [max(value, tails[length - 1]) if length else value]
        lengths.append(length)
    indices: list[int] = []
    for i in reversed(range(values.size)):
        if lengths[i] == len(tails) - 1 - len(indices):
            indices.append(i)
    return np.array(indices[::-1])


def find_falling_nodes(lines: Array, is_tested: Mask) -> Mask:
    """Return the smallest subset of `is_tested` whose removal makes each row of `lines` nondecreasing."""
    is_falling = is_tested.copy()
    for values, flags in zip(lines, is_falling, strict=True):
        tested = np.flatnonzero(flags)
        flags[tested[_find_longest_nondecreasing(values[tested])]] = False
    return is_falling


def find_missing_nodes(grid: Grid) -> Mask:
    """Return the nodes whose P and e are not finite, are both zero, or are clamped to a constant."""
    is_missing = ~np.isfinite(grid.pressure + grid.energy) | ((grid.pressure == 0) & (grid.energy == 0))
    is_missing |= _find_clamped_energies(grid)
    is_missing[: _count_clamped_isochores(grid)] = True
    return is_missing


def find_noisy_energies(energy: Array) -> Mask:
    """Return the nodes around which `energy` often decreases with T."""
    is_falling = np.diff(energy, axis=1) < -_FILE_PRECISION * np.abs(energy[:, 1:])
    return _find_noise(np.pad(is_falling, ((0, 0), (0, 1)), "edge"), _MAX_FALLING_FRACTION)


def find_thermal_pressure_noise(
    grid: Grid, pressure: Array, is_energy_invalid: Mask, typical_cv: float
) -> Mask:
    """Return the nodes of `is_energy_invalid` around which the noise in P also exceeds its thermal part."""
    max_steps = _MAX_THERMAL_PRESSURE * grid.rho[:, None] * typical_cv * np.diff(grid.temperature)
    is_steep = np.pad(np.abs(np.diff(pressure)) > max_steps, ((0, 0), (0, 1)), "edge")
    return is_energy_invalid & _find_noise(is_steep & is_energy_invalid, _MAX_FALLING_FRACTION)
