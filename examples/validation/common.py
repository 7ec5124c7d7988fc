"""Shared by the validation scripts. In each, `main(directory)` saves a figure and returns the results."""

import json
import sys
from pathlib import Path

from matplotlib.figure import Figure

CASES = Path(__file__).parents[1] / "cases"
EXACT = {"color": "black", "linewidth": 1.0, "label": "exact", "zorder": 3}
COMPUTED = {"color": "#d55e00", "marker": ".", "markersize": 3, "linestyle": "none", "label": "computed"}


def create_panels(rows, columns, height=2.6):
    """Return a figure and a flat list of its axes."""
    figure = Figure(figsize=(10, height * rows), dpi=90, layout="constrained")
    return figure, list(figure.subplots(rows, columns, squeeze=False).flat)


def run_from_command_line(main):
    """Save the figure in the directory that the first argument names, and print the results."""
    output_directory = Path(sys.argv[1] if sys.argv[1:] else "out")
    output_directory.mkdir(parents=True, exist_ok=True)
    print(json.dumps(main(output_directory, *sys.argv[2:]), indent=2, default=float))
