"""Reference values from the raw nodes of a foreign table, for scoring its import.

This module uses NumPy and SciPy only, and shares no code with the import. A `grid` has the arrays `rho`,
`temperature`, `pressure[rho, T]` and `energy[rho, T]`, in g/cm^3, K, GPa and MJ/kg.
"""

from typing import NamedTuple

import numpy as np
from scipy.integrate import solve_ivp
from scipy.interpolate import PchipInterpolator
from scipy.optimize import brentq
from scipy.stats import theilslopes

ONE_BAR = 1e-4
AMBIENT_TEMPERATURE = 298.15
METHODS = ("bilinear", "cubic")
HUGONIOT_SPEEDS = np.r_[0.1, 0.2, 0.3, 0.4, 0.5, 0.75, np.arange(1.0, 15.1, 0.5)]
RELEASE_SPEEDS = (0.5, 1.0, 2.0, 3.0, 5.0, 8.0, 12.0)
MAX_RESIDUAL = 0.01  # of the first law, in a consistent cell
PLATEAU_TOLERANCE = 1e-4  # relative difference of P between nodes on one tie line
PLACEHOLDER_PRESSURE = 1e-29  # ANEOS writes 1e-30 GPa for any smaller magnitude
MAX_VAPOUR_PRESSURE = 10.0  # GPa. A wide plateau above this is a clamped corner.
MIN_FUSION_ENTROPY = 0.1  # in units of cp
MIN_CONDENSED_MODULUS = 100 * ONE_BAR  # rho dP/drho at 1 bar. An ideal gas has 1 bar.


class Ambient(NamedTuple):
    rho: float
    energy: float
    sound_speed: float
    is_condensed: bool


class Hugoniot(NamedTuple):
    """Arrays over `HUGONIOT_SPEEDS`, with NaN beyond the table's edge."""

    rho: np.ndarray
    energy: np.ndarray
    pressure: np.ndarray
    temperature: np.ndarray
    residual: np.ndarray  # the largest first-law residual of the cells crossed since the previous speed


class Release(NamedTuple):
    """The states at 1 bar, as arrays over `RELEASE_SPEEDS`, with NaN where the path leaves the table."""

    rho: np.ndarray
    energy: np.ndarray
    temperature: np.ndarray
    is_condensed: np.ndarray  # otherwise the end is in the dome or the gas, where rho is very sensitive
    residual: np.ndarray  # the mean first-law residual along the path, weighted by the work P dv


class Melting(NamedTuple):
    """Melting at 1 bar. `temperature_bounds` are equal if tie lines fix it, and else adjacent isotherms."""

    temperature_bounds: tuple[float, float]
    latent_heat: float
    mean_energy: float  # of the solid and the liquid at the melting temperature
    heat_capacity: float  # the mean of their cp


class Dome(NamedTuple):
    """Arrays over the isotherms that have a vapour-pressure plateau."""

    temperature: np.ndarray
    pressure: np.ndarray
    vapour_rho: np.ndarray  # NaN if the saturated vapour is below the table's densities
    condensed_rho: np.ndarray
    latent_heat: np.ndarray


class Reference(NamedTuple):
    """`ambient`, `hugoniot` and `release` have one item for each of `METHODS`, or none if off the table."""

    ambient: tuple[Ambient, ...]
    hugoniot: tuple[Hugoniot, ...]
    release: tuple[Release, ...]
    melting: Melting | None
    dome: Dome
    cell_residual: np.ndarray  # [rho cell, T cell]
    valid_nodes: np.ndarray  # [rho, T]: every adjacent cell is consistent and stable


