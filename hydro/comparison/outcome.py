"""The result of a comparison."""

import functools
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from eosplug.core.errors import EosError
from eosplug.labels import escape_unprintable
from hydro.comparison.ensembles import Ensemble, compute_ensemble_statistics
from hydro.comparison.eos_errors import EosErrors
from hydro.comparison.runs import Run

VERSION = 1
MAX_PRINTED_OUTCOMES = 10


def format_percentage(fraction: float, digit_count: int = 2) -> str:
    """Return `fraction` as a percentage with `digit_count` significant digits."""
    return f"{float(f'{100 * fraction:.{digit_count}g}'):g}%"


@dataclass(frozen=True)
class Comparison:
    """The runs of a comparison and their statistics.

    Attributes:
        title: The case's title.
        material: The name of the material whose equation of state varies.
        truth: The reference run.
        against: For each label, its successful runs: one, or one per ensemble member.
        report: The path of report.html.
        failures: The error message of each failed run, by name.
        eos_errors: The errors of each equation of state, ensembles aside, at the truth run's states.
    """

    title: str
    material: str
    truth: Run
    against: dict[str, list[Run]]
    report: Path
    failures: dict[str, str] = field(default_factory=dict)
    eos_errors: EosErrors | None = None

    @property
    def groups(self) -> dict[str, list[Run]]:
        return {"truth": [self.truth]} | self.against

    @functools.cached_property
    def density_rms(self) -> dict[str, float]:
        """The RMS density difference from the truth run at the end time. An ensemble gives its mean."""
        return {
            label: float(np.mean([run.density_rms[-1] for run in runs]))
            for label, runs in self.against.items()
        }

    def rank_runs(self, label: str) -> list[Run]:
        """Return the runs of `label`, with the largest final RMS density difference first."""
        return sorted(self.against[label], key=lambda run: -run.density_rms[-1])

    @functools.cached_property
    def ensembles(self) -> dict[str, Ensemble]:
        """The statistics of each label that has several runs."""
        labels = (label for label, runs in self.against.items() if len(runs) > 1)
        return {
            label: compute_ensemble_statistics(label, self.truth, self.rank_runs(label)) for label in labels
        }

    def build_summary(self) -> dict[str, Any]:
        runs = [run for group in self.groups.values() for run in group]
        return {
            "version": VERSION,
            "title": self.title,
            "material": self.material,
            "units": self.truth.case.labels,
            "density_rms": self.density_rms,
            "eos_errors": self.eos_errors.build_summary() if self.eos_errors else {},
            "ensembles": {label: ensemble.build_summary() for label, ensemble in self.ensembles.items()},
            "times": self.truth.times.tolist(),
            "density_rms_history": {run.name: run.density_rms.tolist() for run in runs[1:]},
            "runs": {run.name: run.summary for run in runs},
            "failures": self.failures,
        }

    def format_summary(self) -> str:
        """Format the comparison for the terminal."""
        width = max(map(len, self.against), default=0)
        max_rms = max(self.density_rms.values(), default=0.0)
        lines = [f"RMS density difference from the truth run at the end ({self.truth.case.labels['rho']}):"]
        for label, value in self.density_rms.items():
            percentage = f"  ({format_percentage(value / max_rms)} of the largest)" if value < max_rms else ""
            lines.append(f"  {label:{width}}  {value:.4g}{percentage}")
        for label, ensemble in self.ensembles.items():
            lines.append(f"Ensemble {label}, {len(ensemble.members)} members:")
            if ensemble.parameters:
                effects = (f"{name} {effect:.3g}" for name, effect in ensemble.parameters.items())
                lines.append(f"  parameters by effect: {', '.join(effects)}")
            lines += [
                f"  {name}: {spread.low:.4g} to {spread.high:.4g} {spread.unit} (truth {spread.truth:.4g})"
                for name, spread in list(ensemble.spread.items())[:MAX_PRINTED_OUTCOMES]
            ]
        lines += [f"Failed, and left out of these figures: {name}" for name in self.failures]
        return "\n".join(map(escape_unprintable, [*lines, f"Report: {self.report}"]))


class ComparisonError(EosError):
    """Some runs failed. `comparison` holds the others, whose report has been written."""

    def __init__(self, comparison: Comparison) -> None:
        super().__init__(comparison)
        self.comparison = comparison

    def __str__(self) -> str:
        failures = self.comparison.failures
        lines = [
            f"{len(failures)} of the runs failed. The others are in {self.comparison.report}.",
            *(f"{name}: {message}" for name, message in failures.items()),
        ]
        return "\n".join(map(escape_unprintable, lines))
