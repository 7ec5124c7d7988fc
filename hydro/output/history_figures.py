"""The figures of a 1D run: its x-t diagram and its tracers' velocity histories."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import LinearSegmentedColormap, Normalize
from matplotlib.figure import Figure
from matplotlib.image import NonUniformImage
from matplotlib.patches import Patch
from matplotlib.patheffects import withStroke

from eosplug.core.atomic_write import write_atomically
from eosplug.labels import escape_label
from hydro.case.definition import Case
from hydro.diagnostics.tracer_history import TracerHistory
from hydro.diagnostics.xt_history import FULL_VOLUME, XtHistory
from hydro.output.plotting import format_label, write_png
from hydro.simulation.block import list_deviator_components

FIGURE_SIZE = (8.0, 4.8)  # inches
FIGURE_DPI = 180
MAX_LABELLED_TRACERS = 10
VOID_COLOUR = "#b8bcc4"
TRACER_COLOUR = "#00694d"
_STRESS_PERCENTILE = 99.9  # sets the colour limit, so that a focus or a start-up spike does not
_MIN_TENSION_FRACTION = 0.02  # of the range of stress, below which tension gets no colours
_MIN_CLIPPED_FRACTION = 0.05  # of the range of stress: a greater excess puts an arrow on the colour bar
_MIN_TENSION_COLOUR_DEPTH = 0.5  # of the greatest tension, in the colour map of tension
_MIN_LABELLED_WIDTH = 0.02  # of the mesh, for a layer to get its material's name
_TENSION_COLOURS = LinearSegmentedColormap.from_list("tension", ["white", "#6baed6", "#08519c"])
_COMPRESSION_COLOURS = LinearSegmentedColormap.from_list(
    "compression", ["white", "#fed976", "#fd8d3c", "#d7191c"]
)
_TEXT_OUTLINE = [withStroke(linewidth=2.5, foreground="white")]


def _create_axes(case: Case) -> tuple[Figure, Axes]:
    figure = Figure(figsize=FIGURE_SIZE, dpi=FIGURE_DPI, layout="constrained")
    axes = figure.subplots()
    axes.set_title(escape_label(case.title), loc="left", fontsize=14)
    axes.tick_params(labelsize=11)
    axes.xaxis.label.set_fontsize(13)
    axes.yaxis.label.set_fontsize(13)
    return figure, axes


def _save_figure(path: Path, figure: Figure) -> None:
    with write_atomically(path) as temporary:
        write_png(figure, temporary, compress_level=3)


def _build_stress_colours(history: XtHistory) -> tuple[LinearSegmentedColormap, Normalize]:
    """Return a linear scale that is white at zero, red in compression and blue in tension."""
    compressions = history.stress[history.stress > 0]
    high = float(np.percentile(compressions, _STRESS_PERCENTILE)) if compressions.size else 0.0
    low = min(float(history.stress.min()), 0.0)
    high = high if high > low else 1.0
    low = low if -low > _MIN_TENSION_FRACTION * (high - low) else 0.0
    levels = np.linspace(low, high, 1024)
    tension_depth = max(_MIN_TENSION_COLOUR_DEPTH, -low / max(high, -low))
    colours = np.where(
        levels[:, None] < 0,
        _TENSION_COLOURS(tension_depth * levels / (low or -1.0)),
        _COMPRESSION_COLOURS(levels / (high or 1.0)),
    )
    return LinearSegmentedColormap.from_list("stress", colours, len(levels)), Normalize(low, high)


def write_xt_diagram(path: Path, case: Case, history: XtHistory, tracers: Sequence[TracerHistory]) -> None:
    """Draw the stress over position and time, with the material boundaries and the paths of `tracers`."""
    figure, axes = _create_axes(case)
    mesh = case.mesh
    start_time = history.time[0] if len(history.time) > 1 else 0.0
    extent = mesh.lower[0], mesh.upper[0], start_time, history.time[-1]
    colours, norm = _build_stress_colours(history)
    is_void = history.volume.sum(axis=1) < FULL_VOLUME / 2
    image = NonUniformImage(axes, cmap=colours.with_extremes(bad=VOID_COLOUR), norm=norm, extent=extent)
    image.set_data(history.position, history.time, np.ma.masked_array(history.stress, is_void))
    axes.add_image(image)
    has_strength = bool(list_deviator_components(case))
    is_clipped = history.stress.max() - norm.vmax > _MIN_CLIPPED_FRACTION * (norm.vmax - norm.vmin)  # type: ignore[operator]
    colorbar = figure.colorbar(image, ax=axes, pad=0.02, extend="max" if is_clipped else "neither")
    colorbar.set_label(
        format_label(case, "compressive stress" if has_strength else "pressure", "pressure"), fontsize=13
    )
    colorbar.ax.tick_params(labelsize=11)
    _draw_materials(axes, case, history)
    for index, tracer in enumerate(tracers):
        label = None if index else "tracer"
        axes.plot(tracer.position[:, 0], tracer.time, "--", color=TRACER_COLOUR, linewidth=1.2, label=label)
        if len(tracers) <= MAX_LABELLED_TRACERS and tracer.time.size:
            axes.annotate(
                escape_label(tracer.name), (tracer.position[-1, 0], tracer.time[-1]), (-3, -4),
                textcoords="offset points", rotation=90, ha="right", va="top", color=TRACER_COLOUR,
                path_effects=_TEXT_OUTLINE, in_layout=False,
            )  # fmt: skip
    handles = axes.get_legend_handles_labels()[0]
    if is_void.any():
        handles.append(Patch(color=VOID_COLOUR, label="void or torn"))
    if handles:
        figure.legend(handles=handles, loc="lower left", ncols=2, frameon=False, borderaxespad=0.2)
    axes.set(xlim=extent[:2], ylim=extent[2:], ylabel=format_label(case, "time", "time"))
    axes.set_xlabel(format_label(case, "r" if mesh.radial_power else "x", "length"))
    _save_figure(path, figure)


def _draw_materials(axes: Axes, case: Case, history: XtHistory) -> None:
    """Outline each material, and name its widest layer at the first time."""
    for name, volume in zip(case.materials, history.volume.swapaxes(0, 1), strict=True):
        is_inside = volume > FULL_VOLUME / 2
        if min(volume.shape) > 1 and is_inside.any() and not is_inside.all():
            axes.contour(
                history.position, history.time, volume, [FULL_VOLUME / 2], colors="black", linewidths=0.9
            )
        layers = np.flatnonzero(np.diff(is_inside[0], prepend=False, append=False)).reshape(-1, 2)
        start, stop = max(layers.tolist(), key=lambda layer: layer[1] - layer[0], default=(0, 0))
        width = (stop - start) / len(history.position)
        if width >= _MIN_LABELLED_WIDTH:
            label = escape_label(name)
            axes.text(
                history.position[[start, stop - 1]].mean(), 0.02, label, fontsize=11, ha="center",
                va="bottom", rotation=0 if width > _MIN_LABELLED_WIDTH * len(label) else 90,
                transform=axes.get_xaxis_transform(), path_effects=_TEXT_OUTLINE, in_layout=False,
            )  # fmt: skip


def write_velocity_histories(path: Path, case: Case, tracers: Sequence[TracerHistory]) -> None:
    """Draw each tracer's velocity over time. Too many for a legend are coloured by initial position."""
    figure, axes = _create_axes(case)
    lines = [axes.plot(tracer.time, tracer.velocity[:, 0], linewidth=1.8)[0] for tracer in tracers]
    if len(tracers) <= MAX_LABELLED_TRACERS:
        labels = [f"{escape_label(tracer.name)} ({escape_label(tracer.material)})" for tracer in tracers]
        axes.legend(lines, labels, fontsize=11, framealpha=0.85).set_in_layout(False)
    else:
        positions = [tracer.position[0] for tracer in case.tracers]
        scale = ScalarMappable(Normalize(min(positions), max(positions)), "viridis")
        for line, position in zip(lines, positions, strict=True):
            line.set(color=scale.to_rgba(np.array(position)), linewidth=1.2)
        figure.colorbar(scale, ax=axes, pad=0.02).set_label(
            format_label(case, "initial position", "length"), fontsize=13
        )
    axes.set(xlabel=format_label(case, "time", "time"), ylabel=format_label(case, "velocity", "velocity"))
    axes.set_xlim(0, case.end_time)
    axes.grid(alpha=0.3)
    _save_figure(path, figure)