class Interpolant:
    """P and e between the nodes: first along each isotherm, then along the isochore.

    "cubic" is the monotone cubic (PCHIP). With `logarithmic`, it acts on ln P and ln e over ln rho.
    """

    def __init__(self, grid, pressure, energy, method, logarithmic=False):
        self.rho = grid.rho
        self.temperature = grid.temperature
        self.is_cubic = method == "cubic"
        self.logarithmic = logarithmic and self.is_cubic
        self.values = np.stack([pressure, energy], axis=1)

    def interpolate_isochore(self, rho):
        """P and e at `rho` on every isotherm. They are NaN next to a missing node."""
        i = int(np.clip(np.searchsorted(self.rho, rho, side="right") - 1, 0, len(self.rho) - 2))
        return self._interpolate_interval(self.rho, self.values, i, rho)

    def evaluate_at_energy(self, rho, energy):
        """P and T, in the hottest interval where e rises through `energy`, or else extrapolated."""
        pressures, energies = self.interpolate_isochore(rho)
        rising = np.flatnonzero(energies[1:] > energies[:-1])
        if not rising.size:
            return np.nan, np.nan
        colder = rising[energies[rising] <= energy]
        j = colder[-1] if colder.size else rising[0]
        return self._interpolate_interval(
            energies, np.stack([pressures, self.temperature], axis=1), j, energy
        )

    def evaluate_at_temperature(self, rho, temperature):
        """P and e, such that `evaluate_at_energy(rho, e)` returns `temperature`."""
        pressures, energies = self.interpolate_isochore(rho)
        j = int(np.clip(np.searchsorted(self.temperature, temperature) - 1, 0, len(energies) - 2))
        if not energies[j + 1] > energies[j]:
            return self._interpolate_interval(
                self.temperature, np.stack([pressures, energies], 1), j, temperature
            )
        values = np.stack([pressures, self.temperature], axis=1)
        margin = energies[j + 1] - energies[j]
        energy = brentq(
            lambda e: self._interpolate_interval(energies, values, j, e)[1] - temperature,
            energies[j] - margin,
            energies[j + 1] + margin,
            xtol=1e-14 * margin,
        )
        return self._interpolate_interval(energies, values, j, energy)[0], energy

    def contains_state(self, rho, temperature):
        is_within_temperatures = self.temperature[0] <= temperature <= self.temperature[-1]
        return is_within_temperatures and self.rho[0] <= rho <= self.rho[-1]

    def _interpolate_interval(self, axis, values, index, x):
        weight = (x - axis[index]) / (axis[index + 1] - axis[index])
        linear = values[index] + weight * (values[index + 1] - values[index])
        stencil = slice(max(index - 1, 0), index + 3)
        nodes = axis[stencil]
        samples = values[stencil]
        if not (self.is_cubic and 0 <= weight <= 1 and (np.diff(nodes) > 0).all()):
            return linear
        is_finite = np.isfinite(samples).all(axis=0)
        samples = np.where(is_finite, samples, 1.0)
        if self.logarithmic:
            cubic = np.exp(PchipInterpolator(np.log(nodes), np.log(samples))(np.log(x)))
        else:
            cubic = PchipInterpolator(nodes, samples)(x)
        return np.where(is_finite, cubic, linear)


def find_plateaus(pressure):
    """The first and last index of each run of two or more equal pressures along one isotherm."""
    is_flat = np.abs(np.diff(pressure)) <= PLATEAU_TOLERANCE * np.abs(pressure[1:])
    edges = np.diff(np.r_[0, is_flat, 0])
    return list(zip(np.flatnonzero(edges == 1), np.flatnonzero(edges == -1), strict=True))


def find_dome_plateau(rho, pressure):
    """The index bounds of the plateau, of vapour pressure or of removed tension, below the condensed nodes.

    It starts at the minimum density, or spans a factor of 2 in density, which no melting band does. Or None.
    """
    plateaus = [
        (a, b) for a, b in find_plateaus(pressure) if (a == 0 or rho[b] > 2 * rho[a]) and b + 2 < len(rho)
    ]
    plateaus = [(a, b) for a, b in plateaus if pressure[b] < MAX_VAPOUR_PRESSURE]
    return max(plateaus, key=lambda bounds: rho[bounds[1]] / rho[bounds[0]], default=None)


def extrapolate_condensed_nodes(rho, pressure, energy, first_index):
    """P and e of one isotherm, with the nodes below `first_index` extrapolated from the three above it.

    P follows Murnaghan's a + b rho^n, and e is quadratic over one cell and then linear. Both are linear if
    the three nodes have a kink. The isotherm is unchanged if their pressures do not rise from the plateau.
    """
    stencil = slice(first_index, first_index + 3)
    nodes = rho[stencil] / rho[first_index]
    steps = np.diff(pressure[first_index - 1 : first_index + 3])
    if not ((steps[:2] > 0).all() and np.isfinite(energy[stencil]).all()):
        return pressure, energy

    def compute_residual(exponent):
        return (nodes[2] ** exponent - 1) / (nodes[1] ** exponent - 1) - 1 - steps[2] / steps[1]

    is_smooth = len(nodes) == 3 and compute_residual(0.5) < 0 < compute_residual(20.0)
    exponent, degree = (brentq(compute_residual, 0.5, 20.0), 2) if is_smooth else (1.0, 1)
    ratios = rho[:first_index] / rho[first_index]
    pressures = pressure[first_index] + steps[1] * (ratios**exponent - 1) / (nodes[1] ** exponent - 1)
    fit = np.polyfit(nodes[: degree + 1] - 1, energy[stencil][: degree + 1], degree)
    clipped = np.maximum(ratios - 1, min(1 - nodes[1], ratios[-1] - 1))
    energies = np.polyval(fit, clipped) + np.polyval(np.polyder(fit), clipped) * (ratios - 1 - clipped)
    return np.r_[pressures, pressure[first_index:]], np.r_[energies, energy[first_index:]]


