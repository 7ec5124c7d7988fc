"""The tables of SWIFT and WoMa: SI units, a line per state, density fastest."""

import re
from collections.abc import Iterator

import numpy as np

from eosplug.core.grid import Grid
from eosplug.core.units import SI
from eosplug.formats.assemble import drop_degenerate_nodes
from eosplug.formats.sampled import SampledTable
from eosplug.formats.text import TextFile

COLUMNS = ("energy", "pressure", "sound_speed", "entropy")
VERSION_DATE = 20220714  # of the layout. SWIFT takes any date for a custom material.
_HEADER_LINES = 12  # hosts skip exactly these
_SIZES = re.compile(r"\s*\d+\s+\d+\s*$")
_DATE = re.compile(r"\s*(\d{8}|0)\s*$")
_TITLE = re.compile(r"#\s*(?:Material\s+)?(.*)", re.IGNORECASE)


def matches_format(text: TextFile) -> bool:
    """Whether the first line after the comments is a version date or, in older files, the two sizes."""
    first = text.lines[next(text.iterate_content(), 0)]
    return bool(_DATE.match(first) or _SIZES.match(first))


def find_sizes_line(text: TextFile) -> int:
    """Return the index of the first line after the comments and the version date."""
    return next((i for i in text.iterate_content() if not _DATE.match(text.lines[i])), len(text.lines) - 1)


def parse_material_name(text: TextFile) -> str:
    """Return the name in the first comment line, or else the file's stem."""
    title = _TITLE.match(text.lines[0])
    return (title[1].strip() if title else "") or text.path.stem


def check_end_of_file(text: TextFile, index: int, rho_count: int, column_count: int) -> None:
    """Raise EosError if there is data from line `index` on, after the declared states."""
    if (extra := next(text.iterate_content(index), None)) is not None:
        raise text.make_error(
            extra, f"there are more than the {rho_count} x {column_count} states that the file declares."
        )


def read_grid(text: TextFile) -> Grid:
    start = find_sizes_line(text)
    if not _SIZES.match(text.lines[start]):
        raise text.make_error(
            start, "expected the numbers of densities and of temperatures in a SWIFT table."
        )
    sizes, index = text.read_numbers(start, 2)
    rho_count, temperature_count = text.parse_sizes(start, sizes)
    rho, index = text.read_numbers(index, rho_count)
    temperature, index = text.read_numbers(index, temperature_count)
    values, index = text.read_numbers(index, rho_count * temperature_count * len(COLUMNS))
    check_end_of_file(text, index, rho_count, temperature_count)
    arrays = values.reshape(temperature_count, rho_count, -1).T
    fields = {name: array / SI.get_factor(name) for name, array in zip(COLUMNS, arrays, strict=True)}
    grid = Grid(
        parse_material_name(text),
        "SWIFT",
        rho / SI.density,
        temperature,
        fields["pressure"],
        fields["energy"],
        fields["entropy"],
        sound_speed=fields["sound_speed"],
        log_interpolation=True,
    )
    return drop_degenerate_nodes(grid, f"{text.path}, after line {start + 1}")


def format_lines(table: SampledTable) -> Iterator[str]:
    header = [
        f"Material {table.title}",
        table.origin,
        f"Range: {table.format_ranges(SI)}",
        "Below: the version date, the numbers of densities and temperatures, densities (kg/m^3),",
        "temperatures (K), then a line for each state, with density varying fastest:",
        "u (J/kg), P (Pa), c (m/s), s (J/kg/K)",
        *table.notes,
    ]
    yield from (f"# {line}".rstrip() for line in (header + [""] * _HEADER_LINES)[:_HEADER_LINES])
    yield str(VERSION_DATE)
    yield f"{len(table.rho)} {len(table.temperature)}"
    for axis in (table.rho * SI.density, table.temperature):
        yield " ".join(f"{value:.8e}" for value in axis)
    states = np.array([getattr(table.state, name) * SI.get_factor(name) for name in COLUMNS]).T
    yield from map("{:.8e} {:.8e} {:.8e} {:.8e}".format, *states.reshape(-1, len(COLUMNS)).T.tolist())
