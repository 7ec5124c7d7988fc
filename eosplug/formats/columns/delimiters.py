"""Find the header and the delimiter of a text table, and split its lines into cells."""

import csv
import itertools
import re
from collections.abc import Collection, Iterator
from typing import NamedTuple

from eosplug.formats.columns.headers import parse_heading
from eosplug.formats.columns.numerals import NUMBER
from eosplug.formats.columns.unit_parser import is_unit
from eosplug.formats.text import TextFile

SPACE = " "
# A spreadsheet's "#DIV/0!" and a heading such as "%TMD" are no comments, but a record's "%time" is one.
COMMENT = re.compile(r"\s*(?:#(?!N/A|[A-Z/0]+[!?])|%(?=[\s%\d]|(?i:time|up|vel))|!|//)[#%!]*")
_DELIMITERS = (",", ";", "\t", "|", SPACE)
HEADER_SEARCH_LINES = 200
_MAX_HEADER_LINES = 30
MAX_LINE_LENGTH = 100_000  # below the limit of the csv module on one cell
_SPACED_CELL = re.compile(r'"[^"]*"|[(\[][^)\]]*[)\]](?!\S)|\S+(?:\s*(?:±|\+/-)\s*[\d.]\S*|\s\([\d.]+\))?')
_SPACED_HEADING = re.compile(r'"[^"]*"|(?:[^\s(\[]|\s*(?:\((?:[^()]|\([^()]*\))*\)|\[[^\]]*\]))+|\S+')
_WIDELY_SPACED_HEADING = re.compile(r"\S+(?: \S+)*")
_TRAILING_COMMENT = re.compile(r'(?<=\d) +# [^"]*$')


class Header(NamedTuple):
    """The header's line index, delimiter and cells. `spans` are their positions, if spaces delimit them.

    `line_count` exceeds 1 if a quoted heading holds a line break. It is 0 if the file has no header, and
    the headings are then the columns' numbers.
    """

    line_index: int
    delimiter: str
    headings: list[str]
    spans: list[tuple[int, int]]
    line_count: int = 1


class Row(NamedTuple):
    """The cells of the record that starts on the line `line_index`."""

    line_index: int
    cells: list[str]


def strip_comment_mark(line: str) -> str:
    """Return `line` with spaces in place of a leading comment mark."""
    match = COMMENT.match(line)
    return " " * match.end() + line[match.end() :] if match else line


def split_line(line: str, delimiter: str) -> list[str]:
    if delimiter == SPACE:
        return [cell.strip('"') for cell in _SPACED_CELL.findall(line)]
    reader = csv.reader([line[:MAX_LINE_LENGTH]], delimiter=delimiter, skipinitialspace=True)
    return [cell.strip() for cell in next(reader)]


