"""The cold curve of a phase-resolved table, and the entropy of each phase at the table's nodes."""

from typing import NamedTuple

import numpy as np
import torch
from scipy import special
from scipy.interpolate import make_interp_spline

from eosplug.core.state import Array, Mask
from eosplug.models.derivatives import Branch, compute_gradients, make_leaf_tensor
from eosplug.models.equilibrium.model import EDGE_MARGIN, VARYING_BRANCH, Equilibrium
from eosplug.models.model import AUTOGRAD_BLOCK_SIZE, to_float64_tensor
from eosplug.tabulation.convexity import UnstableError
from eosplug.tabulation.grid_axis import Indices

SAMPLED_MARGIN = 1.38  # the factor past the temperature range to which phases are sampled
_KNOTS_PER_LOG_TEMPERATURE = 16
_KNOT_SUBDIVISION = 30  # of those knots, for a branch with false loops
_NEWTON_STEPS = 2  # on a cubic, for a temperature whose error enters the entropy squared
_BLOCK_SIZE = 2 * AUTOGRAD_BLOCK_SIZE  # states in a block of isochores
_BLEND_FRACTION = 0.5  # of the thermal energy: the scale of the smooth minimum of the phases' cold curves
_PENALTY_DISTANCE = 0.1  # in ln(rho), over which a phase leaves that minimum past its densities
_EXPONENT_SMOOTHING = 0.3  # the width of the smooth max(0, n), for cv proportional to T^n
_ISOTHERM_MARGIN = 1.3  # a factor in T, above the critical point
_SPLINE_DEGREE = 7  # of the interpolant of A in ln T, whose derivative gives the energy


class Layer(NamedTuple):
    """One phase at the nodes [u, w]. Outside `rows`, each array repeats the nearest row."""

    branch: int
    rows: slice
    entropy: Array
    is_stable: Mask
    is_in_range: Mask  # of temperature


def _estimate_zero_point(branch: Branch, rho: Array, temperature: float) -> tuple[Array, Array]:
    """The energy of `branch` at T = 0 and its thermal energy at `temperature`, if cv follows a power of T."""
    with torch.enable_grad():
        t = make_leaf_tensor(to_float64_tensor(np.full(rho.size, temperature)))
        derivatives = [branch(to_float64_tensor(rho), t)]
        for order in (1, 2, 3):
            derivatives += compute_gradients(derivatives[-1], t, create_graph=order < 3)
    a, a_t, a_tt, a_ttt = (values.detach().numpy() for values in derivatives)
    # Both are smooth in density even where an unstable state's cv passes through zero.
    cv = np.hypot(temperature * a_tt, 1e-3 * temperature**2 * a_ttt)
    exponent = (temperature * a_tt + temperature**2 * a_ttt) * temperature * a_tt / cv**2
    thermal_energy = cv * temperature / (1 + (exponent + np.hypot(exponent, _EXPONENT_SMOOTHING)) / 2)
    return a - temperature * a_t - thermal_energy, thermal_energy


def compute_cold_curve(model: Equilibrium, rho: Array, extents: dict[int, tuple[float, float]]) -> Array:
    """A smooth energy at each `rho`, just under that of the coldest phase at T = 0.

    `extents` has the minimum and maximum density at which each branch is stable.
    """
    functions = list(model.branches.values())
    temperature = model.temperature_range[0] / EDGE_MARGIN
    energies, thermal_energies = np.stack(
        [_estimate_zero_point(functions[k], rho, temperature) for k in extents], axis=1
    )
    distances = np.array([np.abs(np.log(rho / np.clip(rho, *bounds))) for bounds in extents.values()])
    penalties = (distances / _PENALTY_DISTANCE) ** 4
    weights = special.softmax(-penalties, axis=0)
    scale = _BLEND_FRACTION * np.nansum(weights * thermal_energies, axis=0)
    return -scale * special.logsumexp(np.nan_to_num(-energies / scale - penalties, nan=-np.inf), axis=0)


