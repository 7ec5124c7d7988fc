"""The tables of the MULTI hydrocodes, MPQeos and FEOS, which share a layout of four numbers a line.

A header holds the table's id, the reference density or a label, and two sizes. Density varies fastest.

- Inverted: rho, the energy above the cold curve, the cold energy at each rho, then P and T over the first
  two. The units are g/cm^3, Mbar cm^3/g, Mbar and K.
- Direct, with an id that ends in 0301, 0304 or 0305: rho, T, then P, U and a third array, in SESAME units.
"""

import dataclasses
import re
from typing import NamedTuple

import numpy as np

from eosplug.core.grid import EnergyNodes, Grid
from eosplug.core.state import Array
from eosplug.formats.assemble import drop_degenerate_nodes, label_constants, log_messages
from eosplug.formats.energy_grid import build_grid_from_energy_nodes
from eosplug.formats.library import select_material_id
from eosplug.formats.sesame_records import GridRecord
from eosplug.formats.text import TextFile, parse_fortran_float

_MEGABAR = 100.0  # GPa in a Mbar, and MJ/kg in a Mbar cm^3/g
_FIELDS_PER_LINE = 4
_DIRECT_TABLES = (301, 304, 305)
_COMPONENTS = {304: "electron", 305: "ion"}
_PLACEHOLDER_DENSITY = 6.0  # some writers put this in every header
_NUMBER = r"[-+]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eEdD][-+]?\d{1,3})?"
_HEADER = re.compile(
    rf"\s*({_NUMBER})\s+(?:({_NUMBER})|([A-Za-z].{{0,30}}?))\s+({_NUMBER})\s+({_NUMBER})\s*$"
)
_INTEGER_ID = re.compile(r"\s*\d{4,}\s")
_OPACITY_LABEL = re.compile(r"PLANCK|ROSS|EPS", re.IGNORECASE)
# A number that fills its field touches the one before it. Fields have 15 or 16 characters.
_FIELD_BOUNDARY = re.compile(r"(?<=\d)(?=[-+]\d?\.)|(?:(?<=[eEdD][-+]\d\d)|(?<=[eEdD][-+]\d{3}))(?=\d\.)")


class Header(NamedTuple):
    line_index: int
    table_id: int
    label: str
    reference_density: float
    rho_count: int
    column_count: int  # of energies or temperatures

    @property
    def component(self) -> str | None:
        """The subsystem that the table is limited to, or None for a total equation of state."""
        return _COMPONENTS.get(self.table_id % 1000) if self.table_id > 9999 else None

    @property
    def is_direct(self) -> bool:
        return self.label.upper().startswith("DIR") or (
            self.table_id > 9999 and self.table_id % 10000 in _DIRECT_TABLES
        )


def matches_format(text: TextFile) -> bool:
    """Whether `text` starts with a header, and the next line starts with a number."""
    indices = text.iterate_content()
    if _parse_header(text, next(indices, 0)) is None:
        return False
    index = next(indices, None)
    return index is None or bool(re.fullmatch(_NUMBER, _split_fields(text.lines[index])[0]))


def read_grid(text: TextFile, table_id: int | str | None = None) -> Grid:
    """Read the table `table_id`. The default is the only table, or the only inverted total one."""
    headers = _find_headers(text)
    if _OPACITY_LABEL.match(headers[0].label) and all(header.label for header in headers):
        raise text.make_error(
            headers[0].line_index, f"{headers[0].label!r} labels an opacity table, not an equation of state."
        )
    header = _select_header(text, headers, table_id)
    end = next(
        (other.line_index for other in headers if other.line_index > header.line_index), len(text.lines)
    )
    words = _read_words(text, header, end)
    location = text.format_location(header.line_index)
    if header.is_direct:
        record = GridRecord.from_words(
            np.concatenate([[header.rho_count, header.column_count], words]), location
        )
        grid = drop_degenerate_nodes(record.to_grid(text.path.stem, "FEOS", np.empty(0)), location)
    else:
        grid = _build_inverted_grid(text, header, words)
    grid = dataclasses.replace(grid, constants=label_constants([0, 0, header.reference_density]))
    message = f"table {header.table_id} holds only the {header.component} part of the equation of state."
    return log_messages(grid, text.path, [message] if header.component else [])


