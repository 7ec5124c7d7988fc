"""Columns of measured or simulated data, from delimited text or a workbook."""

import logging
import re

import numpy as np
from numpy.typing import NDArray

from eosplug.core.atomic_write import PathLike
from eosplug.core.errors import EosError, make_unknown_name_error
from eosplug.core.state import Array
from eosplug.core.units import REDUCED, SESAME, Units, get_unit_system
from eosplug.formats.columns.delimited_file import DelimitedFile
from eosplug.formats.columns.headers import (
    count_sigmas,
    find_bare_error_unit,
    find_unit,
    parse_heading,
    parse_numbered_heading,
)
from eosplug.formats.columns.options import Options, parse_columns, parse_units
from eosplug.formats.columns.unit_parser import MICROSECOND, Unit, parse_unit
from eosplug.formats.columns.values import ColumnValues, read_column
from eosplug.formats.quantities import DIMENSIONS, QUANTITIES, tokenize_label
from eosplug.formats.text import TextFile, parse_source_path

MAX_FILE_BYTES = 128 << 20  # after decompression
_MAX_LISTED = 12  # lines or columns in one message
_EQUALITY_TOLERANCE = 1e-9  # relative, between two sources of one value or unit
_SMALL_UNIT_SCALE = 0.05  # of the SESAME unit: in a smaller unit, values in the thousands are plausible
_logger = logging.getLogger(__name__)


