"""The stages of a fit to records, from its inputs to its result."""

import contextlib
from collections.abc import Mapping, Sequence

import numpy as np

import eosplug
from eosplug.core.errors import EosError, make_unknown_name_error
from eosplug.core.units import REDUCED, get_unit_system
from eosplug.fitting.experiments.data import ExperimentSources
from eosplug.progress import log_progress
from hydro.calibration import summary
from hydro.calibration.alignment import align_record
from hydro.calibration.records import Measurement, Record, read_measurement
from hydro.calibration.results import RecordFit
from hydro.calibration.selection import UnknownSelector, find_sample
from hydro.calibration.simulations import MEDIUM, TracerLocation, simulate_traces
from hydro.calibration.solver import STAGES, RecordSolver
from hydro.case import validation
from hydro.case.case_file import read_case
from hydro.case.definition import Case

MAX_RECORD_COUNT = 100
MAX_VARIED_COUNT = 200
_MAX_TABULATIONS = 4
_TIGHTENED_NOTE = "The best correction gave no stable table, so its prior was halved and the fit repeated."
# In posterior standard deviations: the step for which a new table is built, and one that is reported.
_MIN_TABLE_STEP = 1.0
_MAX_REMAINING_STEP = 3.0


def run_fit(
    records: Sequence[Record],
    vary: Mapping[str, float] | None,
    material: str | None,
    timing_error: float | None,
    sources: ExperimentSources,
) -> RecordFit:
    """Fit as `fit_records` describes."""
    validation.validate_count("`records`", len(records), MAX_RECORD_COUNT)
    validation.validate_count("`vary`", len(vary or ()), MAX_VARIED_COUNT)
    if timing_error is not None:
        validation.validate_number("timing_error", timing_error, above=0)
    cases, locations = _locate_tracers(records)
    measurements = [read_measurement(record, sources.units, sources.columns) for record in records]
    initial_traces = simulate_traces(cases, locations, MEDIUM)
    measurements, offsets = map(list, zip(*map(align_record, measurements, initial_traces), strict=True))
    sample = material or find_sample(cases[0], cases[0].tracers[locations[0].tracer])
    selector = UnknownSelector(cases, sources, _estimate_max_speed(cases, measurements))
    corrects_sample = vary is None or material is not None or not sources.is_empty
    unknowns = selector.select_unknowns(vary, sample, corrects_sample)
    solver = RecordSolver(cases, locations, measurements, unknowns, np.array(offsets), timing_error)

    for number, stage in enumerate(STAGES, 1):
        log_progress(f"Fitting the records: stage {number} of {len(STAGES)}.")
        solver.run_stage(stage)
    notes = list(selector.notes)
    # The result is judged with its own table, which differs from a trial closure off the reference path.
    for attempt in range(1, _MAX_TABULATIONS + 1):
        log_progress("Simulating the records with the fitted materials.")
        models = {
            eos.material: eos.build_result(solver.vector[indices], solver.covariance[indices, indices])
            for eos, indices in zip(unknowns.equations, unknowns.eos_slices, strict=True)
        }
        tables = [eosplug.load(model, cases[0].units) for model in models.values()]
        previous_step = solver.remaining_step
        traces = solver.include_tables(tables)
        if solver.do_tables_disagree:
            if attempt == _MAX_TABULATIONS:
                raise EosError(
                    "No stable equation of state reproduces the fitted records. "
                    "Check the case's thicknesses and velocity, or name the parameters to vary."
                )
            for indices in unknowns.eos_slices:
                solver.tighten_prior(indices)
            notes.append(_TIGHTENED_NOTE)
            continue
        if attempt == _MAX_TABULATIONS or solver.remaining_step < previous_step + _MIN_TABLE_STEP:
            break
        previous_vector = solver.vector
        solver.take_steps()
        if solver.vector is previous_vector:
            break

    estimates = summary.summarize_parameters(unknowns, solver, cases)
    comparisons = summary.compare_records(solver, initial_traces, traces, [x.tracer for x in records])
    notes += summary.describe_problems(estimates, comparisons)
    notes += summary.describe_corrections(unknowns, solver, models)
    if (step := solver.remaining_step) > _MAX_REMAINING_STEP:
        notes.append(
            f"The fit stalled {step:.3g} standard deviations from its optimum, and its intervals include "
            "that distance. Start from the fitted values, or use more cells."
        )
    if not models:
        with contextlib.suppress(EosError):  # a closure with no free energy has no model file
            models = {sample: selector.load_model(sample)}
    return RecordFit(
        models,
        estimates,
        comparisons,
        summary.describe_equations(unknowns, cases) + notes,
        summary.JointPosterior(unknowns, solver, tables, cases[0].units),
    )


def _locate_tracers(records: Sequence[Record]) -> tuple[list[Case], list[TracerLocation]]:
    """Return the distinct cases of `records`, and where each record's tracer is."""
    if not records:
        raise EosError("There is nothing to fit. Give at least one record.")
    cases: list[Case] = []
    indices: dict[int | str, int] = {}
    locations = []
    for record in records:
        key = id(record.case) if isinstance(record.case, Case) else str(record.case)
        if key not in indices:
            indices[key] = len(cases)
            cases.append(record.case if isinstance(record.case, Case) else read_case(record.case))
        case = cases[indices[key]]
        names = [tracer.name for tracer in case.tracers]
        with validation.prefix_errors(f"Case {case.title or indices[key] + 1}"):
            if case.units == REDUCED.name:
                raise EosError("a record needs real `units`, not reduced ones.")
            if case.units != cases[0].units:
                raise EosError(f"`units` is {case.units!r}, but the first case has {cases[0].units!r}.")
            if not names:
                raise EosError("a record needs a [[tracers]] table, at the measured surface.")
            if str(record.tracer) not in names:
                raise make_unknown_name_error("tracer", str(record.tracer), names)
        locations.append(TracerLocation(indices[key], names.index(str(record.tracer))))
    return cases, locations


def _estimate_max_speed(cases: Sequence[Case], measurements: Sequence[Measurement]) -> float:
    """Return a bound in km/s on the jump in particle speed across any shock."""
    speeds = [np.percentile(np.abs(measurement.trace.velocity), 99) for measurement in measurements]
    for case in cases:
        corner = list(np.array(case.mesh.upper)[:, None])
        velocities = np.hstack([region.compute_velocity(corner) for region in case.regions])
        speeds.append(np.linalg.norm(np.ptp(velocities, axis=1)) / get_unit_system(case.units).speed)
    return float(max(speeds))
