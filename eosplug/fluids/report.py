"""Held-out errors and parity plots of a fitted fluid."""

from dataclasses import dataclass

import numpy as np

from eosplug.core.atomic_write import PathLike, write_atomically
from eosplug.core.state import Array
from eosplug.fluids.observables import OBSERVABLES
from eosplug.models import register_type


@register_type("fluid-report")
@dataclass(frozen=True)
class FluidReport:
    """The errors of a fitted fluid at held-out states.

    Attributes:
        pairs: For each property, the array [(measured, predicted), state].
    """

    pairs: dict[str, Array]

    def as_dict(self) -> dict[str, dict[str, float]]:
        """Return "states", "rms_error" and "median_relative_error" for each property.

        RMS errors are in SESAME units, or in reduced units if the data were.
        """
        return {
            name: {
                "states": len(measured),
                "rms_error": float(np.sqrt(np.mean((predicted - measured) ** 2))),
                "median_relative_error": float(
                    np.median(np.abs(predicted - measured) / np.abs(measured).clip(1e-300))
                ),
            }
            for name, (measured, predicted) in self.pairs.items()
        }

    def text(self) -> str:
        """Return the errors as a text table."""
        lines = [f"{'Held-out':<28}{'states':>7}{'RMS error':>12}{'median relative':>17}"]
        for name, row in self.as_dict().items():
            errors = f"{row['rms_error']:>12.2e}{row['median_relative_error']:>17.3%}"
            lines.append(f"{name.replace('_', ' '):<28}{row['states']:>7}{errors}")
        return "\n".join(lines)

    def plot(self, path: PathLike) -> None:
        """Write a parity plot of each property.

        Args:
            path: The image file.
        """
        from matplotlib.figure import Figure

        column_count = min(max(len(self.pairs), 1), 4)
        row_count = -(-max(len(self.pairs), 1) // column_count)
        figure = Figure(figsize=(3.4 * column_count, 3.3 * row_count), layout="constrained")
        for index, (name, (measured, predicted)) in enumerate(self.pairs.items(), start=1):
            axes = figure.add_subplot(row_count, column_count, index)
            symbol = OBSERVABLES[name].symbol
            axes.plot(*[[measured.min(), measured.max()]] * 2, color="0.6", linewidth=0.8)
            axes.plot(measured, predicted, ".", markersize=3)
            scale = "log" if measured.min() > 0 and measured.max() > 100 * measured.min() else "linear"
            axes.set(xlabel=f"held-out {symbol}", ylabel=f"fitted {symbol}", xscale=scale, yscale=scale)
        with write_atomically(path) as temporary:
            figure.savefig(temporary, dpi=130)