def compute_isothermal_curve(
    model: Equilibrium, rho: Array, stable_rho: Array, stable_temperature: Array
) -> Array:
    """The energy of the coldest isotherm that is stable at every density, lowered below all stable states.

    A fitted fluid is far smoother there than inside its dome. The stable states are sorted by rho, then T.
    """
    is_coldest = np.diff(stable_rho, prepend=0.0) > 0
    stable_rho = stable_rho[is_coldest]
    stable_temperature = stable_temperature[is_coldest]
    temperature = min(_ISOTHERM_MARGIN * stable_temperature.max(), model.temperature_range[1])
    coldest = model.bare.state(rho=stable_rho, temperature=stable_temperature)
    isotherm = model.bare.state(rho=np.append(rho, stable_rho), temperature=temperature).energy
    floor = coldest.energy - _BLEND_FRACTION * coldest.cv.min() * model.temperature_range[0]
    return isotherm[: rho.size] - np.max(isotherm[rho.size :] - floor)


def _evaluate_branch(branch: Branch, rho: Array, temperature: Array) -> Array:
    """The free energy at each of `rho`, and a row, or a matrix, of temperatures."""
    with torch.no_grad():
        return branch(to_float64_tensor(rho[:, None]), torch.from_numpy(temperature)).numpy()


def _choose_knots(model: Equilibrium, temperature_max: float) -> Array:
    """A uniform axis of ln T that extends past the range, but not past `temperature_max`."""
    low, high = np.log(model.temperature_range) + np.log(SAMPLED_MARGIN) * np.array([-1, 1])
    high = min(high, np.log(temperature_max))
    count = 8 + int((high - low) * _KNOTS_PER_LOG_TEMPERATURE)
    return np.linspace(low, high, count * (_KNOT_SUBDIVISION if model.has_false_loops else 1))


def _differentiate_locally(values: Array, step: float) -> Array:
    """The derivative along the last axis, by five-point differences except at its bounds."""
    derivative = np.gradient(values, step, axis=1, edge_order=2)
    derivative[:, 2:-2] = (4 * derivative[:, 2:-2] - (values[:, 4:] - values[:, :-4]) / (4 * step)) / 3
    return derivative


def _sample_energy(model: Equilibrium, branch: Branch, rho: Array, knots: Array) -> Array:
    """The energy of `branch` at the `knots` of ln T, as [rho, T]."""
    free_energy = _evaluate_branch(branch, rho, np.exp(knots)[None])
    if model.has_false_loops:
        return free_energy - _differentiate_locally(free_energy, knots[1] - knots[0])
    if not np.isfinite(free_energy).all():
        raise UnstableError(
            f"The free energy of {model.name} is not finite just outside its temperature range."
        )
    spline = make_interp_spline(knots, free_energy - free_energy[:, :1], k=_SPLINE_DEGREE, axis=1)
    return free_energy - spline(knots, 1)


def _find_rising_intervals(energies: Array, starts: Indices) -> tuple[Indices, Indices]:
    """The first and last index of the longest interval around `starts` in which each row rises."""
    indices = np.arange(energies.shape[1] - 1)
    is_falling = np.diff(energies) <= 0
    is_before = indices < starts[:, None]
    return (
        np.where(is_falling & is_before, indices + 1, 0).max(axis=1),
        np.where(is_falling & ~is_before, indices, indices.size).min(axis=1),
    )


def _invert_rows(values: Array, first: Indices, last: Indices, targets: Array) -> tuple[Indices, Array]:
    """Find where each row of `values`, which rises from `first` to `last`, equals each of its `targets`.

    Returns the index of the interval and the fraction of it, from a cubic Hermite interpolant.
    """
    indices = np.arange(values.shape[1], dtype=float)
    positions = np.array(
        [
            np.interp(row_targets, row[start : stop + 1], indices[start : stop + 1])
            for row, start, stop, row_targets in zip(values, first, last, targets, strict=True)
        ]
    )
    intervals = np.minimum(positions.astype(np.int64), indices.size - 2)
    linear_fraction = positions - intervals
    flat_indices = intervals + indices.size * np.arange(len(values))[:, None]
    derivatives = _differentiate_locally(values, 1.0)
    change = values.take(flat_indices + 1) - values.take(flat_indices)
    with np.errstate(all="ignore"):
        # The cubic deviates from the chord by t (1 - t) (a + b t). The clipping keeps it monotonic.
        a, end = (
            np.nan_to_num(derivatives.take(flat_indices + k) / change - 1).clip(-0.5, 0.5) for k in (0, 1)
        )
    b = -end - a
    t = linear_fraction
    for _ in range(_NEWTON_STEPS):
        deviation = a + b * t
        weight = t * (1 - t)
        t = t - (t - linear_fraction + weight * deviation) / (1 + (1 - 2 * t) * deviation + weight * b)
    return intervals, t


