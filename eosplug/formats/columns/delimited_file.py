"""A delimited file as rows of cells. Each line after the header is a row or is listed as skipped."""

import itertools
import re
from collections.abc import Collection

from eosplug.core.errors import EosError
from eosplug.formats.columns import multiple_tables
from eosplug.formats.columns.delimiters import (
    COMMENT,
    HEADER_SEARCH_LINES,
    MAX_LINE_LENGTH,
    SPACE,
    Header,
    Row,
    align_cells,
    count_known_headings,
    find_header,
    is_number,
    make_numbered_header,
    split_line,
    split_rows,
    strip_comment_mark,
)
from eosplug.formats.columns.headers import parse_heading
from eosplug.formats.columns.numerals import MISSING, NUMBER, is_mean_or_sum
from eosplug.formats.columns.unit_parser import is_unit
from eosplug.formats.text import TextFile

MAX_COLUMN_COUNT = 1000
_STATISTIC = (
    r"(?:grand |sub|weighted |column )?(?:totals?|sum|summe|gesamt|mean|mittelwert|moyenne|average|avg|median"
    r"|min(?:imum)?|max(?:imum)?|count|variance|rms|sem|range|σ|sigma|s\.?d|(?:std?|standard)\.?[ _]?"
    r"(?:dev(?:iation)?|err(?:or)?)|std|peak|slope|intercept)"
)
_SUMMARY = re.compile(
    rf"{_STATISTIC}(?:[.:]*|\.?\s+(?:(?:\(|of |value|all|±).*|\D+))", re.IGNORECASE | re.DOTALL
)
_HOLDS_NUMBER = re.compile(rf"\W*{NUMBER.pattern}(?![\d.,])(?!\W*\s[^\W\d]{{4}})")  # not "4 shots"
_PLAIN_NUMBER = re.compile(r"[-+]?[\d.,]+(?:[eE][-+]?\d+)?")
_RULE_CHARACTERS = "-=_:+ "  # a line of only these is blank
_SPLIT_FILE_HINT = "Give each table its own file"
_TRUE_FLAGS = frozenset({"1", "y", "yes", "true", "x"})
_FALSE_FLAGS = frozenset({"0", "n", "no", "false", ""})
_MAX_SUMMARY_ROWS = 4
_MIN_IDENTIFIERS = 3  # rows that show what the identifiers look like


