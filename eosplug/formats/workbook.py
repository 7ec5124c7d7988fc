"""Conversion of one worksheet of an .xlsx workbook to lines of CSV."""

import io
import logging
import re
import warnings
import zipfile
from pathlib import Path
from typing import Any

import openpyxl

from eosplug.core.errors import EosError

MAX_WORKBOOK_BYTES = 64 << 20  # after decompression
MAX_CELLS = 2_000_000


def read_worksheet(path: Path, content: bytes, name: str | None) -> tuple[str, list[str]]:
    """Return the name and the lines of the worksheet `name`, or else of the only one with rows of numbers."""
    try:
        with warnings.catch_warnings(action="ignore"):  # about styles and extensions, which hold no data
            worksheets = _read_worksheets(path, content)
    except EosError:
        raise
    except Exception as error:  # openpyxl passes on whatever its parsers raise
        problem = f"{path} is a ZIP archive but not a readable .xlsx workbook ({error})"
        raise EosError(f"{problem}. Unpack it, or save it again as .xlsx or CSV.") from error
    if name not in worksheets:
        tables = [title for title, lines in worksheets.items() if any(map(_holds_numbers, lines))]
        if len(tables) > 1:
            problem = (
                f"several worksheets with numbers, {tables}" if name is None else f"no worksheet {name!r}"
            )
            raise EosError(f"{path} has {problem}. Choose one, as in {path.name}#{tables[0]}")
        name = next(iter(tables or worksheets), "")
    if skipped := [title for title, lines in worksheets.items() if title != name and any(lines)]:
        logging.getLogger(__name__).warning("%s: read worksheet %r, and not %s.", path.name, name, skipped)
    return name, [*worksheets.get(name, []), ""]


def _read_worksheets(path: Path, content: bytes) -> dict[str, list[str]]:
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        if sum(member.file_size for member in archive.infolist()) > MAX_WORKBOOK_BYTES:
            limit = f"{MAX_WORKBOOK_BYTES >> 20} MB, the limit for a workbook"
            raise EosError(f"{path} unpacks to more than {limit}. Save the table as CSV.")
    worksheets = {}
    cell_count = 0
    for worksheet in openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True).worksheets:
        worksheet.reset_dimensions()  # some writers declare a range smaller than the data
        rows = []
        for row in worksheet.iter_rows():
            cell_count += max(len(row), 1)
            if cell_count > MAX_CELLS:
                raise EosError(f"{path} has more than {MAX_CELLS} cells. Save the table as CSV.")
            rows.append([_format_cell(cell) for cell in row])
        width = max((len(row) for row in rows if any(row)), default=0)
        if width * sum(map(any, rows)) > MAX_CELLS:
            raise EosError(f"{path} spans more than {MAX_CELLS} cells. Save the table as CSV.")
        worksheets[worksheet.title] = [
            ",".join(row + [""] * (width - len(row))) if any(row) else "" for row in rows
        ]
    return worksheets


def _format_cell(cell: Any) -> str:
    if cell.value is None:
        return ""
    if type(cell.value) in (int, float):
        if re.search(r'(?<![\\"])%', cell.number_format or ""):
            return f"{100 * cell.value:.15g}%"
        return re.sub(r"(\.\d{3})$", r"\g<1>0", repr(cell.value))  # 4.701 could be read as digit groups
    text = " ".join(str(cell.value).split())
    return '"{}"'.format(text.replace('"', '""')) if "," in text or '"' in text else text


def _holds_numbers(line: str) -> bool:
    return len(re.findall(r'(?:^|,)"?[-+]?\d[\d.,]*?(?:e[-+]?\d+)?"?(?=,|$)', line)) > 1
