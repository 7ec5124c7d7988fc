"""The numbers in one column of `DelimitedFile`."""

from typing import NamedTuple

import numpy as np

from eosplug.core.state import Array
from eosplug.formats.columns.delimited_file import DelimitedFile
from eosplug.formats.columns.numerals import Numeral, find_decimal_marks, is_grouped, parse_numeral


class ColumnValues(NamedTuple):
    """A column's values and the errors written in its cells, with NaN for missing ones.

    `unit` is the unit written in the cells. `flagged_indices` are the lines of values with footnote marks.
    `ambiguous_row` is the first row with a value such as "4.700", if no number shows the point to be decimal.
    """

    values: Array
    errors: Array
    unit: str
    flagged_indices: list[int]
    ambiguous_row: int | None


def read_column(file: DelimitedFile, column: int) -> ColumnValues:
    """Parse `column`. Raise EosError, with the line, for a cell that is no number or has two readings."""
    texts = file.get_column(column)
    decimal_mark = _find_decimal_mark(file, column, texts)
    ambiguous_row = None
    if decimal_mark is None:
        ambiguous_row = next((row for row, text in enumerate(texts) if is_grouped(text, ".")), None)
        decimal_mark = "."
    if decimal_mark == "." and (values := _parse_plain_numbers(texts)) is not None:
        return ColumnValues(values, np.full_like(values, np.nan), "", [], ambiguous_row)
    numerals = [_parse_cell(file, row, column, decimal_mark) for row in range(len(texts))]
    values, errors = np.array([numeral[:2] for numeral in numerals]).T
    filled = np.flatnonzero(~np.isnan(values)).tolist()
    unit = numerals[filled[0]].unit if filled else ""
    for row in filled:
        if numerals[row].unit != unit:
            problem = f"has another unit than {texts[filled[0]]!r}. Put the unit in the heading only"
            raise file.make_cell_error(row, column, problem)
    flagged = [index for index, numeral in zip(file.indices, numerals, strict=True) if numeral.flag]
    return ColumnValues(values, errors, unit, flagged, ambiguous_row)


def _find_decimal_mark(file: DelimitedFile, column: int, texts: list[str]) -> str | None:
    """Return the mark that the column proves to be decimal, or else the one that the other columns do.

    None means that each point could be a thousands separator.
    """
    joined = "".join(texts)
    if "," not in joined and (
        "." not in joined or any(find_decimal_marks([text]) == {"."} for text in texts)
    ):
        return "."
    marks = find_decimal_marks(texts) or find_decimal_marks(
        cell for other in file.quantity_columns for cell in file.get_column(other)
    )
    if len(marks) == 1:
        return marks.pop()
    for row, text in enumerate(texts):
        if is_grouped(text, ","):
            problem = "could have a decimal comma or a thousands separator"
            raise file.make_cell_error(row, column, f"{problem}. Use decimal points and no grouping")
        if "," in text and marks:
            raise file.make_cell_error(row, column, "has a comma, and other numbers a point. Use points only")
    return None


def _parse_plain_numbers(texts: list[str]) -> Array | None:
    if "_" in "".join(texts):  # `float` would read 12_5 as 125
        return None
    try:
        values = np.array(texts, dtype=float)
    except ValueError:
        return None
    return None if np.isinf(values).any() else values


def _parse_cell(file: DelimitedFile, row: int, column: int, decimal_mark: str) -> Numeral:
    try:
        return parse_numeral(file.rows[row][column], decimal_mark)
    except ValueError:
        raise file.make_cell_error(
            row, column, "is not a number. Correct it or leave the cell empty"
        ) from None