class DelimitedFile:
    """The `headings` and `rows` of a file, with the line `indices` of the rows and of `skipped` lines.

    `assigned` holds the lower-case headings, or numbers from 1, of the columns that the user has assigned
    to quantities.
    More than `max_rows` rows raise EosError.
    """

    def __init__(self, text: TextFile, assigned: Collection[str] = (), max_rows: int | None = None) -> None:
        self.header = header = _find_valid_header(text, assigned)
        self.text = text
        self._assigned = assigned
        self._max_rows = max_rows
        self.rows: list[list[str]] = []
        self.indices: list[int] = []
        self.skipped: list[int] = []
        self.short_indices: list[int] = []  # of the rows that were padded with empty cells
        self._set_headings(header.headings)
        nonempty = (row for row in split_rows(text, header) if "".join(row.cells).strip(_RULE_CHARACTERS))
        # Twice the limit leaves room for comments, and stops early in a file that is far too long.
        records = list(itertools.islice(nonempty, max_rows and 2 * max_rows))
        if first_unread := next(nonempty, None):
            raise self._make_size_error(first_unread.line_index)
        if header.delimiter == "\t":
            records = self._collapse_alignment_tabs(records)
        self._check_preamble()
        self._collect_rows(records)
        if not self.rows:
            raise text.make_error(header.line_index, "no rows of numbers follow the column names.")
        if max_rows and len(self.rows) > max_rows:
            raise self._make_size_error(self.indices[max_rows])
        self._exclude_flag_columns()
        self._check_summary_rows()
        self._check_hash_identifiers()
        self._check_single_material()

    def get_column(self, column: int) -> list[str]:
        return [row[column] for row in self.rows]

    def make_cell_error(self, row: int, column: int, problem: str) -> EosError:
        cell = f"{self.rows[row][column][:40]!r} in column {self.headings[column]!r}"
        return self.text.make_error(self.indices[row], f"{cell} {problem}.")

    def _make_size_error(self, index: int) -> EosError:
        return self.text.make_error(index, f"a fit takes at most {self._max_rows} rows. Reduce the data.")

    def _exclude_flag_columns(self) -> None:
        """A column named "Use" is the error of Us, unless it says which rows to use."""
        for column, heading in enumerate(self.headings):
            flags = [cell.lower() for cell in self.get_column(column)] if heading.lower() == "use" else []
            if not flags or not set(flags) <= _TRUE_FLAGS | _FALSE_FLAGS or not any(flags):
                continue
            if excluded := [row for row, flag in enumerate(flags) if flag in _FALSE_FLAGS]:
                problem = f"column {heading!r} seems to exclude this row"
                raise self.text.make_error(
                    self.indices[excluded[0]], f"{problem}. Delete the row or the column."
                )
            self.headings[column] = f"{heading} flag"

    def _set_headings(self, headings: list[str]) -> None:
        self.headings = headings
        self.quantity_columns = [
            column
            for column, heading in enumerate(headings)
            if parse_heading(heading)
            or heading.lower() in self._assigned
            or str(column + 1) in self._assigned
        ]

    def _collapse_alignment_tabs(self, records: list[Row]) -> list[Row]:
        """Runs of tabs either enclose empty cells or align the text. Remove those that can only align."""
        names = [heading for heading in self.headings if heading]
        numeric = [row for row in records if sum(map(is_number, row.cells)) > 1 and not self._is_comment(row)]
        unnamed = [column for column, heading in enumerate(self.headings) if not heading]
        width = len(self.headings)

        def is_misaligned(cells: list[str]) -> bool:
            if len(cells) == width and not any(cells[column] for column in unnamed if column):
                return False
            return any(cells[width:]) or any(any(cells[column : column + 1]) for column in unnamed)

        misaligned = [row for row in numeric if is_misaligned(row.cells)]
        if not misaligned:
            return records
        is_rectangular = all(len(row.cells) == width for row in numeric)
        incomplete = [row for row in numeric if sum(map(bool, row.cells)) != len(names)]
        if is_rectangular and len(incomplete) == len(numeric):
            return records  # a column with no heading
        if is_rectangular or incomplete:
            raise self.text.make_error(
                (incomplete or misaligned)[0].line_index,
                "the tabs do not show which value is under which column name. Put one tab between columns.",
            )
        self._set_headings(names)
        return [Row(index, [cell for cell in cells if cell]) for index, cells in records]

    def _check_preamble(self) -> None:
        for index in range(self.header.line_index):
            line = self.text.lines[index]
            cells = split_line(line, self.header.delimiter)
            numeric = [
                column for column in self.quantity_columns if any(map(is_number, cells[column : column + 1]))
            ]
            if len(numeric) == len(self.quantity_columns) > 1 and not COMMENT.match(line):
                problem = f"numbers precede the column names on line {self.header.line_index + 1}"
                raise self.text.make_error(index, f"{problem}. {_SPLIT_FILE_HINT}, with the names first.")
            if re.search(r"\d", line):
                self.skipped.append(index)

    def _collect_rows(self, records: list[Row]) -> None:
        pending: list[Row] = []  # the records since the last row of data
        width = len(self.headings)
        for record in records:
            index, cells = record
            if (
                not pending
                and len(cells) == width
                and _PLAIN_NUMBER.fullmatch(cells[0])
                and _PLAIN_NUMBER.fullmatch(cells[-1])
            ):
                self.rows.append(cells)  # the usual row, which needs none of the tests below
                self.indices.append(index)
                continue
            # Under a title such as "References:", only a row of values resumes the table.
            in_notes = bool(self.rows and pending) and pending[0].cells[0].endswith(":")
            if not self._is_data(record) or (in_notes and sum(map(is_number, record.cells[:4])) < 2):
                if self.rows or not self._merge_units(record):
                    pending.append(record)
                continue
            self._skip_records(pending, between_rows=bool(self.rows), next_cells=record.cells)
            pending.clear()
            self.rows.append(self._fit_width(record))
            self.indices.append(record.line_index)
        self._skip_records(pending, between_rows=False, next_cells=[])

    def _is_comment(self, record: Row) -> bool:
        """A "#" that starts an identifier, as in "#102", is no comment mark."""
        line = self.text.lines[record.line_index]
        if not COMMENT.match(line):
            return False
        is_identifier = re.fullmatch(r"#[^\s#]+", record.cells[0]) and 0 not in self.quantity_columns
        return not (
            is_identifier and self._has_numbers(record.cells) and len(record.cells) == len(self.headings)
        )

    def _has_numbers(self, cells: list[str]) -> bool:
        return any(
            column < len(cells) and _HOLDS_NUMBER.match(cells[column]) for column in self.quantity_columns
        )

    def _is_data(self, record: Row) -> bool:
        cells = record.cells
        if self._is_comment(record) or self._is_summary(cells) or self._is_sentence(cells):
            return False
        if self._has_numbers(cells) and not self._is_unit_row(cells):
            return True
        # Numbers in other columns, or with another delimiter, must not pass for a footnote.
        tokens = re.split(r"[\s,;|]+", " ".join(cells).strip())
        return sum(map(is_number, tokens)) > max(1, len(tokens) / 2)

    def _is_summary(self, cells: list[str]) -> bool:
        nonempty = [cell for cell in cells if cell]
        label = " ".join(itertools.takewhile(lambda cell: not is_number(cell), nonempty))
        return any(_SUMMARY.fullmatch(each) for each in (label, nonempty[0]))

    def _is_sentence(self, cells: list[str]) -> bool:
        """Whether `cells` are prose that the delimiter happens to split, such as "Source: Marsh, 1980"."""
        if self.header.delimiter == SPACE:
            word_count = sum(bool(re.search(r"[^\W\d]{2}", cell)) for cell in cells)
            values = [cells[column] for column in self.quantity_columns if column < len(cells)]
            number_count = sum(bool(_HOLDS_NUMBER.match(cell)) for cell in values)
            if len(cells) == len(self.headings):
                return word_count > 1 and 2 * number_count < len(values)
            return sum(map(is_number, cells[:3])) < 2 and (word_count > 1 or not any(map(is_number, cells)))
        is_short = len(cells) < len(self.headings) and sum(map(is_number, cells)) < 2
        return (is_short or cells[0].endswith(":")) and bool(re.search(r"[^\W\d]{3}[:\s]", cells[0]))

    def _is_unit_row(self, cells: list[str]) -> bool:
        """Whether a quantity's cell is a unit, or is written like one, and none is a value."""
        cells = [cells[column] for column in self.quantity_columns if column < len(cells)]
        if self.rows or any(is_number(cell) and cell != "1" for cell in cells):
            return False
        return any(
            is_unit(_strip_brackets(cell)) or re.fullmatch(r"[(\[]\D.*[)\]]|[^\s\d/]+/\S+", cell)
            for cell in cells
            if cell.lower() not in MISSING
        )

    def _merge_units(self, record: Row) -> bool:
        """If `record` is a row of units, append them to the headings."""
        line = strip_comment_mark(self.text.lines[record.line_index])
        cells = record.cells
        if self._is_comment(record):
            cells = split_line(line, self.header.delimiter)
            if 2 * sum(is_unit(_strip_brackets(cell)) for cell in cells) <= sum(map(bool, cells)):
                return False
        if sum(map(bool, cells)) < 2 and not any(is_unit(_strip_brackets(cell)) for cell in cells):
            return False
        if not self._is_unit_row(cells) and not all(is_unit(_strip_brackets(cell)) for cell in cells):
            return False
        if self.header.delimiter == SPACE and len(cells) != len(self.headings):
            cells = align_cells(line, self.header) or []
        if not cells or any(cells[len(self.headings) :]):
            raise self.text.make_error(record.line_index, "give one unit for each column, with '-' for none.")
        pairs = zip(
            self.headings, itertools.chain(map(_strip_brackets, cells), itertools.repeat("")), strict=False
        )
        self.headings = [
            name if unit.lower() in MISSING or f"({unit})" in name else f"{name} [{unit}]"
            for name, unit in pairs
        ]
        return True

    def _fit_width(self, record: Row) -> list[str]:
        """Return the cells of `record`, one for each heading."""
        index, cells = record
        width = len(self.headings)
        if len(cells) == width:
            return cells
        is_short = any(self.headings[len(cells) :])
        if self.header.delimiter == SPACE:
            if is_short and (aligned := align_cells(self.text.lines[index], self.header)):
                return aligned
            if not is_short and width - 1 not in self.quantity_columns and not is_number(cells[width - 1]):
                return [*cells[: width - 1], " ".join(cells[width - 1 :])]  # a remark of several words
        is_ambiguous = self.header.delimiter == SPACE or index == len(self.text.lines) - 1 or len(cells) == 1
        if any(cells[width:]) or (is_short and is_ambiguous):
            problem = f"there are {len(cells)} values under {width} column names"
            raise self.text.make_error(index, f"{problem}. Give each column one cell, with '-' for no value.")
        if is_short:
            self.short_indices.append(index)
        return cells[:width] + [""] * (width - len(cells))

    def _skip_records(self, records: list[Row], between_rows: bool, next_cells: list[str]) -> None:
        """List `records` as skipped. Between rows of data, they must not start another table."""
        for record in records:
            index = record.line_index
            if between_rows and self._starts_table(record, next_cells):
                label = self.text.lines[index].strip()[:40]
                raise self.text.make_error(
                    index,
                    f"a second table or material may start at {label!r}. {_SPLIT_FILE_HINT}, or delete "
                    "this line if all the rows belong together.",
                )
            self.skipped.append(index)

    def _starts_table(self, record: Row, next_cells: list[str]) -> bool:
        index, cells = record
        line = strip_comment_mark(self.text.lines[index])
        if (
            self.header.line_count
            and line.split() == strip_comment_mark(self.text.lines[self.header.line_index]).split()
        ):
            return index - 1 != self.indices[-1]  # unless it is the header of a new page
        if self._is_comment(record):
            quantities = {each.quantity for heading in self.headings for each in parse_heading(heading)}
            headings = split_line(line, self.header.delimiter)
            is_header = 2 * count_known_headings(headings, self._assigned) > max(len(headings), 2)
            return is_header or multiple_tables.starts_block(line, quantities)
        if all(cell.lower() in MISSING for cell in cells):
            return False
        # A shot with an identifier and no values is no title.
        is_empty_row = len(cells) == len(self.headings) and _get_shape(cells[0]) == _get_shape(next_cells[0])
        has_placeholders = any(cell.lower() in MISSING - {""} for cell in cells)
        return not ((is_empty_row and 0 not in self.quantity_columns) or has_placeholders)

    def _check_summary_rows(self) -> None:
        """Reject a last row that may be a summary, by its label or, where it has none, by its values."""
        row = self._find_labelled_summary()
        if row is None and self._ends_with_statistic():
            row = -1
        if row is not None:
            line = self.text.lines[self.indices[row]].strip()[:40]
            problem = (
                f"{line!r} may be a summary of the rows above. Delete it, or write it as they are written."
            )
            raise self.text.make_error(self.indices[row], problem)

    def _find_labelled_summary(self) -> int | None:
        for column in set(range(len(self.headings))) - set(self.quantity_columns):
            labels = self.get_column(column)
            if _SUMMARY.fullmatch(labels[-1]) and labels.count(labels[-1]) == 1:
                return -1
            if column == 0:  # the identifiers have digits, until the last rows
                count = len(list(itertools.takewhile(re.compile(r".*\d").match, labels)))
                if count >= _MIN_IDENTIFIERS and re.fullmatch(r"\D+", "".join(labels[count:])):
                    return count
        return None

    def _ends_with_statistic(self) -> bool:
        """Whether a row near the end is set apart, and holds the mean or the sum of the rows before it."""
        for row in range(max(len(self.rows) - _MAX_SUMMARY_ROWS, _MIN_IDENTIFIERS), len(self.rows)):
            is_unlabelled = self.rows[row - 1][0] and not self.rows[row][0]
            if is_unlabelled or self.indices[row] > self.indices[row - 1] + 1:
                columns = (self.get_column(column)[: row + 1] for column in self.quantity_columns)
                if sum(map(is_mean_or_sum, columns)) > 1:
                    return True
        return False

    def _check_hash_identifiers(self) -> None:
        """Reject "#3" among identifiers such as "2" and "4", where it may be commented out."""
        marked = [row for row, index in enumerate(self.indices) if self.text.lines[index].lstrip()[:1] == "#"]
        shapes = {_get_shape(cells[0]) for cells in self.rows} if marked else set()
        for row in marked:
            identifier = self.rows[row][0]
            if _get_shape(identifier[1:]) in shapes:
                raise self.text.make_error(
                    self.indices[row],
                    f"{identifier!r} may be an identifier or start a comment. Remove the '#' to use the row, "
                    "or put a space after it to skip the row.",
                )

    def _check_single_material(self) -> None:
        for column, heading in enumerate(self.headings):
            labels = [] if column in self.quantity_columns else self.get_column(column)
            if rows := multiple_tables.find_second_material(heading, labels):
                first, second = (labels[row] for row in rows)
                raise self.text.make_error(
                    self.indices[rows[1]],
                    f"column {heading!r} changes from {first!r} to {second!r}. Give each material its own "
                    "file, or delete the column if the rows are of one material.",
                )


