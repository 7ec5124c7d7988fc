"""The figure of a source. Matplotlib and the readers of measurements are imported on first use."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from eosplug.audit.plot.scene import Bounds, Scene, validate_bounds
from eosplug.audit.target import AuditTarget
from eosplug.core.atomic_write import PathLike, require_writable, write_atomically
from eosplug.core.errors import make_unknown_name_error
from eosplug.core.material import Material
from eosplug.core.units import AMBIENT_TEMPERATURE

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from eosplug.fitting.experiments.data import DataSource
    from eosplug.formats.columns.options import Options

_IMAGE_WIDTH = 1900  # pixels, at least
_MIN_DPI = 120


def build_figure(
    source: PathLike | Material,
    material: int | str | None = None,
    *,
    panels: Sequence[str] = (),
    title: str | None = None,
    rho: Bounds | None = None,
    pressure: Bounds | None = None,
    temperature: Bounds | None = None,
    up: Bounds | None = None,
    start: tuple[float, float] | None = None,
    hugoniot: "DataSource | Sequence[DataSource]" = (),
    isotherm: "DataSource | Sequence[DataSource]" = (),
    data: "DataSource | Sequence[DataSource]" = (),
    isotherm_temperature: float = AMBIENT_TEMPERATURE,
    units: "Options" = None,
    columns: "Options" = None,
    molar_mass: float | None = None,
    formula_units: int | None = None,
) -> "Figure":
    """Draw the curves and phases of a source, with measurements over them.

    An axis is logarithmic if its bounds are positive and a factor of 100 or more apart, and otherwise linear.

    Args:
        source: Anything that `eosplug.load` takes.
        material: The id or name of one material in a library file.
        panels: Some of "isotherms", "phases", "phase-diagram", "shock-speed", "compression", "sound-speed",
            "heat-capacity", "first-law" and "import-error". The default depends on the source.
        title: The figure's title, as plain text. The default is the material's name.
        rho: The bounds of every density axis, in g/cm^3.
        pressure: The bounds of every pressure axis, in GPa.
        temperature: The bounds of every temperature axis and of the isotherms, in K.
        up: The bounds of the particle speed, in km/s.
        start: The density and temperature ahead of the shock. The default is the ambient state.
        hugoniot: Shots, with Us and up or with P and density: files, or dictionaries of arrays.
        isotherm: Pressures and densities at `isotherm_temperature`.
        data: States with their temperatures, or melting points.
        isotherm_temperature: In K.
        units: The units of columns whose headings have none, as in `Sheet`.
        columns: The headings of quantities, as in `Sheet`.
        molar_mass: In g/mol. The default is the material's.
        formula_units: The number of formula units in a unit cell.

    Returns:
        A Matplotlib figure. The label of each panel's axes is its name in `panels`.

    Raises:
        EosError: If `source` or a measurement is unreadable, a bound is invalid, or a panel is unknown or
            does not apply to `source`.
    """
    from eosplug.audit.plot.layout import draw_panels, validate_panel_names

    names = validate_panel_names(panels)
    bounds = validate_bounds(rho=rho, pressure=pressure, temperature=temperature, up=up)
    scene = Scene(AuditTarget(source, material), bounds, start)
    if hugoniot or isotherm or data:
        from eosplug.audit.plot.measurements import read_measurements

        reader_options = units, columns, molar_mass, formula_units
        scene.measurements = read_measurements(
            scene, hugoniot, isotherm, data, isotherm_temperature, reader_options
        )
    return draw_panels(scene, names, scene.target.name if title is None else title)


def save_figure(
    source: PathLike | Material, path: PathLike, material: int | str | None = None, **options: Any
) -> None:
    """Write the figure of a source, as `eosplug plot` does.

    Args:
        source: Anything that `eosplug.load` takes.
        path: The image file. Its suffix selects the format, such as .png, .pdf or .svg.
        material: The id or name of one material in a library file.
        **options: Those of `build_figure`.

    Raises:
        EosError: If the suffix is unknown, `path` cannot be written, or `build_figure` raises it.
    """
    from matplotlib.backend_bases import FigureCanvasBase

    suffix = Path(path).suffix[1:].lower()
    if suffix not in FigureCanvasBase.get_supported_filetypes() or suffix == "pgf":
        raise make_unknown_name_error("image suffix", suffix, ("png", "pdf", "svg", "jpg"))
    require_writable(path)
    figure = build_figure(source, material, **options)
    with write_atomically(path) as temporary_path:
        figure.savefig(temporary_path, dpi=max(_MIN_DPI, _IMAGE_WIDTH / figure.get_figwidth()))