def restore_tension(grid):
    """P and e with the condensed branch continued through the plateau, on isotherms near or below boiling."""
    pressure = grid.pressure.copy()
    energy = grid.energy.copy()
    boiling_count = 0
    for j in range(len(grid.temperature)):
        if (plateau := find_dome_plateau(grid.rho, pressure[:, j])) is None:
            continue
        boiling_count += pressure[plateau[1], j] > ONE_BAR
        if boiling_count > 2:
            break
        isotherm = extrapolate_condensed_nodes(grid.rho, pressure[:, j], energy[:, j], plateau[1] + 1)
        pressure[:, j], energy[:, j] = isotherm
    return pressure, energy


def compute_ambient(interpolant):
    """The densest root of P = 1 bar at 298.15 K, or None. c^2 is dP/drho along de = -P dv."""
    rho = interpolant.rho
    temperature = interpolant.temperature
    if not temperature[0] <= AMBIENT_TEMPERATURE * 1.01 or temperature[-1] < AMBIENT_TEMPERATURE:
        return None

    def compute_residual(density):
        return interpolant.evaluate_at_temperature(density, AMBIENT_TEMPERATURE)[0] - ONE_BAR

    j = int(np.clip(np.searchsorted(temperature, AMBIENT_TEMPERATURE), 1, len(temperature) - 1))
    candidates = np.flatnonzero(interpolant.values[:-1, 0, j - 1 : j + 1].min(axis=1) <= ONE_BAR)[::-1]
    i = next((i for i in candidates if compute_residual(rho[i]) <= 0 < compute_residual(rho[i + 1])), None)
    if i is None:
        return None
    density = brentq(compute_residual, rho[i], rho[i + 1], xtol=1e-13 * rho[i])
    energy = interpolant.evaluate_at_temperature(density, AMBIENT_TEMPERATURE)[1]
    step = 1e-6 * density
    compressed = interpolant.evaluate_at_energy(density + step, energy + ONE_BAR * step / density**2)[0]
    sound_speed_squared = (compressed - interpolant.evaluate_at_energy(density, energy)[0]) / step
    sound_speed = np.sqrt(sound_speed_squared) if sound_speed_squared > 0 else np.nan
    return Ambient(density, energy, sound_speed, density * sound_speed_squared > MIN_CONDENSED_MODULUS)


def get_cell_residuals(grid, cell_residual, rho, temperature):
    i = np.clip(np.searchsorted(grid.rho, rho) - 1, 0, len(grid.rho) - 2)
    j = np.clip(np.searchsorted(grid.temperature, temperature) - 1, 0, len(grid.temperature) - 2)
    return cell_residual[i, j]


def compute_hugoniot(interpolant, ambient, cell_residual):
    """The least compressed root of the Rankine-Hugoniot conditions at each of `HUGONIOT_SPEEDS`."""

    def compute_state(rho, up):
        energy = ambient.energy + up**2 / 2 + ONE_BAR * (1 / ambient.rho - 1 / rho)
        return rho, energy, *interpolant.evaluate_at_energy(rho, energy)

    def compute_residual(rho, up):
        return (compute_state(rho, up)[2] - ONE_BAR) * (1 / ambient.rho - 1 / rho) - up**2

    rows = np.full((len(HUGONIOT_SPEEDS), 5), np.nan)
    previous = ambient.rho, AMBIENT_TEMPERATURE
    for k, up in enumerate(HUGONIOT_SPEEDS):
        lower = previous[0]
        while lower > ambient.rho and compute_residual(lower, up) > 0:
            lower = max(lower / 1.1, ambient.rho)
        upper = lower
        while upper < interpolant.rho[-1] and compute_residual(upper, up) <= 0:
            lower = upper
            upper = min(1.03 * upper, interpolant.rho[-1])
        if not compute_residual(lower, up) <= 0 < compute_residual(upper, up):
            break
        state = compute_state(brentq(compute_residual, lower, upper, (up,), 1e-10 * lower), up)
        if state[3] > interpolant.temperature[-1]:
            break
        path = np.linspace(previous, (state[0], state[3]), 20)[1:].T
        rows[k] = *state, get_cell_residuals(interpolant, cell_residual, *path).max()
        previous = state[0], state[3]
    return Hugoniot(*rows.T)


