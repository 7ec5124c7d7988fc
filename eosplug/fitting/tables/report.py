"""The errors of a table's neural model at the nodes that its training left out."""

import contextlib
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure

from eosplug.core.atomic_write import PathLike, write_atomically
from eosplug.core.errors import EosError
from eosplug.core.grid import Grid
from eosplug.core.state import Array, Mask, State
from eosplug.fitting.tables.data import TableData
from eosplug.fitting.tables.segmentation import MIXTURE, Labels
from eosplug.labels import typeset_unit
from eosplug.models import Equilibrium, register_type
from eosplug.models.jets import to_log_coordinates
from eosplug.tabulation.grid_import.import_errors import ALTERED_CHANGE, compute_error_scales

_MAX_NODE_COUNT = 5000
_QUANTILES = {"median": 0.5, "p99": 0.99, "max": 1.0}
_AMBIENT_LABELS = {"rho": "rho", "sound_speed": "c", "gruneisen": "Gruneisen", "cv": "cv"}
_BOX_TOLERANCE = 0.01  # in ln V and ln T, so that a range from 300 K includes the ambient state
_PARTICLE_SPEEDS = np.geomspace(0.005, 3.0, 32)  # over the ambient sound speed


@register_type("table-fit-report")
@dataclass(frozen=True)
class TableReport:
    """The errors of the result of `fit_table`, at held-out nodes of the table.

    Attributes:
        title: The name of the result.
        seed: The seed of the fit.
        parameter_counts: The number of parameters of each phase.
        phase_agreement: The fraction of the nodes at which the model has the table's phase.
        phases: The names that `phase` indexes.
        rho: The densities of the nodes, in the table's units.
        temperature: The temperatures of the nodes.
        phase: The model's phase at each node.
        errors: The relative errors at each node, under "pressure" and "energy".
        labels: The unit of each quantity.
        metastable_count: The number of further nodes, in the vapour dome, at which the file is metastable.
        ambient: The table's and the model's value of each ambient property. Empty if that is out of range.
        hugoniot: The maximum relative error of the shock speed, as `shock_speed_error`, its `particle_speed`,
            and the `max_particle_speed` that was compared. Empty likewise.
    """

    title: str
    seed: int
    parameter_counts: dict[str, int]
    phase_agreement: float
    phases: tuple[str, ...]
    rho: Array
    temperature: Array
    phase: Array
    errors: dict[str, Array]
    labels: dict[str, str]
    metastable_count: int = 0
    ambient: dict[str, dict[str, float]] = field(default_factory=dict)
    hugoniot: dict[str, float] = field(default_factory=dict)

    def as_dict(self) -> dict[str, Any]:
        """Return the error statistics as a JSON-serializable dictionary."""
        held_out = {
            name: {label: float(np.quantile(errors, level)) for label, level in _QUANTILES.items()}
            for name, errors in self.errors.items()
        }
        header = {"title": self.title, "method": "table", "seed": self.seed, "states": len(self.rho)}
        return header | {
            "held_out": held_out,
            "phase_agreement": self.phase_agreement,
            "parameters": self.parameter_counts,
            "metastable_states": self.metastable_count,
            "ambient": self.ambient,
            "hugoniot": self.hugoniot,
        }

    def text(self) -> str:
        """Return the error statistics as a plain-text table."""
        sizes = ", ".join(f"{name} {count}" for name, count in self.parameter_counts.items())
        lines = [
            self.title,
            f"Parameters of each phase: {sizes}",
            f"Relative error at {len(self.rho)} held-out nodes",
        ]
        lines.append(f"{'':10}" + "".join(f"{label:>10}" for label in _QUANTILES))
        for name, statistics in self.as_dict()["held_out"].items():
            lines.append(f"{name:10}" + "".join(f"{value:>10.1e}" for value in statistics.values()))
        lines.append(f"The phase is the table's at {self.phase_agreement:.1%} of them.")
        if self.metastable_count:
            lines.append(
                f"Not scored: {self.metastable_count} more in the vapour dome, "
                "where the file is metastable and the model is in equilibrium."
            )
        if self.ambient:
            pairs = (
                f"{_AMBIENT_LABELS[name]} {values['table']:.5g} -> {values['model']:.5g}"
                for name, values in self.ambient.items()
            )
            lines.append(f"Ambient, table -> model: {', '.join(pairs)}.")
        if self.hugoniot:
            lines.append(
                "Hugoniot to up = {max_particle_speed:.3g}: Us is within {shock_speed_error:.2%} of the "
                "table's, at worst at up = {particle_speed:.3g}.".format(**self.hugoniot)
            )
        return "\n".join(lines)

    def plot(self, path: PathLike) -> None:
        """Plot maps of the errors and of the phases.

        Args:
            path: The image file to write. Its suffix selects the format.
        """
        figure = Figure(figsize=(14, 4.8), layout="constrained")
        *error_axes, phase_axis = axes = figure.subplots(1, 3, sharex=True, sharey=True)
        for axis, (name, errors) in zip(error_axes, self.errors.items(), strict=True):
            scatter = axis.scatter(
                self.rho, self.temperature, 5, errors + 1e-300, norm=LogNorm(1e-5, 0.1, clip=True)
            )
            axis.set_title(f"Error in {name}")
        figure.colorbar(scatter, ax=error_axes, label="relative error")
        for index in np.unique(self.phase):
            is_selected = self.phase == index
            phase_axis.scatter(
                self.rho[is_selected], self.temperature[is_selected], 5, label=self.phases[index]
            )
        for label in phase_axis.legend(markerscale=3, loc="upper left").get_texts():
            label.set_parse_math(False)
        phase_axis.set_title("Phase")
        for axis in axes:
            axis.set(xscale="log", yscale="log", xlabel=f"density ({typeset_unit(self.labels['rho'])})")
        axes[0].set_ylabel(f"temperature ({typeset_unit(self.labels['temperature'])})")
        figure.suptitle(self.title, parse_math=False)
        with write_atomically(path) as temporary:
            figure.savefig(temporary)


