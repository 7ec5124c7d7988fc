"""The phase at each node of a grid, from the file's labels or phase boundaries, or else from its plateaus."""

from typing import NamedTuple

import numpy as np

from eosplug.core.grid import Grid
from eosplug.core.phases import Phase, list_components
from eosplug.core.state import Array, Mask
from eosplug.table.phase_map import PhaseMap
from eosplug.tabulation.grid_import.cleaning import CleanGrid
from eosplug.tabulation.grid_import.segmentation import find_flat_edges, find_runs

CONDENSED_NAME = "condensed"  # of a phase that may be solid or liquid
_PHASE_NAMES = ("vapour", CONDENSED_NAME, "solid", "liquid", "solid+liquid")
_VAPOUR, _CONDENSED, _SOLID, _LIQUID, _MELTING = range(len(_PHASE_NAMES))
_MIN_MELTING_ENTROPY = 0.1  # of the typical cv. Most transitions between solids have less.
# Of cv T to dP/drho, where the melting curve starts. It is 0.012 for gallium and 0.05 for iron.
_MIN_LINDEMANN_RATIO = 0.008
_MIN_MELTING_COUNT = 3  # isotherms
_MIN_CRITICAL_RATIO = 1.5  # the minimum density of a condensed transition, over the critical density
_MIN_MODULUS_RATIO = 6.0  # of the bulk modulus to P, above which matter is condensed
_ENVELOPE_BIN_WIDTH = 0.04  # in ln(P)
_ENVELOPE_RADIUS = 10  # bins, within which the hottest plateau is melting
_ENVELOPE_TOLERANCE = 0.1  # relative, in T: a plateau further below that one is a solid transition
_MAX_SIMON_EXPONENT = 0.7  # of T in P, for the extrapolation of the melting curve
_SIMON_FIT_RANGE = 0.5  # in ln(P), over which that exponent is fitted
_PLATEAU_TOLERANCE = 1e-4  # relative, in P, between the nodes of one melting plateau


class Plateaus(NamedTuple):
    """The runs of equal P on the condensed part of each isotherm, at their middle nodes."""

    rho: Array
    temperature: Array
    pressure: Array
    energy: Array
    is_melting: Mask
    is_solid: Mask  # whether it is colder than the melting curve, or there is none


def _is_condensed(grid: Grid, i: int, j: int) -> bool:
    """Return whether isotherm `j` has a condensed bulk modulus up to row `i`. This rejects gas plateaus."""
    modulus = np.diff(grid.pressure[: i + 1, j]) / np.diff(np.log(grid.rho[: i + 1]))
    return bool(np.any(modulus > _MIN_MODULUS_RATIO * np.abs(grid.pressure[1 : i + 1, j])))


def _estimate_end_volume(grid: Grid, end: int, direction: int, j: int) -> float:
    """Return the volume at which a plateau on isotherm `j` ends, past its node `end` in `direction` (+-1).

    It is where the next phase's first edge extrapolates to the plateau, or else the middle of the cell.
    """
    rows = np.clip(end + direction * np.arange(3), 0, grid.rho.size - 1)
    volume = 1 / grid.rho[rows]
    pressure = grid.pressure[rows, j]
    if direction * (pressure[2] - pressure[1]) <= 0:
        return float(volume[:2].mean())
    dv_dp = (volume[2] - volume[1]) / (pressure[2] - pressure[1])
    return float(np.clip(volume[1] + dv_dp * (pressure[0] - pressure[1]), *sorted(volume[:2])))


def _measure_plateau(grid: Grid, start: int, stop: int, j: int) -> tuple[float, ...]:
    """Return rho, T, P and e of the plateau from `start` to `stop`, its entropy jump, and dP/drho past it."""
    i = (start + stop) // 2
    pressure = grid.pressure[:, j]
    de_dv = (grid.energy[start, j] - grid.energy[stop, j]) / (1 / grid.rho[start] - 1 / grid.rho[stop])
    volume_change = _estimate_end_volume(grid, start, -1, j) - _estimate_end_volume(grid, stop, 1, j)
    entropy_change = abs(pressure[i] + de_dv) * volume_change / grid.temperature[j]
    dp_drho = np.max(np.diff(pressure[stop : stop + 3]) / np.diff(grid.rho[stop : stop + 3]), initial=0.0)
    return grid.rho[i], grid.temperature[j], pressure[i], grid.energy[i, j], entropy_change, dp_drho


