"""A run's summary as text, for the terminal and the comparison report."""

from typing import Any

from eosplug.labels import escape_unprintable
from hydro.diagnostics.growth import QUANTITIES

ALTERED_TITLE = "Lookups where P is over 5% from the table file's, or the file has none"
_ALTERED_PREFIX = "altered."


def format_run_summary(summary: dict[str, Any]) -> str:
    """Format a run's `summary` for the terminal."""
    errors = summary["conservation_errors"]
    max_errors = {name: max(errors[name].values()) for name in ("mass", "momentum") if errors[name]}
    max_errors["energy"] = errors["energy"]
    lines = [
        f"Reached t = {summary['time']:g} {summary['units']['time']} in {summary['steps']} steps.",
        f"Conservation errors: {_format_values(max_errors, '.1e', keep_zeros=True)}",
        f"Floors, retries and off-table lookups: {format_counters(summary)}",
    ]
    if (altered := format_altered_counts(summary)) != "none":
        lines.append(f"{ALTERED_TITLE}: {altered}")
    lines += [f"  {line}" for line in format_counter_notes(summary)]
    lines += _format_masses(summary)
    if "growth" in summary:
        measures = [
            f"{name.replace('_', ' ')} {value:.4g} {summary['units'][QUANTITIES[name]]}"
            for name, value in summary["growth"].items()
            if value is not None
        ]
        lines.append(f"Interface: {', '.join(measures) or 'its two materials never touched'}")
    lines += [
        f"Tracer {name}: {' > '.join(path)}" for name, path in summary["tracer_phases"].items() if path[1:]
    ]
    return "\n".join(map(escape_unprintable, lines))


def format_counter_notes(summary: dict[str, Any]) -> list[str]:
    """Return a line for each nonzero counter, with those that matter first."""
    notes = sorted(summary["counter_notes"].items(), key=lambda item: not item[1]["matters"])
    return [f"{'MATTERS' if note['matters'] else 'Harmless'}, {name}: {note['text']}" for name, note in notes]


def _format_masses(summary: dict[str, Any]) -> list[str]:
    """Return a line for each material on the mesh that has a melt or a vapour phase."""
    unit = summary["units"]["mass"]
    lines = []
    for name, masses in summary["masses"].items():
        if not (total := masses["total"]):
            continue
        if parts := [
            f"{phase} {masses[phase]:.4g} {unit} ({masses[phase] / total:.1%})"
            for phase in ("melt", "vapour")
            if masses[phase] is not None
        ]:
            lines.append(f"Mass of {name} on the mesh: {total:.4g} {unit}, of which {', '.join(parts)}")
    return lines


def format_counters(summary: dict[str, Any]) -> str:
    """Format the nonzero counters, except those of `format_altered_counts`."""
    counts = summary["counters"].items()
    return _format_values(
        {name: count for name, count in counts if not name.startswith(_ALTERED_PREFIX)}, ","
    )


def format_altered_counts(summary: dict[str, Any]) -> str:
    """Format each material's count of lookups with `Status.ALTERED`, or "none"."""
    counts = [item for item in summary["counters"].items() if item[0].startswith(_ALTERED_PREFIX)]
    return _format_values({name.removeprefix(_ALTERED_PREFIX): count for name, count in counts}, ",")


def _format_values(values: dict[str, Any], format_spec: str, keep_zeros: bool = False) -> str:
    selected = {name: value for name, value in values.items() if value or keep_zeros}
    return ", ".join(f"{name} {value:{format_spec}}" for name, value in selected.items()) or "none"
