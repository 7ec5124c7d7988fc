"""The choice and arrangement of a figure's panels."""

import functools
import logging
import math
import textwrap
from collections.abc import Callable, Sequence
from typing import Any

from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from eosplug.audit.plot import curves, maps, phases
from eosplug.audit.plot.scene import Scene
from eosplug.core.errors import EosError, make_unknown_name_error
from eosplug.labels import escape_unprintable

PANELS: dict[str, Callable[[Axes, Scene], None]] = {
    "isotherms": curves.draw_isotherms,
    "phases": phases.draw_density_phases,
    "phase-diagram": phases.draw_pressure_phases,
    "shock-speed": curves.draw_shock_speeds,
    "compression": curves.draw_compression_curves,
    "sound-speed": functools.partial(maps.draw_property, name="sound_speed"),
    "heat-capacity": functools.partial(maps.draw_property, name="cv"),
    "first-law": maps.draw_violations,
    "import-error": maps.draw_import_errors,
}
_PANEL_SIZE = (5.4, 4.4)  # inches
_SINGLE_PANEL_SIZE = (6.8, 4.8)
_FONT_SIZE = 13
_TITLE_CHARACTERS_PER_INCH = 6.5
_STYLE: dict[Any, Any] = {
    "font.size": _FONT_SIZE,
    "axes.titlesize": _FONT_SIZE + 1,
    "legend.fontsize": _FONT_SIZE - 2,
    "legend.framealpha": 0.9,
    "legend.labelspacing": 0.25,
    "legend.handlelength": 1.6,
    "xtick.labelsize": _FONT_SIZE - 1,
    "ytick.labelsize": _FONT_SIZE - 1,
    "lines.linewidth": 2.0,
    "text.usetex": False,
    "text.parse_math": True,  # `escape_label` and the ticks' powers of ten rely on it
}


def validate_panel_names(panels: Sequence[str]) -> list[str]:
    """Return the names in `panels`, each of which may be a comma-separated list."""
    text = panels if isinstance(panels, str) else ",".join(map(str, panels))
    names = list(dict.fromkeys(name.strip() for name in text.split(",") if text))
    for name in names:
        if name not in PANELS:
            raise make_unknown_name_error("panel", name, PANELS)
    return names


def _select_default_panels(scene: Scene) -> list[str]:
    if scene.eos is None:
        return ["first-law"]
    categories = {group.category for group in scene.measurements}
    names = ["isotherms"]
    names += ["phases", "phase-diagram"] if scene.has_phases else ["sound-speed", "heat-capacity"]
    if "melting" in categories and not scene.has_phases:
        names[-1] = "phase-diagram"
    if scene.target.grid is None or scene.measurements:
        return [*names, "shock-speed", "compression", "first-law"]
    return [*names, "shock-speed", "first-law", "import-error"]


def _require_applicable(scene: Scene, name: str) -> None:
    target = scene.target
    if scene.eos is None and name != "first-law":
        raise EosError(
            f"{target.name} has only the panel first-law, since its import fails: {target.failure}"
        )
    if name == "import-error" and target.grid is None:
        raise EosError(
            f"The panel {name} needs another code's table, imported, and {target.name} is not one."
        )
    if name == "phases" and not scene.has_phases:
        raise EosError(f"{target.name} has no phase labels. Use the panel sound-speed or heat-capacity.")


def draw_panels(scene: Scene, names: Sequence[str], title: str) -> Figure:
    """Draw the panels `names`, or the defaults if there are none, in rows of at most three."""
    names = names or _select_default_panels(scene)
    for name in names:
        _require_applicable(scene, name)
    row_count = math.ceil(len(names) / 3)
    column_count = math.ceil(len(names) / row_count)
    width, height = _PANEL_SIZE if len(names) > 1 else _SINGLE_PANEL_SIZE
    with rc_context(_STYLE):
        figure = Figure(figsize=(width * column_count, height * row_count + 0.3), layout="constrained")
        figure.get_layout_engine().set(wspace=0.05, hspace=0.05)  # type: ignore[union-attr, call-arg]
        if title:
            lines = textwrap.fill(
                escape_unprintable(title), int(_TITLE_CHARACTERS_PER_INCH * figure.get_figwidth())
            )
            figure.suptitle(lines, fontsize=_FONT_SIZE + 5, parse_math=False)
        for number, name in enumerate(names, 1):
            axes = figure.add_subplot(row_count, column_count, number, label=name)
            PANELS[name](axes, scene)
            axes.tick_params(labelsize=_FONT_SIZE - 1)
            if axes.get_legend() is None and axes.get_legend_handles_labels()[0]:
                axes.legend().set_in_layout(False)
    drawn_ids = {line.get_gid() for axes in figure.axes for line in axes.lines}
    for index, group in enumerate(scene.measurements):
        if f"measurements-{index}" not in drawn_ids:
            logging.getLogger(__name__).warning("No panel of %s shows %s.", ", ".join(names), group.label)
    return figure