def _compute_errors(state: State, grid: Grid, rows: Labels, columns: Labels) -> Array:
    """Return the relative errors [(P, e), node] of `state` at the nodes `rows` and `columns` of `grid`."""
    expected = np.array([grid.pressure[rows, columns], grid.energy[rows, columns]])
    return np.abs([state.pressure, state.energy] - expected) / compute_error_scales(expected[0], state)


def _mark_metastable_nodes(data: TableData, rows: Labels, columns: Labels) -> Mask:
    """Return the nodes on loops or in tension that import has replaced by a mixture, unless all are."""
    imported = data.evaluate_reference(data.x[rows, columns])
    changes = _compute_errors(imported, data.clean.grid, rows, columns)
    is_metastable = data.mark_dome_states(imported) & (changes > ALTERED_CHANGE).any(axis=0)
    return is_metastable & ~is_metastable.all()


def _is_in_box(data: TableData, state: State) -> Mask:
    x = to_log_coordinates(np.asarray(state.rho), np.asarray(state.temperature))
    return np.abs(x - x.clip(*data.box.corners)).max(axis=-1) < _BOX_TOLERANCE


def _compare_reference_states(model: Equilibrium, data: TableData) -> dict[str, Any]:
    """Return the fields `ambient` and `hugoniot` of a `TableReport`, as far as both materials have them."""
    fields: dict[str, Any] = {}
    with contextlib.suppress(EosError):  # a table need not include 1 bar, or its whole Hugoniot
        expected = data.reference.ambient()
        if not _is_in_box(data, expected):
            return fields
        actual = model.ambient()
        fields["ambient"] = {
            name: {"table": float(getattr(expected, name)), "model": float(getattr(actual, name))}
            for name in _AMBIENT_LABELS
        }
        speeds = expected.sound_speed * _PARTICLE_SPEEDS
        shocks = data.reference.hugoniot(speeds, expected)
        if (is_compared := _is_in_box(data, shocks)).any():
            speeds = speeds[is_compared]
            errors = np.abs(model.hugoniot(speeds, actual).shock_speed / shocks.shock_speed[is_compared] - 1)
            fields["hugoniot"] = {
                "shock_speed_error": float(errors.max()),
                "particle_speed": float(speeds[errors.argmax()]),
                "max_particle_speed": float(speeds[-1]),
            }
    return fields


def build_table_report(
    model: Equilibrium, data: TableData, parameter_counts: dict[str, int], seed: int
) -> TableReport:
    """Score `model` at the held-out nodes of `data` that lie in its range."""
    grid = data.clean.grid
    rows, columns = np.nonzero(data.is_held_out)
    rows, columns = (index[:: 1 + index.size // _MAX_NODE_COUNT] for index in (rows, columns))
    is_metastable = _mark_metastable_nodes(data, rows, columns)
    rows, columns = rows[~is_metastable], columns[~is_metastable]
    state = model.state(rho=grid.rho[rows], temperature=grid.temperature[columns])
    errors = dict(zip(("pressure", "energy"), _compute_errors(state, grid, rows, columns), strict=True))
    labels = data.labels[rows, columns]
    branches = model.find_stable_branch(np.asarray(state.rho), np.asarray(state.temperature))
    indices = np.array([*map(data.segmentation.names.index, model.branches), MIXTURE])
    agreement = float(np.mean(indices[branches] == np.maximum(labels, MIXTURE)))
    rho, temperature, phase = (np.asarray(values) for values in (state.rho, state.temperature, state.phase))
    return TableReport(
        model.name,
        seed,
        parameter_counts,
        agreement,
        model.phases,
        rho,
        temperature,
        phase,
        errors,
        data.reference.units.labels,
        int(is_metastable.sum()),
        **_compare_reference_states(model, data),
    )
