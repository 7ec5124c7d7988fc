"""Turn the final state of a fit into estimates, comparisons, notes and draws."""

from collections.abc import Iterator, Sequence

import numpy as np

from eosplug.core.catalog import get_parameter_quantity
from eosplug.core.closure import Closure
from eosplug.core.errors import EosError
from eosplug.core.state import Array
from eosplug.core.units import SESAME
from eosplug.fitting.arguments import MAX_SEED, validate_integer
from eosplug.fitting.experiments.ensembles import MAX_MEMBERS, name_member, tabulate_draws
from eosplug.fitting.experiments.observables import Prediction
from eosplug.fitting.experiments.posterior import compute_band
from eosplug.models import Model
from eosplug.models.parametric import Analytic
from hydro.calibration.constant_variable import PRESSURE_KEYS
from hydro.calibration.records import Trace
from hydro.calibration.results import BAND_LEVEL, Estimate, Member, RecordComparison
from hydro.calibration.solver import RecordSolver
from hydro.calibration.unknowns import Unknowns
from hydro.case.definition import Case

_MAX_SPREAD_RATIO = 0.8  # of the posterior to the prior, above which the data say little
_MAX_PRIOR_DEVIATION = 3.0  # in its standard deviations
_MAX_RELATIVE_RMS = 0.05  # of the peak velocity
_MAX_UNUSED_FRACTION = 0.1  # of a record's duration


def _build_estimate(
    start: float, log_factor: float, variance: float, log_spread: float, unit: str
) -> Estimate:
    band = compute_band(
        Prediction(np.array([log_factor]), np.ones((1, 1))), np.array([[variance]]), BAND_LEVEL
    )
    value, *bounds = (start * np.exp(np.ravel(band))).tolist()
    is_constrained = bool(np.sqrt(variance) < _MAX_SPREAD_RATIO * log_spread)
    return Estimate(
        start, value, min(bounds), max(bounds), unit, is_constrained, float(log_factor / log_spread)
    )


def _get_parameter_unit(model: Model, key: str) -> str:
    """Return the SESAME unit of `model`'s parameter `key`, or the system's name if that has no label."""
    labels = SESAME.labels | {"cv": SESAME.labels["entropy"], "number": ""}
    try:
        return labels[get_parameter_quantity(model.form if isinstance(model, Analytic) else model.name, key)]
    except (EosError, KeyError):
        return "SESAME units"


def summarize_parameters(
    unknowns: Unknowns, solver: RecordSolver, cases: Sequence[Case]
) -> dict[str, Estimate]:
    """Return the estimate of each named parameter and constant."""
    estimates = {}
    for eos, indices in zip(unknowns.equations, unknowns.eos_slices, strict=True):
        weights = eos.compute_weights(solver.vector[indices])
        variances = eos.compute_weight_covariance(solver.covariance[indices, indices]).diagonal()
        for index, (key, (start, log_spread)) in enumerate(eos.family.parameter_priors.items()):
            estimates[f"{eos.material}.{key}"] = _build_estimate(
                start, weights[index], variances[index], log_spread, _get_parameter_unit(eos.family.base, key)
            )
    for index, constant in enumerate(unknowns.constants, unknowns.constant_slice.start):
        spread = constant.log_spread
        name = f"{constant.material}.{constant.key}"
        estimates[f"{constant.material}.strength.{constant.key}" if name in estimates else name] = (
            _build_estimate(
                constant.start,
                spread * solver.vector[index],
                spread**2 * solver.covariance[index, index],
                spread,
                cases[0].labels["pressure"] if constant.key in PRESSURE_KEYS else "",
            )
        )
    return estimates


def compare_records(
    solver: RecordSolver, initial_traces: list[Trace], traces: list[Trace], tracers: Sequence[str]
) -> list[RecordComparison]:
    """Return each record beside its simulations before and after the fit."""
    comparisons = []
    offset_errors = solver.offset_spreads * np.sqrt(solver.covariance.diagonal()[-len(traces) :])
    for index, (measurement, windows) in enumerate(zip(solver.measurements, solver.windows, strict=True)):
        offset = float(solver.offsets[index])
        before, after = initial_traces[index], traces[index]
        prediction = Prediction(windows.average_trace(after, offset), solver.jacobians[index])
        comparisons.append(
            RecordComparison(
                measurement.label,
                str(tracers[index]),
                offset,
                float(offset_errors[index]),
                measurement.trace,
                Trace(before.time + offset, before.velocity),
                Trace(after.time + offset, after.velocity),
                windows.centers,
                windows.measured,
                windows.average_trace(before, offset),
                *compute_band(prediction, solver.covariance, BAND_LEVEL),
            )
        )
    return comparisons


