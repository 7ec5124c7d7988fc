"""The figure of a fit to records."""

from collections.abc import Sequence
from typing import Any

from matplotlib.figure import Figure

from eosplug.core.atomic_write import PathLike, write_atomically

_MAX_COLUMN_COUNT = 3


def plot_records(records: Sequence[Any], path: PathLike) -> None:
    """Draw each `RecordComparison`, above its residuals."""
    column_count = min(len(records), _MAX_COLUMN_COUNT)
    row_count = -(-len(records) // column_count)
    figure = Figure(figsize=(7 * column_count, 6 * row_count), layout="constrained")
    panels = figure.subfigures(row_count, column_count, squeeze=False).ravel()
    for record, panel in zip(records, panels, strict=False):
        axis, residual_axis = panel.subplots(2, sharex=True, height_ratios=[3, 1])
        axis.plot(*record.measured, ".", color="0.5", markersize=3, label="record")
        axis.plot(*record.before, "C3--", linewidth=1, label="before")
        axis.plot(*record.after, "C0", label="fitted")
        axis.set_title(f"{record.label}, offset {record.offset:.4f} µs", parse_math=False)
        axis.set(ylabel="velocity (km/s)", xlim=(record.centers[0], record.centers[-1]))
        axis.legend()
        low, high, measured = (
            values - record.after_averages for values in (record.low, record.high, record.measured_averages)
        )
        residual_axis.fill_between(record.centers, low, high, color="C0", alpha=0.3, label="90% band")
        residual_axis.plot(record.centers, measured, "k.", markersize=3, label="record, averaged")
        residual_axis.axhline(0, color="C0", linewidth=0.8)
        residual_axis.set(xlabel="the record's time (µs)", ylabel="residual (km/s)")
        residual_axis.legend(fontsize="small", loc="upper center", bbox_to_anchor=(0.5, -0.4), ncols=2)
    with write_atomically(path) as temporary:
        figure.savefig(temporary)