def integrate_release(interpolant, rho, energy, cell_residual):
    """(rho, e, T, mean residual) where de = -P dv first reaches 1 bar, or None if it leaves the table."""

    def compute_pressure(log_rho, energy_change):
        return np.nan_to_num(interpolant.evaluate_at_energy(np.exp(log_rho), energy + energy_change)[0])

    def compute_derivative(log_rho, y):
        return [compute_pressure(log_rho, y[0]) / np.exp(log_rho)]

    def compute_event(log_rho, y):
        return compute_pressure(log_rho, y[0]) - ONE_BAR

    compute_event.terminal = True
    work_scale = interpolant.evaluate_at_energy(rho, energy)[0] / rho
    solution = solve_ivp(
        compute_derivative,
        np.log([rho, interpolant.rho[0]]),
        [0.0],
        "RK23",
        events=compute_event,
        first_step=1e-3,
        max_step=0.1,
        rtol=3e-6,
        atol=1e-6 * work_scale,
    )
    densities = np.exp(solution.t)
    energies = energy + solution.y[0]
    pressures, temperatures = np.transpose(list(map(interpolant.evaluate_at_energy, densities, energies)))
    if solution.status != 1 or not np.isfinite(pressures).all():
        return None
    if not interpolant.contains_state(densities[-1], temperatures[-1]):
        return None
    residuals = get_cell_residuals(interpolant, cell_residual, densities, temperatures)
    mean_residual = np.average((residuals[1:] + residuals[:-1]) / 2, weights=np.abs(np.diff(energies)))
    return densities[-1], energies[-1], temperatures[-1], mean_residual


def compute_release(original, restored, ambient, hugoniot, boiling_point, cell_residual):
    """Release from each of `RELEASE_SPEEDS`. A condensed end comes from the interpolant with tension."""
    rows = np.full((len(RELEASE_SPEEDS), 5), np.nan)
    for k, index in enumerate(np.searchsorted(HUGONIOT_SPEEDS, RELEASE_SPEEDS)):
        start = hugoniot.rho[index], hugoniot.energy[index]
        if np.isnan(start[0]):
            break
        end = integrate_release(original, *start, cell_residual)
        is_condensed = False
        if ambient.is_condensed and (end is None or end[0] > 0.3 * ambient.rho):
            condensed_end = integrate_release(restored, *start, cell_residual)
            if condensed_end is not None and condensed_end[2] < boiling_point:
                end = condensed_end
                is_condensed = True
        if end is not None:
            rows[k] = *end[:3], is_condensed, end[3]
    return Release(*rows.T[:3], rows[:, 3] == 1, rows[:, 4])


def compute_dome(grid):
    """Vapour pressures, and latent heats from (de/dv + P) (v_vapour - v_condensed) along each tie line."""
    rho = grid.rho
    rows = []
    for j, temperature in enumerate(grid.temperature):
        pressure = grid.pressure[:, j]
        energy = grid.energy[:, j]
        plateau = find_dome_plateau(rho, pressure)
        if plateau is None or pressure[plateau[1]] <= PLACEHOLDER_PRESSURE:
            continue
        first, last = plateau
        saturation = np.median(pressure[first : last + 1])
        vapour_rho = np.nan
        if first >= 2 and 0 < pressure[first - 2] < pressure[first - 1] < saturation:
            log_p = np.log(pressure[first - 2 : first])
            log_rho = np.log(rho[first - 2 : first])
            slope = (log_rho[1] - log_rho[0]) / (log_p[1] - log_p[0])
            vapour_rho = min(np.exp(log_rho[1] + slope * (np.log(saturation) - log_p[1])), rho[first])
        extended = extrapolate_condensed_nodes(rho, pressure, energy, last + 1)[0]
        condensed_rho = np.interp(saturation, extended[last : last + 2], rho[last : last + 2])
        enthalpy_slope = (energy[first] - energy[last]) / (1 / rho[first] - 1 / rho[last]) + saturation
        latent_heat = enthalpy_slope * (1 / vapour_rho - 1 / condensed_rho)
        rows.append((temperature, saturation, vapour_rho, condensed_rho, latent_heat))
    return Dome(*np.reshape(rows, (-1, 5)).T)


