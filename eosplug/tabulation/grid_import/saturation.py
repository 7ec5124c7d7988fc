"""The dome's coexistence curve, from the common tangents of the table's spline."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy.interpolate import CubicHermiteSpline, PchipInterpolator

from eosplug.core.roots import find_bracketed_roots
from eosplug.core.state import Array, Mask, State
from eosplug.table.eos import Eos
from eosplug.tabulation.grid_import.cleaning import CleanGrid
from eosplug.tabulation.grid_import.layer import BOUND_MARGIN
from eosplug.tabulation.grid_import.sampling import SampledFreeEnergy

_WINDOW_MARGIN = 4  # rows by which a search window extends past the sampled endpoints
_WINDOW_POINT_COUNT = 32  # samples in a search window
_NEWTON_STEP_COUNT = 3
_MIN_EDGE_DISTANCE = 2  # rows between the minimum density and a vapour that the spline resolves
_VAPOUR_FLOOR = 1e-12  # of the minimum density: the gas whose pressure is added to keep c positive
HOT_MARGIN = 1.01  # the factor above the maximum T at which a dome that exceeds the range is extrapolated
_EDGE_MARGIN = 1.03  # the factor below `edge_temperature` from which the file's plateaus give the pressure
_MAX_LATENT_HEAT_CHANGE = 0.1  # relative, between neighbouring plateaus
_PILOT_COUNT = 100  # tie lines before adaptive refinement
_MAX_TIE_LINE_COUNT = 4000
_MAX_LOG_PRESSURE_STEP = 0.2  # between consecutive tie lines
_STRAIN_TOLERANCE = 5e-7  # relative, of the interpolated condensed density
_PRESSURE_TOLERANCE = 1e-4  # relative, of the pressure at that density
_VAPOUR_TOLERANCE = 1e-3  # relative, of the interpolated vapour density
_MIN_STEP = 1e-7  # relative, in T. A triple point is one such step.
_MIN_JUMP_RATIO = 3.0  # of an endpoint's dln(rho)/d(1/T) to that of an adjacent step, at a discontinuity
_MIN_WIDTH = 1e-3  # of a tie line, in ln(rho)


class TieLines(NamedTuple):
    """Tie lines at increasing temperatures, in SESAME units.

    Each is e = `energy` + `slope` (v - 1 / `condensed_rho`).
    """

    temperature: Array
    pressure: Array
    condensed_rho: Array
    vapour_rho: Array
    energy: Array
    free_energy: Array
    slope: Array
    modulus: Array  # isothermal, of the condensed phase

    def select_subset(self, indices: Any) -> "TieLines":
        return TieLines(*(values[indices] for values in self))

    def compute_energy(self, rho: Array | float) -> Array:
        return self.energy + self.slope * (1 / rho - 1 / self.condensed_rho)


class _IsothermWindow:
    """Samples of `eos` between the volumes `low` and `high`, on each isotherm."""

    def __init__(self, eos: Eos, temperature: Array, low: Array, high: Array) -> None:
        self.eos = eos
        self.temperature = temperature
        self.log_rho = -np.linspace(np.log(high), np.log(low), _WINDOW_POINT_COUNT).T
        self.samples = eos.state(rho=np.exp(self.log_rho), temperature=temperature[:, None])

    def find_state(self, pressure: Array) -> State:
        """Return the state with the minimum Gibbs energy at `pressure`."""

        def compute_residual(log_rho: Array, temperature: Array, pressure: Array) -> Array:
            return self.eos.evaluate_at_temperature(np.exp(log_rho), temperature).pressure - pressure

        gibbs = self.samples.free_energy + pressure[:, None] / self.samples.rho
        best = np.argmin(np.nan_to_num(gibbs, nan=np.inf), axis=1)
        rows = np.arange(pressure.size)
        low, high = (self.log_rho[rows, np.clip(best + k, 0, _WINDOW_POINT_COUNT - 1)] for k in (-1, 1))
        log_rho, converged = find_bracketed_roots(compute_residual, low, high, (self.temperature, pressure))
        rho = np.exp(np.where(converged, log_rho, self.log_rho[rows, best]))
        return self.eos.state(rho=rho, temperature=self.temperature)


def _select_smooth_points(x: Array, y: Array, slope: float | None) -> tuple[Array, Array]:
    """Return the points (-1 / T, ln P) along which the latent heat varies slowly from the hottest `slope`."""
    kept = list(range(x.size))[-1:]
    for k in range(x.size - 2, -1, -1):
        secant = (y[kept[0]] - y[k]) / (x[kept[0]] - x[k])
        if (
            secant > 0
            and abs(np.log(secant / (slope or secant)))
            < _MAX_LATENT_HEAT_CHANGE + np.log(x[k] / x[kept[0]]) / 2
        ):
            kept = [k, *kept]
            slope = secant
    return x[kept], y[kept]


class _SaturationSolver:
    """Solves for tie lines. Below `edge_temperature`, the vapour is below the table's minimum density."""

    def __init__(self, clean: CleanGrid, samples: SampledFreeEnergy, eos: Eos) -> None:
        self.samples = samples
        self.eos = eos
        self.endpoint_rows = samples.endpoint_rows
        self.temperature = samples.temperature[: len(self.endpoint_rows)]
        volume = samples.volume
        free_energy = samples.free_energy[: len(self.endpoint_rows)]
        self.pressure = -(
            np.diff(np.take_along_axis(free_energy, self.endpoint_rows, 1))
            / np.diff(volume[self.endpoint_rows])
        )[:, 0]
        at_grid_boundary = (self.endpoint_rows[:, 1] >= volume.size - 1 - _MIN_EDGE_DISTANCE) | (
            self.pressure <= 0
        )
        count = np.flatnonzero(at_grid_boundary)[-1] + 1 if at_grid_boundary.any() else 0
        self.edge_temperature = self.temperature[count] if count < len(self.endpoint_rows) - 1 else np.inf
        self.floor = _VAPOUR_FLOOR * clean.typical_cv / volume[-1] / self.temperature[-1]
        self.edge: TieLines | None = None
        if self.edge_temperature < np.inf:
            self.edge = self._solve_tangents(self.temperature[count : count + 1])
        self.log_pressure = self._fit_vapour_pressure(clean)

    def _fit_vapour_pressure(self, clean: CleanGrid) -> Callable[..., Array] | None:
        """Fit ln(P) in -1 / T below `edge_temperature`, to the file's plateaus or its saturation curve."""
        t = clean.grid.temperature
        pressure = clean.dome.plateau_pressure
        for boundary in clean.grid.boundaries:
            if boundary.name == "saturated liquid" and not (pressure > 0).any():
                t, first = np.unique(boundary.temperature, return_index=True)
                pressure = boundary.pressure[first]
        if self.edge is None and not (pressure > 0).any():
            t = self.temperature
            pressure = self.pressure
        is_used = (pressure > 0) & (t < self.edge_temperature / _EDGE_MARGIN)
        x = -1 / t[is_used]
        y = np.log(pressure[is_used])
        edge_slope = None
        if edge := self.edge:
            x = np.append(x, -1 / edge.temperature)
            y = np.append(y, np.log(edge.pressure))
            edge_slope = (edge.temperature * np.maximum(1 + edge.slope / edge.pressure, 2.0))[0]
        x, y = _select_smooth_points(x, y, edge_slope)
        if x.size < 2 and edge_slope is None:
            return None
        slopes = PchipInterpolator(x, y)(x, 1) if x.size > 1 else np.zeros(1)
        slopes[-1] = edge_slope or slopes[-1]
        # Outside the data, the latent heat is constant.
        extension = 1 / self.temperature[0]
        x = np.r_[x[0] - extension, x, x[-1] + extension]
        y = np.r_[y[0] - extension * slopes[0], y, y[-1] + extension * slopes[-1]]
        return CubicHermiteSpline(x, y, np.pad(slopes, 1, "edge"))

    def _extrapolate_pressure(self, t: Array) -> tuple[Array, Array]:
        """Return P and T dP/dT - P at temperatures `t` below `edge_temperature`."""
        floor = self.floor * t * t
        if self.log_pressure is None:
            return floor, floor
        pressure = np.exp(self.log_pressure(-1 / t))
        return pressure + floor, pressure * (self.log_pressure(-1 / t, 1) / t - 1) + floor

    def _sample_window(self, t: Array, endpoint: int) -> _IsothermWindow:
        """Sample around the condensed (`endpoint` = 0) or vapour (1) endpoint of the tie lines at `t`."""
        volume = self.samples.volume
        critical = self.samples.critical_row
        upper = np.clip(np.searchsorted(self.temperature, t), 1, self.temperature.size - 1)
        rows = self.endpoint_rows[upper - 1, endpoint], self.endpoint_rows[upper, endpoint]
        bounds = (critical, volume.size - 1) if endpoint else (0, critical)
        low, high = np.clip([np.minimum(*rows) - _WINDOW_MARGIN, np.maximum(*rows) + _WINDOW_MARGIN], *bounds)
        return _IsothermWindow(self.eos, t, volume[low], volume[high])

    def _solve_tangents(self, t: Array) -> TieLines:
        windows = self._sample_window(t, 0), self._sample_window(t, 1)
        is_known = self.temperature >= self.edge_temperature
        pressure = np.exp(np.interp(-1 / t, -1 / self.temperature[is_known], np.log(self.pressure[is_known])))
        for _ in range(_NEWTON_STEP_COUNT):
            condensed, vapour = (window.find_state(pressure) for window in windows)
            width = np.maximum(1 / vapour.rho - 1 / condensed.rho, 1e-300)
            chord = (condensed.free_energy - vapour.free_energy) / width
            pressure = pressure * np.exp(np.clip(chord / pressure - 1, -1, 1))
        slope = (vapour.energy - condensed.energy) / width
        return TieLines(
            t,
            pressure,
            condensed.rho,
            vapour.rho,
            condensed.energy,
            condensed.free_energy,
            slope,
            condensed.isothermal_modulus,
        )

    def _solve_condensed_endpoints(self, t: Array) -> TieLines:
        pressure, slope = self._extrapolate_pressure(t)
        condensed = self._sample_window(t, 0).find_state(pressure)
        vapour_rho = np.full(t.size, 0.5 / self.samples.volume[-1])
        if self.edge is not None:
            # The tie line ends where it has the vapour's energy, so that T is continuous there.
            vapour = self.eos.state(rho=self.edge.vapour_rho, temperature=self.edge.temperature)
            cv = np.minimum(vapour.cv, 0.5 * (vapour.energy - self.edge.energy) / vapour.temperature)
            latent_heat = np.maximum(vapour.energy + cv * (t - vapour.temperature) - condensed.energy, 1e-300)
            vapour_rho = np.clip(slope / latent_heat, 1e-100, self.edge.vapour_rho)
        return TieLines(
            t,
            pressure,
            condensed.rho,
            vapour_rho,
            condensed.energy,
            condensed.free_energy,
            slope,
            condensed.isothermal_modulus,
        )

    def solve_tie_lines(self, t: Array) -> TieLines:
        is_below = t < self.edge_temperature
        solvers = (self._solve_condensed_endpoints, is_below), (self._solve_tangents, ~is_below)
        return TieLines(*np.hstack([solver(t[is_used]) for solver, is_used in solvers if is_used.any()]))


