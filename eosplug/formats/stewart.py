"""The NEW-SESAME-STD and -EXT files of Stewart's ANEOS tables.

STD holds P, U and A. EXT holds S, the sound speed, Cv and a phase flag on the same grid.
"""

import dataclasses
import logging
import re
from pathlib import Path

import numpy as np

from eosplug.core.errors import EosError
from eosplug.core.grid import Grid
from eosplug.core.state import Array
from eosplug.core.units import CGS
from eosplug.formats.assemble import MAX_PHASE_COUNT, drop_degenerate_nodes
from eosplug.formats.sesame_records import CONSTANTS, TOTAL, GridRecord
from eosplug.formats.text import TextFile

PHASES = {1: "single-phase", 2: "condensed+vapour", 4: "solid", 5: "solid+fluid", 6: "fluid"}
_INDEX = re.compile(r"\s*INDEX\s+MATID\s*=", re.IGNORECASE)
_RECORD = re.compile(r"\s*RECORD\s+TYPE\s*=\s*(\d+)\s+NWDS\s*=\s*(\d+)", re.IGNORECASE)


def matches_format(text: TextFile) -> bool:
    return text.find_line(_INDEX) is not None


def read_grid(text: TextFile) -> Grid:
    record_201, record, header = _read_records(text)
    standard, extended = (
        (_read_standard_record(text, record), record) if _is_extended(record) else (record, None)
    )
    grid = standard.to_grid(_get_material_name(text.path), "Stewart", record_201)
    if extended := extended or _read_extended_record(text, standard):
        grid = dataclasses.replace(grid, sound_speed=extended.arrays[1] / CGS.speed)
        flags, phase = np.unique(extended.arrays[3], return_inverse=True)
        if len(flags) <= MAX_PHASE_COUNT:
            names = tuple(PHASES.get(flag, f"flag {flag:g}") for flag in flags)
            grid = dataclasses.replace(grid, phase=phase.astype(np.uint8), phases=names)
    return drop_degenerate_nodes(grid, f"{text.path}, after line {header + 1}")


def find_companion_file(path: Path) -> Path | None:
    """Return the file in the same directory whose name has STD in place of EXT, or the reverse."""
    counterpart = {"std": "ext", "ext": "std"}
    name = path.name.lower()
    candidate_names = {
        name[: m.start()] + counterpart[m[0]] + name[m.end() :] for m in re.finditer("std|ext", name)
    }
    return (
        next((p for p in sorted(path.parent.iterdir()) if p.name.lower() in candidate_names), None)
        if candidate_names
        else None
    )


def _read_records(text: TextFile) -> tuple[Array, GridRecord, int]:
    """Return record 201, record 301 and the line index of the latter's header."""
    record_201 = np.empty(0)
    index = 0
    while index < len(text.lines):
        header = index
        match = _RECORD.match(text.lines[index])
        index += 1
        if match:
            words, index = text.read_numbers(index, int(match[2]))
            if int(match[1]) == TOTAL:
                return record_201, GridRecord.from_words(words, text.format_location(header)), header
            record_201 = words if int(match[1]) == CONSTANTS else record_201
    raise text.make_truncation_error("before a line 'RECORD TYPE = 301'")


def _is_extended(record: GridRecord) -> bool:
    return len(record.arrays) == 4


def _read_companion_record(path: Path, record: GridRecord) -> GridRecord:
    """Read record 301 from `path`, and check that it is the STD or EXT counterpart of `record`."""
    companion_record = _read_records(TextFile(path))[1]
    same_axes = all(np.array_equal(a, b) for a, b in zip(record[:2], companion_record[:2], strict=True))
    if not same_axes or _is_extended(companion_record) == _is_extended(record):
        raise EosError(f"{path} is not the companion file of the same table: its grid or its arrays differ.")
    return companion_record


def _read_standard_record(text: TextFile, extended: GridRecord) -> GridRecord:
    if (path := find_companion_file(text.path)) is None:
        raise EosError(
            f"{text.path} is an EXT table, which holds no pressure or energy. "
            "Put its STD file beside it, under the same name with STD for EXT, or load that file."
        )
    return _read_companion_record(path, extended)


def _read_extended_record(text: TextFile, standard: GridRecord) -> GridRecord | None:
    path = find_companion_file(text.path)
    try:
        return _read_companion_record(path, standard) if path else None
    except EosError as error:  # the STD file is complete without labels
        logging.getLogger(__name__).warning("Reading %s without phase labels. %s", text.path.name, error)
        return None


def _get_material_name(path: Path) -> str:
    """Return the material's name. All these tables have one file name, so it includes the directory's."""
    is_generic = path.stem.upper().startswith("NEW-SESAME")
    return f"{path.resolve().parent.name}/{path.stem}" if is_generic else path.stem
