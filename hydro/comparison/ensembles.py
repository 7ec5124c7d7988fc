"""Statistics of an ensemble of runs: the sensitivity to each parameter, and the spread of outcomes."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from hydro.comparison.runs import Run
from hydro.diagnostics.growth import QUANTITIES

_ONE_PARAMETER = re.compile(r"(.+?)[+-][0-9.]+%")  # the name of a member such as fcc.bulk_modulus+35%


class Spread(NamedTuple):
    """One outcome in the truth run, and over the members."""

    unit: str
    truth: float
    mean: float
    deviation: float  # the standard deviation
    low: float
    high: float


class Ensemble(NamedTuple):
    """An effect is an RMS density difference from the truth run at the end. The largest come first."""

    members: dict[str, float]
    parameters: dict[str, float]  # the largest effect of changing each one alone
    spread: dict[str, Spread]
    tracer_phases: dict[str, dict[str, int]]  # each tracer's member count for each phase sequence

    def build_summary(self) -> dict[str, Any]:
        return self._asdict() | {"spread": {name: spread._asdict() for name, spread in self.spread.items()}}


def compute_ensemble_statistics(label: str, truth: Run, ranked_runs: Sequence[Run]) -> Ensemble:
    """Return the statistics of the ensemble `label`, whose `ranked_runs` are sorted by effect."""
    members = {run.name.removeprefix(f"{label}/"): float(run.density_rms[-1]) for run in ranked_runs}
    parameters: dict[str, float] = {}
    for name, effect in members.items():
        if match := _ONE_PARAMETER.fullmatch(name):
            parameters.setdefault(match[1], effect)
    outcomes = [_compute_outcomes(run) for run in ranked_runs]
    spread = {}
    for name, (truth_value, quantity) in _compute_outcomes(truth).items():
        if values := [outcome[name][0] for outcome in outcomes if name in outcome]:
            statistics = (float(f(values)) for f in (np.mean, np.std, np.min, np.max))
            spread[name] = Spread(truth.case.labels[quantity], truth_value, *statistics)
    phase_sequences = {
        tracer.name: dict(Counter(" > ".join(run.tracers[index].phases) for run in ranked_runs).most_common())
        for index, tracer in enumerate(truth.tracers)
    }
    return Ensemble(members, parameters, spread, phase_sequences)


def _compute_outcomes(run: Run) -> dict[str, tuple[float, str]]:
    """Return the scalar outcomes of `run` by name, each with the quantity that gives its unit."""
    outcomes = {}
    for name, value in run.summary.get("growth", {}).items():
        if value is not None and (name == "position" or run.case.mesh.dimension_count > 1):
            outcomes[f"interface {name.replace('_', ' ')}"] = value, QUANTITIES[name]
    for tracer in run.tracers:
        path_length = float(np.linalg.norm(np.diff(tracer.position, axis=0), axis=1).sum())
        outcomes[f"tracer {tracer.name}: peak pressure"] = float(tracer.pressure.max()), "pressure"
        outcomes[f"tracer {tracer.name}: peak temperature"] = float(tracer.temperature.max()), "temperature"
        outcomes[f"tracer {tracer.name}: distance travelled"] = path_length, "length"
    return outcomes
