"""Parsing of numbers in text files, with errors that give the line number."""

import io
import os
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import chardet
import numpy as np
from xopen import xopen

from eosplug.core.atomic_write import PathLike
from eosplug.core.errors import EosError
from eosplug.core.state import Array

MAX_BYTES = 1 << 30  # after decompression
MAX_LINES = 20_000_000
_BLOCK_BYTES = 1 << 26
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
_ZIP_SIGNATURE = b"PK\x03\x04"
_HEADER_SEARCH_LINES = 40
_EXPONENT_SAMPLE_SIZE = 12  # trailing numbers that show whether a file writes exponents
_CHUNK_LINES = 1 << 15  # lines converted at once, which bounds the memory of their split fields
# Fortran may write D for E, and drops the letter from a three-digit exponent.
_FORTRAN_NUMBER = re.compile(r"([-+]?(?:\d+\.?\d*|\.\d+))(?:[dD]([-+]?\d+)|([-+]\d{3}))")
_EXPONENT = re.compile(r"[eEdD][-+]\d\d+$|\d[-+]\d{3}$")

Splitter = Callable[[str], list[str]]


def parse_fortran_float(word: str) -> float:
    """Return `float(word)`, also accepting Fortran's exponent formats."""
    match = _FORTRAN_NUMBER.fullmatch(word.strip())
    return float(f"{match[1]}e{match[2] or match[3]}" if match else word)


def make_fixed_width_splitter(width: int, per_line: int) -> Splitter:
    """Return a function that splits a line into up to `per_line` fields of `width` characters."""

    def split_fields(line: str) -> list[str]:
        used = line[: width * per_line].rstrip()
        if len(used) % width:
            raise ValueError(f"the line stops within a field of {width} characters")
        return [used[start : start + width] for start in range(0, len(used), width)]

    return split_fields


def group_words(words: Iterable[str], per_line: int) -> Iterator[list[str]]:
    """Return `words` in groups of `per_line`, the last of which may be shorter."""
    word_list = list(words)
    return (word_list[start : start + per_line] for start in range(0, len(word_list), per_line))


def parse_source_path(source: PathLike, material: int | str | None = None) -> tuple[Path, int | str | None]:
    """Split "path#material" into its two components, unless a file has that whole name.

    Args:
        source: A path, with or without a "#material" suffix.
        material: The selection to return if `source` has no suffix.

    Returns:
        The path, and the material selection or None.

    Raises:
        EosError: If `source` is not a path, or the suffix and `material` differ.
    """
    if not isinstance(source, str | os.PathLike) or "\0" in str(source):
        raise EosError(f"Expected the path of a file, not {source!r:.80}.")
    name, separator, suffix = os.fspath(source).rpartition("#")
    if not separator or os.path.exists(source):  # noqa: PTH110 (Path.exists raises for an overlong name)
        return Path(source), material
    if material is not None and str(material) != suffix:
        raise EosError(f"{source} and material={material!r} select different materials.")
    return Path(name), suffix


def read_bytes(path: Path, max_bytes: int) -> bytes:
    """Return the content of `path`, decompressed if it is in gzip, bzip2, xz or Zstandard format."""
    blocks: list[bytes] = []
    try:
        size = path.stat().st_size
        with path.open("rb") as stream, xopen(stream, "rb", threads=0) as file:
            while size <= max_bytes and (block := file.read(_BLOCK_BYTES)):
                blocks.append(block)
                size = max(size, sum(map(len, blocks)))
    except Exception as error:  # each decompressor has its own type of exception
        raise EosError(f"Cannot read {path}: {getattr(error, 'strerror', None) or error}.") from error
    if size > max_bytes:
        raise EosError(f"{path} holds more than {max_bytes >> 20} MB, the limit for this kind of file.")
    return b"".join(blocks)


def _decode_lines(path: Path, content: bytes) -> list[str]:
    encoding = chardet.detect(content, include_encodings=_ENCODINGS)["encoding"]
    if encoding is None:
        raise EosError(f"{path} is not plain text. Save it as UTF-8 text, CSV or .xlsx.")
    lines = io.TextIOWrapper(io.BytesIO(content), encoding, errors="replace").read().split("\n", MAX_LINES)
    if len(lines) > MAX_LINES:
        raise EosError(f"{path} has more than {MAX_LINES} lines, the limit for a text file.")
    return lines