def _mark_below_envelope(pressure: Array, temperature: Array, is_candidate: Mask) -> Mask:
    """Return the plateaus that are colder than nearby candidates at both a lower and a higher P."""
    bins = (np.log(pressure / pressure.min()) / _ENVELOPE_BIN_WIDTH).astype(int)
    max_temperature = np.zeros(bins.max() + 2 * _ENVELOPE_RADIUS + 1)
    np.maximum.at(max_temperature, bins[is_candidate] + _ENVELOPE_RADIUS, temperature[is_candidate])
    windows = np.lib.stride_tricks.sliding_window_view(max_temperature, _ENVELOPE_RADIUS + 1).max(axis=1)
    return temperature < (1 - _ENVELOPE_TOLERANCE) * np.minimum(
        windows[bins], windows[bins + _ENVELOPE_RADIUS]
    )


def find_plateaus(clean: CleanGrid) -> Plateaus:
    """The transitions outside the dome. Melting is the hottest of those with a large change of entropy."""
    grid = clean.grid
    is_known = ~clean.is_pressure_filled & (np.arange(grid.rho.size)[:, None] >= clean.dome.condensed_start)
    is_flat = find_flat_edges(grid.rho, np.where(is_known, grid.pressure, np.nan)) & (grid.pressure[1:] > 0)
    rows = [
        _measure_plateau(grid, start, stop, j)
        for j in np.flatnonzero(is_flat.any(axis=0)).tolist()
        for start, stop in find_runs(is_flat[:, j])
        if _is_condensed(grid, stop + 2, j)
    ]
    rho, temperature, pressure, energy, entropy_change, dp_drho = np.reshape(rows, (-1, 6)).T
    # An isotherm just above the critical point is nearly flat too.
    is_dense = rho > (
        _MIN_CRITICAL_RATIO * estimate_critical_point(clean)[0] if clean.dome.condensed_start.any() else 0.0
    )
    is_melting = is_dense & (entropy_change > _MIN_MELTING_ENTROPY * clean.typical_cv)
    is_solid = is_dense & ~is_melting
    if is_melting.sum() >= _MIN_MELTING_COUNT:
        is_solid = is_dense & _mark_below_envelope(pressure, temperature, is_melting)
        is_melting &= ~is_solid
        first = np.argmin(np.where(is_melting, pressure, np.inf))
        if clean.typical_cv * temperature[first] < _MIN_LINDEMANN_RATIO * dp_drho[first]:
            is_solid = is_dense
            is_melting = np.zeros_like(is_melting)
    return Plateaus(
        rho,
        temperature,
        pressure,
        energy,
        *(is_selected & (is_selected.sum() >= _MIN_MELTING_COUNT) for is_selected in (is_melting, is_solid)),
    )


def estimate_critical_point(clean: CleanGrid) -> tuple[float, float]:
    """Return the geometric mean density and the temperature of the dome's hottest isotherm."""
    dome = clean.dome
    grid = clean.grid
    hottest_column = np.flatnonzero(dome.condensed_start)[-1]
    bound_rows = np.clip(
        [dome.vapour_stop[hottest_column], dome.condensed_start[hottest_column] - 1], 0, grid.rho.size - 1
    )
    return float(np.sqrt(grid.rho[bound_rows].prod())), float(grid.temperature[hottest_column])