def compute_boiling_point(dome):
    """T at a vapour pressure of 1 bar: infinite if no plateau reaches that, and 0 if all exceed it."""
    if not (dome.pressure > ONE_BAR).any():
        return np.inf
    return 1 / np.interp(np.log(ONE_BAR), np.log(dome.pressure), 1 / dome.temperature, left=np.inf)


def compute_isobar_energy(rho, pressure, energy):
    """The condensed phase's energy at 1 bar on one isotherm, or NaN if it boils or has no node of its own.

    It comes from the condensed side, since some files have a wrong e inside the dome or in tension.
    """
    below = np.flatnonzero(pressure[:-3] <= ONE_BAR)
    if not below.size:
        return np.nan
    i = below[-1]
    slopes = np.diff(pressure[i : i + 4]) / np.diff(rho[i : i + 4])
    if not rho[i] * slopes[1] > MIN_CONDENSED_MODULUS:
        return np.nan
    if not 0.5 * slopes[1] < slopes[2] < 2 * slopes[1]:
        return energy[i + 1]
    return np.polyval(np.polyfit(pressure[i + 1 : i + 3], energy[i + 1 : i + 3], 1), ONE_BAR)


def extrapolate_melting_temperature(grid, columns):
    """T at 1 bar, from the first condensed plateau on two or three of the isotherms `columns`, or NaN."""
    points = []
    for j in columns:
        pressure = grid.pressure[:, j]
        plateaus = [pressure[a] for a, _ in find_plateaus(pressure) if pressure[a] > 2 * ONE_BAR]
        if plateaus and len(points) < 3:
            points.append((plateaus[0], grid.temperature[j]))
    if len({pressure for pressure, _ in points}) < max(len(points), 2):
        return np.nan
    return np.polyval(np.polyfit(*np.transpose(points), len(points) - 1), ONE_BAR)


def compute_melting(grid):
    """The largest jump of e(T) along the 1 bar isobar, or None if there is none."""
    isotherms = zip(grid.pressure.T, grid.energy.T, strict=True)
    energy = np.array([compute_isobar_energy(grid.rho, *isotherm) for isotherm in isotherms])
    columns = np.flatnonzero(np.isfinite(energy))
    if len(columns) < 4:
        return None
    temperature = grid.temperature[columns]
    energy = energy[columns]
    cp = np.diff(energy) / np.diff(temperature)
    background = np.array([np.median(cp[max(k - 3, 0) : k + 4]) for k in range(len(cp))])
    k = 1 + np.argmax(((cp - background) * np.diff(temperature))[1:-1])
    bounds = temperature[k], temperature[k + 1]
    # The melting curve leaves 1 bar towards higher temperatures, or lower ones as for ice.
    colder = np.arange(columns[k + 1])[::-1]
    hotter = np.arange(columns[k] + 1, len(grid.temperature))
    for candidates in (hotter[:4], hotter[1:5], colder[:4], colder[1:5]):
        estimate = extrapolate_melting_temperature(grid, candidates)
        if 0.999 * bounds[0] <= estimate <= 1.001 * bounds[1]:
            bounds = estimate, estimate
            break
    offsets = temperature - np.mean(bounds)
    is_near = np.abs(offsets) < 0.05 * bounds[0]
    is_near[k - 1 : k + 3] = True
    solid, liquid = (
        theilslopes(
            energy[phase_slice][is_near[phase_slice]],
            offsets[phase_slice][is_near[phase_slice]],
            method="joint",
        )
        for phase_slice in (slice(k + 1), slice(k + 1, None))
    )
    latent_heat = liquid.intercept - solid.intercept
    mean_cp = (solid.slope + liquid.slope) / 2
    if not (latent_heat > MIN_FUSION_ENTROPY * mean_cp * bounds[0] > 0 and cp[k] > 2 * background[k]):
        return None
    return Melting(bounds, latent_heat, solid.intercept + latent_heat / 2, mean_cp)


