"""Parsing of numeric cells: decimal marks, digit groups, uncertainties and footnote marks."""

import re
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from eosplug.formats.columns.unit_parser import is_unit
from eosplug.formats.text import parse_fortran_float

MISSING = frozenset({"", "nan", "na", "n/a", "n.a.", "#n/a", "-", "--", "---", "–", "—", "...", "…"})
MISSING |= {"null", "none"}
_SPACES = " \u00a0\u2009\u202f'’"  # these only ever group digits
_MANTISSA = rf"(?:\d{{1,3}}(?:[{_SPACES}]\d{{3}})+(?:[.,]\d+)?|[.,]?\d[\d.,]*)"
_EXPONENT = r"(?:[eEdD][-+−]?\d+|(?<=[.,]\d)\d*[-+]\d{3}|\s?[x×·]\s?10\^[-+−]?\d+)"
NUMBER = re.compile(rf"[-+−–]?{_MANTISSA}{_EXPONENT}?")
_CELL = re.compile(
    rf"(?P<mantissa>[-+−–]?{_MANTISSA})(?:\s?\((?P<digits>[\d.,]+)\))?(?P<exponent>{_EXPONENT})?"
    rf"(?:\s*(?:±|\+/?-)\s*(?P<error>{_MANTISSA}{_EXPONENT}?))?"
    r"\s*(?:(?P<flag>[*†‡§]+|\^[a-z]|[ᵃᵇᶜᵈ])|(?P<unit>[^\d\s].*))?"
)
_GROUPED = {
    mark: re.compile(rf"[1-9]\d{{0,2}}(?:\{mark}\d{{3}})+(?:\{other}\d*)?") for mark, other in (".,", ",.")
}
_PLAIN = str.maketrans({"−": "-", "–": "-"} | dict.fromkeys(_SPACES))


class Numeral(NamedTuple):
    """A cell's value, with the uncertainty (or NaN), footnote mark and unit written in the cell."""

    value: float
    error: float = np.nan
    flag: str = ""
    unit: str = ""


def is_grouped(cell: str, mark: str) -> bool:
    """Whether `mark` could be a thousands separator in `cell`, as in "4.700"."""
    match = _CELL.fullmatch(cell)
    return bool(
        match and not match["exponent"] and _GROUPED[mark].fullmatch(match["mantissa"].lstrip("-+−–"))
    )


def find_decimal_marks(cells: Iterable[str]) -> set[str]:
    """Return the marks that `cells` prove to be decimal. "0,5" and "1.000.000" prove ","; "4.700" nothing."""
    marks: set[str] = set()
    for cell in cells:
        for mark, other in (".,", ",."):
            if mark in marks or mark not in cell or not (match := _CELL.fullmatch(cell)):
                continue
            count = match["mantissa"].count(mark)
            if count == 1 and not is_grouped(cell, mark):
                marks.add(mark)
            elif count > 1 and is_grouped(cell, mark):
                marks.add(other)
    return marks


def parse_numeral(cell: str, decimal_mark: str) -> Numeral:
    """Parse "5.45", "5.45(3)", "5.45 ± 0.03", "5.45*" or "12%". Raise ValueError for anything else."""
    if cell.lower() in MISSING:
        return Numeral(np.nan)
    match = _CELL.fullmatch(cell)
    if not match or (match["unit"] and not is_unit(match["unit"])):
        raise ValueError(cell)
    exponent = match["exponent"] or ""
    error = np.nan
    value = _parse_float(match["mantissa"] + exponent, decimal_mark)
    if match["error"]:
        error = _parse_float(match["error"], decimal_mark)
    elif digits := match["digits"]:
        # Whole digits count in the last decimal place of the value.
        decimal_count = len(match["mantissa"].partition(decimal_mark)[2]) if digits.isdigit() else 0
        error = _parse_float(digits + exponent, decimal_mark) / 10.0**decimal_count
    return Numeral(value, error, match["flag"] or "", match["unit"] or "")


def is_mean_or_sum(cells: list[str]) -> bool:
    """Whether the last of `cells` is the mean or the sum of the others, to the digits that it shows."""
    try:
        *values, last = (float(cell.replace(",", ".")) for cell in cells)
    except ValueError:
        return False
    tolerance = 0.51 * 10.0 ** -len(re.sub(r"^[^.,]*[.,]?", "", cells[-1])) + 1e-12 * abs(last)
    return len(set(values)) > 1 and min(abs(sum(values) / n - last) for n in (1, len(values))) <= tolerance


def _parse_float(number: str, decimal_mark: str) -> float:
    group_mark = "." if decimal_mark == "," else ","
    if group_mark in number and not is_grouped(number, group_mark):
        raise ValueError(number)
    plain = number.translate(_PLAIN).replace(group_mark, "").replace(",", ".")
    value = parse_fortran_float(re.sub(r"[x×·]10\^", "e", plain))
    if np.isinf(value):
        raise ValueError(number)
    return value
