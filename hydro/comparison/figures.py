"""The figures of a comparison's report."""

import itertools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap, LogNorm
from matplotlib.figure import Figure

from eosplug.audit.plot.regions import OUTLINE, draw_regions, get_phase_indices
from eosplug.audit.plot.scene import is_boiling_phase
from eosplug.core.closure import Closure
from eosplug.core.state import Array
from eosplug.labels import escape_label, escape_legend_label
from hydro.case.definition import Case
from hydro.comparison import eos_errors
from hydro.comparison.outcome import Comparison, format_percentage
from hydro.comparison.runs import Run
from hydro.diagnostics.growth import QUANTITIES
from hydro.diagnostics.tracer_history import TracerHistory
from hydro.output.plotting import (
    DENSITY_COLORMAP,
    compute_aspect_ratio,
    draw_field,
    format_label,
    format_time,
    read_section,
)

FIGURE_WIDTH = 11.0  # inches
RUN_COLOURS = ("#d55e00", "#0072b2", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")
RUN_DASHES = ("-", (0, (5, 3)), (0, (1, 2)), (0, (6, 2, 1, 2)))  # keep coincident curves visible
TRUTH_COLOUR = "#9aa0a6"
ENVELOPE_COLOUR = "#cfe3f5"
DIAGRAM_POINTS = 300  # per axis of a phase diagram or a contour grid
MAX_MARKED_TRACERS = 12
LEGEND_CHARACTER_COUNT = 110  # across a figure
LEGEND_HANDLE_CHARACTER_COUNT = 8
RESIDUAL_PERCENTILE = 99.5  # sets the colour limits of a residual image
EOS_ERROR_LIMITS = (1e-6, 1.0)
MAX_LINEAR_RATIO = 20  # of the ends of a linear axis of density or temperature
MIN_AXIS_FRACTION = 1e-3  # of the upper bound: the least volume or temperature of a phase diagram


def select_frames(comparison: Comparison) -> list[int]:
    """Return the frames at one third, two thirds and the end of the run."""
    last = len(comparison.truth.times) - 1
    return sorted({max(1, round(last * fraction)) for fraction in (1 / 3, 2 / 3, 1)})


def _select_representative_runs(comparison: Comparison) -> list[Run]:
    """Return one run per label: for an ensemble, the member that differs most from the truth."""
    return [comparison.rank_runs(name)[0] for name in comparison.against]


def plot_setup(comparison: Comparison) -> Figure:
    """Plot the materials and the tracers at the start and at the end of the truth run."""
    truth = comparison.truth
    case = comparison.truth.case
    figure = Figure(
        figsize=(
            FIGURE_WIDTH,
            0.9
            + 4.2
            * (np.clip(compute_aspect_ratio(case), 0.3, 1.3) if case.mesh.dimension_count > 1 else 0.25),
        ),
        layout="constrained",
    )
    colours = ListedColormap(
        np.resize(("#d7e9f7", "#7a8fa6", "#f0c95c", "#c47b4a", *RUN_COLOURS), len(case.materials))
    )
    for axes, frame, sample in zip(figure.subplots(1, 2), (0, len(truth.times) - 1), (0, -1), strict=True):
        fractions = [read_section(truth.frames, frame, f"volume_fraction/{name}") for name in case.materials]
        is_gap = np.sum(fractions, axis=0) < 0.5
        dominant_material = np.where(is_gap, np.nan, np.argmax(fractions, axis=0)).reshape(len(is_gap), -1)
        if case.mesh.dimension_count == 1:
            extent = case.mesh.lower[0], case.mesh.upper[0], -1, 1
            image = axes.imshow(
                dominant_material.T, colours, vmin=-0.5, vmax=colours.N - 0.5, extent=extent, aspect="auto"
            )
            axes.set(xlabel=format_label(case, "x", "length"), yticks=[])
        else:
            image = draw_field(axes, case, dominant_material, (-0.5, colours.N - 0.5), colours)
        image.set_interpolation("nearest")
        axes.set_title(format_time(case, truth.times[frame]))
        for tracer in truth.tracers[:MAX_MARKED_TRACERS]:
            position = (*tracer.position[sample], 0.0)[:2]
            axes.plot(*position, "o", color="black", markersize=4)
            axes.annotate(
                escape_label(tracer.name), position, xytext=(4, 4), textcoords="offset points", fontsize=9
            )
    if case.mesh.dimension_count == 2:
        _outline_regions(figure.axes[0], case)
    colorbar = figure.colorbar(
        image, ax=figure.axes, shrink=0.6 if case.mesh.dimension_count > 1 else 1.0, aspect=12
    )
    colorbar.set_ticks(range(colours.N), labels=[escape_label(name) for name in case.materials])
    return figure


def _outline_regions(axes: Axes, case: Case) -> None:
    """Regions of one material differ only in state or velocity, so the colours do not show them."""
    x, y = np.meshgrid(*np.linspace(case.mesh.lower, case.mesh.upper, DIAGRAM_POINTS).T)
    for region in case.regions:
        if region.shape:
            axes.contour(
                x, y, region.shape.compute_signed_distance([x, y]), [0.0], colors="black", linewidths=0.5
            )


def plot_density(comparison: Comparison) -> Figure:
    runs = [comparison.truth, *_select_representative_runs(comparison)]
    frames = select_frames(comparison)
    fields = [[read_section(run.frames, frame) for frame in frames] for run in runs]
    limits = float(np.min(fields)), float(np.max(fields))
    figure = _plot_field_grid(comparison, runs, fields, [limits] * len(runs), DENSITY_COLORMAP, "density")
    if fields[0][0].ndim == 1:
        position = comparison.truth.case.mesh.compute_centers()[0]
        for axes, truth_field in zip(figure.axes, itertools.cycle(fields[0]), strict=False):
            axes.plot(position, truth_field, color=TRUTH_COLOUR, linewidth=3, zorder=1)
    return figure


def plot_residuals(comparison: Comparison) -> Figure:
    runs = _select_representative_runs(comparison)
    frames = select_frames(comparison)
    fields = [
        [read_section(run.frames, frame) - read_section(comparison.truth.frames, frame) for frame in frames]
        for run in runs
    ]
    # In an image, a few cells at a displaced interface would otherwise dominate the colour scale.
    percentile = 100 if fields[0][0].ndim == 1 else RESIDUAL_PERCENTILE
    maxima = [float(np.percentile(np.abs(row), percentile) or np.max(np.abs(row)) or 1e-12) for row in fields]
    limits = [(-maximum, maximum) for maximum in maxima]
    return _plot_field_grid(comparison, runs, fields, limits, "RdBu_r", "density − truth")


def _plot_field_grid(
    comparison: Comparison,
    runs: list[Run],
    fields: list[list[Array]],
    limits: list[tuple[float, float]],
    colours: str,
    name: str,
) -> Figure:
    """Plot `fields` with a column per time, and a row per run with that run's `limits`."""
    case = comparison.truth.case
    frames = select_frames(comparison)
    label = format_label(case, name, "rho")
    height = 0.8 + 3.05 * np.clip(compute_aspect_ratio(case), 0.4, 1.6) * len(runs)
    figure = Figure(figsize=(FIGURE_WIDTH, height), layout="compressed")
    grid = figure.subplots(len(runs), len(frames), squeeze=False, sharex=True, sharey="row")
    for run, row, (low, high), panels in zip(runs, fields, limits, grid, strict=True):
        for frame, field, axes in zip(frames, row, panels, strict=True):
            artist = draw_field(axes, case, field, (low, high), colours)
            axes.set_title(f"{escape_label(run.name)}, {format_time(case, run.times[frame])}", fontsize=10)
            if case.mesh.dimension_count == 1:
                axes.set_ylabel(label)
            axes.label_outer()
        if case.mesh.dimension_count > 1:
            extend = "both" if np.min(row) < low or np.max(row) > high else "neither"
            figure.colorbar(artist, ax=panels, label=label, extend=extend, pad=0.02, format="%g")
    return figure


def _select_scale(values: Array) -> str:
    return "log" if values[-1] > MAX_LINEAR_RATIO * values[0] else "linear"


def plot_eos_errors(comparison: Comparison) -> Figure:
    """Plot maps of relative errors, with a row per equation of state and a column per quantity."""
    assert comparison.eos_errors is not None
    case = comparison.truth.case
    rho, temperature, errors = comparison.eos_errors
    figure = Figure(figsize=(FIGURE_WIDTH, 0.7 + 2.3 * len(errors)), layout="constrained")
    grid = figure.subplots(len(errors), len(eos_errors.QUANTITIES), squeeze=False, sharex=True, sharey=True)
    for (label, fields), panels in zip(errors.items(), grid, strict=True):
        for name, field, axes in zip(eos_errors.QUANTITIES, fields, panels, strict=True):
            mesh = axes.pcolormesh(
                rho,
                temperature,
                field.T.clip(*EOS_ERROR_LIMITS),
                norm=LogNorm(*EOS_ERROR_LIMITS),
                cmap="magma_r",
            )
            for tracer in comparison.truth.tracers[:MAX_MARKED_TRACERS]:
                if tracer.material == comparison.material:
                    axes.plot(tracer.rho, tracer.temperature, color=RUN_COLOURS[1], linewidth=1)
            title = f"{escape_label(label)}: {name.replace('_', ' ')}"
            axes.set_title(
                f"{title}\n90% of states within {format_percentage(np.nanquantile(field, 0.9), 1)}",
                fontsize=10,
            )
            axes.set(xlabel=format_label(case, "density", "rho"), xscale=_select_scale(rho))
            axes.set(
                ylabel=format_label(case, "temperature", "temperature"), yscale=_select_scale(temperature)
            )
            axes.label_outer()
    figure.colorbar(mesh, ax=grid, label="relative error", shrink=min(1, 2 / len(errors)), extend="both")
    return figure


def _draw_runs(axes: Axes, comparison: Comparison, curve: Callable[[Run], tuple[Array, Array]]) -> None:
    """Draw each run's `curve` over the truth's. The members of an ensemble have one colour."""
    axes.plot(*curve(comparison.truth), color=TRUTH_COLOUR, linewidth=4, label="truth")
    for index, (name, runs) in enumerate(comparison.against.items()):
        style: dict[str, Any] = (
            {"linewidth": 1.4, "linestyle": RUN_DASHES[index % len(RUN_DASHES)]}
            if len(runs) == 1
            else {"linewidth": 0.9, "alpha": 0.75}
        )
        for run in runs:
            line = axes.plot(*curve(run), color=RUN_COLOURS[index % len(RUN_COLOURS)], **style)[0]
        line.set_label(escape_legend_label(name))


def _add_run_legend(axes: Axes) -> None:
    """Put the legend of `_draw_runs` above the panels, where it hides no curve."""
    handles, labels = axes.get_legend_handles_labels()
    column_count = max(1, LEGEND_CHARACTER_COUNT // (max(map(len, labels)) + LEGEND_HANDLE_CHARACTER_COUNT))
    axes.figure.legend(handles, labels, loc="outside upper center", ncols=column_count, frameon=False)


def plot_rms_history(comparison: Comparison) -> Figure:
    case = comparison.truth.case
    figure = Figure(figsize=(FIGURE_WIDTH, 3.6), layout="constrained")
    axes = figure.subplots()
    _draw_runs(
        axes,
        comparison,
        lambda run: (run.times[1:], np.where(run.density_rms > 0, run.density_rms, np.nan)[1:]),
    )
    axes.lines[0].remove()
    axes.set(
        xlabel=format_label(case, "time", "time"), ylabel=format_label(case, "RMS density difference", "rho")
    )
    axes.set_yscale("log" if any(comparison.density_rms.values()) else "linear")
    axes.grid(alpha=0.3)
    _add_run_legend(axes)
    return figure


def _get_growth_measures(case: Case) -> dict[str, str]:
    """Return the interface measures and their quantities. In 1D there is only the position."""
    return {
        name: unit
        for name, unit in QUANTITIES.items()
        if (name == "position") == (case.mesh.dimension_count == 1)
    }


def plot_growth(comparison: Comparison) -> Figure:
    case = comparison.truth.case
    figure = Figure(figsize=(FIGURE_WIDTH, 3.4), layout="constrained")
    measures = _get_growth_measures(case)
    for axes, (name, quantity) in zip(
        np.ravel(figure.subplots(1, len(measures))), measures.items(), strict=True
    ):
        _draw_runs(axes, comparison, lambda run, name=name: (run.times, getattr(run.growth, name)))  # type: ignore[misc]
        axes.set(
            xlabel=format_label(case, "time", "time"),
            ylabel=format_label(case, name.replace("_", " "), quantity),
        )
    _add_run_legend(figure.axes[0])
    return figure


def plot_ensemble_spread(comparison: Comparison, name: str) -> Figure:
    """Plot the deviation of each member of the ensemble `name` from the truth run."""
    truth = comparison.truth
    case = comparison.truth.case
    curves: dict[str, Callable[[Run], tuple[Array, Array]]] = {
        format_label(case, "RMS density difference", "rho"): lambda run: (run.times, run.density_rms)
    }
    if case.growth:
        for measure, unit in _get_growth_measures(case).items():
            title = format_label(case, f"interface {measure.replace('_', ' ')} − truth", unit)
            curves[title] = lambda run, m=measure: (run.times, getattr(run.growth, m))  # type: ignore[misc]
    for index, tracer in enumerate(truth.tracers[:1]):
        for y in ("pressure", "temperature"):
            title = format_label(case, f"tracer {escape_label(tracer.name)}: {y} − truth", y)
            curves[title] = lambda run, i=index, y=y: _get_tracer_curve(run.tracers[i], "time", y)  # type: ignore[misc]
    row_count = math.ceil(len(curves) / 3)
    figure = Figure(figsize=(FIGURE_WIDTH, 3.0 * row_count), layout="constrained")
    for panel_number, (title, curve) in enumerate(curves.items(), 1):
        axes = figure.add_subplot(row_count, math.ceil(len(curves) / row_count), panel_number)
        (times, truth_values) = curve(truth)
        deviations = np.array(
            [np.interp(times, *curve(run)) - truth_values for run in comparison.against[name]]
        )
        axes.fill_between(times, deviations.min(axis=0), deviations.max(axis=0), color=ENVELOPE_COLOUR)
        axes.plot(times, deviations.T, color=RUN_COLOURS[1], linewidth=0.6)
        axes.axhline(0, color="black", linewidth=1)
        axes.set_title(title, fontsize=10)
        axes.set_xlabel(format_label(case, "time", "time"))
    return figure


def plot_tracer(comparison: Comparison, index: int) -> Figure:
    """Plot tracer `index` on the truth's P-T and V-T phase diagrams, and its pressure history."""
    case = comparison.truth.case
    figure = Figure(figsize=(FIGURE_WIDTH, 3.9), layout="constrained")
    panels = figure.subplots(1, 3)
    views = ("pressure", "temperature"), ("volume", "temperature"), ("time", "pressure")
    for axes, (x, y) in zip(panels, views, strict=True):
        _draw_runs(axes, comparison, lambda run, x=x, y=y: _get_tracer_curve(run.tracers[index], x, y))  # type: ignore[misc]
        axes.set(xlabel=format_label(case, x, x), ylabel=format_label(case, y, y))
    closure = case.closures[comparison.truth.tracers[index].material]
    if len(closure.phases) > 1:
        _draw_phases(panels[0], panels[1], closure)
    _add_run_legend(panels[2])
    return figure


def _get_tracer_curve(tracer: TracerHistory, x: str, y: str) -> tuple[Array, Array]:
    return getattr(tracer, x), getattr(tracer, y)


def _draw_phases(pressure_axes: Axes, volume_axes: Axes, closure: Closure) -> None:
    """Shade and name the phases behind the curves that the two panels already hold."""
    for axes in (pressure_axes, volume_axes):
        axes.set(xlim=axes.get_xlim(), ylim=axes.get_ylim())
    pressure = np.linspace(*pressure_axes.get_xlim(), DIAGRAM_POINTS)
    volume, temperature = (
        np.linspace(max(low, MIN_AXIS_FRACTION * high), high, DIAGRAM_POINTS)
        for low, high in (volume_axes.get_xlim(), volume_axes.get_ylim())
    )
    states = closure.state(rho=1 / volume, temperature=temperature[:, None])
    draw_regions(volume_axes, closure.phases, volume, temperature, get_phase_indices(states))
    is_boiling = np.array([is_boiling_phase(name) for name in closure.phases])[states.phase]
    rows = np.flatnonzero(is_boiling.any(axis=1))
    pressure_axes.plot(states.pressure[rows, is_boiling[rows].argmax(axis=1)], temperature[rows], **OUTLINE)
    states = closure.state(pressure=pressure, temperature=temperature[:, None])
    draw_regions(pressure_axes, closure.phases, pressure, temperature, get_phase_indices(states))
    for axes in (pressure_axes, volume_axes):
        if axes.patches:  # the phases whose names do not fit
            axes.legend(handles=list(axes.patches), handlelength=1.0, fontsize=9)