def compute_logarithmic_mean(a, b):
    """The mean of an exponential through `a` and `b`, or their arithmetic mean if the signs differ."""
    with np.errstate(all="ignore"):
        mean = (b - a) / np.log(b / a)
    return np.where((a * b > 0) & (np.abs(b - a) > 1e-6 * np.abs(a)), mean, (a + b) / 2)


def compute_cell_residuals(grid):
    """|de/dv + P - T dP/dT| over the sum of the terms' magnitudes, integrated over each cell.

    The result is the minimum over several quadrature rules, so that a coarse grid is not counted as an
    inconsistency. It is 1 in a cell with a missing node.
    """
    rho = grid.rho[:, None]
    temperature = grid.temperature
    pressure = grid.pressure
    log_rho = np.log(grid.rho)
    pv = pressure / rho
    widths = np.diff(log_rho)[:, None]
    cubic = PchipInterpolator(log_rho, np.nan_to_num(pv)).c
    works = (
        (pressure[1:] + pressure[:-1]) / 2 * -np.diff(1 / rho, axis=0),
        compute_logarithmic_mean(pv[1:], pv[:-1]) * widths,
        sum(cubic[k] * widths ** (4 - k) / (4 - k) for k in range(4)) + 0 * (pv[1:] + pv[:-1]),
    )
    expansion = -np.diff(grid.energy, axis=0)
    pairs = expansion[:, 1:], expansion[:, :-1]
    residual = np.ones(pairs[0].shape)
    with np.errstate(all="ignore"):
        for work in works:
            # Along an isochore, d(W / T) = -(e's change on expansion) d(1 / T), with W the integral of P dv.
            expected = -np.diff(work / temperature, axis=1) / np.diff(1 / temperature)
            mean_work = (work[:, 1:] + work[:, :-1]) / 2
            for actual in ((pairs[0] + pairs[1]) / 2, compute_logarithmic_mean(*pairs)):
                scale = np.abs(actual) + np.abs(mean_work) + np.abs(expected + mean_work)
                residual = np.fmin(residual, np.abs(actual - expected) / np.maximum(scale, 1e-300))
    return residual


def compute_valid_nodes(grid, cell_residual):
    """Nodes whose adjacent cells all obey the first law and have cv > 0, dP/drho >= 0 and a real pressure."""
    pressure = grid.pressure
    is_real = np.abs(pressure) > PLACEHOLDER_PRESSURE
    has_positive_modulus = np.diff(pressure, axis=0) >= -PLATEAU_TOLERANCE * np.abs(pressure[1:])
    has_positive_modulus &= is_real[1:] & is_real[:-1]
    has_positive_cv = np.diff(grid.energy, axis=1) > 0
    cells = (cell_residual < MAX_RESIDUAL) & has_positive_modulus[:, 1:] & has_positive_modulus[:, :-1]
    cells = np.pad(cells & has_positive_cv[1:] & has_positive_cv[:-1], 1, constant_values=True)
    return cells[1:, 1:] & cells[1:, :-1] & cells[:-1, 1:] & cells[:-1, :-1]


def compute_reference(grid):
    """Every reference value of `grid`."""
    cell_residual = compute_cell_residuals(grid)
    dome = compute_dome(grid)
    restored_fields = restore_tension(grid)
    boiling_point = compute_boiling_point(dome)
    is_positive = not ((grid.pressure <= 0).any() or (grid.energy <= 0).any())
    ambients = []
    hugoniots = []
    releases = []
    for method in METHODS:
        original = Interpolant(grid, grid.pressure, grid.energy, method)
        restored = Interpolant(grid, *restored_fields, method)
        ambient = compute_ambient(restored)
        if ambient is None or not ambient.is_condensed or boiling_point < AMBIENT_TEMPERATURE:
            restored = original = Interpolant(grid, grid.pressure, grid.energy, method, is_positive)
            ambient = compute_ambient(original)
        if ambient is not None:
            ambients.append(ambient)
            hugoniots.append(compute_hugoniot(restored, ambient, cell_residual))
            inputs = original, restored, ambient, hugoniots[-1], boiling_point, cell_residual
            releases.append(compute_release(*inputs))
    curves = tuple(ambients), tuple(hugoniots), tuple(releases)
    valid_nodes = compute_valid_nodes(grid, cell_residual)
    return Reference(*curves, compute_melting(grid), dome, cell_residual, valid_nodes)
