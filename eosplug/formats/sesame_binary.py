"""Binary SESAME libraries, as EOSPAC's ses_io writes them.

Every word, integers included, is an 8-byte IEEE float, in either byte order. The directory is at word 0:
the material count, a date, a version, then the materials' ids, index lengths and index addresses. An index
holds the material id, two dates, a version, the record count, then the records' ids, lengths and addresses.
Addresses count words: from the start of the file for an index, and from its index for a record.
"""

import contextlib
import io
import struct
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np
from xopen import xopen

from eosplug.core.errors import EosError
from eosplug.core.grid import Grid
from eosplug.core.state import Array
from eosplug.formats.assemble import log_messages
from eosplug.formats.library import select_material_id
from eosplug.formats.sesame_material import build_material_grid, parse_material_name
from eosplug.formats.sesame_records import COMMENT, is_comment
from eosplug.formats.text import MAX_BYTES, read_bytes

WORD_BYTES = 8
_DIRECTORY_HEADER_WORDS = 3
_INDEX_HEADER_WORDS = 5
_MAX_MATERIAL_COUNT = 100_000
_MAX_RECORD_COUNT = 10_000  # of one material
_MAX_RECORD_WORDS = MAX_BYTES // WORD_BYTES
_MAX_COMMENT_WORDS = 1000  # that are searched for the material's name


class Extent(NamedTuple):
    address: int  # in words from the start of the file
    word_count: int


def matches_format(path: Path) -> bool:
    """Whether the first word of `path`, after any decompression, is a material count."""
    try:
        with path.open("rb") as stream, xopen(stream, "rb", threads=0) as file:
            return _detect_byte_order(file.read(WORD_BYTES)) is not None
    except Exception:  # each decompressor has its own type of exception, which `TextFile` reports
        return False


def read_grid(path: Path, material: int | str | None = None) -> Grid:
    """Read the directory and one material. Only a compressed library is loaded whole."""
    with path.open("rb") as file:
        is_compressed = _detect_byte_order(file.read(WORD_BYTES)) is None
        library = BinaryLibrary(path, io.BytesIO(read_bytes(path, MAX_BYTES)) if is_compressed else file)
        material_id = library.select_material(material)
        records = library.read_index(material_id)
        for table, extent in records.items():
            if not is_comment(table):  # some writers give a comment's length in characters
                library.check_extent(extent, f"record {table} of material {material_id}")
        grid = build_material_grid(
            path,
            material_id,
            library.read_name(material_id),
            "SESAME binary",
            {table: f"{path}, byte {extent.address * WORD_BYTES}" for table, extent in records.items()},
            lambda table: library.read_words(records[table], f"record {table} of material {material_id}"),
        )
    if (entry_count := library.material_ids.count(material_id)) > 1:
        message = (
            f"material {material_id} has {entry_count} directory entries. Using the last, as EOSPAC does."
        )
        return log_messages(grid, path, [message])
    return grid


def _detect_byte_order(word: bytes) -> str | None:
    """Return the `struct` prefix in which `word` is a material count. Reversed, an integer is subnormal."""
    if len(word) == WORD_BYTES:
        for byte_order in "<>":
            (count,) = struct.unpack(f"{byte_order}d", word)
            if 1 <= count <= _MAX_MATERIAL_COUNT and count.is_integer():
                return byte_order
    return None


class BinaryLibrary:
    """Random access to the library in `file`. Each extent is validated before it is read."""

    def __init__(self, path: Path, file: BinaryIO) -> None:
        self.path = path
        self.file = file
        self.byte_count = file.seek(0, io.SEEK_END)
        file.seek(0)
        self.dtype = np.dtype(f"{_detect_byte_order(file.read(WORD_BYTES))}f8")
        (count,) = self._read_integers(Extent(0, 1), "the directory")
        entries = self._read_integers(Extent(_DIRECTORY_HEADER_WORDS, 3 * count), "the directory")
        self.material_ids = entries[:count]
        self.index_addresses = dict(zip(self.material_ids, entries[2 * count :], strict=True))

    def select_material(self, material: int | str | None) -> int:
        """Return the id that `material` selects. If it is an id, no other material is read."""
        names = dict.fromkeys(self.index_addresses, "")
        if str(material).strip() not in map(str, names):
            for material_id in names:
                with contextlib.suppress(EosError):  # a corrupt material is reported if it is selected
                    names[material_id] = self.read_name(material_id)
        return select_material_id(self.path, names, material)

    def read_index(self, material_id: int) -> dict[int, Extent]:
        """Return the extent of each record of `material_id`, by record id."""
        address = self.index_addresses[material_id]
        description = f"the index of material {material_id}"
        stored_id, *_, count = self.read_words(Extent(address, _INDEX_HEADER_WORDS), description).tolist()
        if stored_id != material_id:
            raise self._make_corruption_error(address, f"{description} has the id {stored_id:g}")
        if not (1 <= count <= _MAX_RECORD_COUNT and count.is_integer()):
            raise self._make_corruption_error(address, f"{description} declares {count:g} records")
        entries = self._read_integers(Extent(address + _INDEX_HEADER_WORDS, 3 * int(count)), description)
        records: dict[int, Extent] = {}
        for table, word_count, offset in np.reshape(entries, (3, -1)).T.tolist():
            if table in records and not is_comment(table):
                raise self._make_corruption_error(address, f"{description} has a second record {table}")
            if word_count and offset < _INDEX_HEADER_WORDS + len(entries):
                raise self._make_corruption_error(address, f"{description} overlaps its record {table}")
            records.setdefault(table, Extent(address + offset, word_count))
        return records

    def read_name(self, material_id: int) -> str:
        if (extent := self.read_index(material_id).get(COMMENT)) is None:
            return ""
        self.file.seek(min(extent.address * WORD_BYTES, self.byte_count))
        comment = self.file.read(min(extent.word_count, _MAX_COMMENT_WORDS) * WORD_BYTES)
        return parse_material_name(comment.partition(b"\0")[0].decode("latin-1"))

    def check_extent(self, extent: Extent, description: str) -> None:
        """Raise an EosError that names `description` if `extent` ends beyond the file."""
        end = (extent.address + extent.word_count) * WORD_BYTES
        if end > self.byte_count:
            raise EosError(
                f"{self.path}: {description} ends at byte {end}, but the file has {self.byte_count} bytes. "
                "This binary SESAME library is truncated or corrupt: copy it again."
            )

    def read_words(self, extent: Extent, description: str) -> Array:
        self.check_extent(extent, description)
        if extent.word_count > _MAX_RECORD_WORDS:
            problem = f"{description} has {extent.word_count} words, above the limit of {_MAX_RECORD_WORDS}"
            raise self._make_corruption_error(extent.address, problem)
        self.file.seek(extent.address * WORD_BYTES)
        return np.frombuffer(self.file.read(extent.word_count * WORD_BYTES), self.dtype).astype(float)

    def _read_integers(self, extent: Extent, description: str) -> list[int]:
        words = self.read_words(extent, description).tolist()
        for offset, word in enumerate(words):
            if not (0 <= word < 2**53 and word.is_integer()):
                problem = f"{description} has {word:g} where a non-negative integer is expected"
                raise self._make_corruption_error(extent.address + offset, problem)
        return [int(word) for word in words]

    def _make_corruption_error(self, address: int, problem: str) -> EosError:
        return EosError(
            f"{self.path}, byte {address * WORD_BYTES}: {problem}. "
            "The file is corrupt or is not a binary SESAME library."
        )