def _sample_isochores(
    model: Equilibrium, branch: int, knots: Array, rho: Array, cold: Array, w: Array, starts: Indices
) -> tuple[Array, Array, Indices]:
    """Return the entropy and temperature at the energies `cold[:, None] + w`, and the interval of `knots`."""
    function = list(model.branches.values())[branch]
    thermal = _sample_energy(model, function, rho, knots) - cold[:, None]
    first, last = _find_rising_intervals(thermal, starts)
    w_min, w_max = (np.take_along_axis(thermal, index[:, None], axis=1) for index in (first, last))
    nearest_w = np.clip(w, w_min, w_max)
    # Outside these columns, `nearest_w` is constant on every isochore.
    start = np.clip(np.searchsorted(w, w_min.min()) - 1, 0, w.size - 1)
    columns = slice(start, max(np.searchsorted(w, w_max.max()), start) + 1)
    intervals, fractions = _invert_rows(thermal, first, last, nearest_w[:, columns])
    temperature = np.exp(knots[0] + (knots[1] - knots[0]) * (intervals + fractions))
    # The entropy is the minimum over T of (e - A) / T, so the error of T enters at second order.
    free_energy = _evaluate_branch(function, rho, temperature)
    nearest_columns = np.clip(np.arange(w.size) - start, 0, temperature.shape[1] - 1)
    free_energy, temperature, intervals = (
        values.take(nearest_columns, axis=1) for values in (free_energy, temperature, intervals)
    )
    nearest_w = np.maximum(nearest_w, np.finfo(float).tiny)
    entropy = ((cold[:, None] - free_energy) + nearest_w * (1 + np.log(w / nearest_w))) / temperature
    return entropy, temperature, intervals


def sample_layer(
    model: Equilibrium,
    branch: int,
    rows: slice,
    rho: Array,
    cold: Array,
    w: Array,
    stable_temperature: Array,
    temperature_max: float,
) -> Layer:
    """Sample the entropy of `branch` at the energies `cold[:, None] + w`, for the densities `rho[rows]`.

    Each isochore is followed from `stable_temperature` while cv is positive, up to `temperature_max`. Beyond
    that, T is proportional to w, so that every coefficient is finite and T increases with w everywhere.
    """
    density = rho[rows]
    knots = _choose_knots(model, temperature_max)
    starts = np.searchsorted(knots, np.log(stable_temperature[rows]))
    entropy, temperature = np.empty((2, density.size, w.size))
    branches = np.empty(entropy.shape, np.int8)
    isochore_branches = model.find_isochore_branches(density, np.exp(knots))
    row_count = max(_BLOCK_SIZE // max(knots.size, w.size), 1)
    for start in range(0, density.size, row_count):
        block = slice(start, start + row_count)
        entropy[block], temperature[block], intervals = _sample_isochores(
            model, branch, knots, density[block], cold[rows][block], w, starts[block]
        )
        branches[block] = np.take_along_axis(isochore_branches[block], intervals, axis=1)
    varying = np.nonzero(branches == VARYING_BRANCH)
    branches[varying] = model.find_stable_branch(density[varying[0]], temperature[varying])
    low, high = model.temperature_range
    is_in_range = (temperature >= low) & (temperature <= high)
    padding = (rows.start, rho.size - rows.stop), (0, 0)
    return Layer(
        branch,
        rows,
        np.pad(entropy, padding, "edge"),
        np.pad(branches == branch, padding),
        np.pad(is_in_range, padding),
    )
