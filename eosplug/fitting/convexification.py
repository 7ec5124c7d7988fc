"""Tabulate the convex hull of a free energy, which restores thermodynamic stability."""

from typing import NamedTuple

import numpy as np
from scipy.ndimage import gaussian_filter1d, median_filter

from eosplug.core.errors import EosError
from eosplug.core.metadata import MetadataMixin
from eosplug.core.reference_states import find_ambient_state
from eosplug.core.state import Array
from eosplug.core.units import AMBIENT_TEMPERATURE, REDUCED
from eosplug.fitting.samples import StateBox
from eosplug.models import Model
from eosplug.models.table_model import TableModel
from eosplug.table.eos import Eos
from eosplug.table.phase_map import PhaseMap
from eosplug.tabulation.build import TableSpec, build_table, create_eos
from eosplug.tabulation.convexity import UnstableError
from eosplug.tabulation.from_model import compute_phase_map
from eosplug.tabulation.guess_tables import append_guess_tables
from eosplug.tabulation.isochores import stabilize_free_energy
from eosplug.tabulation.legendre import convexify_rows
from eosplug.tabulation.resolution import PiecewiseResolution

_CONDENSED_CELL_COUNT = 600  # above the cavitation density: a relative width of about 3e-3 in a metal
_DENSITY_RESOLUTION_BOUNDS = (48, 400)  # condensed cells per unit of ln(rho)
_VAPOUR_RESOLUTION = 24.0  # cells per unit of ln(rho), far below the cavitation density
_EXPANDED_RESOLUTION = 128.0  # the same, within `_EXPANDED_DENSITY_RATIO` of the cavitation density
_EXPANDED_DENSITY_RATIO = 8
_THERMAL_RESOLUTION = 80  # cells per logarithmic unit of the thermal axis
_MAX_PHASE_MAP_DENSITIES = 800
_PHASE_MAP_RESOLUTION = 64  # temperatures per unit of ln(T), and their minimum count
_MAX_PHASE_MAP_TEMPERATURES = 400
_MIN_CV_FRACTION = 0.05  # of the typical cv at the same temperature
_TYPICAL_CURVATURE_QUANTILE = 0.25
_MIN_CURVATURE_FRACTION = 0.01  # of the running median of the absolute curvature


class _Regularization(NamedTuple):
    """The regularization applied in one attempt at a stable table."""

    ideal_gas_fraction: float  # this fraction of the ideal-gas pressure is added
    min_modulus_fraction: float = 0.0  # floor on the condensed bulk modulus, relative to its typical value
    gaussian_sigma: float = 0.0  # in temperature steps; spreads a kink over several cells
    smoothing_width: float = 1.0
    regularize_all: bool = False


# Tried in order until every cell is stable.
_REGULARIZATIONS = (
    _Regularization(1e-5),
    _Regularization(1e-4),
    _Regularization(1e-3, 0.01, gaussian_sigma=2.0),
    _Regularization(1e-3, 0.01, gaussian_sigma=5.0, smoothing_width=2.0),
    _Regularization(1e-3, 0.01, gaussian_sigma=2.0, regularize_all=True),
)


def build_convex_table(
    model: Model, region: StateBox, phase_source: Model | None = None, strict: bool = True
) -> Eos:
    """Tabulate the convex hull of `model` over `region`, with the phase labels of `phase_source`.

    T and cv are positive in every cell, and so is c^2 if `strict`. The resolution is fixed, because an error
    estimate is meaningless where the hull departs from the model.
    """
    for regularization in _REGULARIZATIONS:
        source = _RegularizedHull(model, region, regularization)
        try:
            built = build_table(
                source,
                TableSpec(
                    _choose_density_resolution(source),
                    PiecewiseResolution.create_uniform(_THERMAL_RESOLUTION),
                    regularization.smoothing_width,
                    regularization.regularize_all,
                ),
            )
        except UnstableError:
            continue
        if built.soft_fraction == 0 or not strict:
            phases = (
                None if phase_source is None else _build_region_phase_map(phase_source, region, built.rho)
            )
            data = append_guess_tables(built.data, source.cavitation_density)
            return create_eos(source, data, {"soft_share": built.soft_fraction}, phases)
    raise EosError(
        f"Cannot convexify {model.name} over rho={region.rho}, temperature={region.temperature}: "
        f"cv or c^2 is not positive after {len(_REGULARIZATIONS)} regularization attempts. "
        "Narrow `rho` or `temperature`, or increase `steps`."
    )


def build_surrogate_table(model: Model, region: StateBox) -> TableModel:
    """Return an unlabelled table of `model`, for searches that need hundreds of evaluations."""
    if isinstance(model, TableModel):
        return model
    return TableModel(build_convex_table(model, region, strict=False))


def build_hugoniot_table(model: Model, region: StateBox) -> TableModel | None:
    """Return a surrogate table for Hugoniot searches, or None if the ambient state is outside `region`."""
    if model.units is REDUCED or not region.temperature[0] <= AMBIENT_TEMPERATURE <= region.temperature[1]:
        return None
    table = build_surrogate_table(model, region)
    ambient = find_ambient_state(table)
    return table if ambient and region.rho[0] <= ambient.rho <= region.rho[1] else None


