"""The notes and the per-series summaries in the report of a fit to experiments."""

from typing import Any

import numpy as np

from eosplug.core.state import State
from eosplug.fitting.experiments.data import Experiment
from eosplug.fitting.experiments.linear import Estimate, LinearizedProblem
from eosplug.fitting.experiments.observables import ShockConditions

_LARGE_SCATTER = 0.08  # relative to the scale of a series
_POROUS_DENSITY_RATIO = 0.995  # a sample below this fraction of the ambient density is reported as porous


def describe_outliers(problem: LinearizedProblem, estimate: Estimate) -> list[str]:
    """Return one note for each outlier."""
    return [
        f"{series.locations[row]}: the {series.label} of {series.values[row]:.5g} is an outlier, where the "
        f"other rows give {series.values[row] - residuals[row]:.5g}. It has almost no weight. Check that row."
        for series, errors, residuals in zip(
            problem.series, estimate.outlier_errors, estimate.deleted_residuals, strict=True
        )
        for row in np.flatnonzero(errors)
    ]


def describe_large_scatter(problem: LinearizedProblem, estimate: Estimate) -> list[str]:
    """Return a note for each implausibly large estimated scatter, which the misfit of 1 would hide."""
    return [
        f"The {series.label} scatters by {scatter:.0%} about the fit, which no smooth correction follows. "
        "Check the units and the initial densities, and that the rows are of one material."
        for series, errors in zip(problem.series, estimate.errors, strict=True)
        if np.isnan(series.errors).all() and (scatter := np.median(errors / series.scale)) > _LARGE_SCATTER
    ]


def describe_porosity(experiments: list[Experiment], ambient: State) -> list[str]:
    """Report porous samples, since a base with too high a density also makes solid ones porous."""
    densities = [
        rho
        for conditions, _ in experiments
        if isinstance(conditions, ShockConditions)
        for rho in conditions.initial_density
    ]
    porous = [rho for rho in densities if rho < _POROUS_DENSITY_RATIO * ambient.rho]
    if not porous:
        return []
    return [
        f"{len(porous)} of {len(densities)} samples count as porous, "
        f"at down to {min(porous) / ambient.rho:.1%} of the base's {ambient.rho:.4g} g/cm^3. "
        "For solid samples, leave out the initial density."
    ]


def summarize_series(
    experiments: list[Experiment], before: LinearizedProblem, after: LinearizedProblem, estimate: Estimate
) -> dict[str, dict[str, Any]]:
    """Return the measurements, errors and predictions of each series, as `Posterior.series`."""
    summaries: dict[str, dict[str, Any]] = {}
    pairs = [(conditions, series) for conditions, all_series in experiments for series in all_series]
    for k, (conditions, s) in enumerate(pairs):
        summaries[s.label if s.label not in summaries else f"{s.label} {k + 1}"] = {
            "x": conditions.independent_variable[s.rows],
            "measured": s.values,
            "error": np.where(
                (s.errors > 0) & (estimate.outlier_errors[k] == 0),
                np.minimum(s.errors, estimate.errors[k]),
                estimate.errors[k],
            ),
            "before": before.predictions[k].value,
            "after": after.predictions[k].value,
            "estimated": bool(np.isnan(s.errors).any()),
        }
    return summaries