def split_rows(text: TextFile, header: Header) -> Iterator[Row]:
    """Yield the records after the header. A comment line is one record, whatever quotes it holds."""
    start = header.line_index + header.line_count
    lines = (_TRAILING_COMMENT.sub("", line) if "#" in line else line for line in text.lines[start:])
    if header.delimiter == SPACE:
        yield from (Row(index, split_line(line, SPACE)) for index, line in enumerate(lines, start))
        return
    terminated = (f"{line.replace('"', '') if line.startswith('# ') else line}\n" for line in lines)
    reader = csv.reader(terminated, delimiter=header.delimiter, skipinitialspace=True)
    index = start
    try:
        for cells in reader:
            if start + reader.line_num > index + 1:
                _check_multiline_record(text, header, range(index, start + reader.line_num))
            yield Row(index, [*map(str.strip, cells)])
            index = start + reader.line_num
    except csv.Error as error:
        raise text.make_error(index, f"{error}. Check the quotes.") from None


def _check_multiline_record(text: TextFile, header: Header, indices: range) -> None:
    """An unmatched quote would merge the rows that follow it into one cell."""
    for index in indices[1:]:
        cells = text.lines[index].split(header.delimiter)
        if len(cells) >= len(header.headings) and sum(map(is_number, cells)) > 1:
            problem = f"a quote opens a cell that runs into the numbers on line {index + 1}"
            raise text.make_error(indices[0], f"{problem}. Close the quote or remove it.")


def align_cells(line: str, header: Header) -> list[str] | None:
    """Place the cells of a space-delimited line under the headings that they overlap, if that is unique."""
    cells = [""] * len(header.spans)
    for match in _SPACED_CELL.finditer(line):
        columns = [
            k for k, (start, end) in enumerate(header.spans) if match.start() < end and start < match.end()
        ]
        if len(columns) != 1 or cells[columns[0]]:
            return None
        cells[columns[0]] = match[0].strip('"')
    return cells


def is_number(cell: str) -> bool:
    return NUMBER.fullmatch(cell.strip()) is not None


def count_known_headings(cells: list[str], assigned: Collection[str]) -> int:
    """Count the cells that name a quantity or are in `assigned`. A row of numbers or of units has none."""
    if any(map(is_number, cells)):
        return 0
    return sum(bool(parse_heading(cell)) or cell.lower() in assigned for cell in cells)


def find_header(text: TextFile, assigned: Collection[str] = ()) -> Header | None:
    """Return the line that best names the columns of the first numbers after it, or None.

    `assigned` holds the lower-case headings that the user has assigned to quantities.
    """
    candidates: list[tuple[Header, int]] = []
    data_line = ""
    for index, line in enumerate(text.lines[:HEADER_SEARCH_LINES]):
        line = line[:MAX_LINE_LENGTH]
        if not COMMENT.match(line) and _starts_data(line, candidates):
            data_line = line
            break
        line_count = _count_record_lines(text.lines[index : index + _MAX_HEADER_LINES])
        record = " ".join(text.lines[index : index + line_count])[:MAX_LINE_LENGTH]
        for header in _split_header(index, strip_comment_mark(record)):
            count = count_known_headings(header.headings, assigned) if len(header.headings) > 1 else 0
            if count and not (candidates and all(is_unit(cell) for cell in header.headings if cell)):
                candidates.append((header._replace(line_count=line_count), count))

    def rank_header(candidate: tuple[Header, int]) -> tuple[int, ...]:
        header, count = candidate
        width = len(split_line(data_line, header.delimiter))
        fits_data = width == len(header.headings) if header.delimiter == SPACE else width > 1
        is_comment = bool(COMMENT.match(text.lines[header.line_index]))
        return fits_data, header.delimiter != SPACE, count, not is_comment, header.line_index

    return max(candidates, key=rank_header)[0] if candidates else None


def make_numbered_header(text: TextFile) -> Header | None:
    """Return a header for a file that has none, from its first line with two numbers, or None."""
    for index, line in enumerate(text.lines[:HEADER_SEARCH_LINES]):
        # A comma comes last, since it may be a decimal mark.
        for delimiter in () if COMMENT.match(line) else (";", "\t", "|", SPACE, ","):
            cells = split_line(line[:MAX_LINE_LENGTH], delimiter)
            if sum(is_number(cell) and not cell.endswith(",") for cell in cells) > 1 and not (
                delimiter == SPACE and ", " in line
            ):
                return Header(index, delimiter, [str(number + 1) for number in range(len(cells))], [], 0)
    return None


def _count_record_lines(lines: list[str]) -> int:
    """Return the number of `lines` up to the one that closes the quotes of the first, or else 1."""
    quote_counts = itertools.accumulate(line.count('"') for line in lines)
    return next((count for count, quotes in enumerate(quote_counts, 1) if quotes % 2 == 0), 1)


def _starts_data(line: str, candidates: list[tuple[Header, int]]) -> bool:
    """Whether `line` holds two numbers, after a line that names two quantities."""
    if not any(count > 1 for _, count in candidates):
        return False
    cells = re.split(r'[\s;|"]+|,(?!\d+[;\t])', line.strip())
    numbers = sum(bool(NUMBER.match(cell)) and not re.search(r"\d[-:/]\d\d?\b", cell) for cell in cells)
    return numbers > 1 and not re.search(r"[=:]\s|\s=", line)


def _split_header(index: int, line: str) -> Iterator[Header]:
    for delimiter in _DELIMITERS[:-1]:
        if delimiter in line:
            yield Header(index, delimiter, split_line(line, delimiter), [])
    for pattern in (_SPACED_HEADING, _WIDELY_SPACED_HEADING):
        matches = list(pattern.finditer(line))
        headings = [match[0].strip().strip('"') for match in matches]
        yield Header(index, SPACE, headings, [match.span() for match in matches])
