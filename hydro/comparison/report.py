"""A comparison as one self-contained web page."""

import base64
import io
from collections.abc import Sequence
from importlib import resources
from pathlib import Path
from typing import Any

import jinja2
from matplotlib.figure import Figure

from eosplug.core.atomic_write import write_atomically
from eosplug.labels import escape_unprintable, typeset_unit
from hydro.comparison import figures
from hydro.comparison.outcome import Comparison, format_percentage
from hydro.output.plotting import write_png
from hydro.output.summary_text import (
    ALTERED_TITLE,
    format_altered_counts,
    format_counter_notes,
    format_counters,
)

MAX_TRACERS = 6  # drawn in the report
FIGURE_DPI = 130


def write_report(path: Path, comparison: Comparison, notes: Sequence[str]) -> None:
    case = comparison.truth.case
    plotters = {"setup": figures.plot_setup, "density": figures.plot_density}
    if comparison.against:
        plotters |= {"residuals": figures.plot_residuals, "rms": figures.plot_rms_history}
    if comparison.eos_errors:
        plotters["eos_errors"] = figures.plot_eos_errors
    if case.growth:
        plotters["growth"] = figures.plot_growth
    template = resources.files(__package__).joinpath("report.html").read_text(encoding="utf-8")
    page = jinja2.Template(template, autoescape=True, trim_blocks=True, finalize=_escape_value).render(
        case=case,
        comparison=comparison,
        notes=[" ".join(note.split()) for note in notes],
        format_counters=format_counters,
        format_percentage=format_percentage,
        format_counter_notes=format_counter_notes,
        altered_title=ALTERED_TITLE,
        format_altered_counts=format_altered_counts,
        typeset_unit=typeset_unit,
        spreads={
            label: _encode_png(figures.plot_ensemble_spread(comparison, label))
            for label in comparison.ensembles
        },
        units={name: typeset_unit(unit) for name, unit in case.labels.items()},
        figures={name: _encode_png(plot(comparison)) for name, plot in plotters.items()},
        tracers=[
            _encode_png(figures.plot_tracer(comparison, i))
            for i in range(min(len(case.tracers), MAX_TRACERS))
        ],
    )
    with write_atomically(path) as temporary:
        temporary.write_text(page, encoding="utf-8")


def _escape_value(value: Any) -> Any:
    """Markup, a subclass of str that macros return, is already escaped."""
    return escape_unprintable(value) if type(value) is str else value


def _encode_png(figure: Figure) -> str:
    stream = io.BytesIO()
    figure.set_dpi(FIGURE_DPI)
    write_png(figure, stream)
    return base64.b64encode(stream.getvalue()).decode()