def _split_fields(line: str) -> list[str]:
    return _FIELD_BOUNDARY.sub(" ", line).split()


def _parse_header(text: TextFile, index: int) -> Header | None:
    if (match := _HEADER.match(text.lines[index])) is None:
        return None
    table_id, rho_count, column_count = (parse_fortran_float(match[group]) for group in (1, 4, 5))
    if not all(value.is_integer() for value in (table_id, rho_count, column_count)):
        return None
    if min(rho_count, column_count) < 2:
        return None
    density = parse_fortran_float(match[2] or "0")
    density = 0.0 if density == _PLACEHOLDER_DENSITY else density
    label = " ".join((match[3] or "").split())
    return Header(index, int(table_id), label, density, int(rho_count), int(column_count))


def _find_headers(text: TextFile) -> list[Header]:
    """A later header differs from data by its integer id, or by repeating the first header."""
    first_line = text.lines[next(text.iterate_content())]
    indices = (i for i, line in enumerate(text.lines) if line == first_line or _INTEGER_ID.match(line))
    return [header for index in indices if (header := _parse_header(text, index))]


def _select_header(text: TextFile, headers: list[Header], table_id: int | str | None) -> Header:
    totals = [header for header in headers if not header.component and not header.is_direct]
    if table_id is None and len(totals) == 1:
        return totals[0]
    selected_id = select_material_id(
        text.path, {header.table_id: header.label for header in headers}, table_id
    )
    header, *duplicates = (header for header in headers if header.table_id == selected_id)
    if duplicates:
        problem = f"a second table has the id {selected_id}. Save each table in a separate file."
        raise text.make_error(duplicates[0].line_index, problem)
    return header


def _read_words(text: TextFile, header: Header, end: int) -> Array:
    """Return the numbers between `header` and line `end`, whose count must match the header's sizes."""
    start = header.line_index + 1
    count = sum(len(_split_fields(text.lines[i])) for i in text.iterate_content(start) if i < end)
    state_count = header.rho_count * header.column_count
    two_array_count = header.rho_count + header.column_count + 2 * state_count
    expected_count = two_array_count + (state_count if header.is_direct else header.rho_count)
    if count == two_array_count or header.label.upper().startswith("DIR"):
        raise text.make_error(
            header.line_index,
            f"table {header.table_id} is truncated or is a direct MULTI table of two arrays, whose units "
            "depend on its writer. Load the inverted table or FEOS's .301 file.",
        )
    if count < expected_count and end == len(text.lines):
        raise text.make_truncation_error(
            f"after {count} of the {expected_count} numbers of MULTI table {header.table_id}"
        )
    if expected_count <= count <= expected_count + -expected_count % _FIELDS_PER_LINE:
        words, _ = text.read_numbers(start, count, _split_fields)
        if not words[expected_count:].any():  # some writers fill the last line with zeros
            return words[:expected_count]
    sizes = f"{header.rho_count} x {header.column_count}"
    raise text.make_error(
        header.line_index,
        f"MULTI table {header.table_id} has {count} numbers, but {sizes} states need {expected_count}.",
    )


def _build_inverted_grid(text: TextFile, header: Header, words: Array) -> Grid:
    lengths = [header.rho_count, header.column_count, header.rho_count]
    rho, thermal_energy, cold_energy, arrays = np.split(words, np.cumsum(lengths))
    if not (np.isfinite(thermal_energy).all() and (thermal_energy[1:] >= thermal_energy[:-1]).all()):
        raise text.make_error(
            header.line_index, f"the energy axis of MULTI table {header.table_id} does not increase."
        )
    pressure, temperature = arrays.reshape(2, header.column_count, header.rho_count).transpose(0, 2, 1)
    energy = cold_energy[:, None] + thermal_energy
    nodes = EnergyNodes(rho, _MEGABAR * energy, temperature, _MEGABAR * pressure)
    location = text.format_location(header.line_index)
    return build_grid_from_energy_nodes(text.path.stem, "MULTI", nodes, location)
