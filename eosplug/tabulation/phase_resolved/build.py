"""Building a phase-resolved table to a tolerance."""

import contextlib
import functools
from collections.abc import Callable

import numpy as np

from eosplug.core.state import Array
from eosplug.models.equilibrium.model import Equilibrium
from eosplug.table import layout
from eosplug.tabulation.convexity import UnstableError
from eosplug.tabulation.mesh import count_corners
from eosplug.tabulation.phase_resolved.assembly import assemble_table
from eosplug.tabulation.phase_resolved.curves import Knots, compute_knots
from eosplug.tabulation.phase_resolved.refinement import refine_resolution
from eosplug.tabulation.phase_resolved.sampling import Samples, find_stable_states, sample_phases
from eosplug.tabulation.phase_resolved.tie_lines import (
    TieLines,
    choose_knots,
    find_temperature_extrema,
    find_transitions,
    sample_tie_lines,
)
from eosplug.tabulation.resolution import PiecewiseResolution
from eosplug.tabulation.table_array import get_volume_scale

Sampler = Callable[[PiecewiseResolution, PiecewiseResolution], Samples]
DEFAULT_TOLERANCE = 1e-4
_PILOT_RESOLUTION = 12  # in cells per unit of ln(rho) and ln(w)
# On the tolerance, in each round. The first mesh only has to resolve the fourth derivatives.
_ROUND_FACTORS = (3.0, 1.0)
_MAX_CURVE_RESOLUTION = 4.0  # of the coexistence curves, relative to that at the default tolerance
_MIN_RELAXATION_FACTOR = 1.5  # of the tolerance, in each step toward a table within the size limit
_MAX_TOLERANCE = 1.0
_SIZE_EXPONENT = 1.5  # errors fall as this power of the size
# The maximum error is usually below the tolerance by the factor `_ERROR_MARGIN`. A default table is coarsened
# by up to that factor if that brings it near `_PREFERRED_BYTES`, which is 8 MB with the guess tables.
_PREFERRED_BYTES = 6.3e6
_ERROR_MARGIN = 1.6
_SIZE_MARGIN = 1.2  # on the relaxation that the preferred size needs
_STRIP_OVERHEAD = 1.25  # the ratio of stored to used coefficients
_BYTES_PER_NUMBER = 8
_BYTES_PER_CELL_TYPE = 2


def _estimate_bytes(
    samples: Samples, density_resolution: PiecewiseResolution, w_resolution: PiecewiseResolution
) -> float:
    """The size of the spline and its cell map at a new resolution, on the patches of `samples`."""
    mesh = samples.mesh
    rows, columns = (
        np.maximum(np.ceil(values * np.diff(axis.edges) / axis.edges[:-1]), 4) + 3
        for axis, values in ((mesh.u, density_resolution.values[::-1]), (mesh.w, w_resolution.values))
    )
    row_weights, column_weights = (
        (counts / np.bincount(axis.cell_patches))[axis.cell_patches]
        for axis, counts in ((mesh.u, rows), (mesh.w, columns))
    )
    is_used = sum(count_corners(mesh, layer.is_stable & layer.is_in_range) > 0 for layer in samples.layers)
    coefficient_count = _STRIP_OVERHEAD * row_weights @ is_used @ column_weights
    return _BYTES_PER_NUMBER * coefficient_count + _BYTES_PER_CELL_TYPE * rows.sum() * columns.sum()


def _sample_pilot(
    model: Equilibrium, all_tie_lines: list[TieLines], all_knots: list[Knots]
) -> tuple[Sampler, Samples]:
    """Return the sampler whose cold curve gives the smaller table, and its coarse samples."""
    states_by_region = find_stable_states(model, all_knots)
    candidates = []
    for is_isothermal in (False, True)[int(model.has_false_loops) : 1 + (len(model.branches) == 1)]:
        sampler = functools.partial(sample_phases, model, states_by_region, all_knots, is_isothermal)
        with contextlib.suppress(UnstableError):
            samples = sampler(
                PiecewiseResolution.create_uniform(_PILOT_RESOLUTION),
                PiecewiseResolution.create_uniform(_PILOT_RESOLUTION),
            )
            resolutions = refine_resolution(
                samples, all_tie_lines, get_volume_scale(model), DEFAULT_TOLERANCE
            )
            candidates.append((_estimate_bytes(samples, *resolutions), sampler, samples))
    if not candidates:
        raise UnstableError(f"{model.name} has no finite, rising energy around its temperature range.")
    return min(candidates, key=lambda candidate: candidate[0])[1:]


def build_resolved_table(model: Equilibrium, tolerance: float, max_bytes: float) -> Array:
    """Build the table whose maximum error in P and T is within `tolerance`, or the best in `max_bytes`."""
    volume_scale = get_volume_scale(model)
    transitions = find_transitions(model)
    extrema = find_temperature_extrema(transitions)
    pilot = None
    while tolerance <= _MAX_TOLERANCE:
        curve_resolution = min(np.cbrt(DEFAULT_TOLERANCE / tolerance), _MAX_CURVE_RESOLUTION)
        all_tie_lines = [
            sample_tie_lines(transition, choose_knots(transition, curve_resolution))
            for transition in transitions
        ]
        all_knots = [compute_knots(tie_lines, volume_scale) for tie_lines in all_tie_lines]
        curve_bytes = (
            _BYTES_PER_NUMBER
            * (layout.SEGMENT_SIZE + len(layout.INPUT_NAMES) * layout.KEY_SIZE)
            * sum(len(knots.u) for knots in all_knots)
        )
        sampler, samples = pilot = pilot or _sample_pilot(model, all_tie_lines, all_knots)
        for round_factor in _ROUND_FACTORS:
            resolutions = refine_resolution(samples, all_tie_lines, volume_scale, round_factor * tolerance)
            size = curve_bytes + _estimate_bytes(samples, *resolutions)
            if size > max_bytes:
                break
            samples = sampler(*resolutions)
        else:
            data = assemble_table(model, samples, all_tie_lines, extrema, tolerance)
            factor = (data.nbytes / _PREFERRED_BYTES) ** _SIZE_EXPONENT
            if tolerance == DEFAULT_TOLERANCE and 1 < factor < _ERROR_MARGIN**2:
                relaxed = tolerance * min(_SIZE_MARGIN * factor, _ERROR_MARGIN)
                samples = sampler(*refine_resolution(samples, all_tie_lines, volume_scale, relaxed))
                data = assemble_table(model, samples, all_tie_lines, extrema, relaxed)
            if (size := data.nbytes) <= max_bytes:
                return data
        tolerance *= max((size / max_bytes) ** _SIZE_EXPONENT, _MIN_RELAXATION_FACTOR)
    raise UnstableError(f"The phases of {model.name} do not fit in max_megabytes = {max_bytes / 1e6:g}.")