def interpolate_coexistence_densities(tie_lines: TieLines, beta: Array) -> tuple[Array, Array]:
    """Return the vapour and condensed densities at the inverse temperatures `beta`."""
    x = -1 / tie_lines.temperature
    log_densities = np.log([tie_lines.vapour_rho, tie_lines.condensed_rho])
    vapour, condensed = np.exp(PchipInterpolator(x, log_densities, axis=1)(-beta))
    # Where an endpoint is discontinuous, as at a triple point, it follows the straight edge of a triangle.
    rates = np.pad(np.abs(np.diff(log_densities)) / np.diff(x), ((0, 0), (1, 1)), "edge")
    is_jump = rates[:, 1:-1] > _MIN_JUMP_RATIO * np.minimum(rates[:, :-2], rates[:, 2:])
    is_jump = is_jump[:, np.searchsorted(x[1:-1], -beta)]
    return (
        np.where(is_jump[0], np.interp(-beta, x, tie_lines.vapour_rho), vapour),
        np.where(is_jump[1], 1 / np.interp(-beta, x, 1 / tie_lines.condensed_rho), condensed),
    )


def _select_ordered(tie_lines: TieLines) -> TieLines:
    """Return the tie lines that have nonzero width and lie above the previous one at every volume."""
    is_wide = np.log(tie_lines.condensed_rho / tie_lines.vapour_rho) > _MIN_WIDTH
    tie_lines = tie_lines.select_subset(is_wide & np.isfinite(tie_lines).all(axis=0))
    kept = [0][: tie_lines.temperature.size]
    lines = np.column_stack(
        [tie_lines.energy, tie_lines.slope, 1 / tie_lines.condensed_rho, 1 / tie_lines.vapour_rho]
    ).tolist()
    for k, (energy, slope, v_min, v_max) in enumerate(lines[1:], 1):
        old_energy, old_slope, old_v_min, old_v_max = lines[kept[-1]]
        extent = min(v_min, old_v_min), max(v_max, old_v_max)
        if all(energy + slope * (v - v_min) > old_energy + old_slope * (v - old_v_min) for v in extent):
            kept.append(k)
    return tie_lines.select_subset(np.array(kept, np.int64))


