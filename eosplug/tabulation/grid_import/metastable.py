"""Extrapolation of the vapour and the condensed phase into the dome, where a file has only their mixture.

This makes the spline smooth across the dome's boundary. The common tangent then restores the kink.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.special import exprel

from eosplug.core.state import Array, Mask
from eosplug.tabulation.grid_import.cleaning import CleanGrid
from eosplug.tabulation.grid_import.consistency import NodeValues
from eosplug.tabulation.grid_import.edges import VAPOUR_EXPONENT_BOUNDS, mark_edges
from eosplug.tabulation.grid_import.quadrature import compute_minmod, compute_node_derivatives, fit_power_laws

_CONDENSED_EXPONENT_BOUNDS = 2.0, 12.0  # of P in rho, in Murnaghan's form
# the minimum ratio of an isotherm's modulus at the boundary to that of the next hotter one
_MODULUS_DECAY = 0.5
_MIN_CV_FRACTION = 0.4  # the minimum extrapolated cv, over the isochore's cv at the boundary
_MIN_HEIGHT_FRACTION = 0.2  # of the lowest extrapolation's free energy above the tie line
_MIN_DENSITY_RATIO = 0.65  # to the density at the boundary, below which the condensed free energy is constant
_TEMPERATURE_WEIGHT = 3.0  # of a distance in ln(T), relative to one in ln(rho)
_CURVATURE_RANGE = 0.15  # in ln(rho), beyond which the entropy is extrapolated linearly
_MAX_CV = 2.0  # over the typical cv
_IDEAL_WEIGHT = 0.03  # of the distance from an ideal vapour
_NONIDEAL_WEIGHT = 3.0  # added per unit by which the vapour's exponent is below 1
_MIN_MODULUS_RATIO = 10.0  # to P, of a condensed phase that lies past the maximum density
_FAR_DISTANCE = 1e3  # in ln(rho): gives an isothermal extrapolation negligible weight
_TAPER_RANGE = 0.06  # in ln(T)
_DISTANCE_POWER = 4  # of the inverse-distance weights that blend the two extrapolations


class _Branch(NamedTuple):
    """One phase on one isotherm, at its node nearest to the dome."""

    row: int
    modulus: float
    exponent: float  # of P in rho


def _extrapolate_murnaghan(
    rho: Array, start_rho: float, start: Array, branch: _Branch, entropy_derivatives: Array
) -> Array:
    """Return (A, P, S) at `rho` in Murnaghan's form, from their values `start` at `start_rho`.

    `entropy_derivatives` has the first and second derivatives of S in ln(rho).
    """
    x = np.log(rho / start_rho)
    free_energy, pressure, entropy = start
    _, modulus, exponent = branch
    slope, curvature = entropy_derivatives
    work = (pressure - modulus / exponent) * exprel(-x) + modulus / exponent * exprel((exponent - 1) * x)
    return np.array(
        [
            free_energy + x * work / start_rho,
            pressure + modulus * x * exprel(exponent * x),
            entropy + x * (slope + curvature * x / 2 / (1 + (x / _CURVATURE_RANGE) ** 2)),
        ]
    )


def _extrapolate_branch(
    rho: Array, isotherm: Array, entropy_derivatives: Array, branch: _Branch, is_condensed: bool
) -> tuple[Array, Array]:
    """Return (A, P, S) of `branch` at every `rho`, and the weighted distance in ln(rho) from its node."""
    i = branch.row
    arguments = rho[i], isotherm[:, i], branch, entropy_derivatives[:, i]
    extrapolated = _extrapolate_murnaghan(rho, *arguments)
    distance = np.abs(np.log(rho / rho[i]))
    if is_condensed:  # far from its node, a condensed phase has only its cohesive energy
        limit = _extrapolate_murnaghan(rho[i : i + 1] * _MIN_DENSITY_RATIO, *arguments)
        is_far = rho < rho[i] * _MIN_DENSITY_RATIO
        extrapolated[:, is_far] = limit * [[1], [0], [1]]
        distance[is_far] = _FAR_DISTANCE
    else:  # Murnaghan's form is exact for an ideal gas
        distance *= min(_NONIDEAL_WEIGHT * (1 - branch.exponent) + _IDEAL_WEIGHT, 1.0)
    return extrapolated, distance


def _compute_entropy_derivatives(rho: Array, entropy: Array, is_excluded: Mask) -> Array:
    """Return the first and second derivatives of `entropy` in ln(rho), as [order, rho, T]."""
    slopes = compute_node_derivatives(fit_power_laws(rho, entropy, is_excluded), is_excluded)
    curvatures = np.where(is_excluded, np.nan, np.diff(slopes, axis=0) / np.diff(np.log(rho))[:, None])
    return np.array([slopes, np.pad(compute_minmod(curvatures[:-1], curvatures[1:]), ((0, 2), (0, 0)))])


def _find_branches(clean: CleanGrid, pressure: Array) -> Iterator[tuple[int, list[_Branch]]]:
    """Yield the index and the branches, condensed first, of each isotherm with a plateau, hottest first."""
    rho = clean.grid.rho
    dome = clean.dome
    is_excluded = mark_edges(clean.is_mixture)[0]
    power_laws = fit_power_laws(rho, pressure, is_excluded)
    moduli = compute_node_derivatives(power_laws, is_excluded)
    modulus = 0.0
    for j in np.flatnonzero(np.isfinite(dome.plateau_pressure))[::-1]:
        stop = dome.vapour_stop[j]
        start = dome.condensed_start[j]
        plateau = max(dome.plateau_pressure[j], 0.0)
        branches = []
        if start > 0:
            # The boundary lies in the last edge, even where a melting band hides the modulus beside it.
            chord = (pressure[start, j] - plateau) / np.log(rho[start] / rho[start - 1])
            if start < rho.size - 1:
                min_modulus = _MODULUS_DECAY * modulus
            else:
                min_modulus = max(modulus, _MIN_MODULUS_RATIO * plateau)
            modulus = max(moduli[start, j], chord, min_modulus)
            exponent = np.clip(power_laws.exponents[min(start, rho.size - 2), j], *_CONDENSED_EXPONENT_BOUNDS)
            branches.append(_Branch(start, modulus, exponent))
        if stop > 0 and (vapour_pressure := pressure[stop - 1, j]) > 0:
            exponent = np.clip(moduli[stop - 1, j] / vapour_pressure or 1.0, *VAPOUR_EXPONENT_BOUNDS)
            branches.append(_Branch(stop - 1, exponent * vapour_pressure, exponent))
        yield int(j), branches


def _extrapolate_isotherms(clean: CleanGrid, values: Array) -> tuple[Array, Array, Array]:
    """Return (A, P, S) of the branch with the lower A, its distance in ln(rho), and the tie line."""
    rho = clean.grid.rho
    dome = clean.dome
    is_mixture = clean.is_mixture
    entropy_derivatives = _compute_entropy_derivatives(rho, values[2], mark_edges(is_mixture)[0])
    lowest = np.zeros_like(values)
    lowest[0] = np.inf
    distances = np.full(values.shape[1:], np.inf)
    tie_line = np.full_like(values, -np.inf)
    for j, branches in _find_branches(clean, values[1]):
        plateau = max(dome.plateau_pressure[j], 0.0)
        for branch in branches:
            is_condensed = branch.row == dome.condensed_start[j]
            extrapolated, distance = _extrapolate_branch(
                rho, values[..., j], entropy_derivatives[..., j], branch, is_condensed
            )
            is_lower = extrapolated[0] < lowest[0, :, j]
            lowest[:, is_lower, j] = extrapolated[:, is_lower]
            distances[is_lower, j] = distance[is_lower]
            if branch is branches[0]:
                gibbs = np.where(is_mixture[:, j], extrapolated[0], values[0, :, j]) + plateau / rho
                rows = slice(dome.vapour_stop[j], None) if is_condensed else slice(dome.condensed_start[j])
                tie_line[:, :, j] = gibbs[rows].min() - plateau / rho, plateau + 0 * rho, extrapolated[2]
    return lowest, distances, tie_line


def _extrapolate_isochores(clean: CleanGrid, values: Array) -> tuple[Array, Array, Array]:
    """Return (A, P, S) from the next hotter pure node, its distance in ln(T), and a bound on A."""
    t = clean.grid.temperature
    is_mixture = clean.is_mixture
    is_excluded = mark_edges(is_mixture)[1].T
    pressure_slopes, cv = (
        compute_node_derivatives(fit_power_laws(t, field.T, is_excluded), is_excluded).T
        for field in values[1:]
    )
    hotter = np.minimum.accumulate(np.where(is_mixture, t.size, np.arange(t.size))[:, ::-1], axis=1)[:, ::-1]
    has_hotter = hotter < t.size
    hotter = np.minimum(hotter, t.size - 1)
    free_energy, pressure, entropy, pressure_slope, cv = (
        np.take_along_axis(field, hotter, axis=1) for field in (*values, pressure_slopes, np.maximum(cv, 0.0))
    )
    x = np.log(t / t[hotter])
    tangent = free_energy - entropy * (t - t[hotter])
    thermal_term = cv * (t - t[hotter] - t * x)
    extrapolated = np.array(
        [tangent + thermal_term, pressure + pressure_slope * np.expm1(x), entropy + cv * x]
    )
    bound = tangent + _MIN_CV_FRACTION * thermal_term * np.minimum(
        _MAX_CV * clean.typical_cv / (cv + 1e-300), 1.0
    )
    distance = -x
    if is_mixture[:, -1].any():  # taper the weight toward the rows that lie wholly in the dome
        distance = distance / np.clip(np.log(t[-1] / t[hotter]) / _TAPER_RANGE, 1e-6, 1.0) ** 2
    return extrapolated, np.where(has_hotter, distance, np.inf), np.where(has_hotter, bound, np.inf)


def _compute_chords(clean: CleanGrid, values: Array, tie_line: Array) -> Array:
    """(A, P, S) on the chord between the two branches of each isotherm, or `line` where it has only one."""
    volume = 1 / clean.grid.rho
    dome = clean.dome
    chords = tie_line.copy()
    for j in np.flatnonzero((dome.vapour_stop > 0) & (dome.condensed_start < volume.size)):
        vapour_row = dome.vapour_stop[j] - 1
        condensed_row = dome.condensed_start[j]
        slopes = (values[:, vapour_row, j] - values[:, condensed_row, j]) / (
            volume[vapour_row] - volume[condensed_row]
        )
        chords[:, :, j] = values[:, condensed_row, j, None] + slopes[:, None] * (
            volume - volume[condensed_row]
        )
        chords[1, :, j] = -slopes[0]
    return chords


def _limit_slopes(x: Array, values: Array, slopes: Array) -> Array:
    """Clip `slopes` along axis 0 to the interval between the two secants adjacent to each node."""
    secants = np.pad(np.diff(values, axis=0) / np.diff(x)[:, None], ((1, 1), (0, 0)), constant_values=np.nan)
    before, after = (
        np.where(np.isnan(adjacent), slopes, adjacent) for adjacent in (secants[:-1], secants[1:])
    )
    return np.clip(slopes, np.minimum(before, after), np.maximum(before, after))


def extend_into_dome(clean: CleanGrid, nodes: NodeValues, weights: Array) -> NodeValues:
    """`nodes`, with each mixture replaced by a metastable state that lies above the tie line.

    Each row keeps the fraction `weights` of its height above that line.
    """
    is_mixture = clean.is_mixture
    values = np.array(nodes)
    if not is_mixture.any():
        return nodes
    isothermal, isothermal_distance, tie_line = _extrapolate_isotherms(clean, values)
    isochoric, isochoric_distance, bound = _extrapolate_isochores(clean, values)
    with np.errstate(all="ignore"):
        weight = 1 / (1 + (_TEMPERATURE_WEIGHT * isochoric_distance / isothermal_distance) ** _DISTANCE_POWER)
        blended = np.where(weight == 1, isochoric, isothermal + weight * (isochoric - isothermal))
        upper = np.minimum(isothermal[0], bound)
        floor = np.minimum(upper, tie_line[0] + _MIN_HEIGHT_FRACTION * (upper - tie_line[0]))
        blended[0] = np.minimum(np.fmax(blended[0], floor), bound)
        chord = _compute_chords(clean, values, tie_line)
        blended = np.where(np.isfinite(chord), chord + weights[:, None] * (blended - chord), blended)
    is_extrapolated = is_mixture & np.isfinite(blended).all(axis=0)
    free_energy, pressure, entropy = np.where(is_extrapolated, blended, values)
    pressure = np.where(is_mixture, -_limit_slopes(1 / clean.grid.rho, free_energy, -pressure), pressure)
    entropy = np.where(
        is_mixture, -_limit_slopes(clean.grid.temperature, free_energy.T, -entropy.T).T, entropy
    )
    return NodeValues(free_energy, pressure, entropy)
