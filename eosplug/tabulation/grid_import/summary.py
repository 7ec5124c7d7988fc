"""Text formatting of the import report."""

from collections.abc import Iterator
from typing import Any

from eosplug.tabulation.grid_import.import_errors import ALTERED_CHANGE

Entry = dict[str, Any]


def _format_pair(entry: Entry, name: str, unit: str) -> str:
    file_value, loaded = (
        "none" if value is None else f"{value:.5g}" for value in (entry["file"][name], entry["loaded"][name])
    )
    return f"{file_value} -> {loaded} {unit}"


def _format_percent(fraction: float) -> str:
    return f"{100 * fraction:.2g}%" if fraction < 0.99 else f"a factor of {1 + fraction:.2g}"


def _describe_region(region: Entry) -> str:
    bounds = "{:.4g} to {:.4g} g/cm^3 and {:.4g} to {:.4g} K".format(*region["rho"], *region["temperature"])
    return f"{region['nodes']:,} nodes within {bounds}"


def _describe_reference_states(report: Entry) -> Iterator[str]:
    if entry := report["ambient"]:
        rho = _format_pair(entry, "rho", "g/cm^3")
        sound_speed = _format_pair(entry, "sound_speed", "km/s")
        yield f"Ambient: rho {rho}, c {sound_speed}."
    if entry := report["hugoniot"]:
        maxima = (
            f"{symbol} {_format_pair(entry[name], name, unit)} at up = {entry[name]['particle_speed']:.3g}"
            for symbol, name, unit in (("P", "pressure", "GPa"), ("T", "temperature", "K"))
        )
        yield f"Hugoniot to up = {entry['max_particle_speed']:.3g} km/s, at its worst: {', '.join(maxima)}."
    for key, label in (("melting", "Melting"), ("solid_transition", "Solid transition")):
        if entry := report[key]:
            t = _format_pair(entry, "temperature", "K")
            pressure = _format_pair(entry, "pressure", "GPa")
            yield f"{label}, near its lowest P: T {t}, P {pressure}."
    if entry := report["dome"]:
        pressure = "P is from equal areas, or zero"
        if "temperature" in entry:
            pressure = f"P {_format_pair(entry, 'pressure', 'GPa')} at {entry['temperature']:.5g} K"
        yield f"Vapour dome: up to T {_format_pair(entry, 'top_temperature', 'K')}; {pressure}."


def _describe_changes(report: Entry) -> Iterator[str]:
    p, e = (
        {level: _format_percent(value) for level, value in report[name].items()}
        for name in ("pressure", "energy")
    )
    yield (
        f"P moved by {p['median']} at the median (9 nodes in 10 within {p['p90']}) "
        f"and e by {e['median']} ({e['p90']})."
    )
    yield (
        f"Of {report['nodes']:,} nodes, {report['replaced']:,} were unusable, "
        f"and {report['altered']:,} are ALTERED (P moved by over {ALTERED_CHANGE:.0%})."
    )
    for region in report["altered_regions"]:
        change = region["pressure_change"]
        size = "which have no values" if change is None else f"typically by {_format_percent(change)}"
        yield f"Altered: {_describe_region(region)}, {size}."
    yield from (f"Cut from the range: {_describe_region(region)}." for region in report["cut_regions"])


def summarize_report(report: Entry) -> str:
    heading = "made consistent and stable. Each pair of values is the file's -> as loaded."
    return "\n  ".join([heading, *_describe_reference_states(report), *_describe_changes(report)])