def describe_equations(unknowns: Unknowns, cases: Sequence[Case]) -> list[str]:
    """Return a line for each changed equation of state, and for each material that shares constants."""
    lines = [] if unknowns.equations else ["No equation of state was changed."]
    for index, eos in enumerate(unknowns.equations):
        names = {
            name: None for case in cases for name, k in unknowns.match_equations(case).items() if k == index
        }
        change = "new parameters" if eos.family.parameter_priors else "a local correction"
        lines.append(f"The equation of state of {' and '.join(names)} has {change}.")
    shared: dict[str, dict[str, None]] = {}
    for case in cases:
        for (name, key), index in unknowns.match_constants(case).items():
            if name != (owner := unknowns.constants[index].material):
                shared.setdefault(name, {})[f"{owner}.{key}"] = None
    return lines + [f"{name} shares {', '.join(keys)}." for name, keys in shared.items()]


def describe_corrections(unknowns: Unknowns, solver: RecordSolver, models: dict[str, Model]) -> list[str]:
    """Return the notes on each local correction's stability, and a warning if it is implausibly large."""
    notes = []
    for eos, indices in zip(unknowns.equations, unknowns.eos_slices, strict=True):
        if eos.family.parameter_priors:
            continue
        notes += vars(models[eos.material])["report"].notes[len(eos.family.prior.notes) :]
        if (deviation := np.abs(solver.vector[indices]).max()) > _MAX_PRIOR_DEVIATION:
            notes.append(
                f"The correction of {eos.material} is {deviation:.1f} prior standard deviations. It may "
                "absorb an error of the strength model, so do not trust it beyond the records' pressures."
            )
    return notes


def describe_problems(estimates: dict[str, Estimate], comparisons: list[RecordComparison]) -> list[str]:
    """Return a note for each result that should not be taken at face value."""
    notes = []
    for name, estimate in estimates.items():
        if not estimate.is_constrained:
            notes.append(f"The data hardly constrain {name}, so its interval is nearly the prior's.")
        if abs(estimate.prior_deviation) > _MAX_PRIOR_DEVIATION:
            notes.append(
                f"{name} moved {abs(estimate.prior_deviation):.1f} prior standard deviations. "
                "Widen its percentage, or vary what it compensates for."
            )
    for record in comparisons:
        time = record.measured.time
        if (end := record.after.time[-1]) < time[-1] - _MAX_UNUSED_FRACTION * np.ptp(time):
            notes.append(f"{record.label} is used only up to {end:.4g} us, where its simulation ends.")
        if (ratio := record.rms_after / np.abs(record.measured_averages).max()) > _MAX_RELATIVE_RMS:
            notes.append(
                f"{record.label} still differs by {ratio:.0%} of its peak. Check the case's thicknesses, "
                "velocity and materials, and the unit of the time."
            )
    return notes


class JointPosterior:
    """The final distribution of all the unknowns, with the `tables` of its mode."""

    def __init__(
        self, unknowns: Unknowns, solver: RecordSolver, tables: Sequence[Closure], units: str
    ) -> None:
        self._unknowns = unknowns
        self._tables = tables
        self._units = units
        count = len(solver.coefficients)
        self._mean: Array = solver.coefficients
        self._root = np.linalg.cholesky(solver.covariance[:count, :count])

    def build_case(self, case: Case) -> Case:
        if case.units != self._units:
            raise EosError(f"The case has `units` {case.units!r}, but the fit has {self._units!r}.")
        return self._unknowns.make_case_builder(case)(self._tables, self._mean)

    def draw_members(self, count: int, seed: int) -> Iterator[Member]:
        validate_integer("members", count, 1, MAX_MEMBERS)
        validate_integer("seed", seed, 0, MAX_SEED)
        rng = np.random.default_rng(seed)
        draws = self._mean + rng.standard_normal((count, len(self._mean))) @ self._root.T
        unknowns = self._unknowns
        tables = {}
        for eos, indices in zip(unknowns.equations, unknowns.eos_slices, strict=True):
            weights = eos.draw_weights(draws[:, indices], rng)
            tables[eos.material] = tabulate_draws(eos.family.origin, eos.family.prior.parameters, weights)
        return (
            Member(
                name_member(number),
                {material: next(members)[1] for material, members in tables.items()},
                {
                    f"{constant.material}.{constant.key}": constant.compute_value(coefficient)
                    for constant, coefficient in zip(unknowns.constants, draw, strict=True)
                },
            )
            for number, draw in enumerate(draws[:, unknowns.constant_slice], 1)
        )