class Sheet:
    """A file's columns, indexed by their keys in `QUANTITIES` and returned in SESAME units.

    `sheet[quantity]` returns a column, in which missing cells are NaN. `quantity in sheet` tests for one,
    and `len(sheet)` is the row count. Skipped lines are logged.

    Args:
        path: The file, or "path#worksheet" for one worksheet of a workbook.
        units: The units of columns whose headings have none: a system ("si"), pairs ("Us=m/s,P=kbar"),
            or both. A list or a mapping is also accepted.
        columns: The heading of a quantity's column ("rho=rho*_sim") or its number from 1 ("time=1"), or a
            list or a mapping of those. With numbers only, the file needs no header.
        molar_mass: In g/mol, to convert units per mole, per atom or per unit cell.
        units_hint: The phrase in error messages that tells the user how to pass `units`.
        formula_units: The number of formula units in a unit cell, to convert cell volumes.
        max_rows: The maximum row count, or None for no limit.

    Attributes:
        path: The file that was read.
        headings: The heading of each column.
        lines: The line number of each row, from 1.
        messages: Every warning that was logged.

    Raises:
        EosError: If an option is invalid, or the file is unreadable, ambiguous or too long.
    """

    def __init__(
        self,
        path: PathLike | TextFile,
        units: Options = None,
        columns: Options = None,
        molar_mass: float | None = None,
        units_hint: str = "give the units as an option",
        formula_units: int | None = None,
        max_rows: int | None = None,
    ) -> None:
        self._columns = parse_columns(columns)
        self._units = parse_units(units)
        for name, value in (("molar mass", molar_mass), ("number of formula units", formula_units)):
            if value is not None and not 0 < value < np.inf:
                raise EosError(f"The {name} must be positive, not {value}.")
        text = path if isinstance(path, TextFile) else _open_text(path)
        self._file = DelimitedFile(text, {name.lower() for name in self._columns.values()}, max_rows)
        self._molar_mass = molar_mass
        self._formula_units = formula_units
        self._units_hint = units_hint
        self._parsed: dict[int, ColumnValues] = {}
        self._used_columns: set[int] = set()
        self.messages: list[str] = []
        self.path = text.path
        self.headings = self._file.headings
        self.lines = np.array(self._file.indices) + 1
        has_reduced_heading = any(
            re.search(r"\w\*(?!\w*\))", heading)
            and parse_heading(heading)
            and not parse_heading(heading)[0].unit
            for heading in self.headings
        )
        self._system: Units | None = REDUCED if has_reduced_heading else None
        if "" in self._units:
            self._system = get_unit_system(self._units[""])
        self._log_lines("skipped", self._file.skipped)
        self._log_lines("took the last cells to be empty in", self._file.short_indices)

    @property
    def reduced(self) -> bool:
        """Whether the values are in reduced units, by option or by headings like T*, and not converted."""
        return self._system is REDUCED

    def __len__(self) -> int:
        return len(self.lines)

    def __contains__(self, quantity: str) -> bool:
        return bool(self._find_columns(quantity, is_error=False))

    def __getitem__(self, quantity: str) -> Array:
        if (values := self.get(quantity)) is None:
            spellings = ", ".join(QUANTITIES[quantity].spellings.split()[:3])
            raise self._make_header_error(
                f"there is no column of {quantity.replace('_', ' ')} ({spellings}, ...) "
                f"among {self.headings}. Name it with --column {quantity}=HEADING."
            )
        return values

    def get(self, quantity: str) -> Array | None:
        """Return a column's values.

        Args:
            quantity: A key of `QUANTITIES`.

        Returns:
            The values in SESAME units, or None if the file has no such column.

        Raises:
            EosError: If a cell is not a number, the unit is missing or ambiguous, or two columns disagree.
        """
        candidates = []
        for column, heading_unit in self._find_columns(quantity, is_error=False):
            unit = self._resolve_unit(quantity, column, heading_unit)
            with np.errstate(over="ignore"):
                values = self._read_values(column, unit) * unit.scale + unit.offset
            for row in np.flatnonzero(np.isinf(values)):
                raise self._file.make_cell_error(int(row), column, "overflows in SESAME units")
            candidates.append((column, values))
        return self._select_consistent(quantity, candidates)

    def get_uncertainty(self, quantity: str) -> Array | None:
        """Return standard errors, from a column such as dUs or ±, or from cells such as 5.45(3).

        Args:
            quantity: A key of `QUANTITIES`.

        Returns:
            The errors in SESAME units, with NaN for a row that has none, or None if the file has none.
            An error column without a unit is taken to be in the unit of the values.

        Raises:
            EosError: If an error is negative, or a row has two different errors.
        """
        value_columns = self._find_columns(quantity, is_error=False)
        if not value_columns:
            return None
        unit = self._resolve_unit(quantity, *value_columns[0])
        candidates = [
            (column, self._read_errors(quantity, column, heading_unit, unit))
            for column, heading_unit in self._find_columns(quantity, is_error=True)
        ]
        errors = self._select_consistent(f"{quantity}_error", candidates)
        inline_errors = self._parse_column(value_columns[0][0]).errors * unit.scale
        if errors is None:
            return None if np.isnan(inline_errors).all() else inline_errors
        if (conflicts := np.abs(errors - inline_errors) > _EQUALITY_TOLERANCE * inline_errors).any():
            raise self.make_error(
                int(np.argmax(conflicts)), f"the {quantity} has two different errors. Delete one."
            )
        return np.where(np.isnan(errors), inline_errors, errors)

    def get_labels(self, heading: str) -> list[str] | None:
        """Return a column's cells as text.

        Args:
            heading: The column's heading, in any letter case and with or without its unit.

        Returns:
            One string for each row, or None if the file has no such column.
        """
        if (column := self._find_heading(heading)) is None:
            return None
        self._used_columns.add(column)
        return self._file.get_column(column)

    def log_usage(self, used_rows: NDArray[np.bool_]) -> None:
        """Log the count of used rows, the lines of the unused rows, and the columns never requested.

        Args:
            used_rows: For each row, whether the caller used it.
        """
        unused = [
            repr(heading) if heading else f"column {column + 1} (no name)"
            for column, heading in enumerate(self.headings)
            if column not in self._used_columns and (heading or any(self._file.get_column(column)))
        ]
        count = int(used_rows.sum())
        rows = f"{count} rows" if count == len(self) else f"{count} of {len(self)} rows"
        self._log_warning(f"used {rows}. Unused columns: {', '.join(unused) or 'none'}.")
        self._log_lines("did not use", (self.lines[~used_rows] - 1).tolist())

    def locate_row(self, row: int) -> str:
        """Return the file name and the line number of `row` (from 0), for a message."""
        return f"{self.path.name}, line {self.lines[row]}"

    def make_error(self, row: int, problem: str) -> EosError:
        """Return an error that reports `problem` with the file and the line number of `row` (from 0)."""
        return self._file.text.make_error(self._file.indices[row], problem)

    def _log_lines(self, action: str, indices: list[int]) -> None:
        lines = self._file.text.lines
        listed = [f"line {index + 1} ({lines[index].strip()[:40]!r})" for index in indices[:_MAX_LISTED]]
        if len(indices) > _MAX_LISTED:
            listed.append(f"and {len(indices) - _MAX_LISTED} more, up to line {indices[-1] + 1}")
        if listed:
            self._log_warning(f"{action} {', '.join(listed)}.")

    def _log_warning(self, message: str) -> None:
        self.messages.append(message)
        _logger.warning("%s: %s", self.path.name, message)

    def _make_header_error(self, problem: str) -> EosError:
        return self._file.text.make_error(self._file.header.line_index, problem)

    def _find_heading(self, heading: str) -> int | None:
        """Return the column that matches `heading` most closely, or else the one that it numbers from 1."""
        for normalize in (str, str.lower, tokenize_label):
            requested = normalize(heading)
            for names in (self.headings, map(_strip_unit, self.headings)):
                matches = [column for column, name in enumerate(names) if normalize(name) == requested]
                if len(matches) > 1 and requested:
                    numbers = " or ".join(str(column + 1) for column in matches)
                    raise self._make_header_error(
                        f"{heading!r} could be column {numbers}. Rename the others, or give its number."
                    )
                if matches and requested:
                    return matches[0]
        return int(heading) - 1 if heading in map(str, range(1, len(self.headings) + 1)) else None

    def _find_columns(self, quantity: str, is_error: bool) -> list[tuple[int, str]]:
        """Return the index and unit of each column that could hold `quantity`, or its errors."""
        if heading := self._columns.get(f"{quantity}_error" if is_error else quantity):
            if (column := self._find_heading(heading)) is None:
                raise self._make_header_error(str(make_unknown_name_error("column", heading, self.headings)))
            return [(column, find_unit(self.headings[column], quantity, is_error))]
        assigned_columns = {self._find_heading(heading) for heading in self._columns.values()}
        matches, numbered_matches = (
            [
                (column, reading.unit)
                for column, heading in enumerate(self.headings)
                for reading in parse(heading)
                if (reading.quantity, reading.is_error) == (quantity, is_error)
                and column not in assigned_columns
            ]
            for parse in (parse_heading, parse_numbered_heading)
        )
        if matches:  # "Time 2" is never chosen by default, but makes "Time 1" ambiguous
            matches += numbered_matches
        for column, _ in self._find_columns(quantity, is_error=False) if is_error else []:
            unit = find_bare_error_unit("".join(self.headings[column + 1 : column + 2]))
            if unit is not None and column + 1 not in assigned_columns:
                matches.append((column + 1, unit))
        return matches

    def _select_consistent(self, quantity: str, candidates: list[tuple[int, Array]]) -> Array | None:
        """Return the values of the first of `candidates`, which must all agree after unit conversion."""
        for column, values in candidates[1:]:
            if not np.allclose(values, candidates[0][1], rtol=_EQUALITY_TOLERANCE, atol=0, equal_nan=True):
                first = candidates[0][0]
                raise self._make_header_error(
                    f"{self.headings[first]!r} and {self.headings[column]!r} could each be {quantity}. "
                    f"Choose with --column {quantity}={first + 1} or {quantity}={column + 1}, or by heading."
                )
        return candidates[0][1] if candidates else None

    def _parse_column(self, column: int) -> ColumnValues:
        if column not in self._parsed:
            self._parsed[column] = read_column(self._file, column)
            self._used_columns.add(column)
            self._log_lines(
                "read the values and ignored their marks in", self._parsed[column].flagged_indices
            )
        return self._parsed[column]

    def _read_values(self, column: int, unit: Unit) -> Array:
        """Return the column's numbers, unconverted. In a small `unit`, "4.700" may well be 4700."""
        parsed = self._parse_column(column)
        is_kelvin = any(
            each.quantity.endswith("temperature") for each in parse_heading(self.headings[column])
        )
        is_small = unit.scale < _SMALL_UNIT_SCALE or (is_kelvin and unit.scale == 1 and not self.reduced)
        if parsed.ambiguous_row is not None and is_small:
            cell = self._file.rows[parsed.ambiguous_row][column]
            raise self.make_error(
                parsed.ambiguous_row,
                f"{cell!r} in column {self.headings[column]!r} could have a decimal point or a thousands "
                f"separator. Write {cell.replace('.', '')} or {cell}0.",
            )
        return parsed.values

    def _read_errors(self, quantity: str, column: int, heading_unit: str, value_unit: Unit) -> Array:
        heading = self.headings[column]
        parsed = self._parse_column(column)
        if (parsed.values < 0).any():
            raise self.make_error(int(np.argmax(parsed.values < 0)), f"{heading!r} is negative.")
        errors = parsed.values / count_sigmas(heading)
        heading_unit = heading_unit or parsed.unit
        if QUANTITIES[quantity].dimension != "fraction" and (
            relative := parse_unit(heading_unit, "fraction")
        ):
            return errors * relative[0].scale * np.abs(self[quantity] - value_unit.offset)
        key = f"{quantity}_error"
        if not (heading_unit or key in self._units):
            return errors * value_unit.scale
        return errors * self._resolve_unit(key, column, heading_unit).scale

    def _resolve_unit(self, key: str, column: int, heading_unit: str) -> Unit:
        """Return the unit of `column`, from the option for `key`, its heading, its cells or the system."""
        dimension = QUANTITIES[key.removesuffix("_error")].dimension
        heading = self.headings[column]
        sources = [
            each for each in (self._units.get(key), heading_unit, self._parse_column(column).unit) if each
        ]
        if dimension not in DIMENSIONS and not sources:
            return Unit(1.0)
        example = (
            DIMENSIONS[dimension].example if dimension in DIMENSIONS else "%" * (dimension == "fraction")
        )
        hint = f"Write it as in '{_strip_unit(heading)} ({example})', or {self._units_hint}"
        hint += f": {key}={example}, or a system (sesame, si, cgs, reduced)."
        readings = [parse_unit(source, dimension) for source in sources]
        if self.reduced and key not in self._units and dimension in DIMENSIONS:
            if any(readings):
                raise self._make_header_error(
                    f"column {heading!r} has a real unit, but the data are in reduced units."
                )
            return Unit(1.0)
        if not sources:
            if self._system is None:
                raise self._make_header_error(f"column {heading!r} has no unit. {hint}")
            if dimension == "time":
                return Unit(1.0 if self._system is SESAME else 1 / MICROSECOND)
            mass, length, time, _ = DIMENSIONS[dimension].exponents
            assert length + time == -3 * mass  # so the dimension is a product of density and speed
            return Unit(self._system.density**-mass * self._system.speed**time)
        if not readings[0]:
            raise self._make_header_error(
                f"{sources[0]!r} in {heading!r} is no known unit of {dimension}. {hint}"
            )
        if len(readings[0]) > 1:
            raise self._make_header_error(
                f"the unit {sources[0]!r} of {heading!r} is ambiguous. Write m for milli and M for mega, "
                "with the rest in its usual case, as in MPa, MJ/kg, Mbar or millibar."
            )
        unit = readings[0][0]
        for source, alternatives in zip(sources[1:], readings[1:], strict=True):
            if alternatives and not any(
                np.allclose(unit, other, rtol=_EQUALITY_TOLERANCE, atol=0) for other in alternatives
            ):
                raise self._make_header_error(
                    f"the unit {source!r} of {heading!r} contradicts {sources[0]!r}."
                )
        return self._convert_counted_unit(unit, heading)

    def _convert_counted_unit(self, unit: Unit, heading: str) -> Unit:
        """Turn a unit per mole, atom or unit cell into one per mass."""
        if unit.cells and self._formula_units is None:
            raise self._make_header_error(
                f"column {heading!r} is per unit cell. Give the formula units in a cell, as in "
                "--formula-units 4 for an fcc metal, or write the unit as Å^3/atom if it is per atom."
            )
        if unit.moles and self._molar_mass is None:
            raise self._make_header_error(
                f"column {heading!r} is per mole or atom. Give the molar mass: --molar-mass."
            )
        factor = (self._molar_mass or 1.0) ** unit.moles * float(self._formula_units or 1) ** unit.cells
        return Unit(unit.scale * factor, unit.offset)


def _open_text(source: PathLike) -> TextFile:
    path, choice = parse_source_path(source)
    text = TextFile(path, None if choice is None else str(choice), MAX_FILE_BYTES)
    if choice is not None and text.worksheet != choice:
        raise EosError(f"{path} has no worksheet {choice!r}.")
    return text


def _strip_unit(heading: str) -> str:
    return re.sub(r"\s*[(\[].*", "", heading)