class _RegularizedHull(MetadataMixin):
    """The convex hull of a model's free energy, with lower bounds on cv and the sound speed.

    An unconstrained hull would replace each unstable interval by a linear segment, where one of them is zero.
    """

    def __init__(self, model: Model, region: StateBox, regularization: _Regularization) -> None:
        self._set_metadata(
            model.metadata,
            rho_range=region.rho,
            temperature_range=region.temperature,
            cavitation_density=region.find_cavitation_density(model),
        )
        self._model = model
        self._regularization = regularization

    def evaluate_free_energy_grid(self, rho: Array, temperature: Array, /) -> Array:
        energy = self._model.evaluate_free_energy_grid(rho, temperature)
        cavitation_density = self.cavitation_density
        if not np.isfinite(energy).all():
            return energy
        curvatures = _estimate_typical_curvatures(temperature, -energy)
        energy = -_compute_strongly_convex_hull(temperature, -energy, _MIN_CV_FRACTION * curvatures)
        gas_fraction, modulus_fraction, sigma, *_ = self._regularization
        if modulus_fraction:
            is_condensed = rho >= (cavitation_density or 0.0)
            volume = 1 / rho[is_condensed]
            isotherms = energy[is_condensed].T
            energy[is_condensed] = _compute_strongly_convex_hull(
                volume, isotherms, modulus_fraction * _estimate_typical_curvatures(volume, isotherms)
            ).T
        condensed_count = int(np.sum(rho >= (cavitation_density or np.inf)))
        energy = stabilize_free_energy(
            energy.T, temperature, 1 / rho, condensed_count, cavitation_density is not None
        ).T
        if sigma:
            energy = _smooth_in_temperature(energy, sigma)
        gas_constant = np.median(curvatures / np.diff(np.log(temperature))[1:]) / 3  # Dulong-Petit
        log_density = np.log(rho / (cavitation_density or rho[0]))[:, None]
        return energy + gas_fraction * gas_constant * temperature * log_density


def _smooth_in_temperature(energy: Array, sigma: float) -> Array:
    """Gaussian-filter `energy[rho, T]` along T, extrapolating each end with its median curvature."""
    radius = int(4 * sigma) + 1
    ramp = np.arange(radius, 0, -1) ** 2
    padded = np.pad(energy, ((0, 0), (radius, radius)), "reflect", reflect_type="odd")
    curvatures = np.diff(energy, 2)
    padded[:, :radius] += np.median(curvatures[:, 0]) * ramp
    padded[:, -radius:] += np.median(curvatures[:, -1]) * ramp[::-1]
    return gaussian_filter1d(padded, sigma, axis=1)[:, radius:-radius]


def _estimate_typical_curvatures(x: Array, rows: Array) -> Array:
    """Return the lower quartile over `rows` of the slope increment at each interior `x`, made positive."""
    curvatures = np.quantile(np.diff(np.diff(rows) / np.diff(x)), _TYPICAL_CURVATURE_QUANTILE, axis=0)
    return np.maximum(
        curvatures, _MIN_CURVATURE_FRACTION * median_filter(np.abs(curvatures), 1 + len(curvatures) // 4)
    )


def _compute_strongly_convex_hull(x: Array, rows: Array, curvatures: Array) -> Array:
    """Return the greatest minorant of each row whose slope increments are at least `curvatures`."""
    quadratic = np.r_[0.0, np.cumsum(np.r_[0.0, np.cumsum(curvatures)] * np.diff(x))]
    remainder = np.ascontiguousarray(rows - quadratic)
    convexify_rows(x, remainder)
    return remainder + quadratic


def _choose_density_resolution(source: _RegularizedHull) -> PiecewiseResolution:
    cavitation_density = source.cavitation_density
    rho_min, rho_max = source.rho_range
    resolution = float(
        np.clip(
            _CONDENSED_CELL_COUNT / np.log(rho_max / (cavitation_density or rho_min)),
            *_DENSITY_RESOLUTION_BOUNDS,
        )
    )
    if cavitation_density is None:
        return PiecewiseResolution.create_uniform(resolution)
    return PiecewiseResolution(
        np.array([0, cavitation_density / _EXPANDED_DENSITY_RATIO, cavitation_density, np.inf]),
        np.array([_VAPOUR_RESOLUTION, _EXPANDED_RESOLUTION, resolution]),
    )


def _build_region_phase_map(phase_source: Model, region: StateBox, sampled_rho: Array) -> PhaseMap:
    rho = np.unique(sampled_rho[:: 1 + sampled_rho.size // _MAX_PHASE_MAP_DENSITIES])
    temperature_min, temperature_max = region.temperature
    temperature_count = int(
        np.clip(
            _PHASE_MAP_RESOLUTION * np.log(temperature_max / temperature_min),
            _PHASE_MAP_RESOLUTION,
            _MAX_PHASE_MAP_TEMPERATURES,
        )
    )
    return compute_phase_map(
        phase_source, rho, np.geomspace(temperature_min, temperature_max, temperature_count)
    )