def _label_condensed_nodes(clean: CleanGrid, plateaus: Plateaus) -> np.ndarray:
    grid = clean.grid
    curves = {boundary.name: boundary for boundary in grid.boundaries}
    if "solidus" in curves and "liquidus" in curves:
        solidus, liquidus = (
            np.interp(grid.rho, *curves[name][1:3])[:, None] for name in ("solidus", "liquidus")
        )
        return np.select(
            [grid.temperature < solidus, grid.temperature > liquidus], [_SOLID, _LIQUID], _MELTING
        )
    if not plateaus.is_melting.any():
        return np.full(grid.pressure.shape, _CONDENSED)
    log_pressure, first = np.unique(np.log(plateaus.pressure[plateaus.is_melting]), return_index=True)
    log_temperature = np.log(plateaus.temperature[plateaus.is_melting][first])
    # Where the band is narrower than the grid's cells, the curve is extrapolated as a power law.
    k = min(np.searchsorted(log_pressure, log_pressure[-1] - _SIMON_FIT_RANGE), log_pressure.size - 2)
    exponent = (log_temperature[-1] - log_temperature[k]) / max(log_pressure[-1] - log_pressure[k], 1e-9)
    x = np.log(np.maximum(grid.pressure, 1e-300))
    log_melting_temperature = np.interp(x, log_pressure, log_temperature)
    log_melting_temperature += np.clip(exponent, 0.0, _MAX_SIMON_EXPONENT) * np.maximum(
        x - log_pressure[-1], 0.0
    )
    labels = np.where(np.log(grid.temperature) < log_melting_temperature, _SOLID, _LIQUID)
    for t, pressure in zip(*(values[plateaus.is_melting] for values in plateaus[1:3]), strict=True):
        j = np.searchsorted(grid.temperature, t)
        labels[np.isclose(grid.pressure[:, j], pressure, rtol=_PLATEAU_TOLERANCE, atol=0), j] = _MELTING
    return labels


def build_phase_map(clean: CleanGrid, plateaus: Plateaus) -> PhaseMap:
    """Return the phases outside the dome. A node inside it gets the label of the nearer branch."""
    grid = clean.grid
    dome = clean.dome
    if grid.phase is not None:
        names = grid.phases
        labels = grid.phase
    else:
        names = _PHASE_NAMES
        labels = _label_condensed_nodes(clean, plateaus)
        if (labels == _CONDENSED).all() and not dome.condensed_start.any():
            return PhaseMap.for_single_phase()
    if dome.condensed_start.any():
        rows, columns = np.indices(labels.shape)
        is_low_density = grid.rho[:, None] < estimate_critical_point(clean)[0]
        nearest = np.where(
            is_low_density & (dome.vapour_stop > 0), dome.vapour_stop - 1, dome.condensed_start
        )
        is_interior = dome.compute_interior_mask(grid.rho.size)
        labels = labels[np.where(is_interior, np.minimum(nearest, grid.rho.size - 1), rows), columns]
        if grid.phase is None:
            labels = np.where(is_low_density, _VAPOUR, labels)
    if grid.phase is None:
        used = np.unique(labels)
        labels = np.searchsorted(used, labels).astype(np.uint8)
        names = tuple(names[k] for k in used)
    return PhaseMap(names, grid.rho, grid.temperature, labels.astype(np.uint8))


def label_segments(phase_map: PhaseMap, rho: Array, temperature: Array) -> tuple[PhaseMap, Array]:
    """Return `phase_map` with the dome's mixtures added, and the phase indices of each tie line.

    The condensed endpoints are at `rho` and `temperature`. The indices are [tie line, (mixture, vapour,
    condensed)], and the last two refer to the pure phases.
    """
    names = list(phase_map.names)
    file_mixtures = [name for name in names if Phase(name).components[1:] == ["vapour"]]
    condensed = [Phase(names[k]).components[0] for k in phase_map.get_labels(rho, temperature)]
    for k in range(1, rho.size):  # beside the critical point, the nearest node may be a vapour
        condensed[k] = condensed[k - 1] if condensed[k] == "vapour" else condensed[k]
    mixtures = file_mixtures[:1] * rho.size or [
        Phase.from_components([CONDENSED_NAME if name == "vapour" else name, "vapour"]).name
        for name in condensed
    ]
    names = list(dict.fromkeys(names + mixtures))
    pure = list_components(names)
    phases = [
        (names.index(name), pure.index("vapour"), pure.index(Phase(name).components[0])) for name in mixtures
    ]
    return PhaseMap(tuple(names), phase_map.rho, phase_map.temperature, phase_map.labels), np.array(phases)
