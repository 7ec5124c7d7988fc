"""The import report: reference states before and after import, and the most altered regions."""

from typing import Any

import numpy as np
from scipy import ndimage

from eosplug.core.errors import EosError
from eosplug.core.grid import Grid
from eosplug.core.state import Mask, Status
from eosplug.core.units import AMBIENT_PRESSURE
from eosplug.table.eos import Eos
from eosplug.tabulation.grid_import.cleaning import CleanGrid
from eosplug.tabulation.grid_import.import_errors import ImportErrors
from eosplug.tabulation.grid_import.labels import Plateaus, estimate_critical_point
from eosplug.tabulation.grid_import.reference_states import Ambient, find_hugoniot
from eosplug.tabulation.grid_import.summary import Entry, summarize_report

_REGION_COUNT = 3  # of altered regions, and of regions outside the table's range, that the report lists


def _build_comparison(names: tuple[str, ...], file_values: Any, loaded_values: Any) -> Entry:
    """The entry {"file": {name: value}, "loaded": {name: value}}. A value that is not finite is None."""
    return {
        source: {
            name: float(value) if np.isfinite(value) else None
            for name, value in zip(names, values, strict=True)
        }
        for source, values in (("file", file_values), ("loaded", loaded_values))
    }


def _compare_ambient(ambient: Ambient, eos: Eos) -> Entry:
    try:
        state = eos.ambient()
        loaded = state.rho, state.sound_speed
    except EosError:
        loaded = np.nan, np.nan
    return _build_comparison(("rho", "sound_speed"), (ambient.rho, ambient.sound_speed), loaded)


def _compare_hugoniot(clean: CleanGrid, ambient: Ambient, eos: Eos) -> Entry | None:
    """Return the states of the file's Hugoniot at which the table's errors in P and T are largest."""
    speed, *file_values = find_hugoniot(clean, ambient).T
    if speed.size == 0:
        return None
    try:
        shocks = eos.hugoniot(speed)
        loaded_values = shocks.pressure, shocks.temperature
    except EosError:
        loaded_values = speed * np.nan, speed * np.nan
    entry: Entry = {"max_particle_speed": float(speed.max())}
    for name, expected, actual in zip(("pressure", "temperature"), file_values, loaded_values, strict=True):
        k = np.argmax(np.abs(actual / expected - 1))
        entry[name] = {
            "particle_speed": float(speed[k]),
            **_build_comparison((name,), [expected[k]], [actual[k]]),
        }
    return entry


def _compare_plateau(plateaus: Plateaus, is_selected: Mask, eos: Eos) -> Entry | None:
    """Compare the midpoint of a low-pressure plateau in `is_selected` with `eos` at the same rho and e."""
    if not is_selected.any():
        return None
    indices = np.flatnonzero(is_selected)
    # Skip the two lowest pressures, whose plateaus adjoin the dome.
    k = indices[np.argsort(plateaus.pressure[indices])[min(2, indices.size - 1)]]
    loaded = eos(plateaus.rho[k], plateaus.energy[k])
    return _build_comparison(
        ("pressure", "temperature"), (plateaus.pressure[k], plateaus.temperature[k]), loaded[:2]
    )


def _compare_dome(clean: CleanGrid, eos: Eos, max_dome_temperature: float | None) -> Entry | None:
    """Compare the dome's maximum temperature, and its pressure on the isotherm nearest to 1 bar."""
    grid = clean.grid
    dome = clean.dome
    if not dome.condensed_start.any():
        return None
    rho, file_max_temperature = estimate_critical_point(clean)
    entry = _build_comparison(("top_temperature",), [file_max_temperature], [max_dome_temperature or np.nan])
    if (columns := np.flatnonzero(dome.plateau_pressure > 0)).size:
        j = columns[np.argmin(np.abs(np.log(dome.plateau_pressure[columns] / AMBIENT_PRESSURE)))]
        loaded = eos.evaluate_at_temperature(rho, grid.temperature[j]).pressure
        pressures = _build_comparison(("pressure",), [dome.plateau_pressure[j]], [loaded])
        entry = {source: entry[source] | pressures[source] for source in entry}
        entry["temperature"] = float(grid.temperature[j])
    return entry


def _find_regions(grid: Grid, is_selected: Mask, errors: ImportErrors) -> list[Entry]:
    """The largest connected sets of `is_selected`, with the median change in P of each."""
    labels, _ = ndimage.label(is_selected, np.ones((3, 3)))
    sizes = np.bincount(labels.ravel())[1:]
    boxes = ndimage.find_objects(labels)
    regions = []
    for k in np.argsort(-sizes, kind="stable")[:_REGION_COUNT]:
        region_errors = errors.pressure[(labels == k + 1) & np.isfinite(errors.pressure)]
        regions.append(
            {
                "nodes": int(sizes[k]),
                "rho": grid.rho[boxes[k][0]][[0, -1]].tolist(),
                "temperature": grid.temperature[boxes[k][1]][[0, -1]].tolist(),
                "pressure_change": float(np.median(region_errors)) if region_errors.size else None,
            }
        )
    return regions


def build_report(
    grid: Grid,
    clean: CleanGrid,
    ambient: Ambient | None,
    plateaus: Plateaus,
    eos: Eos,
    errors: ImportErrors,
    max_dome_temperature: float | None,
) -> Entry:
    """Return `info["import"]` for `eos`, whose dome ends at `max_dome_temperature`."""
    status = eos.evaluate_at_temperature(grid.rho[:, None], grid.temperature).status
    is_out_of_range = status & int(Status.THIN | Status.DENSE | Status.COLD | Status.HOT) != 0
    report: Entry = {
        "format": grid.format,
        "nodes": grid.pressure.size,
        "replaced": int(grid.pressure.size - np.sum(~(clean.is_pressure_filled | clean.is_energy_filled))),
        "altered": int(np.sum(errors.is_altered & ~is_out_of_range)),
        **{
            name: {"median": float(np.nanmedian(values)), "p90": float(np.nanquantile(values, 0.9))}
            for name, values in errors._asdict().items()
        },
        "ambient": ambient and _compare_ambient(ambient, eos),
        "hugoniot": ambient and _compare_hugoniot(clean, ambient, eos),
        "melting": _compare_plateau(plateaus, plateaus.is_melting, eos),
        "solid_transition": _compare_plateau(plateaus, plateaus.is_solid, eos),
        "dome": _compare_dome(clean, eos, max_dome_temperature),
        "altered_regions": _find_regions(grid, errors.is_altered & ~is_out_of_range, errors),
        "cut_regions": _find_regions(grid, is_out_of_range, errors),
        "messages": list(grid.messages),
    }
    return report | {"summary": summarize_report(report)}