class TextFile:
    """The lines of a text file, which may be compressed, or the rows of a worksheet as lines of CSV.

    Line indices start at 0 here and at 1 in messages. If the file is a workbook with a worksheet named
    `worksheet`, that one is read. The attribute `worksheet` is the name of the worksheet read.
    """

    def __init__(self, path: Path, worksheet: str | None = None, max_bytes: int = MAX_BYTES) -> None:
        self.path = path
        self.worksheet: str | None = None
        content = read_bytes(path, max_bytes)
        if content.startswith(_ZIP_SIGNATURE):
            from eosplug.formats.workbook import read_worksheet  # openpyxl is slow to import

            self.worksheet, self.lines = read_worksheet(path, content, worksheet)
        else:
            self.lines = _decode_lines(path, content)
        if not any(map(str.strip, self.lines)):
            raise EosError(f"{path} is empty.")

    def format_location(self, index: int) -> str:
        return f"{self.path}, line {index + 1}"

    def make_error(self, index: int, problem: str) -> EosError:
        return EosError(f"{self.format_location(index)}: {problem}")

    def iterate_content(self, start: int = 0) -> Iterator[int]:
        """Return the indices, from `start` on, of the lines that are neither blank nor `#` comments."""
        return (i for i in range(start, len(self.lines)) if self.lines[i].lstrip()[:1] not in ("", "#"))

    def find_line(self, pattern: re.Pattern[str]) -> int | None:
        """Return the index of the first line that matches `pattern`, among the header lines."""
        return next(
            (i for i, line in enumerate(self.lines[:_HEADER_SEARCH_LINES]) if pattern.match(line)), None
        )

    def make_truncation_error(self, problem: str) -> EosError:
        last = next((i for i in range(len(self.lines) - 1, 0, -1) if self.lines[i].strip()), 0)
        return self.make_error(last, f"the file ends {problem}. It is truncated: copy it again.")

    def read_numbers(self, start: int, count: int, split: Splitter = str.split) -> tuple[Array, int]:
        """Return `count` numbers that fill whole lines from `start` on, and the index of the next line."""
        blocks = []
        parsed_count = 0
        index = start
        while parsed_count < count:
            if index >= len(self.lines):
                raise self.make_truncation_error(
                    f"after {parsed_count} of the {count} numbers that start on line {start + 1}"
                )
            if split is str.split and (block := self._read_uniform_lines(index, count - parsed_count)):
                blocks.append(block[0])
                parsed_count = parsed_count + len(block[0])
                index = block[1]
                continue
            first = index
            words = []
            for index in range(first, min(first + _CHUNK_LINES, len(self.lines))):
                words += self._split_line(index, split)
                if parsed_count + len(words) >= count:
                    break
            index += 1
            blocks.append(self._parse_words(words, range(first, index), split))
            parsed_count += len(words)
            # Truncation within the last number leaves a shorter one that still parses.
            if index == len(self.lines) and self.lines[-1][-1:].strip() and _is_exponent_missing(words):
                raise self.make_truncation_error(f"within the number {words[-1].strip()!r}")
        if parsed_count > count:
            problem = f"the {count} numbers that start on line {start + 1} end in the middle of this line"
            raise self.make_error(index - 1, f"{problem}. A value is missing or a count is wrong.")
        return np.concatenate(blocks or [np.empty(0)]), index

    def parse_sizes(self, index: int, values: Array) -> list[int]:
        """Validate `values`, from line `index`, as axis lengths, and return them as integers."""
        if not all(0 < value < MAX_BYTES and value == int(value) for value in values):
            raise self.make_error(
                index, f"the table's sizes {values.tolist()} are not positive whole numbers."
            )
        return [int(value) for value in values]

    def _read_uniform_lines(self, start: int, count: int) -> tuple[Array, int] | None:
        """Return fewer than `count` numbers from lines of equal field count, and the next line's index.

        NumPy's parser is twice as fast as splitting the lines. None means that the general path is needed.
        """
        per_line = len(self.lines[start].split())
        stop = min(start + (count - 1) // max(per_line, 1), start + _CHUNK_LINES, len(self.lines) - 1)
        if not per_line or stop <= start:
            return None
        try:
            return np.loadtxt(self.lines[start:stop], comments=None).ravel(), stop
        except ValueError:
            return None

    def _split_line(self, index: int, split: Splitter) -> list[str]:
        try:
            return split(self.lines[index])
        except ValueError as error:
            raise self.make_error(index, f"{error}. The file is truncated or corrupt.") from None

    def _parse_words(self, words: list[str], indices: range, split: Splitter) -> Array:
        try:
            return np.array(words, dtype=float)
        except ValueError:
            return np.array([self._parse_number(i, word) for i in indices for word in split(self.lines[i])])

    def _parse_number(self, index: int, word: str) -> float:
        try:
            return parse_fortran_float(word)
        except ValueError:
            raise self.make_error(index, f"expected a number, found {word.strip()[:40]!r}.") from None


def _is_exponent_missing(words: list[str]) -> bool:
    """Whether the last of `words` has no exponent, although the preceding ones do."""
    *before, last = (_EXPONENT.search(word) for word in words[-_EXPONENT_SAMPLE_SIZE:] or [""])
    return bool(before) and all(before) and not last