def _find_coarse_steps(tie_lines: TieLines, midpoints: TieLines, steps: np.ndarray) -> Mask:
    """Return which of `steps` need subdivision, given the exact tie lines at their `midpoints`."""
    vapour, condensed = interpolate_coexistence_densities(tie_lines, 1 / midpoints.temperature)
    pressure_ratio = midpoints.pressure / np.maximum(midpoints.modulus, midpoints.pressure)
    is_coarse = (
        np.abs(condensed / midpoints.condensed_rho - 1)
        > _STRAIN_TOLERANCE + _PRESSURE_TOLERANCE * pressure_ratio
    )
    is_coarse |= np.abs(vapour / midpoints.vapour_rho - 1) > _VAPOUR_TOLERANCE
    is_coarse |= np.diff(np.log(tie_lines.pressure))[steps] > _MAX_LOG_PRESSURE_STEP
    return is_coarse & (np.diff(np.log(tie_lines.temperature))[steps] > _MIN_STEP)


def compute_tie_lines(clean: CleanGrid, samples: SampledFreeEnergy, eos: Eos) -> TieLines | None:
    """The dome of `eos`, the one-region table of `samples`, or None if it has none."""
    t_min, t_max = clean.grid.temperature[[0, -1]] * [BOUND_MARGIN**-1.5, HOT_MARGIN**2]
    if (
        len(samples.endpoint_rows) < 2
        or samples.temperature[len(samples.endpoint_rows) - 1] <= t_min * BOUND_MARGIN
    ):
        return None
    saturation = _SaturationSolver(clean, samples, eos)
    tie_lines = saturation.solve_tie_lines(
        np.geomspace(t_min, min(t_max, saturation.temperature[-1]), _PILOT_COUNT)
    )
    steps = np.arange(_PILOT_COUNT - 1)
    while steps.size and tie_lines.temperature.size + steps.size <= _MAX_TIE_LINE_COUNT:
        midpoints = saturation.solve_tie_lines(
            np.sqrt(tie_lines.temperature[steps] * tie_lines.temperature[steps + 1])
        )
        is_coarse = _find_coarse_steps(tie_lines, midpoints, steps)
        tie_lines = TieLines(*np.insert(tie_lines, steps + 1, midpoints, axis=1))
        first_halves = (steps + np.arange(steps.size))[is_coarse]
        steps = np.column_stack([first_halves, first_halves + 1]).ravel()
    ordered = _select_ordered(tie_lines)
    return ordered if ordered.temperature.size > 1 else None
