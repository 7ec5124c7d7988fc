"""A density x temperature grid as a CSV file with one state a row, in any order."""

import numpy as np
from numpy.typing import NDArray

from eosplug.core.errors import EosError
from eosplug.core.grid import Grid
from eosplug.core.state import Array
from eosplug.formats.assemble import MAX_PHASE_COUNT, compute_entropy, drop_degenerate_nodes
from eosplug.formats.columns.delimiters import find_header
from eosplug.formats.columns.sheet import Sheet
from eosplug.formats.text import TextFile

MAX_LINE_COUNT = 5_000_000  # every cell is held as text, which takes about 2 GB at this size
_MIN_FILL_FRACTION = 0.5  # rows per grid node, below which the rows are scattered states


def matches_format(text: TextFile) -> bool:
    return find_header(text) is not None


def read_grid(text: TextFile, units: str | None = None) -> Grid:
    """Read the grid. `units` applies to the columns whose headings have none, as in `Sheet`."""
    if len(text.lines) > MAX_LINE_COUNT:
        raise EosError(f"{text.path} has more than {MAX_LINE_COUNT} lines, the limit for a CSV table.")
    sheet = Sheet(text, units, units_hint=f"write {text.path.name}#UNITS")
    if sheet.reduced:
        raise sheet.make_error(
            0, "a table needs real units. For data in reduced units, use `eosplug fit --data`."
        )
    with np.errstate(divide="ignore"):
        density = 1 / sheet["volume"] if "rho" not in sheet and "volume" in sheet else sheet["rho"]
    rho, row = _build_axis(sheet, density, "density")
    temperature, column = _build_axis(sheet, sheet["temperature"], "temperature")
    if len(sheet) < _MIN_FILL_FRACTION * len(rho) * len(temperature):
        shape = f"{len(rho)} densities and {len(temperature)} temperatures"
        raise sheet.make_error(
            0, f"{len(sheet)} rows over {shape} are not a grid. Use `eosplug fit --data` for those."
        )

    if _is_truncated(row, column) or _is_truncated(column, row):
        problem = (
            "the grid stops short here. The file is truncated, or needs rows with empty P and e for the rest."
        )
        raise sheet.make_error(len(sheet) - 1, problem)

    def scatter_to_grid(values: Array) -> Array:
        array = np.full((len(rho), len(temperature)), np.nan)
        array[row, column] = values
        if (conflicts := (array[row, column] != values) & ~np.isnan(values)).any():
            raise sheet.make_error(
                int(np.argmax(conflicts)), "a later row gives other values for the same state."
            )
        return array

    pressure = scatter_to_grid(sheet["pressure"])
    energy = scatter_to_grid(sheet["energy"])
    entropy = None
    if "entropy" in sheet:
        entropy = scatter_to_grid(sheet["entropy"])
    elif "free_energy" in sheet:
        entropy = compute_entropy(scatter_to_grid(sheet["free_energy"]), energy, temperature)
    labels = sheet.get_labels("phase")
    phases = ()
    phase = None
    if labels and len(set(labels)) <= MAX_PHASE_COUNT:
        names, indices = np.unique([label or "unknown" for label in labels], return_inverse=True)
        phases = tuple(names.tolist())
        phase = np.nan_to_num(scatter_to_grid(indices.astype(float))).astype(np.uint8)
    sheet.log_usage(np.isfinite(sheet["pressure"]) | np.isfinite(sheet["energy"]))
    fields = rho, temperature, pressure, energy, entropy, phase, phases
    return drop_degenerate_nodes(
        Grid(text.path.stem, "CSV", *fields, messages=tuple(sheet.messages)), text.path
    )


def _is_truncated(slow: NDArray[np.intp], fast: NDArray[np.intp]) -> bool:
    """Whether the rows repeat one sweep of the index `fast`, and only the last sweep is incomplete."""
    sweep_length = fast.max() + 1
    is_periodic = (
        np.array_equal(fast, np.resize(fast[:sweep_length], len(fast))) and len(set(slow[:sweep_length])) == 1
    )
    return bool(is_periodic and len(fast) % sweep_length)


def _build_axis(sheet: Sheet, values: Array, name: str) -> tuple[Array, NDArray[np.intp]]:
    """Return the sorted distinct `values`, and the index of each row's value among them."""
    if (invalid := ~(np.isfinite(values) & (values >= 0))).any():
        raise sheet.make_error(int(np.argmax(invalid)), f"the {name} is missing or negative.")
    return np.unique(values, return_inverse=True)
