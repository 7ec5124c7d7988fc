"""A measured velocity history, and the tracer that simulates it."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from eosplug.core.atomic_write import PathLike
from eosplug.core.errors import EosError
from eosplug.core.state import Array
from hydro.case.definition import Case

if TYPE_CHECKING:
    from eosplug.formats.columns.options import Options
    from eosplug.formats.columns.sheet import Sheet

MAX_ROW_COUNT = 200_000
MIN_ROW_COUNT = 10
_PROBE_HEADINGS = ("tracer", "probe", "channel", "gauge", "shot")  # of a column that names each row's record
# A second record in the file has this many consecutive rows that lag the latest time so far by this fraction
# of the duration. Digitised points lag by less.
_MIN_RESTART_ROW_COUNT = 5
_MIN_RESTART_LAG = 0.05
_MAX_REVERSED_FRACTION = 0.25  # of the steps in time, above which the rows have no order


class Trace(NamedTuple):
    """Velocities in km/s at nondecreasing times in µs."""

    time: Array
    velocity: Array


class Measurement(NamedTuple):
    """The samples of a record. `errors` are their standard deviations, or 0 where none is specified."""

    label: str
    trace: Trace
    errors: Array


@dataclass(frozen=True)
class Record:
    """A VISAR or PDV record of one experiment.

    Args:
        case: The experiment, as a `Case` or the path of a case file.
        tracer: The name of the tracer at the measured surface.
        source: A file with columns of time and velocity, or a mapping with the arrays "time" (µs),
            "velocity" (km/s) and optionally "velocity_error".
    """

    case: Case | PathLike
    tracer: str
    source: PathLike | Mapping[str, ArrayLike]


def read_measurement(record: Record, units: "Options" = None, columns: "Options" = None) -> Measurement:
    """Read the source of `record`, sorted by time. `units` and `columns` are as in `Sheet`."""
    from eosplug.fitting.experiments.data import ArrayColumns
    from eosplug.formats.columns.sheet import Sheet

    sheet: ArrayColumns | Sheet
    if isinstance(record.source, Mapping):
        label = f"tracer {record.tracer}"
        sheet = ArrayColumns(record.source)
        if len(sheet) > MAX_ROW_COUNT:
            raise EosError(f"{label} has {len(sheet)} rows. A record takes at most {MAX_ROW_COUNT} rows.")
        is_used = np.ones(len(sheet), dtype=bool)
    else:
        sheet = Sheet(record.source, units, columns, units_hint="give --units", max_rows=MAX_ROW_COUNT)
        label = Path(record.source).name
        is_used = _select_probe_rows(sheet, str(record.tracer))
    time, velocity = sheet["time"], sheet["velocity"]
    errors = sheet.get_uncertainty("velocity")
    errors = np.zeros_like(time) if errors is None else np.where(np.isnan(errors), 0.0, errors)
    if sheet.reduced:
        raise sheet.make_error(0, "a record needs real units, not reduced ones.")
    if (is_invalid := np.isinf(time) | np.isinf(velocity) | np.isinf(errors) | (errors < 0)).any():
        raise sheet.make_error(int(np.argmax(is_invalid)), "a value is infinite, or an error is negative.")
    is_used &= np.isfinite(time + velocity)
    if (count := np.unique(time[is_used]).size) < MIN_ROW_COUNT:
        raise EosError(
            f"{label} has velocities of tracer {record.tracer!r} at {count} different times. "
            f"A record needs at least {MIN_ROW_COUNT}."
        )
    rows = np.flatnonzero(is_used)
    if (restart := _find_restart(time[rows])) is not None:
        raise sheet.make_error(
            int(rows[restart]), "the time restarts. Give each record its own file, in order of time."
        )
    # A repeated row would pass for a second measurement with no noise.
    rows = rows[np.sort(np.unique(time[rows] + 1j * velocity[rows], return_index=True)[1])]
    sheet.log_usage(np.isin(np.arange(len(time)), rows))
    rows = rows[np.argsort(time[rows], kind="stable")]
    return Measurement(label, Trace(time[rows], velocity[rows]), errors[rows])


def _select_probe_rows(sheet: "Sheet", tracer: str) -> NDArray[np.bool_]:
    """Return which rows belong to `tracer`, in a file that holds several records, as tracers.csv does."""
    for heading in _PROBE_HEADINGS:
        labels = sheet.get_labels(heading) or []
        names = list(dict.fromkeys(filter(None, labels)))
        if len(names) > 1 and tracer in names:
            return np.array(labels) == tracer
        if 1 < len(names) <= len(labels) / MIN_ROW_COUNT:  # with more, the column holds readings
            raise sheet.make_error(
                labels.index(names[1]),
                f"column {heading!r} names the records {names[:10]}, and none is the tracer {tracer!r}. "
                "Give the tracer one of those names, or each record its own file.",
            )
    return np.ones(len(sheet), dtype=bool)


def _find_restart(time: Array) -> int | None:
    """Return the index at which a second record starts, if `time` mostly rises or mostly falls."""
    directions = np.sign(np.diff(time))
    direction = 1 if directions.sum() >= 0 else -1
    if np.mean(directions == -direction) > _MAX_REVERSED_FRACTION:
        return None
    rising_time = direction * time
    is_late = np.maximum.accumulate(rising_time) - rising_time > _MIN_RESTART_LAG * np.ptp(time)
    starts = np.lib.stride_tricks.sliding_window_view(is_late, _MIN_RESTART_ROW_COUNT).all(axis=1)
    return int(np.argmax(starts)) if starts.any() else None