def _find_valid_header(text: TextFile, assigned: Collection[str]) -> Header:
    """Return the header of `text`, whose lines and columns must be within the limits."""
    if max(map(len, text.lines)) > MAX_LINE_LENGTH:
        index = next(index for index, line in enumerate(text.lines) if len(line) > MAX_LINE_LENGTH)
        problem = f"the line has more than {MAX_LINE_LENGTH} characters"
        raise text.make_error(index, f"{problem}. Put each quantity in a column, with one value a line.")
    header = find_header(text, assigned)
    numbered = make_numbered_header(text) if assigned and all(map(str.isdecimal, assigned)) else None
    if numbered and (header is None or _is_title(text, header, len(numbered.headings))):
        header = numbered
    if header is None:
        raise EosError(
            f"{text.path} has no line of known column names in its first {HEADER_SEARCH_LINES}, such as "
            "'rho (g/cm^3), T (K), P (GPa)' or 'time (us), velocity (m/s)'. Add one, or number the columns, "
            "as in --column time=1,velocity=2 --units time=ns,velocity=m/s."
        )
    if (count := len(list(filter(None, header.headings)))) > MAX_COLUMN_COUNT:
        raise text.make_error(header.line_index, f"there are {count} columns, over {MAX_COLUMN_COUNT}.")
    return header


def _is_title(text: TextFile, header: Header, column_count: int) -> bool:
    """Whether `header` is only a line that mentions a quantity, as "# VISAR velocity of shot A" does."""
    is_comment = bool(COMMENT.match(text.lines[header.line_index]))
    is_prose = is_comment or count_known_headings(header.headings, ()) < 2
    return is_prose and len(header.headings) != column_count


def _strip_brackets(cell: str) -> str:
    return cell[1:-1].strip() if cell[:1] + cell[-1:] in ("()", "[]") else cell


def _get_shape(identifier: str) -> str:
    """Return the pattern of letters and digits: "a0" for both "A1" and "Cu102"."""
    return re.sub(r"\d+", "0", re.sub(r"[^\W\d]+", "a", identifier))
